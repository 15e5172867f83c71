"""A frozen encoder's embeddings of a whole split, computed once and kept on disk."""

import time
from collections.abc import Sequence

import joblib
import numpy as np

from nlbandit.encoder.transformer import TransformerEncoder
from nlbandit.log import cache_folder
from nlbandit.protocols import Floats

BLOCK = 512
SETTINGS = {"max_length", "tail_share", "chunk_length", "prefix", "pooling", "normalize", "dtype"}


class CachedEncoder:
    """Fixed blocks make each embedding the same to the last bit, whichever seed asks first.

    `seconds` and `cpu_seconds` are what one text cost, so that a run can be charged its share.
    """

    def __init__(self, encoder: TransformerEncoder, texts: Sequence[str]) -> None:
        self._encoder, self.device = encoder, encoder.device
        weights = [tensor.cpu().numpy() for tensor in encoder.model.state_dict().values()]
        settings = encoder.config.model_dump(include=SETTINGS)
        key = joblib.hash([weights, encoder.tokens.tokenizer.get_vocab(), settings])
        memory = joblib.Memory(cache_folder() / "embeddings", verbose=0)
        embed = memory.cache(_embed_block, ignore=["encoder"])
        blocks = [embed(encoder, key, texts[i : i + BLOCK]) for i in range(0, len(texts), BLOCK)]
        embeddings, seconds, cpu_seconds = zip(*blocks, strict=True)
        self._rows = dict(zip(texts, np.concatenate(embeddings), strict=True))
        self.seconds, self.cpu_seconds = sum(seconds) / len(texts), sum(cpu_seconds) / len(texts)

    def embed(self, texts: Sequence[str]) -> Floats:
        if texts and all(text in self._rows for text in texts):
            return np.array([self._rows[text] for text in texts], dtype=float)
        return self._encoder.embed(texts)  # the arms' descriptions


def _embed_block(
    encoder: TransformerEncoder, key: str, texts: Sequence[str]
) -> tuple[np.ndarray, float, float]:
    started, cpu_started = time.perf_counter(), time.process_time()
    embeddings = encoder.embed(texts).astype(np.float32)
    return embeddings, time.perf_counter() - started, time.process_time() - cpu_started
