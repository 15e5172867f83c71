"""A frozen encoder's embeddings of a whole split, computed once and kept on disk."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from nlbandit.config import keys_of
from nlbandit.encoder.folder import content
from nlbandit.encoder.int8 import ARITHMETIC
from nlbandit.encoder.transformer import TransformerEncoder
from nlbandit.encoder.views import ViewsEncoder
from nlbandit.files import cache_folder, write_whole
from nlbandit.protocols import Floats

BLOCK = 512
SETTINGS = keys_of("encoder") - {"encoder", "tokenizer", "extra_encoders"}  # these count by content


class CachedEncoder:
    """Fixed blocks make each embedding the same to the last bit, whichever seed asks first.

    `seconds` and `cpu_seconds` are what one text cost, so that a run can be charged its share.
    """

    stands_for_config = True  # so it is no part of a user's own

    def __init__(self, encoder: TransformerEncoder | ViewsEncoder, texts: Sequence[str]) -> None:
        self._encoder = encoder
        self.device = encoder.device
        self.views = getattr(encoder, "views", None)
        key = _key(encoder)
        self._rows: dict[str, tuple[np.ndarray, Path]] = {}
        costs = np.zeros(2)
        for start in range(0, len(texts), BLOCK):
            block = list(texts[start : start + BLOCK])
            path = cache_folder() / "embeddings" / key / f"{joblib.hash(repr(block))}.npz"
            if not path.exists():
                self._embed_into(path, block)
            with np.load(path) as stored:
                costs += stored["cost"]
                for text, embedding in zip(block, stored["rows"], strict=True):
                    self._rows[text] = embedding, path
        self.seconds, self.cpu_seconds = (costs / len(texts)).tolist()

    def embed(self, texts: Sequence[str]) -> Floats:
        if texts and all(text in self._rows for text in texts):
            return np.array([self._rows[text][0] for text in texts], dtype=float)
        return self._encoder.embed(texts)  # the arms' descriptions

    def charge(self, record: dict[str, Any], n_texts: int) -> None:
        """Add to a run's times what its texts cost to embed."""
        for key, cost in (("seconds", self.seconds), ("cpu_seconds", self.cpu_seconds)):
            record[key] = round(record[key] + n_texts * cost, 3)

    def forget(self, texts: Sequence[str]) -> None:
        """Drop these texts' embeddings, and the files that hold them."""
        self._encoder.forget(texts)
        for text in self._rows.keys() & texts:
            self._rows.pop(text)[1].unlink(missing_ok=True)

    def _embed_into(self, path: Path, texts: Sequence[str]) -> None:
        started = time.perf_counter()
        cpu_started = time.process_time()
        rows = self._encoder.embed(texts).astype(np.float32)
        cost = [time.perf_counter() - started, time.process_time() - cpu_started]
        packed = io.BytesIO()
        np.savez(packed, rows=rows, cost=cost)
        write_whole(path, packed.getvalue())


def _key(encoder: TransformerEncoder | ViewsEncoder) -> str:
    """Equal for encoders that give the same embeddings."""
    if isinstance(encoder, ViewsEncoder):
        keys = [_key(transformer) for transformer in encoder.transformers.values()]
        return str(joblib.hash([keys, list(encoder.scales.items())]))
    settings = encoder.config.model_dump(include=SETTINGS)
    return str(joblib.hash([encoder.content or content(encoder.config), settings, ARITHMETIC]))
