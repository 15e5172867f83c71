"""From texts to token ids, cut to length."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbandit.config import Config
from nlbandit.errors import BanditError

Ids = NDArray[np.int32]
# A tokenizer takes hundreds of bytes a character. So it gets this many texts at a time, and of
# each only the two ends: this many characters for each token that could be kept.
TEXTS, CHARACTERS = 256, 100
FADE = 50  # the tokens over which `start_weight` and `end_weight` fall to 1/e


class Tokens:
    """Calls a Hugging Face tokenizer, and keeps the start and end of a text that is too long."""

    def __init__(self, tokenizer: Any, config: Config, limit: int) -> None:
        self.tokenizer, self.prefix = tokenizer, config.prefix
        self._end_weights = config.start_weight, config.end_weight
        self._kept: dict[str, Ids] = {}

        probe = tokenizer("a", return_special_tokens_mask=True)
        words = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
        self._opening = probe["input_ids"][: words[0]]
        self._closing = probe["input_ids"][words[-1] + 1 :]
        self._room = config.max_length - len(self._opening) - len(self._closing)
        # Some tokenizers join the prefix's last space to the next word, so count what stays.
        alone, joined = self._whole([config.prefix, config.prefix + "the"])
        n_prefix = sum(a == b for a, b in zip(alone, joined, strict=False))
        if n_prefix >= self._room:
            raise BanditError(f"max_length {config.max_length} leaves no room after the prefix.")
        self._n_prefix, self._chunk_length = n_prefix, config.chunk_length
        self._tail = round((self._room - n_prefix) * config.tail_share)
        # The most tokens in one input to the model, which is a text or a chunk of it.
        markers = config.max_length - self._room
        self.longest = min(config.max_length, markers + n_prefix + (config.chunk_length or limit))
        if self.longest > limit:
            raise BanditError(
                f"max_length is {config.max_length}, but '{config.encoder}' reads {limit} tokens. "
                f"Lower it, or set chunk_length to at most {limit - markers - n_prefix}."
            )

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        new = [text for text in texts if text not in self._kept]
        parts = (self._encode(new[start : start + TEXTS]) for start in range(0, len(new), TEXTS))
        fresh = dict(zip(new, chain.from_iterable(parts), strict=True))
        return [fresh[text] if text in fresh else self._kept[text] for text in texts]

    def __contains__(self, text: object) -> bool:
        return text in self._kept

    def keep(self, texts: Sequence[str]) -> None:
        """Remember the ids of texts that training will read again and again."""
        self._kept.update(zip(texts, self(texts), strict=True))

    def forget(self, texts: Sequence[str]) -> None:
        for text in texts:
            self._kept.pop(text, None)

    def chunks(self, ids: Ids) -> list[Ids]:
        """A text in equal parts of at most `chunk_length`, each with the prefix and markers."""
        start, end = len(self._opening) + self._n_prefix, len(ids) - len(self._closing)
        if self._chunk_length is None or end - start <= self._chunk_length:
            return [ids]
        parts = np.array_split(ids[start:end], math.ceil((end - start) / self._chunk_length))
        return [np.concatenate([ids[:start], part, ids[end:]]) for part in parts]

    def weights(self, chunks: list[Ids]) -> list[NDArray[np.float32]]:
        """How much each token counts in its chunk's mean. The chunks' averages average 1."""
        start, end, lengths = *self._end_weights, [len(ids) for ids in chunks]
        if not (start or end):
            return [np.ones(length, np.float32) for length in lengths]
        near = np.exp(-np.arange(sum(lengths), dtype=np.float32) / FADE)
        parts = np.split(1 + start * near + end * near[::-1], np.cumsum(lengths)[:-1])
        scale = np.mean([part.mean() for part in parts])
        return [part / scale for part in parts]

    def _encode(self, texts: Sequence[str]) -> list[Ids]:
        end = CHARACTERS * self._room
        texts = [self.prefix + (f"{t[:end]} {t[-end:]}" if len(t) > 2 * end else t) for t in texts]
        if self._tail:
            return [self._cut(ids) for ids in self._whole(texts)]
        # A word is nearly always at least one token, so the words past the cut need not be read.
        enough = self._room + 1
        starts = [" ".join(text.split(" ", enough)[:enough]) for text in texts]
        return [
            self._cut(ids if len(ids) >= enough or start == text else self._whole([text])[0])
            for ids, start, text in zip(self._whole(starts), starts, texts, strict=True)
        ]

    def _whole(self, texts: list[str]) -> list[list[int]]:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        if backend is None:
            return list(self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"])
        # The backend remembers the last caller's settings. Used directly, it skips the offsets.
        if backend.truncation or backend.padding:
            backend.no_truncation()
            backend.no_padding()
        return [text.ids for text in backend.encode_batch_fast(texts, add_special_tokens=False)]

    def _cut(self, ids: list[int]) -> Ids:
        if len(ids) > self._room:
            ids = ids[: self._room - self._tail] + ids[len(ids) - self._tail :]
        # A tokenizer that adds no special tokens leaves nothing of an empty text.
        return np.array(self._opening + ids + self._closing or [0], dtype=np.int32)
