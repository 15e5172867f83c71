"""Train a BERT's last layer without running its frozen layers again and again.

It computes what `trainable_layers: 1` does, with mean pooling and unit length.
"""

import copy
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from nlbandit import Config
from nlbandit.encoder import TransformerEncoder, bert
from nlbandit.protocols import Floats

TEXTS_PER_PASS = 16  # few, so that little of a pass is padding


class FrozenLayers:
    """What the frozen layers make of each text. All runs of one encoder can share it."""

    def __init__(self, config: Config) -> None:
        self.encoder = TransformerEncoder(config)
        self.states: dict[str, Tensor] = {}
        self.cpu_seconds: dict[str, float] = {}  # what each text cost

    @torch.no_grad()
    def read(self, texts: Sequence[str]) -> list[Tensor]:
        """Each text's states, (tokens, width)."""
        new = [text for text in dict.fromkeys(texts) if text not in self.states]
        if new:
            ids = dict(zip(new, self.encoder.tokens(new), strict=True))
            new.sort(key=lambda text: len(ids[text]))
            for _, group in groupby(new, key=lambda text: len(ids[text])):
                self._read_equally_long({text: ids[text] for text in group})
        return [self.states[text] for text in texts]

    def _read_equally_long(self, ids: dict[str, Sequence[int]]) -> None:
        started = time.process_time()
        model = self.encoder.model
        batch = torch.tensor(np.array(list(ids.values())), dtype=torch.long)
        is_token = torch.ones_like(batch, dtype=torch.bool)
        states = bert.through(model.encoder.layer[:-1], bert.inputs(model, batch), is_token)
        self.states |= zip(ids, states, strict=True)
        self.cpu_seconds |= dict.fromkeys(ids, (time.process_time() - started) / len(ids))


class LastLayer:
    """An encoder for one run, with a last layer of its own."""

    def __init__(self, frozen: FrozenLayers) -> None:
        self.frozen = frozen
        self.model = copy.deepcopy(frozen.encoder.model)

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> Floats:
        embeddings = np.empty((len(texts), self.model.config.hidden_size))
        for rows, batch in self.batches(texts):
            embeddings[rows] = batch.numpy()
        return embeddings

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        states = self.frozen.read(texts)
        by_length = sorted(range(len(texts)), key=lambda row: len(states[row]))
        for start in range(0, len(texts), TEXTS_PER_PASS):
            rows = by_length[start : start + TEXTS_PER_PASS]
            padded = pad_sequence([states[row] for row in rows], batch_first=True)
            lengths = torch.tensor([len(states[row]) for row in rows])
            is_token = torch.arange(padded.shape[1]) < lengths[:, None]
            output = bert.through(self.model.encoder.layer[-1:], padded, is_token)
            yield rows, F.normalize((output * is_token[..., None]).sum(1))
