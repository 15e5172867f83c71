"""A Gaussian process per arm that fits its prior, noise and exploration to its own rewards."""

import math

import numpy as np
from scipy.linalg.blas import dtpsv
from scipy.linalg.lapack import dtrttp

from nlbandit.config import Config
from nlbandit.head import one_thread
from nlbandit.protocols import Floats, Ints

BATCH = 64  # an arm is refitted after this many of its rewards, and extended in between
TOTAL_SUPPORT = 6144  # texts that all arms share, as a decision reads every one
WINDOW = 3000  # settings rest on this many rewards at most, and are renewed at least this often
BLOCK = 128  # the likelihood treats runs of this many of an arm's rewards as independent
NOISE_GRID = np.geomspace(0.12, 60, 19)  # noise variance over signal variance
JITTER = 1e-3  # the least noise, since cosines are float32 and pooled texts are not exact copies

Row = tuple[np.ndarray, float, int]  # an embedding, its reward, and its place in the log


class Arm:
    """One arm's rewards in bounded memory, and the Cholesky factor of their covariance."""

    def __init__(self, width: int) -> None:
        self.z = self.unit = np.empty((0, width), np.float32)
        self.reward = self.time = self.weight = self.root = np.empty(0)
        self.white = np.empty((0, 3))  # root⁻¹ [reward − level, match with the name], and time
        self.recent: list[Row] = []
        self.n_fitted: int | None = None  # how many of `recent` are in `root`

    def pool(self, limit: int, half_life: float) -> None:
        """Take in the recent rewards. Over the limit, merge the texts whose loss matters least."""
        z, reward, time = zip(*self.recent, strict=True)
        self.z, self.weight = np.vstack([self.z, z]), np.append(self.weight, np.ones(len(z)))
        self.reward, self.time = np.append(self.reward, reward), np.append(self.time, time)
        self.recent, self.n_fitted = [], None
        while (excess := len(self.z) - limit) > 0:
            unit = _unit(self.z)
            cosines = unit @ unit.T
            np.fill_diagonal(cosines, -2)
            weight = self.weight * np.exp2((self.time - self.time.max()) / half_life)
            nearest, kept = cosines.argmax(axis=1), np.ones(len(unit), bool)
            for i in np.argsort(weight * (1 - cosines.max(axis=1)), kind="stable")[:excess]:
                if kept[j := nearest[i]]:
                    now = max(self.time[i], self.time[j])
                    own, other = self.weight[[i, j]] * 2 ** ((self.time[[i, j]] - now) / half_life)
                    self.z[j] += own / (own + other) * (self.z[i] - self.z[j])
                    self.reward[j] += own / (own + other) * (self.reward[i] - self.reward[j])
                    self.weight[j], self.time[j], kept[i] = own + other, now, False
            self.z, self.weight = self.z[kept], self.weight[kept]
            self.reward, self.time = self.reward[kept], self.time[kept]


