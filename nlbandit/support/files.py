"""Files that are whole or absent, never half written, and folders with one writer."""

import hashlib
import os
import uuid
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from nlbandit.errors import BanditError


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BanditError(f"Cannot write {path}: {error.strerror}.") from error


def lock(folder: Path, busy: str | None = None, name: str = ".lock") -> AbstractContextManager[Any]:
    """Create a folder and be its one writer. With `busy`, raise that instead of waiting."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / name, thread_local=False)
        return held.acquire(timeout=0 if busy else -1)
    except Timeout:
        raise BanditError(busy) from None
    except OSError as error:
        raise BanditError(f"Cannot write to {folder}: {error.strerror}.") from None


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("NLBANDIT_CACHE") or platformdirs.user_cache_dir("nlbandit"))
