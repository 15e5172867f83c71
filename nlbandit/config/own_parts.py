"""A user's own head, policy, schedule or encoder: load its code, check it, and record it."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from nlbandit.config.experiments import hide_strings
from nlbandit.errors import AgentFailed, BanditError
from nlbandit.protocols import Floats

Record = dict[str, Any]
METHODS = {
    "policy": ["chances"],
    "schedule": ["due"],
    "head": ["reset", "update", "mean"],
    "encoder": ["embed"],
}
# Code by file name, to use in place of the disk's, since a worker has none of the caller's files.
CARRIED: ContextVar[Mapping[str, bytes]] = ContextVar("carried")


def read_source(where: str) -> bytes:
    if where in CARRIED.get({}):
        return CARRIED.get()[where]
    try:
        spec = None if where.endswith(".py") else importlib.util.find_spec(where)
        return Path(spec.origin if spec and spec.origin else where).expanduser().read_bytes()
    except (OSError, ImportError, ValueError):
        raise BanditError(f"There is no file or importable module '{where}'.") from None


def load_module(where: str) -> ModuleType:
    """A file runs again whenever it has changed, so an edit takes effect in a running notebook."""
    if not where.endswith(".py"):
        return importlib.import_module(where)
    return _run_file(where, read_source(where))


def check(role: str, part: Any) -> None:
    """Raise if the part lacks a method that its role needs."""
    if isinstance(part, type | str):
        raise BanditError(f"{role}= takes an object, not {part!r}. A name goes in the Config.")
    needed = METHODS[role] + (["tune"] if hasattr(part, "tuning_point") else [])
    for method in needed:
        if not has(part, method):
            raise BanditError(f"The {role} {type(part).__name__} lacks the method `{method}`.")


def has(part: Any, method: str) -> bool:
    return callable(getattr(part, method, None))


def takes(method: Callable[..., Any], name: str) -> bool:
    """Whether a method has a parameter of this name."""
    return name in _signature(getattr(method, "__func__", method)).parameters


def as_floats(answer: Any) -> Floats:
    """A part's answer as an array. What is not numbers becomes NaN, which fails every check."""
    try:
        return np.asarray(None if isinstance(answer, str) else answer, dtype=float)
    except (TypeError, ValueError, RuntimeError):  # the last from a tensor with a gradient
        return np.array(np.nan)


def finite_table(answer: Any, role: str, part: Any, method: str, **axes: int | None) -> Floats:
    """Check an answer's shape. `axes` gives the length of each, or None if any length will do."""
    table = as_floats(answer)
    lengths = zip(axes.values(), table.shape, strict=False)
    has_shape = table.ndim == 2 and all(wanted in (None, length) for wanted, length in lengths)
    if has_shape and table.size and np.isfinite(table).all():
        return table
    sizes = ", ".join(str(length or "any") for length in axes.values())
    expected = f"finite numbers of shape ({', '.join(axes)}), here ({sizes}),"
    raise wrong_answer(role, part, method, expected, answer)


def wrong_answer(role: str, part: Any, method: str, expected: str, answer: Any) -> AgentFailed:
    shape = f", of shape {answer.shape}" if hasattr(answer, "shape") else ""
    return AgentFailed(
        f"The {role} {type(part).__name__} must give {expected} from `{method}`. "
        f"It gave {answer!r:.200}{shape}."
    )


def record(name: str, options: Mapping[str, Any], source: bytes | None) -> Record:
    """What a run's record and an agent's log say of a part."""
    digest = hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest() if source else None
    return {"name": name, "options": dict(options), "sha256": digest}


def record_object(part: Any) -> Record:
    """An object's options are its plain attributes."""
    kind = type(part)
    attributes = getattr(part, "__dict__", {}).items()
    plain = {key: value for key, value in attributes if isinstance(value, int | float | str)}
    source = getattr(sys.modules.get(kind.__module__), "_nlbandit_source", None)
    try:
        source = source or Path(inspect.getfile(kind)).read_bytes()
    except (OSError, TypeError):  # a class from a notebook has no file
        source = None
    return record(kind.__qualname__, hide_strings(plain), source)


_signature = lru_cache(inspect.signature)


@lru_cache
def _run_file(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"_nlbandit_{hashlib.sha256(source).hexdigest()[:16]}")
    sys.modules[module.__name__] = module  # dataclasses and pickle look their module up
    vars(module).update(__file__=path, _nlbandit_source=source)
    exec(compile(source, path, "exec"), vars(module))
    return module
