"""Build the parts that a config names, and tell a user's own from the built-in ones."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.paramfiles import PARTS, own_part

# Sources by file, to use in place of the disk's: a worker has none of the caller's files.
CARRIED: ContextVar[Mapping[str, bytes]] = ContextVar("carried")

_BUILT_IN = {
    "bayesian": "head:BayesianHead",
    "adaptive": "adaptive:AdaptiveHead",
    "thompson": "policy:Thompson",
    "greedy": "policy:Greedy",
    "ucb": "policy:UCB",
    "epsilon_greedy": "policy:EpsilonGreedy",
    "squarecb": "policy:SquareCB",
    "phases": "schedule:PhaseSchedule",
    "transformer": "encoder:TransformerEncoder",
}
_METHODS = {
    "encoder": ("embed",),
    "head": ("reset", "update", "mean"),
    "policy": ("chances",),
    "schedule": ("due",),
}
ROLES = tuple(_METHODS)


def build(role: str, config: Config) -> Any:
    """The part that the config names. A built-in one that takes a `config` gets this one."""
    name = getattr(config, role) if role in PARTS else "transformer"
    options = getattr(config, f"{role}_options", {})
    try:
        if own := own_part(name):
            return getattr(_module(own[0]), own[1])(**options)
        kind = resolve_name(f"nlbandit.{_BUILT_IN[name]}")
        wanted = inspect.signature(kind).parameters
        return kind(**({"config": config} if "config" in wanted else {}), **options)
    except Exception as error:  # a user's code can raise anything
        if isinstance(error, BanditError) or role not in PARTS:
            raise
        raise BanditError(f"Cannot make {role} {name}: {type(error).__name__}: {error}") from error


def check(role: str, part: Any) -> None:
    if isinstance(part, type | str):
        raise BanditError(f"{role}= takes an object, not {part!r}. A name goes in the Config.")
    if missing := [name for name in _METHODS[role] if not callable(getattr(part, name, None))]:
        raise BanditError(f"The {role} {type(part).__name__} lacks the method `{missing[0]}`.")


def sources(config: Config) -> dict[str, bytes]:
    """The code of the config's own parts, by file or module, to set `CARRIED` to elsewhere."""
    return {own[0]: _source(own[0]) for role in PARTS if (own := own_part(getattr(config, role)))}


def identify(config: Config) -> dict[str, dict[str, Any]]:
    """What a run's record says of each own part that the config names."""
    return {
        role: _record(own[1], getattr(config, f"{role}_options"), _source(own[0]))
        for role in PARTS
        if (own := own_part(getattr(config, role)))
    }


def identify_object(part: Any) -> dict[str, Any]:
    """The same for an object. Its options are the plain attributes that it holds."""
    source = None
    with suppress(OSError, TypeError):  # a class from a notebook has no file
        source = Path(inspect.getfile(type(part))).read_bytes()
    attributes = getattr(part, "__dict__", {}).items()
    options = {k: v for k, v in attributes if isinstance(v, bool | int | float | str)}
    return _record(type(part).__qualname__, options, source)


def _record(name: str, options: Mapping[str, Any], source: bytes | None) -> dict[str, Any]:
    digest = source and hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
    return {"name": name, "options": dict(options), "sha256": digest or None}


def _source(where: str) -> bytes:
    if where in CARRIED.get({}):
        return CARRIED.get()[where]
    try:
        spec = None if where.endswith(".py") else importlib.util.find_spec(where)
        return Path(spec.origin if spec and spec.origin else where).expanduser().read_bytes()
    except (OSError, ImportError, ValueError):
        raise BanditError(f"There is no file or importable module '{where}'.") from None


def _module(where: str) -> ModuleType:
    """A file is run once per content, so that an edit takes effect in a running notebook."""
    if not where.endswith(".py"):
        return importlib.import_module(where)
    source = _source(where)
    name = f"_nlbandit_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)  # dataclasses look their module up
        module.__file__ = where
        try:
            exec(compile(source, where, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
