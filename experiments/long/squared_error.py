"""The squared error, with a start that suits any head."""

from collections.abc import Sequence

import numpy as np

from nlbandit.head import plain_posterior
from nlbandit.protocols import Floats, Head
from nlbandit.trainer import Trainer


class SquaredError(Trainer):
    """Each phase starts from a ridge regression on the embeddings.

    `output_from_head` would do the same, but only a linear head has weights to start from.
    """

    def start(self, arms: Sequence[str], head: Head, embeddings: Floats, rewards: Floats) -> None:
        chance = 1 / len(arms)
        for arm, column in zip(arms, rewards.T, strict=True):
            known = np.isfinite(column)
            _, weights, *_ = plain_posterior(embeddings[known], column[known] - chance, self.config)
            self.outputs[arm] = np.append(weights, chance)
