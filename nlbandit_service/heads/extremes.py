"""Rare rewards far beyond the usual ones, which count only once they recur."""

import numpy as np

from nlbandit.protocols import Floats, Ints
from nlbandit_service.heads.wild import Fence


class Extremes:
    """What the fence has cut off each arm's rewards. Where that recurs, it is no accident."""

    def __init__(self, n_arms: int, fence: Fence) -> None:
        self.fence = fence
        self.counts = np.zeros((2, n_arms))  # of wild rewards below, and above
        self.cut_off = np.zeros((2, n_arms))

    def add(self, arms: Ints, rewards: Floats) -> None:
        excess = rewards - self.fence.tame(rewards)
        places = (excess > 0).astype(int), arms
        np.add.at(self.counts, places, excess != 0)
        np.add.at(self.cut_off, places, excess)

    def recurring(self) -> Floats:
        """Each arm's sum of what was cut off, on the sides where that happened more than once."""
        return np.where(self.counts > 1, self.cut_off, 0).sum(axis=0)
