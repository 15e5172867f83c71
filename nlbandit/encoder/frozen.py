"""The layers under `trainable_layers`. They never change, so what they make of a text is kept."""

from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nlbandit.encoder import bert
from nlbandit.errors import BanditError

KEPT_BYTES = 2**30  # past this, further texts go through the frozen layers each time


class FrozenLayers:
    def __init__(self, model: Any, n_trainable: int) -> None:
        layers = _layers_of(model)
        if n_trainable > len(layers):
            raise BanditError(
                f"trainable_layers is {n_trainable}, but the encoder has {len(layers)} layers "
                "that can train apart."
            )
        model.requires_grad_(False)
        layers[-n_trainable:].requires_grad_()
        self.model = model
        self.depth = len(layers) - n_trainable  # how many layers are frozen
        self._kept: dict[str, Tensor] = {}  # (chunks, tokens, width), in the CPU's memory
        self._bytes = 0

    def states(
        self, texts: Sequence[str], ids: Tensor, mask: Tensor, wanted: Container[str]
    ) -> Tensor:
        """What enters BERT's first trainable layer, (texts × chunks, tokens, width).

        All texts have the same number of chunks, each a row of `ids`. Those in `wanted` are kept.
        """
        ids = ids.unflatten(0, (len(texts), -1))  # (texts, chunks, tokens)
        mask = mask.unflatten(0, (len(texts), -1))
        # Half precision, whether kept or not, so that keeping a text changes nothing.
        states = ids.new_zeros((*ids.shape, self.model.config.hidden_size), dtype=torch.float16)
        new = [row for row, text in enumerate(texts) if text not in self._kept]
        if new:
            states[new] = self._compute(ids[new], mask[new]).half()

        lengths = mask[:, 0].sum(1).tolist()  # a text's first chunk is its longest
        for text, text_states, length in zip(texts, states, lengths, strict=True):
            if text in self._kept:
                text_states[:, :length] = self._kept[text]
            elif text in wanted and self._bytes < KEPT_BYTES:
                self._kept[text] = text_states[:, :length].to("cpu", copy=True)
                self._bytes += self._kept[text].nbytes
        return states.flatten(0, 1).float()

    def forget(self, texts: Sequence[str]) -> None:
        for text in texts:
            if text in self._kept:
                self._bytes -= self._kept.pop(text).nbytes

    def _compute(self, ids: Tensor, mask: Tensor) -> Tensor:
        """From ids, (texts, chunks, tokens), to the last frozen layer's states."""
        layers = self.model.encoder.layer[: self.depth]
        with torch.no_grad():
            x = bert.inputs(self.model, ids.flatten(0, 1))
            x = bert.through(layers, x, mask.flatten(0, 1))
        return x.unflatten(0, (len(ids), -1))


def _layers_of(model: Any) -> nn.ModuleList:
    """Each family has its own name for its list of layers, so the list is found by its length."""
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return module
    return nn.ModuleList()
