"""Several views of a text side by side: the config's encoder, and its `extra_encoders`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nlbandit.config import Config, keys_of
from nlbandit.encoder.transformer import TransformerEncoder
from nlbandit.encoder.words import WIDTH, HashedWords
from nlbandit.errors import BanditError, suggest
from nlbandit.protocols import Floats

MAIN = "main"
WORDS = "words"
KEYS = keys_of("encoder") - {"extra_encoders"} | {"scale"}  # that an extra encoder may set


class ViewsEncoder:
    """`views` gives each one's name and width, in their order in the embedding."""

    def __init__(self, config: Config) -> None:
        self.config = config
        configs = {MAIN: config}
        self.scales = {MAIN: 1.0}
        for name, keys in config.extra_encoders.items():
            changes = _checked(name, keys)
            self.scales[name] = changes.pop("scale")
            if name != WORDS:
                configs[name] = config.replace(**{"tokenizer": None} | changes)
        self.transformers = {name: TransformerEncoder(each) for name, each in configs.items()}
        self.device = self.transformers[MAIN].device
        self.views = dict.fromkeys(self.scales, WIDTH)
        for name, encoder in self.transformers.items():
            self.views[name] = encoder.model.config.hidden_size

    def embed(self, texts: Sequence[str]) -> Floats:
        encoders: dict[str, Any] = {WORDS: HashedWords(), **self.transformers}
        parts = [scale * encoders[name].embed(texts) for name, scale in self.scales.items()]
        return np.hstack(parts).astype(np.float32).astype(float)  # so that a log stores half

    def forget(self, texts: Sequence[str]) -> None:
        for encoder in self.transformers.values():
            encoder.forget(texts)

    def save(self, folder: Path) -> None:
        for name, encoder in self.transformers.items():
            encoder.save(folder if name == MAIN else folder / name)


def saved_in(folder: Path, config: Config) -> dict[str, Any]:
    """The keys that make a config's encoders load from the folder in which they were saved."""
    extras = {
        name: keys if name == WORDS else keys | {"encoder": str(folder / name), "tokenizer": None}
        for name, keys in config.extra_encoders.items()
    }
    return {"encoder": str(folder), "tokenizer": None, "extra_encoders": extras}


def _checked(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """An extra encoder's keys, with its `scale` as a number."""
    if name == MAIN or not re.fullmatch(r"\w+", name):
        raise BanditError(f"extra_encoders cannot have the name {name!r}. Take another word.")
    known = {"scale"} if name == WORDS else KEYS
    for key in keys.keys() - known:
        raise BanditError(f"The extra encoder '{name}' has no key '{key}'.{suggest(key, known)}")
    try:
        scale = float(keys.get("scale", 1))
    except (TypeError, ValueError):
        scale = np.nan
    if not 0 < scale < np.inf:
        raise BanditError(f"The scale of the extra encoder '{name}' must be a number above 0.")
    return keys | {"scale": scale}
