"""Read a stored agent, whichever release wrote it. No other file knows of the earlier formats."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nlbandit_service.formats.upgrade import upgraded
from nlbandit_service.store import storage
from nlbandit_service.store.database import Entry, Lesson
from nlbandit_service.store.log import Log


class Stored(NamedTuple):
    log: Log  # in today's format
    encoder_folder: Path | None
    verify_encoder: Callable[[Path], Any] = storage.verify
    complete: Callable[[Any], Any] = lambda parts: None  # fills in what needs the agent's encoder


def read_history(folder: Path) -> Log:
    """Only what `history` needs."""
    if storage.manifest(folder)["format"] < storage.FORMAT:
        return read(folder).log
    return Log(storage.read_database(folder, ["state", "offers", "entries"]))


def read(folder: Path, in_place: bool = False) -> Stored:
    """With `in_place`, a log of today's format is not copied, and what changes awaits a commit."""
    manifest = storage.manifest(folder)
    if manifest["format"] == 1:
        from nlbandit_service.formats import format1  # which needs torch

        with storage.errors(folder, "read"):
            old, encoder_folder = format1.read(folder, manifest)
        log = upgraded(old, has_evidence=False)
        complete = partial(format1.complete, log, encoder_folder)
        # The encoder's hashes have been checked with the other files'.
        return Stored(log, encoder_folder, Path.exists, complete)

    if in_place and manifest["format"] == storage.FORMAT:
        log = Log(storage.in_place(folder))
        log.begin()
    else:
        log = Log(storage.read_database(folder))
    name = log.state.get("encoder")
    # The columns tell the format, since a kill may come between writing the log and the manifest.
    if not _has_columns(log, "samples", Lesson):
        log = upgraded(log, has_evidence=_has_columns(log, "entries", Entry))
    return Stored(log, storage.subfolder(folder, name) if name else None)


def _has_columns(log: Log, table: str, row: Any) -> bool:
    return len(log.database.run(f"PRAGMA table_info({table})")) > len(row._fields)  # and `crc`
