"""Two baselines of Riquelme et al. (2018), which decide by the outputs that training fits.

The greedy network has one output per arm. The bootstrapped ensemble has ten sets of them on one
encoder, each trained on its own random half of the samples, and follows one set per decision.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from nlbandit.protocols import Floats, Head
from nlbandit.trainer import Trainer


class Members:
    """A head that learns nothing by itself, and reads its beliefs off the trained outputs."""

    def __init__(self, seed: int, size: int, share: float) -> None:
        self.size = size
        self.share = share
        self.seed = seed
        self.weights: Floats | None = None  # (members, arms, width + 1), after the first phase

    def reset(self, priors: Floats) -> None:
        self.n_arms = len(priors)

    def update(self, embeddings: Floats, arms: Any, rewards: Floats) -> None:
        pass

    def draws(self, embedding: Floats) -> Floats:
        if self.weights is None:  # all arms tie, so it chooses at random
            return np.zeros((self.size, self.n_arms))
        return self.weights @ np.append(embedding, 1)

    def mean(self, embeddings: Floats) -> Floats:
        return np.array([self.draws(embedding).mean(axis=0) for embedding in embeddings])

    def sees(self, text: str) -> Floats:
        """Which members train on this text. It is the same in every phase."""
        rng = np.random.default_rng([self.seed, zlib.crc32(text.encode())])
        return rng.random(self.size) < self.share


class MembersTrainer(Trainer):
    """To the trainer each member's arm is an arm of its own, with some of its rewards unknown."""

    def start(self, arms: Sequence[str], head: Head, embeddings: Floats, rewards: Floats) -> None:
        self.members: Any = head
        self.columns = [arm + "'" * member for member in range(self.members.size) for arm in arms]
        super().start(self.columns, head, embeddings, rewards)

    def fit(self, texts: Sequence[str], targets: Floats, arms: Sequence[str], n_new: int) -> Any:
        seen = np.array([self.members.sees(text) for text in texts])
        own_targets = np.where(seen[:, :, None], targets[:, None, :], np.nan)
        losses = super().fit(texts, own_targets.reshape(len(texts), -1), self.columns, n_new)
        weights = np.array([self.outputs[column] for column in self.columns])
        self.members.weights = weights.reshape(self.members.size, len(arms), -1)
        return losses

    def evaluate(self, embeddings: Floats, targets: Floats, arms: Sequence[str]) -> Floats:
        return super().evaluate(embeddings, np.tile(targets, self.members.size), self.columns)
