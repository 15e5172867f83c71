"""A warning, given once, when the encoder cannot tell a user's texts apart."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from nlbandit.errors import warn
from nlbandit.protocols import Floats

RECENT_TEXTS = 100  # distinct ones, among which look-alikes are counted
LOOK_ALIKES = 7  # texts with the embedding of an earlier one. Fewer may be coincidences.
ROUNDING = 1e-5  # a text's embedding differs by less than this share from one batch to another


class LookAlikes:
    """Notices different texts that get one embedding."""

    def __init__(self) -> None:
        self.warned = False
        self.clear()

    def clear(self) -> None:
        self.hashes: deque[int] = deque(maxlen=RECENT_TEXTS)  # so that no text is held here
        self.was_alike: deque[bool] = deque(maxlen=RECENT_TEXTS)
        self.embeddings: Floats | None = None  # a ring, of which `n_seen` gives the next row
        self.n_seen = 0

    def check(self, texts: Sequence[str], embeddings: Floats, encoder: Any) -> None:
        views = getattr(encoder, "views", None)
        columns: Any = slice(None)
        if views:  # the words always differ, and would hide that the transformers are blind
            columns = np.repeat([name != "words" for name in views], list(views.values()))
        for text, embedding in zip(texts, embeddings, strict=True):
            if not self.warned and self._add(text, embedding[columns]) >= LOOK_ALIKES:
                self.warned = True
                warn(f"Different texts get the same embedding. {_cause(text, encoder)}")

    def _add(self, text: str, embedding: Floats) -> int:
        """Returns how many recent texts looked like an earlier one, or 0 if this one does not."""
        words = hash(tuple(text.casefold().split()))  # letter case and spacing may well be ignored
        if words in self.hashes:
            return 0
        if self.embeddings is None:
            self.embeddings = np.empty((RECENT_TEXTS, len(embedding)))
        tolerance = ROUNDING * np.abs(embedding).max()
        earlier = self.embeddings[: self.n_seen]
        # Comparing the largest coordinate first rules out nearly all, at little cost.
        largest = np.abs(embedding).argmax()
        close = earlier[np.abs(earlier[:, largest] - embedding[largest]) <= tolerance]
        is_alike = bool((np.abs(close - embedding) <= tolerance).all(axis=1).any())

        self.embeddings[self.n_seen % RECENT_TEXTS] = embedding
        self.n_seen += 1
        self.hashes.append(words)
        self.was_alike.append(is_alike)
        return sum(self.was_alike) if is_alike else 0


def _cause(text: str, encoder: Any) -> str:
    encoder = getattr(encoder, "transformers", {}).get("main", encoder)
    config = getattr(encoder, "config", None)
    if not (config and hasattr(encoder, "tokens")):
        return f"Check the encoder, {type(encoder).__name__}."
    if len(encoder.tokens([text])[0]) >= config.max_length:
        return (
            f"They agree in all that it reads, which is max_length = {config.max_length} tokens. "
            "Leave out their common part, raise max_length, or set tail_share to read their ends."
        )
    return (
        f"The vocabulary of '{config.encoder}' seems to lack their script or their words. "
        "Choose an encoder for their language."
    )
