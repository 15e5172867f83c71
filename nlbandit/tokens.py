"""From texts to token ids, cut to length."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer as Backend
from tokenizers.pre_tokenizers import BertPreTokenizer

from nlbandit.config import Config
from nlbandit.errors import BanditError

Ids = NDArray[np.int32]


class Tokens:
    """Calls a Hugging Face tokenizer, and keeps the start and end of a text that is too long."""

    def __init__(self, tokenizer: Any, config: Config) -> None:
        self.tokenizer, self.prefix = tokenizer, config.prefix
        self._kept: dict[str, Ids] = {}

        probe = tokenizer("a", return_special_tokens_mask=True)
        words = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
        self._opening = probe["input_ids"][: words[0]]
        self._closing = probe["input_ids"][words[-1] + 1 :]
        self._room = config.max_length - len(self._opening) - len(self._closing)
        n_prefix = len(tokenizer.tokenize(config.prefix))
        if n_prefix >= self._room:
            raise BanditError(f"max_length {config.max_length} leaves no room after the prefix.")
        self._n_prefix, self._chunk_length = n_prefix, config.chunk_length
        self._tail = round((self._room - n_prefix) * config.tail_share)

        backend = getattr(tokenizer, "backend_tokenizer", None)
        self._by_word: Backend | None = None
        if isinstance(getattr(backend, "pre_tokenizer", None), BertPreTokenizer) and not any(
            " " in token for token in tokenizer.get_added_vocab()
        ):
            self._by_word = Backend.from_str(tokenizer.backend_tokenizer.to_str())
            self._by_word.no_truncation()
            self._by_word.no_padding()

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        new = [text for text in texts if text not in self._kept]
        fresh = dict(zip(new, self._encode(new), strict=True)) if new else {}
        return [fresh[text] if text in fresh else self._kept[text] for text in texts]

    def keep(self, texts: Sequence[str]) -> None:
        """Remember the ids of texts that training will read again and again."""
        self._kept.update(zip(texts, self(texts), strict=True))

    def chunks(self, ids: Ids) -> list[Ids]:
        """A text in equal parts of at most `chunk_length`, each with the prefix and markers."""
        start, end = len(self._opening) + self._n_prefix, len(ids) - len(self._closing)
        if self._chunk_length is None or end - start <= self._chunk_length:
            return [ids]
        parts = np.array_split(ids[start:end], math.ceil((end - start) / self._chunk_length))
        return [np.concatenate([ids[:start], part, ids[end:]]) for part in parts]

    def _encode(self, texts: Sequence[str]) -> list[Ids]:
        texts = [self.prefix + text for text in texts]
        if self._by_word is None:
            whole = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
            return [self._cut(ids) for ids in whole]
        # BERT's tokens never span a space, so each distinct word is tokenised only once.
        split = [text.split(" ") for text in texts]
        words = list(set(chain.from_iterable(split)))
        encoded = self._by_word.encode_batch_fast(words, add_special_tokens=False)
        ids_of = {word: pieces.ids for word, pieces in zip(words, encoded, strict=True)}
        return [self._cut(list(chain.from_iterable(map(ids_of.__getitem__, s)))) for s in split]

    def _cut(self, ids: list[int]) -> Ids:
        if len(ids) > self._room:
            ids = ids[: self._room - self._tail] + ids[len(ids) - self._tail :]
        # A tokenizer that adds no special tokens leaves nothing of an empty text.
        return np.array(self._opening + ids + self._closing or [0], dtype=np.int32)
