"""The Bayesian head with a fading prior mean (`prior_fade`), or fading rewards (`half_life`)."""

import math

import numpy as np

from nlbandit.config import Config
from nlbandit.head import BayesianHead, Posterior, add_rows, one_thread, prior_root
from nlbandit.protocols import Floats, Ints

FADES = 8  # steps per `half_life`, since each one costs a factorisation per arm


class FadingPosterior(Posterior):
    """A posterior over w in: reward = trust · prior mean + w · z + noise.

    `trust` changes with every reward. So the root has a column for the prior mean and another for
    the reward, and the two are combined only when they are read.
    """

    def __init__(self, width: int, config: Config) -> None:
        super().__init__(width, config)
        self.root = prior_root(width, config.eps, n_targets=2)

    @property
    def trust(self) -> float:
        return 1 / (1 + self.count / (self.config.prior_fade or math.inf))

    @property
    def last_column(self) -> Floats:
        return self.root[:, -2:] @ [-self.trust, 1]

    def fade(self, share: float) -> None:
        """Keep this share of every reward's weight, and all of the prior's."""
        lost_prior = np.eye(self.width, self.width + 2) * (self.config.eps * (1 - share)) ** 0.5
        self.root = add_rows(self.root * share**0.5, lost_prior, triangular=self.width)
        self.count *= share
        self._weights = None


class FadingHead(BayesianHead):
    blocks: list[FadingPosterior]  # type: ignore[assignment]

    def reset(self, priors: Floats) -> None:
        super().reset(priors)
        self.n_rewards = 0

    def new_block(self, width: int) -> FadingPosterior:
        return FadingPosterior(width, self.config)

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        # Arm by arm is faster. Only when old rewards fade does the order among arms matter.
        order = range(len(arms)) if self.config.half_life else np.argsort(arms, kind="stable")
        with one_thread():
            for row in order:
                arm = arms[row]
                z = embeddings[row]
                if self.config.half_life:
                    self._age_rewards(self.config.half_life)
                prior_mean = self.offset + z @ self.priors[arm]
                self.blocks[arm].update(z, prior_mean, rewards[row])

    def prior_mean(self, embeddings: Floats) -> Floats:
        return super().prior_mean(embeddings) * [block.trust for block in self.blocks]

    def _age_rewards(self, half_life: float) -> None:
        """Make all rewards one older."""
        self.n_rewards += 1
        stride = math.ceil(half_life / FADES)
        if self.n_rewards % stride == 0:
            for block in self.blocks:
                if block.count:
                    block.fade(0.5 ** (stride / half_life))
