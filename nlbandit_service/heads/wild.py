"""Keep a stray reward, such as a timeout's −1,000 among 0s and 1s, from outweighing all others."""

import math
from typing import NamedTuple, Self

import numpy as np

from nlbandit.protocols import Floats

FAR = 10  # how many times the usual rewards' range a wild one lies outside it


def most_wild(n_rewards: int) -> int:
    """How many may be wild at each end. What comes more often is a usual part of the task."""
    return max(3, n_rewards // 100)


class Fence(NamedTuple):
    """A reward beyond `floor` or `ceiling` counts as the `lowest` or `highest` of the others."""

    floor: float = -math.inf
    ceiling: float = math.inf
    lowest: float = 0.0
    highest: float = 0.0

    @classmethod
    def around(cls, rewards: Floats, n_doubted: int | None = None) -> Self:
        ordered = np.sort(rewards)
        n_doubted = min(n_doubted or most_wild(len(ordered)), len(ordered) // 4)
        low = ordered[n_doubted]
        high = ordered[-1 - n_doubted]
        # If nearly all are equal, the nearest other reward shows the scale.
        gaps = np.abs(ordered[ordered != low] - low)
        usual_range = high - low or gaps.min(initial=math.inf)
        floor = low - FAR * usual_range
        ceiling = high + FAR * usual_range
        within = ordered[(floor <= ordered) & (ordered <= ceiling)]
        return cls(float(floor), float(ceiling), float(within[0]), float(within[-1]))

    def tame(self, rewards: Floats) -> Floats:
        raised = np.where(rewards < self.floor, self.lowest, rewards)
        return np.where(rewards > self.ceiling, self.highest, raised)

    def shares(self, rewards: Floats) -> Floats:
        """On a scale on which the lowest is 0 and the highest 1."""
        return (rewards - self.lowest) / (self.highest - self.lowest or 1)
