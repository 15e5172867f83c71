"""Policies other than Thompson Sampling."""

import numpy as np

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats


class Greedy:
    needs_sd = False  # which spares the head most of its work

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return _highest(mean)


class UCB:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.needs_sd = config.exploration_scale > 0

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return _highest(mean + self.config.exploration_scale * sd)


class EpsilonGreedy:
    """With chance `epsilon` any allowed arm, and otherwise the best."""

    needs_sd = False

    def __init__(self, epsilon: float = 0.05) -> None:
        if not 0 <= epsilon <= 1:
            raise BanditError(f"epsilon is a chance, from 0 to 1, not {epsilon}.")
        self.epsilon = epsilon

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return self.epsilon / len(mean) + (1 - self.epsilon) * _highest(mean)


class SquareCB:
    """Inverse gap weighting (Foster and Rakhlin, 2020), at a rate of gamma · √(n_samples + 1)."""

    needs_sd = False

    def __init__(self, gamma: float = 100.0) -> None:
        if not 0 <= gamma < np.inf:
            raise BanditError(f"gamma must be a finite number from 0 up, not {gamma}.")
        self.gamma = gamma

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        rate = self.gamma * (n_samples + 1) ** 0.5
        gaps = mean.max() - mean
        chances = 1 / (len(mean) + rate * gaps)
        left_over = 1 - chances.sum()
        return chances + left_over * _highest(mean)


def _highest(values: Floats) -> Floats:
    """All of the chance for the highest value, shared equally in a tie."""
    best = values == values.max()
    return best / best.sum()
