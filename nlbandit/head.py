"""Bayesian regression from embeddings to each arm's reward. NumPy in float64; no text here."""

import math
from functools import lru_cache, partial

import numpy as np
from scipy.linalg.lapack import dtpqrt, dtrtrs
from threadpoolctl import ThreadpoolController

from nlbandit.config import Config
from nlbandit.protocols import Floats, Ints

# A text joins a kernel arm's support if this share of its prior variance is new.
MIN_NOVELTY = 1e-6
FADES = 8  # steps per `half_life`, since each one costs a factorisation per arm

# After a product, BLAS's idle threads spin, and make the encoder's next call several times slower.
one_thread = partial(ThreadpoolController().select(user_api="blas").limit, limits=1)


def _solve(upper: Floats, right: Floats, transposed: bool = False) -> Floats:
    """LAPACK directly: scipy's checks cost more than a solve of this size."""
    return dtrtrs(upper, right, trans=transposed)[0] if len(right) else right


@lru_cache(maxsize=4)
def _prior_root(width: int, eps: float) -> Floats:
    """Shared until an arm's first reward, so that idle arms take no memory."""
    return np.asfortranarray(np.diag([*np.full(width, eps**0.5), 0.0, 0.0]))


class LinearArm:
    """One arm's posterior over weights: one block of the disjoint model.

    It regresses r − trust · m on z, where r is a sample's reward and m its prior mean. `root` is
    the triangular R with RᵀR = Σ [z m r]ᵀ[z m r] + diag(eps, …, eps, 0, 0), which holds the
    precision, the mean and the residual for any `trust`. Updates are rotations and lose no
    accuracy. Sherman-Morrison on the covariance does, when `eps` is tiny or texts are alike.
    """

    def __init__(self, width: int, eps: float) -> None:
        self.root, self.eps, self.trust = _prior_root(width, eps), eps, 1.0
        self._own = False  # whether `root` may be overwritten
        self._weights: Floats | None = None

    @property
    def weights(self) -> Floats:
        if self._weights is None:
            self._weights = _solve(self.root[:-2, :-2], self.root[:-2, -2:] @ [-self.trust, 1])
        return self._weights

    @property
    def precision(self) -> Floats:
        return self.root[:-2, :-2].T @ self.root[:-2, :-2]

    @property
    def residual(self) -> float:
        """The root of the squared errors and the weights' penalty, summed."""
        (m, mr), (_, r) = self.root[-2:, -2:]
        return math.hypot(mr - self.trust * m, r)

    def update(self, z: Floats, targets: Floats, trust: float) -> None:
        """`targets` holds m and r for each row."""
        rows, self.trust = np.column_stack([z, targets]), trust
        self.root = dtpqrt(0, min(8, len(self.root)), self.root, rows, overwrite_a=self._own)[0]
        self._weights, self._own = None, True

    def fade(self, share: float, trust: float) -> None:
        """Keep this share of every reward's weight, and all of the prior's."""
        width = len(self.root) - 2
        prior = np.eye(width, width + 2) * (self.eps * (1 - share)) ** 0.5
        self.root = dtpqrt(width, min(8, width + 2), self.root * share**0.5, prior)[0]
        self.trust, self._weights = trust, None

    def mean(self, z: Floats) -> Floats:
        return z @ self.weights

    def variance(self, z: Floats) -> Floats:
        """zᵀ precision⁻¹ z for each row, in units of the reward noise."""
        return np.square(_solve(self.root[:-2, :-2], z.T, transposed=True)).sum(axis=0)

    def state(self) -> dict[str, Floats]:
        return {"root": self.root, "trust": np.array([self.trust])}

    def restore(self, state: dict[str, Floats]) -> None:
        self.root, self._weights, self._own = np.asfortranarray(state["root"]), None, False
        self.trust = float(state["trust"][0])


class KernelArm(LinearArm):
    """The same regression with the kernel (z·z′)^degree, in bounded memory.

    The features are coordinates in the span of the arm's first `max_support` distinct texts
    (Nyström). Up to that cap this is an exact Gaussian process. Later texts still move the
    posterior, within that span, unless `make_room` renews it.
    """

    def __init__(self, width: int, eps: float, degree: int, max_support: int) -> None:
        super().__init__(0, eps)
        self.degree, self.max_support = degree, max_support
        self.support: Floats = np.empty((0, width))
        self.basis: Floats = np.empty((0, 0))  # upper Cholesky factor of the support's kernel
        self._dual = np.empty(0), np.empty(0)  # the weights, and the same per support text

    def update(self, z: Floats, targets: Floats, trust: float) -> None:
        """One row at a time."""
        full = len(self.support) == self.max_support
        super().update(self._project(z)[0] if full else self._admit(z), targets, trust)

    def make_room(self) -> None:
        """If full, drop the oldest quarter of the support. What the rest can express is kept."""
        if len(self.support) == self.max_support:
            first = math.ceil(self.max_support / 4)
            rotation, basis = np.linalg.qr(self.basis[:, first:])
            root = np.column_stack([self.root[:, :-2] @ rotation, self.root[:, -2:]])
            self.root, self.basis = map(np.asfortranarray, (np.linalg.qr(root, mode="r"), basis))
            self.support, self._weights = self.support[first:], None

    def mean(self, z: Floats) -> Floats:
        if self._dual[0] is not self.weights:
            self._dual = self.weights, _solve(self.basis, self.weights)
        return self._kernel(z) @ self._dual[1]

    def variance(self, z: Floats) -> Floats:
        features, outside = self._project(z)
        return super().variance(features) + outside / self.eps

    def state(self) -> dict[str, Floats]:
        return super().state() | {"support": self.support, "basis": self.basis}

    def restore(self, state: dict[str, Floats]) -> None:
        super().restore(state)
        self.support, self.basis = state["support"], np.asfortranarray(state["basis"])

    def _kernel(self, z: Floats) -> Floats:
        cosines = z @ self.support.T
        kernel = cosines
        for _ in range(self.degree - 1):  # several times faster than a power
            kernel = kernel * cosines
        return kernel

    def _project(self, z: Floats) -> tuple[Floats, Floats]:
        """Each row's features, and the prior variance that lies outside the support's span."""
        features = _solve(self.basis, self._kernel(z).T, transposed=True).T
        outside = np.square(z).sum(axis=1) ** self.degree - np.square(features).sum(axis=1)
        return features, outside.clip(min=0)

    def _admit(self, z: Floats) -> Floats:
        """The features of one row, after adding it to the support if it brings something new."""
        features, outside = self._project(z)
        if outside[0] < MIN_NOVELTY:
            return features
        features, size = np.column_stack([features, np.sqrt(outside)]), len(self.support)
        self.support = np.vstack([self.support, z])
        basis, root = (np.zeros((n, n), order="F") for n in (size + 1, size + 3))
        basis[:size, :size], basis[:, size] = self.basis, features[0]
        # Earlier texts have no part in the new direction, so it enters at its prior.
        root[:size, :size], root[size, size] = self.root[:size, :size], self.eps**0.5
        root[:size, -2:], root[-2:, -2:] = self.root[:size, -2:], self.root[-2:, -2:]
        self.basis, self.root = basis, root
        return features


