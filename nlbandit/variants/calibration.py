"""From what an agent said of a decision to what such decisions have really earned."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nlbandit.protocols import Floats
from nlbandit.variants.wild import Fence

FURTHEST = 4  # standard deviations, beyond which nothing is extrapolated
PRIOR = np.array([0.1, 1, 1, 1, 1])  # the precision of the constant, and of the four slopes
NEWTON_STEPS = 12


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

    @classmethod
    def fit(cls, said: Floats, rewards: Floats) -> Self:
        """`said` has the mean and the lead for each reward."""
        fence = Fence.around(rewards)
        shares = fence.shares(fence.tame(rewards))
        # Quartiles, since a wild reward may have made a few of the means wild too.
        low, centres, high = np.quantile(said, [0.25, 0.5, 0.75], axis=0)
        sds = np.where(high > low, (high - low) / 1.35, np.ptp(said, axis=0))
        unfitted = cls(fence.lowest, fence.highest, centres.tolist(), sds.tolist(), [])

        features = unfitted.features(said)
        weights = np.zeros(len(PRIOR))
        for _ in range(NEWTON_STEPS):
            predicted = expit(features @ weights)
            gradient = features.T @ (predicted - shares) + PRIOR * weights
            curvature = (features.T * predicted * (1 - predicted)) @ features
            weights -= np.linalg.solve(curvature + np.diag(PRIOR), gradient)
        return unfitted._replace(weights=weights.tolist())

    def confidence(self, mean: float, lead: float) -> float:
        (features,) = self.features(np.array([[mean, lead]]))
        share = float(expit(features @ self.weights))
        return self.lowest + share * (self.highest - self.lowest)

    def features(self, said: Floats) -> Floats:
        sds = np.array(self.sds)
        distances = (said - self.centres).clip(-FURTHEST * sds, FURTHEST * sds)
        standard = distances / np.where(sds > 0, sds, 1)
        return np.column_stack([np.ones(len(said)), standard.clip(max=0), standard.clip(min=0)])
