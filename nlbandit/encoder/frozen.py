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
        depth = model.config.num_hidden_layers
        stacks = (m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth)
        layers = next(stacks, nn.ModuleList())
        if n_trainable > len(layers):
            raise BanditError(
                f"trainable_layers is {n_trainable}, but the encoder has {len(layers)} layers "
                "that can train apart."
            )
        model.requires_grad_(False)
        layers[-n_trainable:].requires_grad_()
        self.model, self.depth = model, depth - n_trainable
        self._kept: dict[str, Tensor] = {}  # (chunks, tokens, width), in the CPU's memory
        self._bytes = 0

    def states(
        self, texts: Sequence[str], ids: Tensor, mask: Tensor, wanted: Container[str]
    ) -> Tensor:
        """What enters BERT's first trainable layer. Each text has as many rows of `ids`."""
        ids, mask = (rows.unflatten(0, (len(texts), -1)) for rows in (ids, mask))
        # Half precision, whether kept or not, so that keeping a text changes nothing.
        states = ids.new_zeros((*ids.shape, self.model.config.hidden_size), dtype=torch.float16)
        if new := [row for row, text in enumerate(texts) if text not in self._kept]:
            with torch.no_grad():
                x = bert.inputs(self.model, ids[new].flatten(0, 1))
                x = bert.through(self.model.encoder.layer[: self.depth], x, mask[new].flatten(0, 1))
            states[new] = x.unflatten(0, (len(new), -1)).half()
        for text, row, length in zip(texts, states, mask[:, 0].sum(1).tolist(), strict=True):
            if text in self._kept:
                row[:, :length] = self._kept[text]
            elif text in wanted and self._bytes < KEPT_BYTES:
                self._kept[text] = row[:, :length].to("cpu", copy=True)
                self._bytes += self._kept[text].nbytes
        return states.flatten(0, 1).float()

    def forget(self, texts: Sequence[str]) -> None:
        self._bytes -= sum(self._kept.pop(text).nbytes for text in texts if text in self._kept)
