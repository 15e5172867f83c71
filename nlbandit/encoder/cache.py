"""A frozen encoder's embeddings of a whole split, computed once and kept on disk."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from nlbandit.config import keys_of
from nlbandit.encoder.identity import digest_of
from nlbandit.protocols import Floats
from nlbandit.support.files import cache_folder, write_whole

BLOCK = 512


class CachedEncoder:
    """Fixed blocks make each embedding the same to the last bit, whichever seed asks first.

    It wraps a built-in encoder that has just been loaded, since the model's files are its key.
    """

    def __init__(self, encoder: Any, texts: Sequence[str]) -> None:
        self._encoder = encoder
        self.config = encoder.config
        self.save = encoder.save
        self.contents = encoder.contents
        self.device = encoder.device
        self.views = getattr(encoder, "views", None)
        settings = encoder.config.model_dump_json(include=keys_of("encoder"))
        arithmetic = getattr(encoder, "arithmetic", None)  # how it rounds, if not as torch does
        key = joblib.hash([digest_of(encoder.contents), settings, arithmetic])
        self._rows: dict[str, np.ndarray] = {}
        self._cost = np.zeros(2)  # of one text, in seconds on the clock and on the CPU
        for start in range(0, len(texts), BLOCK):
            block = texts[start : start + BLOCK]
            path = cache_folder() / "embeddings" / key / f"{joblib.hash(repr(block))}.npz"
            if not path.exists():
                self._embed_into(path, block)
            with np.load(path) as stored:
                self._cost += stored["cost"] / len(texts)
                self._rows.update(zip(block, stored["rows"], strict=True))

    def embed(self, texts: Sequence[str]) -> Floats:
        if texts and all(text in self._rows for text in texts):
            return np.array([self._rows[text] for text in texts], dtype=float)
        return self._encoder.embed(texts)  # the arms' descriptions

    def charge(self, record: dict[str, Any], n_texts: int) -> None:
        """Add to a run's times what its texts cost to embed."""
        for key, cost in zip(("seconds", "cpu_seconds"), self._cost, strict=True):
            record[key] = round(record[key] + n_texts * cost, 3)

    def _embed_into(self, path: Path, texts: Sequence[str]) -> None:
        started = time.perf_counter()
        cpu_started = time.process_time()
        rows = self._encoder.embed(texts).astype(np.float32)
        cost = [time.perf_counter() - started, time.process_time() - cpu_started]
        packed = io.BytesIO()
        np.savez(packed, rows=rows, cost=cost)
        write_whole(path, packed.getvalue())
