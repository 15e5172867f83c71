"""What a run's record and an agent's log say of a part that is not the config's built-in one."""

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nlbandit.config import Config, keys_of
from nlbandit.config.experiments import hide_strings
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.parts import building, own_code
from nlbandit.support.files import sha256

Record = dict[str, Any]


def identify(config: Config, given: Mapping[str, Any]) -> dict[str, Record]:
    """A record by role of each part that is not the config's built-in one."""
    records = {role: record_of(role, given.get(role), config) for role in building.ROLES}
    return {role: record for role, record in records.items() if record}


def record_of(role: str, part: Any, config: Config) -> Record | None:
    """The record of an object, or with None of the part that the config names."""
    if part is None:
        own = own_part(building.kind_of(role, config))
        if not own:
            return None
        where, class_name = own
        options = getattr(config, f"{role}_options", {})
        return _record(class_name, options, own_code.read_source(where))
    kind = type(part)
    name = building.built_in_name(kind)
    if name:
        return _record_built_in(role, name, part, config)
    # An object's options are its plain attributes.
    attributes = getattr(part, "__dict__", {}).items()
    plain = {key: value for key, value in attributes if isinstance(value, int | float | str)}
    return _record(kind.__qualname__, hide_strings(plain), _source_of(kind))


def _record_built_in(role: str, name: str, part: Any, config: Config) -> Record | None:
    """If it differs from the config's, its record holds the keys that make it again."""
    kind = type(part)
    # A trainer has no settings of its own, and reads those of its bandit.
    its_config = config if role == "trainer" else getattr(part, "config", config)
    options = {}
    if role in PARTS:
        arguments = inspect.signature(kind).parameters.keys() - {"config"}
        options = {key: np.asarray(getattr(part, key)).tolist() for key in arguments}
        # The kernel head and the fading head are both named as the first is, "bayesian".
        named = {role: name if name in PARTS[role] else "bayesian", f"{role}_options": options}
        its_config = its_config.model_copy(update=named)
    values = its_config.model_dump(mode="json", include=keys_of(role))
    if values == config.model_dump(mode="json", include=keys_of(role)):
        return None
    return _record(kind.__qualname__, options, None) | {"config": values}


def _source_of(kind: type) -> bytes:
    """The class's file. A class from a notebook has none, so there its methods stand for it."""
    with suppress(OSError, TypeError):
        loaded = getattr(sys.modules.get(kind.__module__), "_nlbandit_source", None)
        return loaded or Path(inspect.getfile(kind)).read_bytes()
    with suppress(OSError):
        methods = filter(inspect.isfunction, vars(kind).values())
        return "".join(map(inspect.getsource, methods)).encode()
    return b""


def _record(name: str, options: Mapping[str, Any], source: bytes | None) -> Record:
    digest = sha256(source.replace(b"\r\n", b"\n")) if source else None
    return {"name": name, "options": dict(options), "sha256": digest}
