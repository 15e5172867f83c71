"""A Gaussian process per arm that fits its prior, noise and exploration to its own rewards."""

import math

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import stpsv

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.head import one_thread
from nlbandit.protocols import Floats, Ints

BATCH = 64  # an arm is refitted after this many of its rewards, and extended in between
TOTAL_SUPPORT = 6144  # texts that all arms share, as a decision reads every one
COMPONENTS = 128  # the kernel's principal components, once there are twice as many rewards
NARROW = 12  # rewards per arm, from which on each needs to reach less far
PLENTY = 100  # rewards per arm at which half of the kernel's constant part is in use
DOUBT = 3  # standard errors of an arm's average that the policy sees, besides the text's own sd
WINDOW = 3000  # settings rest on this many rewards at most, and are renewed at least this often
BLOCK = 128  # the likelihood treats runs of this many of an arm's rewards as independent
NOISE_GRID = np.geomspace(0.12, 60, 19)  # noise variance over signal variance
JITTER = 1e-3  # the least noise, since cosines are float32 and pooled texts are not exact copies

Row = tuple[np.ndarray, float, int]  # an embedding, its reward, and its place in the log


class Arm:
    """One arm's rewards in bounded memory, and the Cholesky factor of their covariance."""

    def __init__(self, width: int) -> None:
        self.z = self.features = self.root = np.empty((0, width), np.float32)
        self.reward = self.time = self.weight = np.empty(0)
        self.white = np.empty((0, 3))  # root⁻¹ [reward − level, match with the name], and time
        self.recent: list[Row] = []
        self.size = -1  # the rows fitted, of the pooled and then the recent; −1 if out of date

    def pool(self, limit: int, half_life: float) -> None:
        """Take in the recent rewards. Over the limit, merge the texts whose loss matters least."""
        z, reward, time = zip(*self.recent, strict=True)
        self.z, self.weight = np.vstack([self.z, z]), np.append(self.weight, np.ones(len(z)))
        self.reward, self.time = np.append(self.reward, reward), np.append(self.time, time)
        self.recent, self.size = [], -1
        while (excess := len(self.z) - limit) > 0:
            unit = _unit(self.z)
            cosines = unit @ unit.T
            np.fill_diagonal(cosines, -2)
            weight = self.weight * _fade(self.time - self.time.max(), half_life)
            nearest, kept = cosines.argmax(axis=1), np.ones(len(unit), bool)
            for i in np.argsort(weight * (1 - cosines.max(axis=1)), kind="stable")[:excess]:
                if kept[j := nearest[i]]:
                    now = max(self.time[i], self.time[j])
                    own, other = self.weight[[i, j]] * _fade(self.time[[i, j]] - now, half_life)
                    self.z[j] += own / (own + other) * (self.z[i] - self.z[j])
                    self.reward[j] += own / (own + other) * (self.reward[i] - self.reward[j])
                    self.weight[j], self.time[j], kept[i] = own + other, now, False
            self.z, self.weight = self.z[kept], self.weight[kept]
            self.reward, self.time = self.reward[kept], self.time[kept]