class AdaptiveHead:
    """reward = level + scale · match with the arm's name + the arm's own function + noise.

    Beliefs depend on the log alone, never on how it was batched or on when they were asked for.
    `hope` scales how far the level is raised to make untried arms attractive.
    """

    def __init__(self, config: Config, hope: float = 1.0) -> None:
        self.config, self.hope = config, float(hope)
        self.half_life = config.half_life or math.inf
        self.reset(np.empty((0, 0)))

    def reset(self, priors: Floats) -> None:
        self.names, n_arms = priors / (self.config.prior_scale or 1), max(len(priors), 1)
        self.arms, self.counts = [Arm(priors.shape[1]) for _ in priors], np.zeros(len(priors))
        self.limit = min(self.config.max_support, max(TOTAL_SUPPORT // n_arms, 16))
        # An arm sees about this share of the texts, so only so much should it generalise widely.
        self.wide = 1 / n_arms
        self.log: list[tuple[int, Row]] = []
        self.n_rewards, self.centre = 0, np.zeros(priors.shape[1], np.float32)
        self.level, self.scale, self.eps, self.signal, self.exploration = 0.0, 1.0, 0.5, 0.3, 0.5
        self._latest: tuple[bytes, Floats] | None = None

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        for z, position, reward in zip(embeddings, arms.tolist(), rewards.tolist(), strict=True):
            arm, row = self.arms[position], (z.astype(np.float32), reward, self.n_rewards)
            self.log.append((position, row))
            arm.recent.append(row)
            self.counts[position] += 1
            self.n_rewards, self._latest = self.n_rewards + 1, None
            if len(arm.recent) == BATCH:
                with one_thread():
                    arm.pool(self.limit, self.half_life)

    def mean(self, embeddings: Floats) -> Floats:
        return np.array([self._beliefs(z)[0] for z in embeddings]).reshape(-1, len(self.arms))

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        sd = np.array([self._beliefs(z)[1] for z in embeddings]).reshape(-1, len(self.arms))
        return self.exploration * sd, np.full(len(self.arms), np.inf)

    def tuning_point(self, n_rewards: int) -> int:
        point = 0
        while point < WINDOW and (following := int(1.5 * point) + 1) <= n_rewards:
            point = following
        return point if point < WINDOW else n_rewards - (n_rewards - point) % WINDOW

    def tune(self, n_rewards: int) -> dict[str, float]:
        """Fit the settings by marginal likelihood, in units of the rewards' own mean and sd."""
        dropped = self.n_rewards - len(self.log)
        del self.log[: max(n_rewards - WINDOW - dropped, 0)]  # no later tuning looks further back
        positions, rows = zip(*self.log[: min(n_rewards, WINDOW)], strict=True)
        arms, (z, rewards, times) = np.array(positions), map(np.array, zip(*rows, strict=True))
        mean, sd = rewards.mean(), math.hypot(*(rewards - rewards.mean())) / len(rewards) ** 0.5
        sd = sd if np.ptp(rewards) else 0.3  # with no differences yet, any unit gives these choices
        y, match = (rewards - mean) / sd, (z * self.names[arms]).sum(axis=1)
        self.centre = z.sum(axis=0) / (
            len(z) + 8
        )  # shrunk, or a first text would be its own centre
        with one_thread():
            level, scale, self.eps, signal = self._most_likely(arms, z, match, y, times)
        # From the middle of the rewards' range, a miss repels as much as a hit attracts, so that an
        # arm which fails gives way. That pays only where one reward says much.
        middle = np.clip((y.min() + y.max()) / 2, -1, 1) - scale * match.mean()
        level += self.hope / (1 + self.eps**2) * (middle - level)
        self.level, self.scale, self.signal = mean + sd * level, sd * scale, sd * signal
        # Explore less where a reward is mostly noise, and where many arms share the texts.
        self.exploration = (min(1, 8 / len(self.arms)) / (1 + self.eps)) ** 0.5
        self._latest = None
        for arm in self.arms:
            arm.n_fitted = None
        return {
            "prior_reward": float(self.level),
            "prior_scale": float(self.scale),
            "eps": float(self.eps),
            "noise": float(self.signal * self.eps**0.5),
            "exploration": float(self.exploration),
        }

    def _most_likely(
        self, arms: Ints, z: Floats, match: Floats, y: Floats, times: Floats
    ) -> tuple[float, float, float, float]:
        """The level, the names' scale, `eps` and the signal's sd. Weak priors steady the start."""
        guess = 4 * np.square(self.names).sum(axis=1).mean()  # names that differ may say more
        columns = np.column_stack([np.ones(len(y)), match, y - guess * match])
        unit, spectrum = _unit(z - self.centre), np.empty(len(y))
        for arm in np.unique(arms):  # one eigendecomposition serves every eps
            own = np.flatnonzero(arms == arm)
            for block in np.array_split(own, math.ceil(len(own) / BLOCK)):
                kernel = self._kernel(
                    unit[block] @ unit[block].T, times[block, None] - times[block]
                )
                spectrum[block], vectors = np.linalg.eigh(kernel)
                columns[block] = vectors.T @ columns[block]
        fits = []
        for eps in NOISE_GRID:
            variances = (spectrum + eps) / (1 + eps)
            moments = (columns.T / variances) @ columns + np.diag([0.01, 0.5, 2])
            level, scale = np.linalg.solve(moments[:2, :2], moments[:2, 2])
            variance = (moments[2, 2] - moments[2, :2] @ [level, scale]) / (len(y) + 2)
            cost = (len(y) + 2) * np.log(variance) + np.log(variances).sum() + np.log(2 * eps) ** 2
            fits.append((cost, level, max(guess + scale, 0), eps, (variance / (1 + eps)) ** 0.5))
        return min(fits)[1:]

    def _kernel(self, cosines: Floats, gaps: Floats) -> Floats:
        """A linear and a local part. Under `half_life`, rewards far apart in time agree less."""
        local = cosines
        for _ in range(self.config.kernel_degree - 1):
            local = local * cosines
        kernel = (self.wide * cosines + (1 - self.wide) * local).astype(float)
        return kernel * np.exp2(-abs(gaps) / self.half_life) if self.config.half_life else kernel

    def _fit(self, arm: Arm, name: Floats) -> None:
        """Factor the pooled rewards at once, then add the recent ones row by row."""
        if arm.n_fitted is None:
            arm.unit, arm.n_fitted = _unit(arm.z - self.centre), 0
            kernel = self._kernel(arm.unit @ arm.unit.T, arm.time[:, None] - arm.time)
            kernel.flat[:: len(kernel) + 1] = 1 + self.eps / arm.weight + JITTER
            # Packed, so that a new row is appended and a solve reads half the memory.
            arm.root = dtrttp(np.linalg.cholesky(kernel).T)[0] if len(kernel) else np.empty(0)
            targets = arm.reward - self.level, arm.z @ name
            arm.white = np.column_stack([*(_whiten(arm.root, t) for t in targets), arm.time])
        for z, reward, time in arm.recent[arm.n_fitted :]:
            unit = _unit(z - self.centre)
            row = _whiten(arm.root, self._kernel(arm.unit @ unit, time - arm.white[:, 2]))
            pivot = math.sqrt(1 + self.eps + JITTER - row @ row)
            white = ([reward - self.level, z @ name] - row @ arm.white[:, :2]) / pivot
            arm.root = np.concatenate([arm.root, row, [pivot]])
            arm.unit, arm.white = (
                np.vstack([arm.unit, unit]),
                np.vstack([arm.white, [*white, time]]),
            )
        arm.n_fitted = len(arm.recent)

    def _beliefs(self, z: Floats) -> Floats:
        """Each arm's mean and sd for one text. A decision asks for both, so the last is kept."""
        if self._latest and self._latest[0] == z.tobytes():
            return self._latest[1]
        unit = _unit(z.astype(np.float32) - self.centre)
        with one_thread():
            for arm, name in zip(self.arms, self.names, strict=True):
                if arm.n_fitted != len(arm.recent):
                    self._fit(arm, name)
            white = np.concatenate([arm.white for arm in self.arms])
            cosines = np.concatenate([arm.unit.dot(unit) for arm in self.arms])
            row, start = self._kernel(cosines, self.n_rewards - white[:, 2]), 0
            for arm in self.arms:
                _whiten(arm.root, row[start : (start := start + len(arm.unit))])
            match = self.names @ z
        owner = np.repeat(range(len(self.arms)), [len(arm.unit) for arm in self.arms])
        learned, matched, known = (
            np.bincount(owner, row * column, len(self.arms)) for column in (*white.T[:2], row)
        )
        trust = 1 / (1 + self.counts / (self.config.prior_fade or math.inf))
        mean = self.level + learned + trust * self.scale * (match - matched)
        self._latest = z.tobytes(), np.array([mean, self.signal * np.sqrt((1 - known).clip(min=0))])
        return self._latest[1]


def _unit(z: np.ndarray) -> np.ndarray:
    return z / np.linalg.norm(z, axis=-1, keepdims=True).clip(min=1e-12)


def _whiten(root: Floats, vector: Floats) -> Floats:
    """root⁻¹ vector, in place."""
    return dtpsv(len(vector), root, vector, trans=1, overwrite_x=1) if len(vector) else vector
