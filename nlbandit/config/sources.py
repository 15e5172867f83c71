"""The code of a user's own parts, from a file or a module."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

from nlbandit.errors import BanditError

# Sources by file, to use in place of the disk's: a worker has none of the caller's files.
CARRIED: ContextVar[Mapping[str, bytes]] = ContextVar("carried")


def read_source(where: str) -> bytes:
    if where in CARRIED.get({}):
        return CARRIED.get()[where]
    try:
        spec = None if where.endswith(".py") else importlib.util.find_spec(where)
        return Path(spec.origin if spec and spec.origin else where).expanduser().read_bytes()
    except (OSError, ImportError, ValueError):
        raise BanditError(f"There is no file or importable module '{where}'.") from None


def source_of(kind: type) -> bytes | None:
    """The file that defines a class. A class from a notebook has none."""
    source: bytes | None = getattr(sys.modules.get(kind.__module__), "_nlbandit_source", None)
    try:
        return source or Path(inspect.getfile(kind)).read_bytes()
    except (OSError, TypeError):
        return None


def load_module(where: str) -> ModuleType:
    """A file is run once per content, so that an edit takes effect in a running notebook."""
    if not where.endswith(".py"):
        return importlib.import_module(where)
    source = read_source(where)
    name = f"_nlbandit_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        sys.modules[name] = module  # dataclasses look their module up
        vars(module).update(__file__=where, _nlbandit_source=source)
        try:
            exec(compile(source, where, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
