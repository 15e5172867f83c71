"""An agent's folder: a manifest, the log, and the encoder. Nothing in it is pickled."""

import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from nlbandit.errors import AgentFailed, BanditError
from nlbandit.support.files import file_hash, lock, write_whole
from nlbandit_service.store import database
from nlbandit_service.store.database import TABLES, Array, Database, damaged
from nlbandit_service.store.log import Log

FORMAT = 5
MANIFEST = "agent.json"
LOG = "log.sqlite"
HASHES = "sha256.json"
UNFINISHED = ".unfinished"  # lies in a folder until its first agent is complete
TURN = ".turn.lock"
OURS = re.compile(r"(state|encoder)-[0-9a-f]{12}")


def holds_agent(folder: Path) -> bool:
    """Raises if there are files that an agent would write over, and no manifest claims them."""
    is_unfinished = (folder / UNFINISHED).exists()
    has_files = (folder / LOG).exists() or any(folder.glob("state-*/state.json"))
    if (folder / MANIFEST).exists() or (has_files and not is_unfinished):
        return bool(manifest(folder))
    return False


def manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.exists():
        if (folder / LOG).exists():
            raise damaged(folder, f"{MANIFEST} is missing")
        raise BanditError(f"There is no saved agent in {folder}: {MANIFEST} is missing.")
    with errors(folder, "read"):
        try:
            found = json.loads(path.read_bytes())
        except ValueError as error:
            raise damaged(path, error) from None
    match found:
        case {"format": int(newer)} if newer > FORMAT:
            raise damaged(path, f"its format is {newer}, so it may be from a newer nlbandit")
        case {"format": 1, "state": str(), "sha256": {"state.json": _}}:
            return found
        case {"format": int(number)} if number > 1 and len(found) == 1:
            return found
    raise damaged(path, "it holds something else")


def only_writer(folder: Path) -> AbstractContextManager[None]:
    return lock(folder, f"The agent in {folder} is open already. Close it, or read it with `load`.")


def taking_turns(folder: Path, writing: bool = False) -> AbstractContextManager[None]:
    """One save or load at a time. One who may not write there reads without waiting."""
    path = folder / TURN if (folder / TURN).exists() else folder
    waits = writing or (os.access(path, os.W_OK) and (folder / MANIFEST).exists())
    busy = f"The agent in {folder} has been read or saved elsewhere for {database.WAIT} seconds."
    return lock(folder, busy, TURN, database.WAIT) if waits else nullcontext()


def read_database(folder: Path, tables: Iterable[str] = TABLES) -> Database:
    """A checked copy in memory, whatever a writer does meanwhile. It changes no file.

    A copy of only some `tables` leaves out their embeddings.
    """

    def read(path: Path, mode: str) -> Database:
        with closing(Database(path, mode)) as on_disk:
            if tables is TABLES:
                return _checked(on_disk.copy_to(Database()), path)
            return _checked(on_disk, path, tables).without_embeddings(tables)

    path = _log_file(folder)
    try:
        return read(path, "ro")
    except AgentFailed:
        # After a kill SQLite may have to write before it can read, so it gets a copy.
        with errors(folder, "read"), tempfile.TemporaryDirectory() as scratch:
            for file in folder.glob(f"{LOG}*"):
                shutil.copyfile(file, Path(scratch, file.name))
            with suppress(AgentFailed):  # the first error is the one to report
                return read(Path(scratch, LOG), "rw")
        raise


def in_place(folder: Path) -> Database:
    """The log's own file, checked. This is for the one who has the folder open."""
    path = _log_file(folder)
    return _checked(Database(path, "rw"), path)


def write(folder: Path, log: Log, encoder: Any) -> None:
    """Replace the folder's agent in one step."""
    with errors(folder, "save"):
        if not (folder / MANIFEST).exists():
            (folder / UNFINISHED).touch()
        write_encoder(folder, log, encoder)
        with closing(Database(folder.resolve() / LOG)) as on_disk:
            is_thin = log.database.run("PRAGMA query_only") == [(1,)]  # the agent has been closed
            (deepcopy(log.database) if is_thin else log.database).copy_to(on_disk)
        write_whole(folder / MANIFEST, json.dumps({"format": FORMAT}).encode())
        (folder / UNFINISHED).unlink(missing_ok=True)
    tidy(folder, log)


