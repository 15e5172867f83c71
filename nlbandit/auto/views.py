"""Several views of a text side by side: the config's encoder, and its `extra_encoders`."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nlbandit.config import Config
from nlbandit.encoder.identity import MAIN, WORDS, transformer_configs
from nlbandit.encoder.transformer import TransformerEncoder
from nlbandit.encoder.words import HashedWords
from nlbandit.protocols import Floats


class ViewsEncoder:
    """`views` gives each one's name and width, in their order in the embedding."""

    def __init__(self, config: Config) -> None:
        self.config = config
        configs = transformer_configs(config)
        self.transformers = {name: TransformerEncoder(each) for name, each in configs.items()}
        self.device = self.transformers[MAIN].device
        encoders: dict[str, Any] = {WORDS: HashedWords, **self.transformers}
        views: dict[str, Any] = {MAIN: {}} | config.extra_encoders
        self.scales = {name: float(keys.get("scale", 1)) for name, keys in views.items()}
        self.views = {name: encoders[name].width for name in views}

    def embed(self, texts: Sequence[str]) -> Floats:
        by_view = self._through_transformers(texts)
        if WORDS in self.scales:
            by_view[WORDS] = HashedWords().embed(texts)
        parts = [scale * by_view[name] for name, scale in self.scales.items()]
        return np.hstack(parts).astype(np.float32).astype(float)  # so that a log stores half

    def _through_transformers(self, texts: Sequence[str]) -> dict[str, Floats]:
        """One text is little work for all threads, so three or more models run two at a time."""
        half = torch.get_num_threads() // 2
        if len(texts) == 1 and half and len(self.transformers) > 2 and self.config.dtype == "int8":
            # In `auto`, the first extra model takes about as long as the other two together.
            main, first_extra, *others = self.transformers
            by_helper = _helpers(os.getpid()).submit(self._embed_by, [main, *others], texts, half)
            return self._embed_by([first_extra], texts, half) | by_helper.result()
        return self._embed_by(self.transformers, texts)

    def _embed_by(
        self, names: Iterable[str], texts: Sequence[str], threads: int | None = None
    ) -> dict[str, Floats]:
        return {name: self.transformers[name].embed(texts, threads) for name in names}

    def save(self, folder: Path) -> None:
        for name, encoder in self.transformers.items():
            encoder.save(folder if name == MAIN else folder / name)


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Threads that stay, since starting one is slow. A forked process needs its own."""
    return ThreadPoolExecutor()
