"""Bayesian linear regression from embeddings to each arm's reward. NumPy in float64; no text."""

import math

import numpy as np

from nlbandit.config import Config
from nlbandit.protocols import Floats, Ints
from nlbandit.regression import LinearArm, one_thread
from nlbandit.variants.kernel import KernelArm

FADES = 8  # steps per `half_life`, since each one costs a factorisation per arm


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
                    self._age_rewards(arm, self.config.half_life)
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

    def _age_rewards(self, arm: int, half_life: float) -> None:
        """Make all rewards one older, before `arm` takes in a new one."""
        stride = math.ceil(half_life / FADES)
        if self.n_rewards % stride == 0:
            share = 0.5 ** (stride / half_life)
            self.counts *= share
            for rewarded in np.flatnonzero(self.counts).tolist():
                self.blocks[rewarded].fade(share, self.trust(rewarded))
        block = self.blocks[arm]
        if isinstance(block, KernelArm):
            block.make_room()

    def _new_block(self) -> LinearArm:
        width = self.priors.shape[1]
        config = self.config
        if config.kernel_degree == 1:
            return LinearArm(width, config.eps)
        return KernelArm(width, config.eps, config.kernel_degree, config.max_support)
