"""The trainer's adapter. It tries the losses before a phase, measures them after, and undoes it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from nlbandit.config import Config, generator
from nlbandit.errors import BanditError
from nlbandit.parts.answers import has_gradient, wrong_answer
from nlbandit.parts.encoder_adapter import EncoderAdapter
from nlbandit.protocols import (
    Floats,
    Head,
    Phase,
    Sample,
    TrainableEncoder,
    embedding_table,
    reward_table,
)


class TrainerAdapter:
    def __init__(self, part: Any, encoder: EncoderAdapter, config: Config, seed: int) -> None:
        self.part = part
        self.encoder = encoder
        self.can_train = isinstance(encoder.part, TrainableEncoder)
        if self.can_train:
            # A copy, since the caller may give the same trainer to another bandit.
            self.part = copy(part)
            self.part.attach(encoder, config, generator(seed, "training"))

    def checkpoint(self) -> Callable[[], None]:
        """A function that puts back all that a phase changes in the trainer and the encoder."""
        if not self.can_train:
            raise BanditError("This encoder cannot be trained: it lacks `model` or `batches`.")
        weights = self.part.copy_weights()
        outputs = dict(self.part.outputs)
        rng = self.part.rng.bit_generator.state

        def undo() -> None:
            self.encoder.model.load_state_dict(weights, strict=False)
            self.part.outputs = dict(outputs)
            self.part.rng.bit_generator.state = rng

        return undo

    def restart(self) -> None:
        self.part.restart()

    def start(self, window: Sequence[Sample], arms: Sequence[str], head: Head) -> None:
        embeddings = embedding_table(window)
        rewards = reward_table(window, arms)
        self.encoder.width = embeddings.shape[1]
        self.part.start(arms, head, embeddings, rewards)
        one_batch = slice(-self.part.config.batch_size, None)
        self._try_losses(embeddings[one_batch], rewards[one_batch], arms)

    def fit(self, window: Sequence[Sample], arms: Sequence[str], n_new: int) -> list[float]:
        texts = [sample.text for sample in window]
        self.encoder.held.clear()  # those embeddings are about to be out of date
        self.encoder.keep(texts)
        self.encoder.model.was_trained = True  # for the record, if another bandit gets it
        return self.part.fit(texts, reward_table(window, arms), arms, n_new)

    def final_loss(self, window: Sequence[Sample], arms: Sequence[str], first: float) -> float:
        """The mean loss after a phase's last step. It raises if that step has diverged."""
        losses = self.part.evaluate(embedding_table(window), reward_table(window, arms), arms)
        loss = float(losses.mean())
        self.part.check(loss, first)
        return loss

    def judge(self, phase: Phase, samples: Sequence[Sample], arms: Sequence[str]) -> None:
        """Add new samples to a phase's loss on samples that it did not train on."""
        trained = [arm for arm in arms if arm in self.part.outputs]
        # This figure is not worth losing a reward for. The next phase reports a faulty trainer.
        with suppress(Exception):
            losses = self.part.evaluate(
                embedding_table(samples), reward_table(samples, trained), trained
            )
            if len(losses):
                total = (phase.next_loss or 0) * phase.n_next + float(losses.sum())
                phase.n_next += len(losses)
                phase.next_loss = total / phase.n_next

    def _try_losses(self, embeddings: Floats, rewards: Floats, arms: Sequence[str]) -> None:
        """Check the trainer's losses on one batch, before any weight moves."""
        import torch

        with torch.inference_mode(False):
            z = self.part.tensor(embeddings).requires_grad_()
            known = self.part.tensor(rewards)
            losses = self.part.losses(self.part.predict(z, self.part.layer(arms)), known)
            batch_loss = self.part.batch_loss(z, known)

        n_known = int(known.isfinite().sum())
        if not _is_loss(losses, shape=(n_known,)):
            expected = f"one finite loss with a gradient for each known reward, here {n_known},"
            raise wrong_answer("trainer", self.part, "losses", expected, losses)
        is_nothing = isinstance(batch_loss, int | float) and batch_loss == 0
        if not (is_nothing or _is_loss(batch_loss, shape=())):
            expected = "0, or one finite number with a gradient,"
            raise wrong_answer("trainer", self.part, "batch_loss", expected, batch_loss)


def _is_loss(answer: Any, shape: tuple[int, ...]) -> bool:
    return has_gradient(answer, shape) and bool(answer.isfinite().all())
