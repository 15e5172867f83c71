"""Which encoders a config means. Once they are downloaded, nothing here imports torch."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from nlbandit.config import Config, keys_of
from nlbandit.encoder.folder import VOCABULARY, content, download_settings, files, weights
from nlbandit.errors import BanditError, suggest
from nlbandit.support.files import sha256

MAIN = "main"
WORDS = "words"
KEYS = keys_of("encoder") - {"extra_encoders"} | {"scale"}  # that an extra encoder may set


def digest(config: Config) -> str:
    """Changes with any file of the encoder, or of an extra encoder, that embeddings depend on."""
    contents = []
    for each in transformer_configs(config).values():
        if not (weights(each.encoder) and files(each.tokenizer or each.encoder, *VOCABULARY)):
            from nlbandit.encoder.pretrained import load_pretrained

            load_pretrained(each)  # this downloads what is missing, or says why it cannot
        download_settings(each.encoder)
        contents.append(content(each))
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


def saved_in(folder: Path, config: Config) -> dict[str, Any]:
    """The keys that make a config's encoders load from the folder in which they were saved."""
    extras = {
        name: keys if name == WORDS else keys | {"encoder": str(folder / name), "tokenizer": None}
        for name, keys in config.extra_encoders.items()
    }
    return {"encoder": str(folder), "tokenizer": None, "extra_encoders": extras}


def _check(name: str, keys: dict) -> None:
    if name == MAIN or not re.fullmatch(r"\w+", name):
        raise BanditError(
            f"An extra encoder cannot have the name {name!r}. Use letters, digits and _, "
            f"and any name but '{MAIN}'."
        )
    known = {"scale"} if name == WORDS else KEYS
    for key in keys.keys() - known:
        raise BanditError(f"The extra encoder '{name}' has no key '{key}'.{suggest(key, known)}")
    with suppress(TypeError, ValueError):
        if 0 < float(keys.get("scale", 1)) < math.inf:
            return
    raise BanditError(f"The scale of the extra encoder '{name}' must be a number above 0.")
