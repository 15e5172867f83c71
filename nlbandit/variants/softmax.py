"""A trainer whose arms compete for each text, as classes do in a classifier."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from nlbandit.protocols import Floats, Head
from nlbandit.trainer import Trainer

SHARPNESS = 16.0  # cosines lie between −1 and 1, which is too narrow a range for a softmax


class Softmax(Trainer):
    """The chosen arm's share of a softmax over all arms is taken for its chance of a hit.

    A hit then pulls a text towards its arm, and also pushes it away from all the others.
    """

    def start(self, arms: Sequence[str], head: Head, embeddings: Floats, rewards: Floats) -> None:
        """An arm's vector starts at the mean of its hits. Without a hit it starts as usual."""
        super().start(arms, head, embeddings, rewards)
        for arm, is_hit in zip(arms, rewards.T == 1, strict=True):
            if is_hit.any():
                self.outputs[arm] = np.append(embeddings[is_hit].mean(axis=0), 0)

    def predict(self, embeddings: Tensor, layer: Tensor) -> Tensor:
        cosines = F.normalize(embeddings) @ F.normalize(layer[:, :-1]).T
        return SHARPNESS * cosines

    def losses(self, outputs: Tensor, rewards: Tensor) -> Tensor:
        known = rewards.isfinite()
        chances = outputs.softmax(dim=1)
        return F.binary_cross_entropy(chances[known], rewards[known], reduction="none")
