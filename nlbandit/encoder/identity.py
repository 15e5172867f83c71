"""Which encoders a config means. Once they are downloaded, nothing here imports torch."""

import re

import numpy as np

from nlbandit.config import Config, keys_of
from nlbandit.encoder.folder import VOCABULARY, content, files, weights
from nlbandit.errors import BanditError, suggest
from nlbandit.files import sha256

MAIN = "main"
WORDS = "words"
KEYS = keys_of("encoder") - {"extra_encoders"} | {"scale"}  # that an extra encoder may set


def digest(config: Config) -> str:
    """Changes with the weights, layout or tokenizer of the encoder or of an extra encoder."""
    contents = [content(_downloaded(each)) for each in transformer_configs(config).values()]
    return sha256("".join(contents).encode())[:16]


def transformer_configs(config: Config) -> dict[str, Config]:
    """The config of each view that is a transformer. An extra one inherits the main one's keys."""
    configs = {MAIN: config}
    for name, keys in config.extra_encoders.items():
        _check(name, keys)
        if name != WORDS:
            changes = {"tokenizer": None} | keys
            changes.pop("scale", None)
            configs[name] = config.replace(**changes)
    return configs


def _downloaded(config: Config) -> Config:
    """Loading a model downloads what it lacks, or says why it cannot."""
    if not (weights(config.encoder) and files(config.tokenizer or config.encoder, *VOCABULARY)):
        from nlbandit.encoder.pretrained import load_pretrained

        load_pretrained(config)
    return config


def _check(name: str, keys: dict) -> None:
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
