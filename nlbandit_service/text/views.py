"""Several views of a text side by side: the config's encoder, and its `extra_encoders`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.encoder.words import HashedWords
from nlbandit.protocols import Floats
from nlbandit_service.int8.int8_encoder import ARITHMETIC, Int8Encoder
from nlbandit_service.int8.threads import side_by_side, usable_threads
from nlbandit_service.text import mail
from nlbandit_service.text.extras import MAIN, WORDS, transformer_configs


class ViewsEncoder:
    """`views` gives each one's name and width, in their order in the embedding."""

    arithmetic = ARITHMETIC

    def __init__(self, config: Config) -> None:
        self.config = config
        configs = transformer_configs(config)
        self.transformers = {name: _encoder(each) for name, each in configs.items()}
        self.contents = [encoder.contents[0] for encoder in self.transformers.values()]
        self.device = self.transformers[MAIN].device
        encoders: dict[str, Any] = {WORDS: HashedWords, **self.transformers}
        views: dict[str, Any] = {MAIN: {}} | config.extra_encoders
        self.scales = {name: float(keys.get("scale", 1)) for name, keys in views.items()}
        self.views = {name: encoders[name].width for name in views}
        self._quote_readers = views.keys() & config.quote_readers

    def embed(self, texts: Sequence[str]) -> Floats:
        reads = dict.fromkeys(self.views, texts)
        if self._quote_readers and texts:
            # A quote may mislead, or may be all that says what a mail is about.
            new, whole = zip(*map(mail.new_and_whole, texts), strict=True)
            reads = {name: whole if name in self._quote_readers else new for name in self.views}
        by_view = self._through_transformers(reads)
        if WORDS in self.scales:
            by_view[WORDS] = HashedWords().embed(reads[WORDS])
        parts = [scale * by_view[name] for name, scale in self.scales.items()]
        return np.hstack(parts).astype(np.float32).astype(float)  # so that a log stores half

    def _through_transformers(self, reads: Mapping[str, Sequence[str]]) -> dict[str, Floats]:
        """One text is little work for all threads, so three or more models run two at a time."""
        encoders = self.transformers
        half = usable_threads() // 2
        are_int8 = all(isinstance(encoder, Int8Encoder) for encoder in encoders.values())
        if not (len(reads[MAIN]) == 1 and half and len(encoders) > 2 and are_int8):
            return {name: encoder.embed(reads[name]) for name, encoder in encoders.items()}

        def embed_by(names: list[str]) -> dict[str, Floats]:
            return {name: encoders[name].embed(reads[name], half) for name in names}

        # In `auto`, the first extra model takes about as long as the other two together.
        main, first_extra, *others = encoders
        slow, rest = side_by_side(embed_by, [[first_extra], [main, *others]])
        return dict(slow | rest)

    def save(self, folder: Path) -> None:
        for name, encoder in self.transformers.items():
            encoder.save(folder if name == MAIN else folder / name)


def _encoder(config: Config) -> Any:
    if config.dtype == "int8":
        return Int8Encoder(config)
    from nlbandit.encoder.transformer import TransformerEncoder  # which needs torch

    return TransformerEncoder(config)