def move_log_to(folder: Path, log: Log, encoder: Any) -> None:
    """From now on the log commits to this folder, which is new or is the one that it came from."""
    if not (holds_agent(folder) and manifest(folder)["format"] == FORMAT):
        write(folder, log, encoder)
    elif not (folder / log.state["encoder"]).exists():  # a built-in one has replaced the user's own
        write_encoder(folder, log, encoder)
    if not log.database.path:
        log.database = Database(folder / LOG, "rw")
        log.begin()
        log.set(**log.state)  # restoring may have changed it
    log.commit()
    tidy(folder, log)
    for path in list((folder / log.state["encoder"]).rglob("*")):
        if path.is_file() and path.stat().st_nlink > 1:  # damage to another folder would reach it
            write_whole(path, path.read_bytes())


def move_log_to_memory(log: Log, embeddings: Mapping[int, Array]) -> None:
    """Close the log's file. The copy that is kept can only be read, and shares the `embeddings`."""
    on_disk = log.database
    if on_disk.connection.in_transaction:
        raise AgentFailed("Cannot close the agent from within a running call.")
    log.database = on_disk.without_embeddings(TABLES)
    log.database.embeddings = embeddings
    on_disk.close()


def new_encoder_name() -> str:
    return f"encoder-{uuid.uuid4().hex[:12]}"


def write_encoder(folder: Path, log: Log, encoder: Any) -> None:
    """Trained weights are in the log, so an encoder is written to each folder only once."""
    if log.is_own("encoder") or not hasattr(encoder, "save"):
        return
    target = folder / log.state["encoder"]
    with suppress(AgentFailed):  # unless it is missing or damaged, it stays
        verify(target)
        return
    with errors(folder, "save"):
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        encoder.save(target)
        hashes = {}
        for path in sorted(path for path in target.rglob("*") if path.is_file()):
            # Windows flushes only what is open for writing.
            with path.open("r+b" if os.name == "nt" else "rb") as written:
                os.fsync(written.fileno())
            hashes[path.relative_to(target).as_posix()] = file_hash(path)
        write_whole(target / HASHES, json.dumps(hashes, indent=1).encode())


def tidy(folder: Path, log: Log) -> None:
    """Remove what an earlier agent, or a save that was cut short, has left."""
    for old in folder.iterdir():
        if OURS.fullmatch(old.name) and old.name != log.state["encoder"]:
            shutil.rmtree(old, ignore_errors=True)


def verify(folder: Path, hashes: dict[str, str] | None = None) -> None:
    """Raise if a file in one of an agent's subfolders has changed."""
    try:
        for name, recorded in (hashes or json.loads((folder / HASHES).read_bytes())).items():
            if file_hash(folder / name) != recorded:
                raise ValueError(f"{name} has changed")
    except (FileNotFoundError, ValueError, AttributeError) as error:
        raise damaged(folder, error) from None


def subfolder(folder: Path, name: str) -> Path:
    """A name from a stored file must not lead out of the agent's folder."""
    if not OURS.fullmatch(name):
        raise damaged(folder, f"{name} is not a folder of its own")
    return folder / name


@contextmanager
def errors(folder: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AgentFailed(f"Cannot {verb} the agent in {folder}: {error}") from error


def _log_file(folder: Path) -> Path:
    path = folder.resolve() / LOG
    with errors(folder, "read"):
        if not path.exists() or path.stat().st_size % 512:  # SQLite would read zeros past a cut
            raise damaged(path, "it is missing or cut short")
    return path


def _checked(log: Database, path: Path, tables: Iterable[str] = TABLES) -> Database:
    if not log.is_intact(tables):
        log.close()
        raise damaged(path, "a row has changed, or a table is missing")
    return log
