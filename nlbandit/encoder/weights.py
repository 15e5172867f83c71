"""A network's weights: copies of them, and a way back after a phase that failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from nlbandit.errors import BanditError, PhaseFailed


def copy_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A copy of all that a phase can change: the buffers, and the weights that train."""
    return {
        key: value.detach().clone()
        for key, value in model.state_dict(keep_vars=True).items()
        if value.requires_grad or not isinstance(value, torch.nn.Parameter)
    }


def split_off_words(model: Any) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The weights that train: the table of word embeddings, if it is one of them, and the rest."""
    has_words = hasattr(model, "get_input_embeddings")
    table: Any = model.get_input_embeddings().weight if has_words else None
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    words = [weights for weights in trained if weights is table]
    rest = [weights for weights in trained if weights is not table]
    for weights in words:  # its sparse gradients then add up in a dense one, which Adam needs
        weights.grad = torch.zeros_like(weights)
    return words, rest


class Checkpoint:
    """All that a phase changes in a `Trainer` and its encoder, as it is now."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._weights = copy_weights(trainer.encoder.model)
        self._outputs = dict(trainer.outputs)
        self._rng = trainer.rng.bit_generator.state

    def restore(self) -> None:
        self._trainer.encoder.model.load_state_dict(self._weights, strict=False)
        self._trainer.outputs = dict(self._outputs)
        self._trainer.rng.bit_generator.state = self._rng


@contextmanager
def keeping_good_weights(trainer: Any) -> Iterator[None]:
    """If training diverges, go back to the weights from before it, which the head still fits."""
    checkpoint = Checkpoint(trainer)
    try:
        yield
    except BanditError as error:
        checkpoint.restore()
        raise PhaseFailed(str(error)) from None
