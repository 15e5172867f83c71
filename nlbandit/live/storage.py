"""An agent's folder: a manifest, the log, and the encoder. Nothing in it is pickled."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from nlbandit.errors import BanditError
from nlbandit.live.database import NAME, Damaged, Database, damaged
from nlbandit.live.log import Log
from nlbandit.plumbing.files import lock, write_whole

FORMAT = 2
MANIFEST = "agent.json"
HASHES = "sha256.json"
TURN = ".turn.lock"
OURS = re.compile(r"(state|encoder)-[0-9a-f]{12}")


class Store:
    """Makes its holder the folder's one writer, until it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._held = folder.resolve(), ExitStack()
        self.database: Database | None = None
        busy = f"The agent in {folder} is open already. Close it, or use `load` to read it."
        self._held.enter_context(lock(folder, busy))

    def is_open_in(self, folder: Path) -> bool:
        return self.database is not None and self.folder == folder.resolve()

    def connect(self) -> Database:
        self.database = self.database or Database(self.folder, writer=True)
        return self.database

    def save(self, log: Log, encoder: Any) -> None:
        """Replace the folder's agent in one step. `encoder` is None if it is the user's own."""
        folder, known = self.folder, log.state.get("encoders", [])
        with errors(folder, "save"):
            with suppress(Damaged, FileNotFoundError):
                manifest(folder)  # refuses a newer format
            # Trained weights are in the log, so any folder that this agent has written will do.
            name = next((name for name in known if _intact(folder / name)), None)
            if encoder is not None and name is None:
                log.state["encoders"] = [*known[-20:], name := _write_encoder(folder, encoder)]
            log.state["encoder"] = name
            try:
                self.connect().write_all(log)
            except Damaged:
                self._disconnect()
                for path in folder.glob(f"{NAME}*"):
                    path.unlink()
                self.connect().write_all(log)
            write_whole(folder / MANIFEST, json.dumps({"format": FORMAT}).encode())
        self.tidy(log)

    def tidy(self, log: Log) -> None:
        """Remove what an earlier agent, or a save that was cut short, has left."""
        for old in self.folder.iterdir():
            if OURS.fullmatch(old.name) and old.name != log.state.get("encoder"):
                shutil.rmtree(old, ignore_errors=True)

    def close(self) -> None:
        with self._held:
            self._disconnect()

    def _disconnect(self) -> None:
        database, self.database = self.database, None
        if database:
            database.close(writer=True)


def turn(folder: Path, writing: bool = False) -> AbstractContextManager[None]:
    """Saves and loads take turns. One who may not write there reads without waiting."""
    path = folder / TURN if (folder / TURN).exists() else folder
    waits = writing or (os.access(path, os.W_OK) and (folder / MANIFEST).exists())
    return lock(folder, name=TURN) if waits else nullcontext()


def holds_agent(folder: Path) -> bool:
    """A log that has lost its manifest counts too, so that nothing is created over it."""
    with errors(folder, "read"), suppress(Damaged):
        if (folder / MANIFEST).exists() or any(folder.glob("state-*/state.json")):
            return True
        if (folder / NAME).exists():
            with closing(Database(folder)) as database:
                return bool((log := database.read()).entries or log.samples)
    return False


def manifest(folder: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        if content["format"] <= FORMAT:
            return content
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{MANIFEST}: {error}") from None
    raise BanditError(f"{folder} has format {content['format']}, from a newer nlbandit. Upgrade.")


def read(folder: Path) -> tuple[Log, Path | None]:
    """The log, and the checked folder of the encoder, unless that was the user's own."""
    with closing(Database(folder)) as database:
        log = database.read()
    if "encoder" not in log.state:
        return log, None
    verify(encoder := folder / log.state["encoder"])
    return log, encoder


def verify(folder: Path, hashes: dict[str, str] | None = None) -> None:
    try:
        if not OURS.fullmatch(folder.name):
            raise ValueError(f"{folder.name} is not a folder of its own")
        for name, recorded in (hashes or json.loads((folder / HASHES).read_bytes())).items():
            if _hash(folder / name) != recorded:
                raise ValueError(f"{name} has changed")
    except (FileNotFoundError, ValueError, AttributeError) as error:
        raise damaged(folder.parent, error) from None


@contextmanager
def errors(folder: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise BanditError(f"Cannot {verb} the agent in {folder}: {error}") from error


def _intact(encoder: Path) -> bool:
    with suppress(Damaged):
        verify(encoder)
        return True
    return False


def _write_encoder(folder: Path, encoder: Any) -> str:
    target = folder / f"encoder-{uuid.uuid4().hex[:12]}"
    try:
        target.mkdir()
        encoder.save(target)
        hashes = {}
        for path in sorted(path for path in target.rglob("*") if path.is_file()):
            path.chmod(target.stat().st_mode & 0o666)  # the umask, which safetensors ignores
            with path.open("r+b") as written:
                os.fsync(written.fileno())
            hashes[path.relative_to(target).as_posix()] = _hash(path)
        write_whole(target / HASHES, json.dumps(hashes, indent=1).encode())
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise
    return target.name


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
