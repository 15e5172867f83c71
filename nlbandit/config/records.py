"""What a run's record and an agent's log say of each part that is not the stock one."""

import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from nlbandit.config.experiments import hide_strings
from nlbandit.config.keys import Config, keys_of
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.config.parts import built_in_name
from nlbandit.config.sources import read_source, source_of

Record = dict[str, Any]


def sources(config: Config) -> dict[str, bytes]:
    """The code of the config's own parts, by file or module, to set `CARRIED` to elsewhere."""
    named = [own_part(getattr(config, role)) for role in PARTS]
    return {where: read_source(where) for where, _ in filter(None, named)}


def identify(config: Config, given: Mapping[str, Any] | None = None) -> dict[str, Record]:
    """The records by role, of the `given` objects and of the other parts that the config names."""
    parts = dict.fromkeys(PARTS) | dict(given or {})
    records = {role: record_of(role, part, config) for role, part in parts.items()}
    return {role: record for role, record in records.items() if record}


def record_of(role: str, part: Any, config: Config) -> Record | None:
    """The record of an object, or with None of the config's part. A stock part has none."""
    if part is None or getattr(part, "stands_for_config", False):
        return _of_named(role, config)
    name = built_in_name(part)
    return _of_built_in(role, name, part, config) if name else _of_own(part)


def _of_named(role: str, config: Config) -> Record | None:
    own = own_part(getattr(config, role)) if role in PARTS else None
    if not own:
        return None
    where, class_name = own
    return _record(class_name, getattr(config, f"{role}_options"), read_source(where))


def _of_own(part: Any) -> Record:
    """An own object's options are its plain attributes."""
    attributes = getattr(part, "__dict__", {}).items()
    plain = {key: value for key, value in attributes if isinstance(value, bool | int | float | str)}
    return _record(type(part).__qualname__, hide_strings(plain), source_of(type(part)))


def _of_built_in(role: str, name: str, part: Any, config: Config) -> Record | None:
    """If it differs from the config's, it gets the keys to make it again, under `config`."""
    arguments = [key for key in inspect.signature(type(part)).parameters if key != "config"]
    options = {key: np.asarray(getattr(part, key)).tolist() for key in arguments}
    its_config: Config = getattr(part, "config", config)
    if role in PARTS:
        its_config = its_config.model_copy(update={role: name, f"{role}_options": options})
    values = its_config.model_dump(mode="json", include=keys_of(role))
    if values == config.model_dump(mode="json", include=keys_of(role)):
        return None
    return _record(type(part).__qualname__, options, None) | {"config": values}


def _record(name: str, options: Mapping[str, Any], source: bytes | None) -> Record:
    digest = hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest() if source else None
    return {"name": name, "options": dict(options), "sha256": digest}