class AdaptiveHead:
    """reward = level + scale · match with the arm's name + the arm's own function + noise.

    Beliefs depend on the log alone, never on how it was batched or on when they were asked for.
    `hope` scales how far the level moves towards the middle of the rewards' range.
    """

    def __init__(self, config: Config, hope: float = 1.0) -> None:
        if not 0 <= hope <= 1:
            raise BanditError(f"hope is a share, from 0 to 1, not {hope}.")
        self.config, self.hope = config, hope
        self.half_life = config.half_life or math.inf
        self.reset(np.empty((0, 0)))

    def reset(self, priors: Floats) -> None:
        self.names, n_arms = priors / (self.config.prior_scale or 1), max(len(priors), 1)
        self.arms, self.counts = [Arm(priors.shape[1]) for _ in priors], np.zeros(len(priors))
        self.limit = min(self.config.max_support, max(TOTAL_SUPPORT // n_arms, 16))
        self.log: list[tuple[int, Row]] = []
        self.n_rewards, self.centre = 0, np.zeros(priors.shape[1], np.float32)
        self.axes: np.ndarray | None = None
        self.stale, self.degree = set(range(len(priors))), 3
        self.linear = self.constant = 0.0
        self.level, self.scale, self.eps, self.signal, self.exploration = 0.0, 1.0, 0.5, 0.3, 0.5
        self._latest: tuple[bytes, Floats] | None = None

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        for z, position, reward in zip(embeddings, arms.tolist(), rewards.tolist(), strict=True):
            arm, row = self.arms[position], (z.astype(np.float32), reward, self.n_rewards)
            self.log.append((position, row))
            arm.recent.append(row)
            self.counts[position] += 1
            self.stale.add(position)
            self.n_rewards, self._latest = self.n_rewards + 1, None
            if len(arm.recent) == BATCH:
                with one_thread():
                    arm.pool(self.limit, self.half_life)

    def mean(self, embeddings: Floats) -> Floats:
        return np.array([self._beliefs(z)[0] for z in embeddings]).reshape(-1, len(self.arms))

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        sd = np.array([self._beliefs(z)[1] for z in embeddings]).reshape(-1, len(self.arms))
        # A new text's sd is much the same for all arms, so alone it would not save an unlucky one.
        sd = sd + DOUBT * self.signal * np.sqrt(self.eps / (self.counts + 1))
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
        # A correction repeats the text for an arm picked by its reward, which would bias the fit.
        chosen = np.append(True, (z[1:] != z[:-1]).any(axis=1) | (arms[1:] == arms[:-1]))
        arms, z, rewards, times = arms[chosen], z[chosen], rewards[chosen], times[chosen]
        mean, sd = rewards.mean(), math.hypot(*(rewards - rewards.mean())) / len(rewards) ** 0.5
        sd = sd if np.ptp(rewards) else 0.3  # with no differences yet, any unit gives these choices
        y, match = (rewards - mean) / sd, (z * self.names[arms]).sum(axis=1)
        # Shrunk, or a first text would be its own centre.
        self.centre, self.axes = z.sum(axis=0) / (len(z) + 8), None
        per_arm, self.linear, self.constant = n_rewards / len(self.arms), 0.0, 0.0
        self.degree, reach = (3, 3) if per_arm < NARROW else (4, 1)
        with one_thread():
            if len(z) >= 2 * COMPONENTS and z.shape[1] > COMPONENTS:
                z0 = z - self.centre
                self.axes = np.linalg.eigh(z0.T @ z0)[1][:, -COMPONENTS:].copy()
            level, scale, self.eps, signal = self._most_likely(arms, z, match, y, times)
        # From the middle of the rewards' range, a miss repels as much as a hit attracts, so that an
        # arm which fails gives way. That pays only where one reward says much.
        middle = np.clip((y.min() + y.max()) / 2, -1, 1) - scale * match.mean()
        level += self.hope / (1 + self.eps**2) * (middle - level)
        self.level, self.scale, self.signal = mean + sd * level, sd * scale, sd * signal
        # Noisy rewards need repeated tries and wide averages, if there are few arms to share them.
        noisy, few = self.eps / (1 + self.eps), 2 / max(len(self.arms), 2)
        self.exploration, wide = noisy * min(2 * few, 1) ** 0.5, float(min(reach * noisy * few, 1))
        # From a few rewards, a constant would hold one miss against an arm for every text.
        self.constant = wide / 4 * per_arm / (per_arm + PLENTY)
        self.linear = wide - self.constant
        self.stale, self._latest = set(range(len(self.arms))), None
        for arm in self.arms:
            arm.size = -1
        return {
            "prior_reward": float(self.level),
            "prior_scale": float(self.scale),
            "eps": float(self.eps),
            "kernel_degree": self.degree,
            "noise": float(self.signal * self.eps**0.5),
            "exploration": float(self.exploration),
        }

    def _most_likely(
        self, arms: Ints, z: Floats, match: Floats, y: Floats, times: Floats
    ) -> tuple[float, float, float, float]:
        """The level, the names' scale, `eps` and the signal's sd. Weak priors steady the start."""
        guess = 4 * np.square(self.names).sum(axis=1).mean()  # names that differ may say more
        columns = np.column_stack([np.ones(len(y)), match, y - guess * match])
        unit, spectrum = self._features(z), np.empty(len(y))
        for arm in np.unique(arms):  # one eigendecomposition serves every eps
            own = np.flatnonzero(arms == arm)
            for block in np.array_split(own, math.ceil(len(own) / BLOCK)):
                gaps = times[block, None] - times[block]
                kernel = self._kernel(unit[block] @ unit[block].T, gaps)
                spectrum[block], vectors = np.linalg.eigh(kernel)
                columns[block] = vectors.T @ columns[block]
        fits = []
        for eps in NOISE_GRID:
            variances = (spectrum + eps) / (1 + eps)
            moments = (columns.T / variances) @ columns + np.diag([0.01, 0.5, 2])
            level, scale = np.linalg.solve(moments[:2, :2], moments[:2, 2])
            variance = (moments[2, 2] - moments[2, :2] @ [level, scale]) / (len(y) + 2)
            cost = (len(y) + 2) * np.log(variance) + np.log(variances).sum() + np.log(2 * eps) ** 2
            fits.append((cost, level, guess + scale, eps, (variance / (1 + eps)) ** 0.5))
        _, level, fitted, eps, signal = min(fits)
        # The log holds mostly good matches, and so underrates names that do say something.
        scale = max(fitted, min(1.5 * fitted, guess), 0)
        return level + (fitted - scale) * match.mean(), scale, eps, signal

    def _features(self, z: np.ndarray) -> np.ndarray:
        z = z - self.centre
        return _unit(z if self.axes is None else z @ self.axes)

    def _kernel(self, cosines: np.ndarray, gaps: Floats) -> np.ndarray:
        """Local, linear and constant. Under `half_life`, rewards far apart in time agree less."""
        kernel = (1 - self.linear - self.constant) * cosines
        for _ in range(self.degree - 1):
            kernel *= cosines
        kernel += self.linear * cosines + self.constant
        return kernel * _fade(gaps, self.half_life) if self.config.half_life else kernel

    def _fit(self, arm: Arm, name: Floats) -> None:
        """Factor the pooled rewards at once, then add the recent ones row by row."""
        if arm.size < 0:
            features, arm.size = self._features(arm.z), len(arm.z)
            kernel = self._kernel(features @ features.T, arm.time[:, None] - arm.time).astype(float)
            np.fill_diagonal(kernel, 1 + self.eps / arm.weight + JITTER)
            root, room = np.linalg.cholesky(kernel), ((0, BATCH), (0, 0))
            targets = np.column_stack([arm.reward - self.level, arm.z @ name])
            white = np.column_stack([solve_triangular(root, targets, lower=True), arm.time])
            arm.features, arm.white = np.pad(features, room), np.pad(white, room)
            # The triangle's rows, end to end: a new one is appended, and a solve reads no zeros.
            packed = root[np.tri(arm.size, dtype=bool)].astype(np.float32)
            arm.root = np.pad(packed, (0, BATCH * (arm.size + BATCH)))
        for z, reward, time in arm.recent[arm.size - len(arm.z) :]:
            n, features = arm.size, self._features(z)
            row = self._kernel(arm.features[:n] @ features, time - arm.white[:n, 2])
            row = stpsv(n, arm.root, row, trans=1) if n else row
            pivot = math.sqrt(1 + self.eps + JITTER - row @ row)
            white = ([reward - self.level, z @ name] - row @ arm.white[:n, :2]) / pivot
            arm.root[n * (n + 1) // 2 :][: n + 1] = np.append(row, pivot)
            arm.features[n], arm.white[n], arm.size = features, (*white, time), n + 1

    def _beliefs(self, z: Floats) -> Floats:
        """Each arm's mean and sd for one text. A decision asks for both, so the last is kept."""
        if self._latest and self._latest[0] == z.tobytes():
            return self._latest[1]
        with one_thread():
            for position in self.stale:
                self._fit(self.arms[position], self.names[position])
            self.stale.clear()
            features, match = self._features(z.astype(np.float32)), self.names @ z
            white = np.concatenate([arm.white[: arm.size] for arm in self.arms])
            cosines = np.concatenate([arm.features[: arm.size].dot(features) for arm in self.arms])
            row = self._kernel(cosines, self.n_rewards - white[:, 2])
            sizes = np.array([arm.size for arm in self.arms])
            starts = sizes.cumsum() - sizes
            for arm, start in zip(self.arms, starts.tolist(), strict=True):
                if arm.size:  # in place, from `start`; keywords would cost more than the solve
                    stpsv(arm.size, arm.root, row, 1, start, 0, 1, 0, 1)
        sums = np.zeros((3, len(match)))
        for total, column in zip(sums, (white[:, 0], white[:, 1], row), strict=True):
            total[sizes > 0] = np.add.reduceat(row * column, starts[sizes > 0])
        learned, matched, known = sums
        trust = 1 / (1 + self.counts / (self.config.prior_fade or math.inf))
        mean = self.level + learned + trust * self.scale * (match - matched)
        self._latest = z.tobytes(), np.array([mean, self.signal * np.sqrt((1 - known).clip(min=0))])
        return self._latest[1]


def _fade(gaps: Floats, half_life: float) -> np.ndarray:
    """Half at `half_life`, a sixteenth at twice that. An exponential keeps too much of the old."""
    return np.exp2(-np.square(gaps / half_life, dtype=np.float32).clip(max=30))


def _unit(z: np.ndarray) -> np.ndarray:
    return z / np.sqrt((z * z).sum(axis=-1, keepdims=True) + 1e-24)
