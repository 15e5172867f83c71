"""Load the code of a user's own part, from the file or module that a config names."""

import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from nlbandit.config import Config
from nlbandit.config.paramfiles import CODE_KEYS, own_part
from nlbandit.errors import BanditError
from nlbandit.support.files import sha256

# Code by file name, to use in place of the disk's, since a worker has none of the caller's files.
CARRIED: ContextVar[Mapping[str, bytes]] = ContextVar("carried")


def read_files(config: Config) -> dict[str, bytes]:
    """A file travels with each job. A module is the worker's own, and its hash is compared."""
    named = filter(None, (own_part(str(getattr(config, key))) for key in CODE_KEYS))
    return {where: read_source(where) for where, _ in named if where.endswith(".py")}


@contextmanager
def carrying(code: Mapping[str, bytes]) -> Iterator[None]:
    earlier = CARRIED.get({})
    CARRIED.set(code)
    try:
        yield
    finally:
        CARRIED.set(earlier)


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


@lru_cache
def _run_file(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"_nlbandit_{sha256(source)[:16]}")
    sys.modules[module.__name__] = module  # dataclasses and pickle look their module up
    vars(module).update(__file__=path, _nlbandit_source=source)
    exec(compile(source, path, "exec"), vars(module))
    return module
