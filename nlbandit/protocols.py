"""What the parts pass to each other, and the few methods that a part of your own needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Rewards = dict[str, float]  # by arm


class Sample(NamedTuple):
    """A text, and what is known of its rewards. Usually that is only the chosen arm's."""

    text: str
    rewards: Rewards
    embedding: Floats  # under the encoder's present weights


def embedding_table(samples: Sequence[Sample]) -> Floats:
    """The samples' embeddings as (samples, width)."""
    return np.array([sample.embedding for sample in samples], float)


def reward_table(samples: Sequence[Sample], arms: Sequence[str]) -> Floats:
    """The samples' rewards as (samples, arms), with NaN wherever a reward is unknown."""
    columns = {arm: column for column, arm in enumerate(arms)}
    table = np.full((len(samples), len(arms)), np.nan)
    for row, sample in enumerate(samples):
        for arm in sample.rewards.keys() & columns.keys():
            table[row, columns[arm]] = sample.rewards[arm]
    return table


@dataclass
class Phase:
    """What one training phase did."""

    after: int  # samples
    losses: list[float]  # of each step's batch
    window_loss: float  # after the last step
    drift: float = math.nan  # how far the latest embeddings moved, as a share of their length
    next_loss: float | None = None  # on the `n_next` rewards that came afterwards
    n_next: int = 0
    n_embedded: int | None = None  # the texts of its rebuild
    cpu_seconds: float | None = field(default=None, compare=False)  # with the rebuild


class Belief(NamedTuple):
    """What a head expects of one text. Each array has a column per arm."""

    mean: Floats
    sd: Floats
    dof: Floats  # Student's degrees of freedom
    draws: Floats | None = None  # joint samples of the means, (samples, arms)

    def among(self, allowed: Mask | slice) -> "Belief":
        draws = None if self.draws is None else self.draws[:, allowed]
        return Belief(self.mean[allowed], self.sd[allowed], self.dof[allowed], draws)


class Choice(NamedTuple):
    arm: int
    belief: Belief
    chances: Floats | None = None  # each arm's. Thompson Sampling chooses without working them out.


class Encoder(Protocol):
    """If it has `keep(texts)`, it is told of texts that training will read again."""

    def embed(self, texts: Sequence[str]) -> Floats:
        """One row per text."""


@runtime_checkable
class TrainableEncoder(Encoder, Protocol):
    """What a training phase needs in addition."""

    model: "torch.nn.Module"

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], "torch.Tensor"]]:
        """Positions in `texts` with their embeddings, differentiable, until all are covered."""


class Head(Protocol):
    """Beliefs about each arm's expected reward. Arms are numbered from 0.

    With `draws(embedding)`, which gives joint samples for one text, it needs no `spread`.
    With `takes_implied_zeros = False`, `one_right_arm` teaches it only if there are two arms.

    A head that chooses its own settings has two more methods. `tuning_point(n_rewards)` says on how
    many of the first rewards the settings should rest by now. `tune(n_rewards)` chooses them from
    that many, refits to all rewards, and returns the settings as a dict of name: number.
    """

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


class Policy(Protocol):
    """`needs_sd = False` spares the head some work. A parameter `draws` gets the head's."""

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        """Each allowed arm's chance of being picked for one text, after `n_samples` samples."""


class Schedule(Protocol):
    """It may also have `watch(errors)`, and then `state()` and `restore(state)` to be saved."""

    def due(self, n_samples: int, last_phase: int) -> bool:
        """Whether to train after `n_samples` samples, the last phase having run at `last_phase`."""
