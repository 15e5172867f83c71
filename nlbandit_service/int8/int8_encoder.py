"""A frozen encoder with 8-bit weights. It needs torch only once, to be converted."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.encoder import model_files, own_settings
from nlbandit.encoder.tokens import PROBES, Ids, Tokens
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats
from nlbandit.support.files import cache_folder
from nlbandit_service.int8 import int8_model
from nlbandit_service.int8.int8_model import Int8Model
from nlbandit_service.int8.threads import side_by_side, usable_threads

ARITHMETIC = "onnx-int8-2"  # part of the caches' keys: change it with anything that moves a result
MIN_COSINE = 0.97  # of int8's embeddings of the probes with float32's


class Int8Encoder:
    """Each text runs alone, since activations are rounded on one scale for the whole input."""

    device = "cpu"
    arithmetic = ARITHMETIC

    def __init__(self, config: Config, model: Int8Model | None = None) -> None:
        self.config = config.model_copy(update={"extra_encoders": {}})  # it is this one alone
        self.converted = model or _converted(config)
        facts = self.converted.facts
        self.width = facts["width"]
        self.contents = [facts["content"]]
        settings = own_settings.follow(facts["own_settings"], config)
        self.normalize = settings.normalize
        self.tokens = Tokens(self.converted.tokenizer, facts, settings)

    def embed(self, texts: Sequence[str], threads: int | None = None) -> Floats:
        threads = threads or usable_threads()
        ids = self.tokens(texts)
        embeddings = np.empty((len(texts), self.width))
        # With many texts, one to each thread is faster than all threads on each. Both round alike.
        n_workers = 1 if len(texts) < 2 * threads else threads
        session = self.converted.session(threads // n_workers)

        def fill(worker: int) -> None:
            for row in range(worker, len(texts), n_workers):
                embeddings[row] = self._pool(session, ids[row])

        side_by_side(fill, range(n_workers))
        return embeddings

    def save(self, target: Path) -> None:
        self.converted.save(target)

    def __reduce__(self) -> tuple[Any, ...]:
        return Int8Encoder, (self.config, self.converted)  # so that a copy shares the tokenizer

    def _pool(self, session: Any, ids: Ids) -> np.ndarray:
        """One text's embedding."""
        chunks = self.tokens.chunks(ids)
        by_chunk = [self.converted.states(session, chunk) for chunk in chunks]
        if self.tokens.first_only:
            pooled = [states[0] for states in by_chunk]
        else:
            pairs = zip(self.tokens.weights(chunks), by_chunk, strict=True)
            pooled = [weights @ states / len(states) for weights, states in pairs]
        embedding = np.add.reduce(pooled) / len(chunks)
        if self.normalize:
            return embedding / max(np.linalg.norm(embedding), 1e-12)
        return embedding


def _converted(config: Config) -> Int8Model:
    """The config's model: as an agent has saved it, from the cache, or else converted now."""
    if Path(config.encoder, int8_model.FACTS).exists():
        return int8_model.load(Path(config.encoder))
    if model_files.is_downloaded(config):
        with suppress(BanditError):  # not there yet, or damaged
            return int8_model.load(_place_in_cache(config))
    try:
        from nlbandit_service.int8.conversion import convert
    except ImportError as error:
        raise BanditError(
            f"Converting '{config.encoder}' to int8 needs all of nlbandit's libraries: {error}. "
            "Create the agent, or open it once, where those are installed, and copy its folder."
        ) from None

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        exact = convert(config, Path(scratch))
        model = int8_model.load(Path(scratch))
        _check_rounding(exact, Int8Encoder(config, model))
        with suppress(OSError, BanditError):  # a cache that cannot be written costs only time
            model.save(_place_in_cache(config))
            return int8_model.load(_place_in_cache(config))
        return model


def _place_in_cache(config: Config) -> Path:
    return cache_folder() / "int8" / f"{model_files.content(config)}-{config.pooling}-{ARITHMETIC}"


def _check_rounding(exact: Floats, encoder: Int8Encoder) -> None:
    """Refuse an int8 model whose embeddings of the probes are far from float32's."""
    rounded = encoder.embed(PROBES)
    lengths = np.linalg.norm(exact, axis=1) * np.linalg.norm(rounded, axis=1)
    cosine = np.mean((exact * rounded).sum(axis=1) / lengths)
    if not cosine >= MIN_COSINE:  # written so that NaN is refused too
        raise BanditError(
            f"Rounding to int8 changes the embeddings of '{encoder.config.encoder}' too much: "
            f"their cosine with the exact ones is only {cosine:.2f}. Set dtype to float32."
        )
