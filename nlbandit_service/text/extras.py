"""A config's `extra_encoders`. Each is a *view* of the text, as the main encoder is."""

import math
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from nlbandit.config import Config, keys_of
from nlbandit.errors import BanditError, suggest

MAIN = "main"
WORDS = "words"
KEYS = keys_of("encoder") - {"extra_encoders", "quote_readers"} | {
    "scale"
}  # that an extra encoder may set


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


def saved_in(folder: Path, config: Config, views: Container[str]) -> Config:
    """The config, with these views' encoders loading from the folder in which they were saved."""
    extras = dict(config.extra_encoders)
    for name in extras:
        if name in views:
            extras[name] = extras[name] | {"encoder": str(folder / name), "tokenizer": None}
        elif name != WORDS:  # it may have inherited the main one's model, but not its folder
            extras[name] = {"encoder": config.encoder, **extras[name]}
    main = {"encoder": str(folder), "tokenizer": None} if MAIN in views else {}
    return config.model_copy(update=main | {"extra_encoders": extras})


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
