"""A warning, given once, when the encoder cannot tell a user's texts apart."""

from collections import deque
from collections.abc import Sequence
from functools import cache

import numpy as np

from nlbandit.errors import warn
from nlbandit.protocols import Floats

RECENT_TEXTS = 100  # distinct ones, among which look-alikes are counted
LOOK_ALIKES = 7  # texts with the embedding of an earlier one. Fewer may be coincidences.
SKETCH = 8  # numbers that stand for an embedding, which makes comparing cheap
ROUNDING = 1e-5  # a text's embedding differs by less than this share from one batch to another


class LookAlikes:
    def __init__(self) -> None:
        self.hashes: deque[int] = deque(maxlen=RECENT_TEXTS)  # so that no text is held here
        self.sketches = np.full((RECENT_TEXTS, SKETCH), np.inf)  # the latest first
        self.was_alike: deque[bool] = deque(maxlen=RECENT_TEXTS)

    def check(self, texts: Sequence[str], embeddings: Floats) -> None:
        sketches = embeddings @ _directions(embeddings.shape[1])
        for text, sketch in zip(texts, sketches, strict=True):
            words = hash(tuple(text.casefold().split()))  # an encoder may ignore case and spacing
            if words in self.hashes or sum(self.was_alike) >= LOOK_ALIKES:
                continue
            distances = np.abs(self.sketches - sketch).max(axis=1)
            self.was_alike.append(bool(distances.min() <= ROUNDING * np.abs(sketch).max()))
            self.sketches[1:] = self.sketches[:-1]
            self.sketches[0] = sketch
            self.hashes.append(words)
            if sum(self.was_alike) == LOOK_ALIKES:
                warn(
                    "Different texts get the same embedding. If they start alike, set "
                    "strip_boilerplate. If they are in a script that the encoder lacks, choose an "
                    "encoder for their language. The preset auto does both."
                )


@cache
def _directions(width: int) -> Floats:
    return np.cos(np.outer(np.arange(width), np.arange(1, SKETCH + 1)))
