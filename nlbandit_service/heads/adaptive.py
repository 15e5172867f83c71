"""A Gaussian process per arm that fits its prior, noise and exploration to its own rewards."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import stpsv

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.head import one_thread
from nlbandit.protocols import Floats, Ints
from nlbandit_service.heads.adaptive_arm import BATCH, Arm, Model, fade, unit
from nlbandit_service.heads.observations import Evidence, Observation, record, tuning_point, window

TOTAL_SUPPORT = 6144  # texts kept over all arms. A decision reads every one, so this caps its time.
COMPONENTS = 128  # the kernel's principal components, once there are twice as many rewards
FEW_REWARDS = 12  # per arm. Below this the kernel is wider, so that each reward informs more texts.
MANY_REWARDS = 100  # per arm. At this many, the kernel's constant part has half its final size.
DOUBT = 3  # standard errors of an arm's average reward that are added to each text's own sd
BLOCK = 128  # the likelihood treats runs of this many of an arm's rewards as independent
NAME_WORTH = 4  # the prior on the scale of a match, per unit of the names' squared length
NOISE_GRID = np.geomspace(0.12, 60, 19)  # the values of `eps` that a tuning tries


class Fit(NamedTuple):
    """Settings in units of the rewards' own mean and sd."""

    cost: float  # −2 log likelihood, with the priors. It comes first, so `min` finds the best.
    level: float
    scale: float
    eps: float
    signal: float


