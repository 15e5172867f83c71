"""Any trainer, on any encoder. torch is imported only once there is something to train."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nlbandit.parts.checked.answers import wrong_answer
from nlbandit.parts.training import WrappedTrainer
from nlbandit.protocols import Floats, Phase, Sample


class CheckedTrainer(WrappedTrainer):
    def start(self, arms: Sequence[str], head: Any, embeddings: Floats, rewards: Floats) -> None:
        """Also try the trainer's losses on one batch, before any weight moves."""
        import torch

        super().start(arms, head, embeddings, rewards)
        self._width = embeddings.shape[1]
        batch = slice(-self.config.batch_size, None)
        z = torch.tensor(embeddings[batch], dtype=torch.float32, requires_grad=True)
        known = torch.tensor(rewards[batch], dtype=torch.float32)
        with torch.enable_grad():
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

    def judge(self, phase: Phase, samples: Sequence[Sample], arms: Sequence[str]) -> None:
        # This figure is not worth losing a reward for. The next phase reports a faulty trainer.
        with suppress(Exception):
            super().judge(phase, samples, arms)

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Any]]:
        """A trainer with a `batch_loss` of its own gets all the texts at once.

        That needs no more memory. The loss's gradient stops at the embeddings, and is then passed
        through the encoder a few texts at a time (gradient caching, Gao et al., 2021).
        """
        import torch

        from nlbandit.trainer import Trainer

        if type(self.part).batch_loss is Trainer.batch_loss:
            yield from self._pieces(texts)
            return
        device = next(self.model.parameters()).device
        embeddings = self.encoder.call(texts)
        whole: Any = torch.tensor(embeddings, dtype=torch.float32, device=device)
        yield list(range(len(texts))), whole.requires_grad_()
        for rows, piece in self._pieces(texts):
            piece.backward(whole.grad[rows])

    def memory(self) -> dict[str, Any]:
        """What the next phase starts from besides the encoder's weights, as JSON values."""
        outputs = {arm: row.tolist() for arm, row in self.part.outputs.items()}
        return {"rng": self.part.rng.bit_generator.state, "outputs": outputs}

    def resume(self, memory: dict[str, Any] | None) -> None:
        if memory and self.can_train:
            self.part.outputs = {arm: np.array(row) for arm, row in memory["outputs"].items()}
            self.part.rng.bit_generator.state = memory["rng"]

    def _pieces(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Any]]:
        """The encoder's batches, checked."""
        encoder = self.encoder.part
        expected = f"each position once, with tensors of width {self._width} that have a gradient,"
        covered: list[int] = []
        for batch in encoder.batches(texts):
            match batch:
                case (rows, z) if _has_gradient(z, shape=(len(rows), self._width)):
                    covered += map(int, rows)
                    yield rows, z
                case _:
                    raise wrong_answer("encoder", encoder, "batches", expected, batch)
        if sorted(covered) != list(range(len(texts))):
            raise wrong_answer("encoder", encoder, "batches", expected, covered)


def _has_gradient(answer: Any, shape: tuple[int, ...]) -> bool:
    return getattr(answer, "requires_grad", False) and answer.shape == shape


def _is_loss(answer: Any, shape: tuple[int, ...]) -> bool:
    return _has_gradient(answer, shape) and bool(answer.isfinite().all())
