"""The few methods that your own encoder, head or schedule needs. No base class is involved."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Encoder(Protocol):
    def embed(self, texts: Sequence[str]) -> Floats:
        """One row per text."""


@runtime_checkable
class TrainableEncoder(Encoder, Protocol):
    """What a training phase needs in addition."""

    model: "torch.nn.Module"

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], "torch.Tensor"]]:
        """Positions in `texts` with their embeddings, differentiable, until all are covered."""


class Head(Protocol):
    """Beliefs about each arm's expected reward. Arms are numbered from 0."""

    def reset(self, priors: Floats) -> None:
        """Forget all rewards. `priors` holds prior mean weights, (arms, embedding width)."""

    def update(self, embeddings: Floats, arms: Ints, rewards: Floats) -> None:
        """Learn from some samples, one per row."""

    def mean(self, embeddings: Floats) -> Floats:
        """Expected rewards, (texts, arms)."""

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """The sd of each mean, (texts, arms), and each arm's Student-t degrees of freedom.

        Infinite degrees of freedom mean a normal distribution.
        """


class Schedule(Protocol):
    def due(self, n_samples: int, last_phase: int) -> bool:
        """Whether to train after `n_samples` rewards, the last phase having run at `last_phase`."""
