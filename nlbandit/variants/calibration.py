"""From what an agent said of a decision to what such decisions have really earned."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nlbandit.protocols import Floats
from nlbandit.variants.wild import Fence

FURTHEST = 4  # standard deviations, beyond which nothing is extrapolated
PRIOR = np.array([0.1, 1, 1, 1, 1])  # the precision of the constant, and of the four slopes
NEWTON_STEPS = 12
THRESHOLDS = 100  # at most, evenly spread over the decisions
IMAGINED_MISSES = 2  # so that a short run of luck makes nothing sure


class Calibration(NamedTuple):
    """Logistic regression of the reward on the chosen arm's mean, and its lead over the next best.

    Each has one slope below its median and another above, since rewards often level off.
    It holds plain numbers, so that a log can store it.
    """

    lowest: float
    highest: float
    centres: list[float]
    sds: list[float]
    weights: list[float]
    thresholds: list[float]  # confidences, rising
    earned: list[float]  # the mean reward of the decisions from each threshold up

    @classmethod
    def fit(cls, said: Floats, rewards: Floats) -> Self:
        """`said` has the mean and the lead for each reward."""
        fence = Fence.around(rewards)
        rewards = fence.tame(rewards)
        # Quartiles, since a wild reward may have made a few of the means wild too.
        low, centres, high = np.quantile(said, [0.25, 0.5, 0.75], axis=0)
        sds = np.where(high > low, (high - low) / 1.35, np.ptp(said, axis=0))
        fit = cls(fence.lowest, fence.highest, centres.tolist(), sds.tolist(), [], [], [])
        weights = _logistic_regression(fit._features(said), fence.shares(rewards))
        fit = fit._replace(weights=weights.tolist())
        thresholds, earned = _earned_above(fit._confidences(said), rewards)
        return fit._replace(thresholds=thresholds.tolist(), earned=earned.tolist())

    def confidence(self, mean: float, lead: float) -> float:
        return float(self._confidences(np.array([[mean, lead]]))[0])

    def threshold(self, precision: float) -> float:
        """The lowest confidence from which on decisions have earned `precision` on average."""
        pairs = zip(self.thresholds, self.earned, strict=True)
        return next((threshold for threshold, earned in pairs if earned >= precision), math.inf)

    def _confidences(self, said: Floats) -> Floats:
        # A sum, since a matrix product may round one row differently alone and among many.
        shares = expit((self._features(said) * self.weights).sum(axis=1))
        return self.lowest + shares * (self.highest - self.lowest)

    def _features(self, said: Floats) -> Floats:
        sds = np.array(self.sds)
        distances = (said - self.centres).clip(-FURTHEST * sds, FURTHEST * sds)
        standard = distances / np.where(sds > 0, sds, 1)
        return np.column_stack([np.ones(len(said)), standard.clip(max=0), standard.clip(min=0)])


def _logistic_regression(features: Floats, targets: Floats) -> Floats:
    weights = np.zeros(len(PRIOR))
    for _ in range(NEWTON_STEPS):
        predicted = expit(features @ weights)
        gradient = features.T @ (predicted - targets) + PRIOR * weights
        curvature = (features.T * predicted * (1 - predicted)) @ features
        weights -= np.linalg.solve(curvature + np.diag(PRIOR), gradient)
    return weights


def _earned_above(confidences: Floats, rewards: Floats) -> tuple[Floats, Floats]:
    """Thresholds, and a cautious mean of the rewards whose confidence reaches each."""
    step = math.ceil(len(confidences) / THRESHOLDS)
    thresholds = np.unique(np.sort(confidences)[::step])
    reaches = confidences >= thresholds[:, None]
    miss = min(rewards.min(), 0)
    totals = reaches @ rewards + IMAGINED_MISSES * miss
    return thresholds, totals / (reaches.sum(axis=1) + IMAGINED_MISSES)
