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

_HASHES: dict[tuple[int, ...], str] = {}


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


def lock(
    folder: Path, busy: str | None = None, name: str = ".lock", wait: float = 0
) -> AbstractContextManager[Any]:
    """Create a folder and be its one writer. With `busy`, raise that after `wait` seconds."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / name, thread_local=False)
        return held.acquire(timeout=wait if busy else -1)
    except Timeout:
        raise BanditError(busy) from None
    except OSError as error:
        raise BanditError(f"Cannot write to {folder}: {error.strerror}.") from None


def sha256(content: bytes | str) -> str:
    if isinstance(content, str):
        content = content.encode()
    return hashlib.sha256(content).hexdigest()


def file_hash(path: Path) -> str:
    """A large file is read only once in a process, by any of its names, unless it is written to."""
    status = path.stat()
    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    # A small file may be written twice within one tick of the clock.
    if status.st_size < 1e6 or identity not in _HASHES:
        with path.open("rb") as file:
            _HASHES[identity] = hashlib.file_digest(file, "sha256").hexdigest()
    return _HASHES[identity]


def cache_folder() -> Path:
    return Path(os.environ.get("NLBANDIT_CACHE") or platformdirs.user_cache_dir("nlbandit"))
