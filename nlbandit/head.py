"""Bayesian linear regression from embeddings to each arm's reward. NumPy in float64; no text."""

import math
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.plumbing.imports import moved_names, variant
from nlbandit.plumbing.linalg import add_rows, diagonal_root, one_thread, solve_upper
from nlbandit.protocols import Floats, Ints

__getattr__ = moved_names(__name__)  # what earlier releases had in this file


class LinearArm:
    """One arm's posterior over the weights w in: reward = trust · m + w · z + noise.

    z is the embedding. m is the prior mean, which is 0 in the original, and `trust` its weight.
    In place of the running sums it keeps their Cholesky factor, the triangular `root` R with

        RᵀR = Σ [z m r]ᵀ [z m r] + diag(eps, …, eps, 0, 0).

    The top left is the precision, eps · I + Σ zzᵀ. Unlike its inverse, the factor stays accurate
    when `eps` is tiny or texts are alike.
    """

    def __init__(self, width: int, eps: float) -> None:
        self.eps = eps
        self.trust = 1.0
        self.root = diagonal_root(width, eps)
        self._root_is_shared = True  # until the first reward, so that idle arms take no memory
        self._weights: Floats | None = None

    @property
    def precision(self) -> Floats:
        return self.root[:-2, :-2].T @ self.root[:-2, :-2]

    @property
    def weights(self) -> Floats:
        """The posterior mean: precision⁻¹ Σ z (r − trust · m)."""
        return solve_upper(self.root[:-2, :-2], self.root[:-2, -2:] @ [-self.trust, 1])

    @property
    def residual(self) -> float:
        """The square root of the squared errors plus the prior's penalty on the weights."""
        return math.hypot(*self.root[-2:, -2:] @ [-self.trust, 1])

    def update(self, z: Floats, targets: Floats, trust: float) -> None:
        """`targets` holds m and r for each row of `z`."""
        rows = np.column_stack([z, targets])
        self.root = add_rows(self.root, rows, in_place=not self._root_is_shared)
        self._root_is_shared = False
        self.trust = trust
        self._weights = None

    def mean(self, z: Floats) -> Floats:
        if self._weights is None:
            self._weights = self.weights
        return z @ self._weights

    def variance(self, z: Floats) -> Floats:
        """zᵀ precision⁻¹ z for each row, in units of the reward noise."""
        return np.square(solve_upper(self.root[:-2, :-2], z.T, transposed=True)).sum(axis=0)


class BayesianHead:
    """A posterior per arm, each with its own reward noise under a Normal-Inverse-Gamma prior.

    The disjoint contextualizer makes the joint precision block-diagonal, so only the blocks are
    kept, one per arm.
    """

    stored_offset: float | None = None  # in place of `prior_reward`, for the oldest saved agents

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reset(np.empty((0, 0)))

    def reset(self, priors: Floats) -> None:
        self.priors = priors
        offset = self.config.prior_reward if self.stored_offset is None else self.stored_offset
        self.offset = 1 / max(len(priors), 1) if offset is None else offset
        self.counts = np.zeros(len(priors))
        self.n_rewards = 0
        self.blocks = [self._new_block() for _ in priors]

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        # Arm by arm is faster. Only when old rewards fade does the order among arms matter.
        order = range(len(arms)) if self.config.half_life else np.argsort(arms, kind="stable")
        with one_thread():
            for row in order:  # one at a time, so that a rebuild rounds exactly as live updates do
                arm = arms[row]
                z = embeddings[row : row + 1].copy()
                self.n_rewards += 1
                if self.config.half_life:
                    variant("forgetting:age_rewards")(self, arm)
                self.counts[arm] += 1
                prior_mean = self.offset + z[0] @ self.priors[arm]
                self.blocks[arm].update(z, np.array([[prior_mean, rewards[row]]]), self.trust(arm))

    def mean(self, embeddings: Floats) -> Floats:
        with one_thread():
            prior_mean = self.offset + embeddings @ self.priors.T
            learned = np.array([block.mean(embeddings) for block in self.blocks]).T
        return prior_mean * [block.trust for block in self.blocks] + learned

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        # Each arm's noise is Inverse-Gamma(a, b). √b is used, as b overflows on huge rewards.
        a = self.config.noise_a0 + self.counts / 2
        residual = np.array([block.residual for block in self.blocks])
        root_b = np.hypot(self.config.noise_b0**0.5, residual / 2**0.5)
        with one_thread():
            variance = np.array([block.variance(embeddings) for block in self.blocks]).T
        # With the noise integrated out a score is Student-t, with variance b / (a − 1) · zᵀΣz.
        return root_b * np.sqrt(variance / (a - 1)), 2 * a

    def trust(self, arm: int) -> float:
        """The weight of an arm's prior mean. With `prior_fade` it falls as rewards come in."""
        return float(1 / (1 + self.counts[arm] / (self.config.prior_fade or math.inf)))

    def state(self) -> dict[str, Floats]:
        """The arrays that it holds, to measure its memory by."""
        return {
            f"{arm}/{name}": value
            for arm, block in enumerate(self.blocks)
            for name, value in vars(block).items()
            if isinstance(value, np.ndarray)
        }

    def _new_block(self) -> Any:
        width = self.priors.shape[1]
        config = self.config
        if config.kernel_degree == 1:
            return LinearArm(width, config.eps)
        kernel_arm = variant("kernel:KernelArm")
        return kernel_arm(width, config.eps, config.kernel_degree, config.max_support)