class BayesianHead:
    """A posterior per arm, each with its own reward noise under a Normal-Inverse-Gamma prior.

    The disjoint contextualizer makes the joint precision block-diagonal, so only the blocks are
    kept. Each block regresses what the prior mean leaves unexplained.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reset(np.empty((0, 0)))

    def reset(self, priors: Floats) -> None:
        self.priors, offset = priors, self.config.prior_reward
        self.offset = 1 / max(len(priors), 1) if offset is None else offset
        self.counts, self.n_rewards = np.zeros(len(priors)), 0
        self.blocks = [self._new_block() for _ in priors]

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        half_life = self.config.half_life
        with one_thread():
            # Row by row, so that a refit from the log repeats the live fit to the last bit.
            for row in range(len(arms)) if half_life else np.argsort(arms, kind="stable"):
                arm, z = arms[row], embeddings[row : row + 1].copy()
                if half_life:
                    self._forget(half_life, self.blocks[arm])
                self.counts[arm] += 1
                targets = np.array([[self.offset + z[0] @ self.priors[arm], rewards[row]]])
                self.blocks[arm].update(z, targets, self._trust(arm))

    def mean(self, embeddings: Floats) -> Floats:
        with one_thread():
            learned = np.array([block.mean(embeddings) for block in self.blocks]).T
            trust = [block.trust for block in self.blocks]
            return (self.offset + embeddings @ self.priors.T) * trust + learned

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        a = self.config.noise_a0 + self.counts / 2
        residual = np.array([block.residual for block in self.blocks])
        root_b = np.hypot(self.config.noise_b0**0.5, residual / 2**0.5)
        with one_thread():
            variance = np.array([block.variance(embeddings) for block in self.blocks]).T
        # With the noise integrated out a score is Student-t, with variance b / (a − 1) · zᵀΣz.
        return root_b * np.sqrt(variance / (a - 1)), 2 * a

    def add_arm(self, prior: Floats) -> None:
        self.priors = np.vstack([self.priors, prior])
        self.counts = np.append(self.counts, 0)
        self.blocks.append(self._new_block())

    def remove_arm(self, arm: int) -> None:
        self.priors = np.delete(self.priors, arm, axis=0)
        self.counts = np.delete(self.counts, arm)
        del self.blocks[arm]

    def state(self) -> dict[str, Floats]:
        state = {"priors": self.priors, "counts": self.counts, "offset": np.array([self.offset])}
        state["n_rewards"] = np.array([self.n_rewards])
        for arm, block in enumerate(self.blocks):
            state |= {f"{arm}/{key}": array for key, array in block.state().items()}
        return state

    def restore(self, state: dict[str, Floats]) -> None:
        self.reset(state["priors"])
        self.counts, self.offset = state["counts"], float(state["offset"][0])
        self.n_rewards = int(state.get("n_rewards", [0])[0])
        for arm, block in enumerate(self.blocks):
            block.restore({key: state[f"{arm}/{key}"] for key in block.state()})

    def _trust(self, arm: int) -> float:
        """A fading prior lets a well-known arm give way on texts unlike those it has won."""
        return float(1 / (1 + self.counts[arm] / (self.config.prior_fade or math.inf)))

    def _forget(self, half_life: float, block: LinearArm) -> None:
        """Age all rewards by one, before `block` takes in a new one."""
        self.n_rewards, stride = self.n_rewards + 1, math.ceil(half_life / FADES)
        if self.n_rewards % stride == 0:
            self.counts *= (share := 0.5 ** (stride / half_life))
            for arm in np.flatnonzero(self.counts).tolist():
                self.blocks[arm].fade(share, self._trust(arm))
        if isinstance(block, KernelArm):
            block.make_room()

    def _new_block(self) -> LinearArm:
        config, width = self.config, self.priors.shape[1]
        if config.kernel_degree == 1:
            return LinearArm(width, config.eps)
        return KernelArm(width, config.eps, config.kernel_degree, config.max_support)
