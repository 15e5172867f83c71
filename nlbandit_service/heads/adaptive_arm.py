"""One arm of the adaptive head: its rewards in a bounded number of rows, and a fit to those."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import stpsv

from nlbandit.protocols import Floats
from nlbandit_service.heads.observations import Observation

BATCH = 64  # an arm is refitted after this many of its rewards, and extended in between
JITTER = 1e-3  # the least noise, since cosines are float32 and pooled texts are not exact copies
WEIGHTLESS = 1e-30  # the weight of a reward that is set aside


class Model(NamedTuple):
    """What a fit needs of the head's present settings."""

    features: Callable[[np.ndarray], np.ndarray]
    kernel: Callable[[np.ndarray, Floats], np.ndarray]  # of cosines, and of gaps in time
    surprise: Callable[[np.ndarray, Any], Floats]  # of texts and their rewards
    eps: float


class Arm:
    """Rewards are `recent` at first. Every `BATCH` of them joins the pooled ones."""

    # The fit. Only the first `size` rows are in use: the pooled rewards, then the recent.
    features: np.ndarray
    # The Cholesky factor of the covariance. Its triangle's rows lie end to end, so that a new
    # one is appended, and a solve reads no zeros.
    root: np.ndarray
    whitened: Floats  # root⁻¹ [surprise, match with the name], and time

    def __init__(self, columns: slice) -> None:
        self.columns = columns  # the part of an embedding that it reads
        width = columns.stop - columns.start
        self.recent: list[Observation] = []

        # The pooled rewards. A row stands for `weight` texts, and holds their means.
        self.z = np.empty((0, width), np.float32)
        self.time = np.empty(0)
        self.weight = np.empty(0)
        # The share that each reward has in its row. So one can be changed without pooling anew.
        self.shares: list[dict[Observation, float]] = []

        self.size = -1  # the fit's rows, or −1 while it is out of date

    def pool(self, limit: int, half_life: float) -> None:
        """Take in the recent rewards. Over the limit, merge the texts whose loss matters least."""
        self.z = np.vstack([self.z, [seen.z[self.columns] for seen in self.recent]])
        self.shares += [{seen: 1.0} for seen in self.recent]
        self.time = np.append(self.time, [seen.time for seen in self.recent])
        self.weight = np.append(self.weight, np.ones(len(self.recent)))
        self.recent = []
        self.size = -1
        while len(self.z) > limit:
            self._merge_into_neighbours(len(self.z) - limit, half_life)

    def fit(self, model: Model, name: Floats) -> None:
        """Factor the pooled rewards at once, then add the recent ones row by row."""
        if self.size < 0:
            self._factor_pooled(model, name)
        n_recent_fitted = self.size - len(self.z)
        for seen in self.recent[n_recent_fitted:]:
            self._extend_fit(seen, model, name)

    def _merge_into_neighbours(self, most: int, half_life: float) -> None:
        directions = unit(self.z)
        cosines = directions @ directions.T
        np.fill_diagonal(cosines, -2)  # no text is its own neighbour
        faded_weight = self.weight * fade(self.time - self.time.max(), half_life)
        loss = faded_weight * (1 - cosines.max(axis=1))
        nearest = cosines.argmax(axis=1)
        kept = np.ones(len(directions), bool)
        for row in np.argsort(loss, kind="stable")[:most]:
            if kept[nearest[row]]:
                self._merge(row, nearest[row], half_life)
                kept[row] = False
        self.z = self.z[kept]
        self.shares = list(compress(self.shares, kept))
        self.time = self.time[kept]
        self.weight = self.weight[kept]

    def _merge(self, row: int, into: int, half_life: float) -> None:
        pair = [row, into]
        latest = max(self.time[row], self.time[into])
        own, other = self.weight[pair] * fade(self.time[pair] - latest, half_life)
        share = own / (own + other)
        self.z[into] += share * (self.z[row] - self.z[into])
        self.shares[into] = {
            seen: earlier * factor
            for source, factor in [(row, share), (into, 1 - share)]
            for seen, earlier in self.shares[source].items()
        }
        self.weight[into] = own + other
        self.time[into] = latest

    def _factor_pooled(self, model: Model, name: Floats) -> None:
        self.size = len(self.z)
        features = model.features(self.z)
        gaps = self.time[:, None] - self.time
        covariance = model.kernel(features @ features.T, gaps).astype(float)
        kept_shares, rewards = np.reshape(list(map(_kept, self.shares)), (-1, 2)).T
        np.fill_diagonal(covariance, 1 + model.eps / (self.weight * kept_shares) + JITTER)
        root = np.linalg.cholesky(covariance)
        targets = np.column_stack([model.surprise(self.z, rewards), self.z @ name])
        whitened = np.column_stack([solve_triangular(root, targets, lower=True), self.time])
        packed_root = root[np.tri(self.size, dtype=bool)].astype(np.float32)

        spare_rows = ((0, BATCH), (0, 0))  # for the recent rewards to come
        self.features = np.pad(features, spare_rows)
        self.whitened = np.pad(whitened, spare_rows)
        self.root = np.pad(packed_root, (0, BATCH * (self.size + BATCH)))

    def _extend_fit(self, seen: Observation, model: Model, name: Floats) -> None:
        """One more row of the Cholesky factor."""
        n = self.size
        z = seen.z[self.columns]
        features = model.features(z)
        gaps = seen.time - self.whitened[:n, 2]
        row = model.kernel(self.features[:n] @ features, gaps)
        if n:
            row = stpsv(n, self.root, row, trans=1)
        noise = model.eps if seen.is_kept else model.eps / WEIGHTLESS
        pivot = math.sqrt(1 + noise + JITTER - row @ row)
        targets = [model.surprise(z, seen.reward), z @ name]
        whitened = (targets - row @ self.whitened[:n, :2]) / pivot

        start = n * (n + 1) // 2
        self.root[start : start + n + 1] = np.append(row, pivot)
        self.features[n] = features
        self.whitened[n] = (*whitened, seen.time)
        self.size = n + 1


def _kept(shares: dict[Observation, float]) -> tuple[float, float]:
    """The share of a row that is not set aside, and the mean reward in that share."""
    kept_share = WEIGHTLESS
    total = 0.0
    for seen, share in shares.items():
        if seen.is_kept:
            kept_share += share
            total += share * seen.reward
    return kept_share, total / kept_share


def fade(gaps: Floats, half_life: float) -> np.ndarray:
    """Half at `half_life`, a sixteenth at twice that. An exponential keeps too much of the old."""
    return np.exp2(-np.square(gaps / half_life, dtype=np.float32).clip(max=30))


def unit(z: np.ndarray) -> np.ndarray:
    return z / np.sqrt((z * z).sum(axis=-1, keepdims=True) + 1e-24)
