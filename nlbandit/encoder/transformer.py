"""From texts to embeddings, with any Hugging Face text encoder."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nlbandit.config import Config
from nlbandit.encoder import bert
from nlbandit.encoder.pretrained import load_pretrained, pick_device, quiet
from nlbandit.encoder.tokens import Ids, Tokens
from nlbandit.protocols import Floats

# Tokens per forward pass, and per thread on a processor, which is fastest while they fit its cache.
CPU_TOKENS, GPU_TOKENS = 2048, 32768
# Lengths are rounded up to this so that shapes repeat: oneDNN compiles a kernel for each.
LENGTH_STEP = 8


class TransformerEncoder:
    """A pretrained transformer and its tokenizer, pooled to one vector per text."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.device = pick_device(config.device)
        model, tokenizer = load_pretrained(config)
        self.model = model.to(self.device)
        self.tokens = Tokens(tokenizer, config)

    def embed(self, texts: Sequence[str]) -> Floats:
        embeddings = np.empty((len(texts), self.model.config.hidden_size))
        with torch.inference_mode():
            for rows, batch in self.batches(texts):
                embeddings[rows] = batch.cpu().numpy()
        return embeddings

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Positions in `texts` and their embeddings, in batches of like length."""
        chunks = [self.tokens.chunks(ids) for ids in self.tokens(texts)]
        order = sorted(range(len(texts)), key=lambda row: (-len(chunks[row]), -len(chunks[row][0])))
        budget = CPU_TOKENS * torch.get_num_threads() if self.device.type == "cpu" else GPU_TOKENS
        for n_chunks, group in groupby(order, key=lambda row: len(chunks[row])):
            waiting = deque(group)
            while waiting:
                length = len(chunks[waiting[0]][0])
                if len(texts) > 1:
                    length = min(length + -length % LENGTH_STEP, self.config.max_length)
                size = min(len(waiting), max(1, budget // (length * n_chunks)))
                rows = [waiting.popleft() for _ in range(size)]
                pooled = self._forward([ids for row in rows for ids in chunks[row]], length)
                pooled = pooled.unflatten(0, (size, n_chunks)).mean(1)
                yield rows, F.normalize(pooled) if self.config.normalize else pooled

    def keep(self, texts: Sequence[str]) -> None:
        """Remember what can be reused of texts that training will read again."""
        self.tokens.keep(texts)

    def forget(self, texts: Sequence[str]) -> None:
        """Drop all that was kept of these texts."""
        self.tokens.forget(texts)

    def save(self, folder: Path) -> None:
        with quiet():
            self.model.save_pretrained(folder)
            self.tokens.tokenizer.save_pretrained(folder)

    def _forward(self, batch: list[Ids], length: int) -> Tensor:
        real = np.arange(length) < np.array([len(ids) for ids in batch])[:, None]
        padded = np.full(real.shape, self.tokens.tokenizer.pad_token_id or 0)
        padded[real] = np.concatenate(batch)
        ids, mask = (torch.as_tensor(array, device=self.device) for array in (padded, real))

        first_only = self.config.pooling == "cls"
        with torch.autocast(self.device.type, torch.bfloat16, self.config.dtype == "bfloat16"):
            if bert.has_shortcut(self.model):
                states = bert.hidden_states(self.model, ids, mask, first_only)
            else:
                two_halves = self.model.config.is_encoder_decoder
                model = self.model.get_encoder() if two_halves else self.model
                states = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        states = states.float()
        if first_only:
            return states[:, 0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
