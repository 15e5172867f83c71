"""The trainer's wrapper: what a phase trains on, what it records, and how it is undone."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from nlbandit.config import Config, generator
from nlbandit.errors import BanditError
from nlbandit.parts import building
from nlbandit.parts.wrappers import WrappedEncoder, reward_table
from nlbandit.protocols import Floats, Phase, Sample, TrainableEncoder

DRIFT_PROBE = 32  # the latest texts, on which a phase's drift is measured


class WrappedTrainer:
    """To the trainer it also stands for the encoder, with `model` and `batches`."""

    def __init__(self, part: Any, encoder: WrappedEncoder, config: Config, seed: int) -> None:
        self.part = part
        self.encoder = encoder
        self.config = config
        self.can_train = isinstance(encoder.part, TrainableEncoder)
        self.pretrained: dict[str, Any] = {}
        if self.can_train:
            self.model = encoder.part.model
            # A copy, since the caller may give the same trainer to another bandit.
            self.part = copy(part or building.find("trainer", config)())
            self.part.attach(self, config, generator(seed, "training"))
            if not config.warm_start:
                self.pretrained = self.copy_weights()

    def checkpoint(self) -> Callable[[], None]:
        """A function that puts back all that a phase changes in the trainer and the encoder."""
        if not self.can_train:
            raise BanditError("This encoder cannot be trained: it lacks `model` or `batches`.")
        weights = self.copy_weights()
        outputs = dict(self.part.outputs)
        rng = self.part.rng.bit_generator.state

        def undo() -> None:
            self.model.load_state_dict(weights, strict=False)
            self.part.outputs = dict(outputs)
            self.part.rng.bit_generator.state = rng

        return undo

    def phase(
        self, samples: list[Sample], arms: Sequence[str], head: Any, n_new: int
    ) -> tuple[Phase, list[Sample]]:
        """Train on the latest samples. Returns the record, and all samples with new embeddings."""
        config = self.config
        if not (config.max_steps or config.passes):
            raise BanditError("A training phase needs max_steps or passes in the config.")
        texts = [sample.text for sample in samples]
        before = np.array([sample.embedding for sample in samples], float)
        rewarded = [row for row, sample in enumerate(samples) if sample.rewards]
        window = rewarded[-(config.window_size or len(rewarded)) :]
        rewards = reward_table(samples, arms)[window]

        self.encoder.held.clear()
        self.encoder.keep(texts)
        if not config.warm_start:
            self.model.load_state_dict(self.pretrained, strict=False)
            self.part.outputs = {}
        self.start(arms, head, before[window], rewards)
        losses = self.part.fit([texts[row] for row in window], rewards, arms, n_new)

        after = self.encoder.embed(texts, samples)
        window_loss = float(self.part.evaluate(after[window], rewards, arms).mean())
        self.part.check(window_loss, first=losses[0])
        drift = _drift(before[-DRIFT_PROBE:], after[-DRIFT_PROBE:])
        renewed = [sample._replace(embedding=z) for sample, z in zip(samples, after, strict=True)]
        return Phase(len(samples), losses, window_loss, drift), renewed

    def start(self, arms: Sequence[str], head: Any, embeddings: Floats, rewards: Floats) -> None:
        self.part.start(arms, head, embeddings, rewards)

    def judge(self, phase: Phase, samples: Sequence[Sample], arms: Sequence[str]) -> None:
        """Add new samples to a phase's loss on samples that it did not train on."""
        trained = [arm for arm in arms if arm in self.part.outputs]
        rewards = reward_table(samples, trained)
        if np.isfinite(rewards).any():
            embeddings = np.array([sample.embedding for sample in samples], float)
            losses = self.part.evaluate(embeddings, rewards, trained)
            total = (phase.next_loss or 0) * phase.n_next + float(losses.sum())
            phase.n_next += len(losses)
            phase.next_loss = total / phase.n_next

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Any]]:
        return self.encoder.part.batches(texts)

    def copy_weights(self) -> dict[str, Any]:
        """A copy of all that a phase can change: the buffers, and the weights that train."""
        frozen = {id(weights) for weights in self.model.parameters() if not weights.requires_grad}
        tensors = self.model.state_dict(keep_vars=True).items()
        return {key: value.detach().clone() for key, value in tensors if id(value) not in frozen}

    def words_and_other_weights(self) -> tuple[list[Any], list[Any]]:
        """The weights that train: the table of word embeddings, if it is one, and the rest."""
        has_words = hasattr(self.model, "get_input_embeddings")
        table: Any = self.model.get_input_embeddings().weight if has_words else None
        trained = [weights for weights in self.model.parameters() if weights.requires_grad]
        words = [weights for weights in trained if weights is table]
        for weights in words:  # its sparse gradients then add up in a dense one, which Adam needs
            weights.grad = weights.new_zeros(weights.shape)
        return words, [weights for weights in trained if weights is not table]


def _drift(before: Floats, after: Floats) -> float:
    moved = np.linalg.norm(after - before, axis=1).sum()
    length = np.linalg.norm(before, axis=1).sum()
    return float(moved / max(length, 1e-12))
