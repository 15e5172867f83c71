"""The reference that speed is measured against: `transformers` as it comes."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from nlbandit import Config
from nlbandit.pretrained import load_pretrained
from nlbandit.protocols import Floats

BATCH = 100


class PlainEncoder:
    """Every text padded to `max_length`, 100 at a time, through the whole model."""

    def __init__(self, config: Config) -> None:
        self.model, self.tokenizer = load_pretrained(config)
        self.max_length = config.max_length

    def embed(self, texts: Sequence[str]) -> Floats:
        with torch.inference_mode():
            return np.concatenate([batch.numpy() for _, batch in self.batches(texts)], dtype=float)

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], torch.Tensor]]:
        for start in range(0, len(texts), BATCH):
            rows = list(range(start, min(start + BATCH, len(texts))))
            inputs = self.tokenizer(
                [texts[row] for row in rows],
                max_length=self.max_length,
                padding="max_length",
                truncation=True,
                return_tensors="pt",
            )
            yield rows, self.model(**inputs).last_hidden_state[:, 0]