class AdaptiveHead:
    """reward = level + scale · match with the arm's name + the arm's own function + noise.

    Beliefs depend on the log alone, never on how it was batched or on when they were asked for.
    `hope` scales how far the level moves towards the middle of the rewards' range.
    """

    # Under `one_right_arm` a hit would teach all other arms 0, while a miss teaches none of them 1.
    # This head would take those zeros for the truth, and give up on arms that it has never tried.
    takes_implied_zeros = False
    keeps_embeddings = True
    tuning_point = staticmethod(tuning_point)

    def __init__(self, config: Config, hope: float = 1.0) -> None:
        if not 0 <= hope <= 1:
            raise BanditError(f"hope is a share, from 0 to 1, not {hope}.")
        self.config = config
        self.hope = hope
        self.half_life = config.half_life or math.inf

    def reset(self, priors: Floats, first_column: int = 0) -> None:
        n_arms, width = priors.shape
        self.columns = slice(first_column, first_column + width)  # of the embeddings that it learns
        self.names = priors / (self.config.prior_scale or 1)  # each arm's name, embedded
        self.arms = [Arm(self.columns) for _ in range(n_arms)]
        self.counts = np.zeros(n_arms)
        self.limit = min(self.config.max_support, max(TOTAL_SUPPORT // n_arms, 16))
        self.log: list[Observation] = []
        self._unfitted = set(range(n_arms))
        self._latest: tuple[bytes, Floats] | None = None

        # The settings until the first tuning.
        self.centre = np.zeros(width, np.float32)
        self.axes: np.ndarray | None = None
        self.degree = 3
        self.linear = 0.0
        self.constant = 0.0
        self.level = 0.0
        self.scale = 1.0
        self.eps = 0.5  # the noise's variance over the signal's
        self.signal = 0.3  # the sd of an arm's own function
        self.exploration = 0.5

    def update(
        self, embeddings: Floats, arms: Ints, rewards: Floats, sample_numbers: Ints | None = None
    ) -> None:
        for seen in record(self.log, embeddings, arms, rewards, sample_numbers):
            self.add(seen)

    def add(self, seen: Observation) -> None:
        self.counts[seen.owner] += 1
        self._unfitted.add(seen.owner)
        self._latest = None
        arm = self.arms[seen.owner]
        arm.recent.append(seen)
        if len(arm.recent) == BATCH:
            with one_thread():
                arm.pool(self.limit, self.half_life)

    def refit(self, positions: Iterable[int]) -> None:
        """Have these arms fitted anew before the next decision."""
        for position in positions:
            self.arms[position].size = -1
            self._unfitted.add(position)
        self._latest = None

    def mean(self, embeddings: Floats) -> Floats:
        return np.array([self._beliefs(z)[0] for z in embeddings]).reshape(-1, len(self.arms))

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        sd = np.array([self._beliefs(z)[1] for z in embeddings]).reshape(-1, len(self.arms))
        # A new text's sd is much the same for all arms, so alone it would not save an unlucky one.
        sd = sd + DOUBT * self.signal * np.sqrt(self.eps / (self.counts + 1))
        return self.exploration * sd, np.full(len(self.arms), np.inf)

    def tune(self, n_rewards: int) -> dict[str, float]:
        return self.tune_on(Evidence.of(window(self.log, n_rewards)), n_rewards)

    def tune_on(self, evidence: Evidence, n_rewards: int) -> dict[str, float]:
        """Fit the settings by marginal likelihood, in units of the rewards' own mean and sd."""
        arms, z, rewards, times, _ = evidence
        standard, mean, sd = _standardised(rewards)
        match = (z * self.names[arms]).sum(axis=1)
        rewards_per_arm = n_rewards / len(self.arms)

        # The likelihood is that of the kernel's local part alone.
        self.degree = 3 if rewards_per_arm < FEW_REWARDS else 4
        self.linear = 0.0
        self.constant = 0.0
        with one_thread():
            self._choose_features(z)
            fit = self._most_likely(arms, z, match, standard, times)

        # With the level in the middle of the rewards' range, a miss lowers an arm as much as a hit
        # raises it, so an arm that fails gives way. That helps only if rewards have little noise.
        middle = np.clip((standard.min() + standard.max()) / 2, -1, 1) - fit.scale * match.mean()
        level = fit.level + self.hope / (1 + fit.eps**2) * (middle - fit.level)
        self.level = mean + sd * level
        self.scale = sd * fit.scale
        self.signal = sd * fit.signal
        self.eps = fit.eps
        self._allow_for_noise(rewards_per_arm)

        self.refit(range(len(self.arms)))
        return {
            "prior_reward": self.level,
            "prior_scale": self.scale,
            "eps": self.eps,
            "kernel_degree": self.degree,
            "noise": self.signal * self.eps**0.5,
            "exploration": self.exploration,
        }

    def _choose_features(self, z: np.ndarray) -> None:
        self.centre = z.sum(axis=0) / (len(z) + 8)  # shrunk, or a first text would be its centre
        self.axes = None
        if len(z) >= 2 * COMPONENTS and z.shape[1] > COMPONENTS:
            centred = z - self.centre
            self.axes = np.linalg.eigh(centred.T @ centred)[1][:, -COMPONENTS:].copy()

    def _most_likely(
        self, arms: Ints, z: Floats, match: Floats, rewards: Floats, times: Floats
    ) -> Fit:
        """The best fit over `NOISE_GRID`."""
        # Names that lie far apart probably say more.
        expected_scale = NAME_WORTH * np.square(self.names).sum(axis=1).mean()
        columns = np.column_stack([np.ones(len(rewards)), match, rewards - expected_scale * match])

        # In the kernel's eigenvectors the rewards are independent, whatever the noise.
        features = self._features(z)
        eigenvalues = np.empty(len(rewards))
        for arm in np.unique(arms):
            rows = np.flatnonzero(arms == arm)
            for block in np.array_split(rows, math.ceil(len(rows) / BLOCK)):
                gaps = times[block, None] - times[block]
                kernel = self._kernel(features[block] @ features[block].T, gaps)
                eigenvalues[block], eigenvectors = np.linalg.eigh(kernel)
                columns[block] = eigenvectors.T @ columns[block]
        best = min(_regress(columns, eigenvalues, eps) for eps in NOISE_GRID)

        # The log holds mostly good matches, and so underrates names that do say something.
        fitted_scale = expected_scale + best.scale
        scale = max(fitted_scale, min(1.5 * fitted_scale, expected_scale), 0)
        level = best.level + (fitted_scale - scale) * match.mean()
        return best._replace(level=level, scale=scale)

    def _allow_for_noise(self, rewards_per_arm: float) -> None:
        """Noisy rewards call for more tries, and for averages over more texts.

        Both cost rewards, so they are scaled down where many arms have to share those.
        """
        noise_share = self.eps / (1 + self.eps)
        few_arms = 2 / max(len(self.arms), 2)
        self.exploration = noise_share * min(2 * few_arms, 1) ** 0.5
        widening = 3 if rewards_per_arm < FEW_REWARDS else 1
        wide_share = float(min(widening * noise_share * few_arms, 1))
        # From a few rewards, a constant would hold one miss against an arm for every text.
        self.constant = wide_share / 4 * rewards_per_arm / (rewards_per_arm + MANY_REWARDS)
        self.linear = wide_share - self.constant

    def _surprise(self, z: np.ndarray, rewards: Floats) -> Floats:
        """What is left of these texts' rewards, for the names and the arms' own functions."""
        return rewards - self.level

    def _features(self, z: np.ndarray) -> np.ndarray:
        z = z - self.centre
        return unit(z if self.axes is None else z @ self.axes)

    def _kernel(self, cosines: np.ndarray, gaps: Floats) -> np.ndarray:
        """Local, linear and constant. Under `half_life`, rewards far apart in time agree less."""
        kernel = (1 - self.linear - self.constant) * cosines
        for _ in range(self.degree - 1):
            kernel *= cosines
        kernel += self.linear * cosines + self.constant
        return kernel * fade(gaps, self.half_life) if self.config.half_life else kernel

    def _beliefs(self, z: Floats) -> Floats:
        """Each arm's mean and sd for one text. A decision asks for both, so the last is kept."""
        if self._latest and self._latest[0] == z.tobytes():
            return self._latest[1]
        with one_thread():
            model = Model(self._features, self._kernel, self._surprise, self.eps)
            for position in self._unfitted:
                self.arms[position].fit(model, self.names[position])
            self._unfitted.clear()
            match = self.names @ z
            learned, match_explained, variance_explained = self._explained(z)
        trust = 1 / (1 + self.counts / (self.config.prior_fade or math.inf))
        mean = self.level + learned + trust * self.scale * (match - match_explained)
        sd = self.signal * np.sqrt((1 - variance_explained).clip(min=0))
        self._latest = z.tobytes(), np.array([mean, sd])
        return self._latest[1]

    def _explained(self, z: Floats) -> Floats:
        """What each arm's texts explain of this one's reward, match and variance: (3, arms).

        All arms' rows lie end to end in one array, which is much faster than a loop over arms.
        """
        features = self._features(z.astype(np.float32))
        whitened = np.concatenate([arm.whitened[: arm.size] for arm in self.arms])
        cosines = np.concatenate([arm.features[: arm.size].dot(features) for arm in self.arms])
        covariance = self._kernel(cosines, len(self.log) - whitened[:, 2])
        sizes = np.array([arm.size for arm in self.arms])
        starts = sizes.cumsum() - sizes
        for arm, start in zip(self.arms, starts.tolist(), strict=True):
            if arm.size:
                # Whiten the arm's part, in place. The arguments are incx, offx, lower, trans, diag
                # and overwrite_x: as keywords they would cost more than the solve.
                stpsv(arm.size, arm.root, covariance, 1, start, 0, 1, 0, 1)
        sums = np.zeros((3, len(self.arms)))
        for total, column in zip(sums, (whitened[:, 0], whitened[:, 1], covariance), strict=True):
            total[sizes > 0] = np.add.reduceat(covariance * column, starts[sizes > 0])
        return sums


def _standardised(rewards: Floats) -> tuple[Floats, float, float]:
    """The rewards in units of their mean and sd, and those two."""
    if not np.ptp(rewards):  # with no differences yet, any unit gives the same choices
        return np.zeros(len(rewards)), rewards[0], 0.3
    mean = rewards.mean()
    sd = math.hypot(*(rewards - mean)) / len(rewards) ** 0.5  # squares could overflow
    return (rewards - mean) / sd, mean, sd


def _regress(columns: Floats, eigenvalues: Floats, eps: float) -> Fit:
    """Regress the last column on the first two. Weak priors steady the first few tunings."""
    variances = (eigenvalues + eps) / (1 + eps)
    moments = (columns.T / variances) @ columns + np.diag([0.01, 0.5, 2])
    level, scale = np.linalg.solve(moments[:2, :2], moments[:2, 2])
    count = len(columns) + 2  # the prior on the variance is worth two rewards
    variance = (moments[2, 2] - moments[2, :2] @ [level, scale]) / count
    cost = count * np.log(variance) + np.log(variances).sum() + np.log(2 * eps) ** 2
    return Fit(cost, level, scale, eps, (variance / (1 + eps)) ** 0.5)
