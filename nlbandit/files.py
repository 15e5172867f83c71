"""Files that are whole or absent, never half written."""

import hashlib
import os
import uuid
from pathlib import Path

import pooch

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


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("NLBANDIT_CACHE") or pooch.os_cache("nlbandit"))
