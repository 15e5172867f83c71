"""From the evidence for a decision to what such decisions have really earned."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nlbandit.protocols import Floats
from nlbandit_service.heads.wild import Fence

FURTHEST = 4  # standard deviations, beyond which nothing is extrapolated
NEWTON_STEPS = 12
WEAKEST = 0.02  # the share of the record whose evidence counts as unusually weak
IMAGINED_MISSES = 2  # so that a short run of luck makes nothing sure


class Calibration(NamedTuple):
    """Logistic regression of the reward on each piece of evidence, where more is better.

    Each piece has one slope below its median and another above, since rewards often level off.
    It holds plain numbers, so that a log can store it.
    """

    lowest: float
    highest: float
    centres: list[float]
    sds: list[float]
    floors: list[float]  # below these the record holds too few decisions to say anything
    weights: list[float]
    record: list[float]  # the confidence that it gives each decision that it was fitted to, rising
    dominant: str | None = None  # an arm with more hits than all else in the record together
    discount: float = 1.0  # the weight that would bring its hits down to that

    @classmethod
    def fit(cls, arms: np.ndarray, evidence: Floats, rewards: Floats) -> Self:
        """`evidence` has a row for each reward."""
        fence = Fence.around(rewards)
        # Quartiles, since a wild reward may have made a few of the means wild too.
        floors, low, centres, high = np.quantile(evidence, [WEAKEST, 0.25, 0.5, 0.75], axis=0)
        sds = np.where(high > low, (high - low) / 1.35, np.ptp(evidence, axis=0))
        spreads = centres.tolist(), sds.tolist(), floors.tolist()
        fit = cls(fence.lowest, fence.highest, *spreads, weights=[], record=[])
        shares = fence.shares(fence.tame(rewards))
        fit = fit._replace(weights=_logistic_regression(fit._features(evidence), shares).tolist())

        hits = Counter(arms[shares > 0.5].tolist())
        for arm, n_hits in hits.most_common(1):
            if len(hits) > 1 and n_hits > len(arms) / 2:
                fit = fit._replace(dominant=arm, discount=len(arms) / n_hits - 1)
        return fit._replace(record=np.sort(fit._confidences(evidence)).tolist())

    def confidence(self, evidence: Sequence[float]) -> float:
        return float(self._confidences(np.array([evidence]))[0])

    def is_sure(self, arm: str, confidence: float, precision: float) -> bool:
        """Whether the confidence reaches the precision, and enough rewards stand behind it."""
        if arm == self.dominant:
            # Most texts are its own, so its few mistakes may be many of the rare arms' texts.
            # It must be sure even if its own texts were no more common than all others together.
            hits = self.discount * (confidence - self.lowest)
            misses = self.highest - confidence
            confidence = self.lowest + (self.highest - self.lowest) * hits / (hits + misses)
        n_backing = len(self.record) - bisect_left(self.record, precision)
        miss = min(self.lowest, 0)
        total_at_best = n_backing * self.highest + IMAGINED_MISSES * miss
        at_best = total_at_best / (n_backing + IMAGINED_MISSES)
        return min(confidence, at_best) >= precision

    def _confidences(self, evidence: Floats) -> Floats:
        # A sum, since a matrix product may round one row differently alone and among many.
        shares = expit((self._features(evidence) * self.weights).sum(axis=1))
        # The record cannot vouch for evidence that is weaker than nearly all that it holds.
        shortfalls = (self.floors - evidence).clip(min=0) / np.where(self.sds, self.sds, 1)
        shares *= np.exp(-np.square(shortfalls.clip(max=FURTHEST)).sum(axis=1))
        return self.lowest + shares * (self.highest - self.lowest)

    def _features(self, evidence: Floats) -> Floats:
        sds = np.array(self.sds)
        distances = (evidence - self.centres).clip(-FURTHEST * sds, FURTHEST * sds)
        standard = distances / np.where(sds > 0, sds, 1)
        return np.column_stack([np.ones(len(evidence)), standard.clip(max=0), standard.clip(min=0)])


def _logistic_regression(features: Floats, targets: Floats) -> Floats:
    prior = np.ones(features.shape[1])  # the precision of each weight
    prior[0] = 0.1  # the constant's
    weights = np.zeros(len(prior))
    for _ in range(NEWTON_STEPS):
        predicted = expit(features @ weights)
        gradient = features.T @ (predicted - targets) + prior * weights
        curvature = (features.T * predicted * (1 - predicted)) @ features
        weights -= np.linalg.solve(curvature + np.diag(prior), gradient)
    return weights
