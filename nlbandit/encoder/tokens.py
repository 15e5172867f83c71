"""From texts to token ids, cut to length."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from nlbandit.config import Config
from nlbandit.errors import BanditError

Ids = NDArray[np.int32]
# A tokenizer needs hundreds of bytes of memory for each character, so its input is limited.
TEXTS = 256  # in one call
CHARACTERS = 100  # read at each end of a text, for each token that could be kept
FADE = 50  # the tokens over which `start_weight` and `end_weight` fall to 1/e
# Texts on which a model is tried as it loads. They begin alike, to catch one that reads no further.
PROBES = ["a", "a film that was far too long, and late", "a card was lost, so send my refund"]


class Tokens:
    """Calls a tokenizer, and keeps the start and the end of a text that is too long.

    The tokenizer is from `transformers` or from `tokenizers`. `facts` are a `TransformerEncoder`'s.
    """

    def __init__(self, tokenizer: Any, facts: Mapping[str, Any], config: Config) -> None:
        self.tokenizer = tokenizer
        self.prefix = config.prefix or ""
        self._config = config
        self._kept: dict[str, Ids] = {}
        own = facts["own_settings"]
        self._is_lower_cased = own.get("do_lower_case", False)
        self._pools_prefix = own.get("include_prompt", True)
        self.first_only = config.pooling == "cls" and self._pools_prefix  # or else see `weights`

        limit = facts["limit"]
        self._opening, self._closing = facts["markers"]
        n_markers = len(self._opening) + len(self._closing)
        self._room = config.max_length - n_markers  # tokens for the prefix and the text
        self._n_prefix = self._count_prefix()
        if self._n_prefix >= self._room:
            raise BanditError(
                f"max_length is {config.max_length}, which leaves no room for the text after the "
                "prefix. Raise max_length, or shorten the prefix."
            )
        # How many of a long text's tokens come from its end.
        self._tail = round((self._room - self._n_prefix) * config.tail_share)

        # The most tokens in one input to the model, which is a text or a chunk of it.
        overhead = n_markers + self._n_prefix
        self.longest = min(config.max_length, overhead + (config.chunk_length or limit))
        if self.longest > limit:
            raise BanditError(
                f"max_length is {config.max_length}, but '{config.encoder}' reads {limit} tokens "
                f"at most. Lower max_length, or set chunk_length to at most {limit - overhead}."
            )

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        new = [text for text in texts if text not in self._kept]
        fresh: dict[str, Ids] = {}
        for start in range(0, len(new), TEXTS):
            batch = new[start : start + TEXTS]
            encoded = self._whole([self.prefix + self._both_ends(text) for text in batch])
            fresh.update(zip(batch, map(self._cut, encoded), strict=True))
        return [fresh[text] if text in fresh else self._kept[text] for text in texts]

    def keep(self, texts: Sequence[str]) -> None:
        """Remember the ids of texts that training will read again and again."""
        self._kept.update(zip(texts, self(texts), strict=True))

    def forget(self, texts: Sequence[str]) -> None:
        for text in texts:
            self._kept.pop(text, None)

    def chunks(self, ids: Ids) -> list[Ids]:
        """A text in equal parts of at most `chunk_length`, each with the prefix and markers."""
        start = len(self._opening) + self._n_prefix
        end = len(ids) - len(self._closing)
        chunk_length = self._config.chunk_length
        if chunk_length is None or end - start <= chunk_length:
            return [ids]
        n_chunks = math.ceil((end - start) / chunk_length)
        parts = np.array_split(ids[start:end], n_chunks)
        return [np.concatenate([ids[:start], part, ids[end:]]) for part in parts]

    def weights(self, chunks: list[Ids]) -> list[np.ndarray]:
        """How much each token counts in its chunk's mean.

        The weights are scaled so that a chunk's mean weight is 1, on average over the chunks.
        """
        lengths = [len(ids) for ids in chunks]
        near_start = np.exp(-np.arange(sum(lengths), dtype=np.float32) / FADE)
        near_end = near_start[::-1]
        weights = 1 + self._config.start_weight * near_start + self._config.end_weight * near_end
        by_chunk = np.split(weights, np.cumsum(lengths)[:-1])
        if not self._pools_prefix:
            n_left_out = len(self._opening) + self._n_prefix if self.prefix else 0
            for part in by_chunk:
                part[: min(n_left_out, len(part) - 1)] = 0
                if self._config.pooling == "cls":  # the first token after the prefix stands alone
                    part[n_left_out + 1 :] = 0
        scale = np.mean([part.mean() for part in by_chunk])
        return [part / scale for part in by_chunk]

    def _count_prefix(self) -> int:
        """Some tokenizers join the prefix's last space to the next word, so count what stays."""
        alone, before_a_word = self._whole([self.prefix, self.prefix + "the"])
        return sum(a == b for a, b in zip(alone, before_a_word, strict=False))

    def _both_ends(self, text: str) -> str:
        """A very long text without its middle, from which no token could be kept."""
        n_characters = CHARACTERS * self._room
        if len(text) <= 2 * n_characters:
            return text
        return f"{text[:n_characters]} {text[-n_characters:]}"

    def _whole(self, texts: list[str]) -> list[list[int]]:
        """All ids of each text, without markers."""
        if self._is_lower_cased:
            texts = [text.lower() for text in texts]
        if isinstance(self.tokenizer, Tokenizer):
            return [self.tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        return self.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids

    def _cut(self, ids: list[int]) -> Ids:
        """The ids that fit, between the markers."""
        if len(ids) > self._room:
            start = ids[: self._room - self._tail]
            end = ids[len(ids) - self._tail :]
            ids = start + end
        marked = self._opening + ids + self._closing
        # A tokenizer without markers leaves nothing of an empty text, and a model needs one token.
        return np.array(marked or [0], dtype=np.int32)


def markers(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The special tokens before and after a text, such as `[CLS]` and `[SEP]`."""
    example = tokenizer("a", return_special_tokens_mask=True)
    ids = example.input_ids
    ordinary = np.flatnonzero(np.equal(example.special_tokens_mask, 0))
    return ids[: ordinary[0]], ids[ordinary[-1] + 1 :]
