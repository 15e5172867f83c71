"""A text's words and pairs of words, hashed into a vector. It learns nothing, and keeps nothing."""

import math
import re
import unicodedata
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nlbandit.protocols import Floats

WIDTH = 1024
MOST_CHARACTERS = 10_000  # the words of a longer text would fill every column
PAIR_WEIGHT = 0.5


class HashedWords:
    width = WIDTH

    def embed(self, texts: Sequence[str]) -> Floats:
        vectors = np.zeros((len(texts), WIDTH))
        for vector, text in zip(vectors, texts, strict=True):
            words = re.findall(r"\w+", text[:MOST_CHARACTERS].casefold())
            pairs = map(" ".join, pairwise(words))
            terms = dict.fromkeys(words, 1.0) | dict.fromkeys(pairs, PAIR_WEIGHT)
            # One emoji can turn a text's meaning, so it weighs as much as all of the words.
            emoji = [sign for sign in sorted(set(text)) if unicodedata.category(sign) == "So"]
            terms |= dict.fromkeys(emoji, math.hypot(1, *terms.values()))
            for term, weight in terms.items():
                code = zlib.crc32(term.encode())
                # With a sign of its own, a term that shares a column adds noise but no bias.
                sign = 1 if code >> 31 else -1
                vector[code % WIDTH] += sign * weight
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / lengths.clip(min=PAIR_WEIGHT)
