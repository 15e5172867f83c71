"""A log's tables in SQLite. `docs/formats.md` describes them."""

import io
import json
import math
import os
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from nlbandit.bandit import Sample
from nlbandit.errors import BanditError
from nlbandit.live.log import Array, Decision, Entry, Log
from nlbandit.trainer import Phase

NAME = "log.sqlite"
FILES = (NAME, f"{NAME}-wal", f"{NAME}-shm", f"{NAME}-journal")  # all that SQLite may write
NEW_IN_FORMAT_3 = ", lead, confidence, sure, cost, sampled"  # the last columns of `entries`
# Columns have no declared type, so that SQLite hands back exactly what it was given.
TABLES = {
    "state": "key PRIMARY KEY, value",
    "arrays": "key PRIMARY KEY, npy",
    "phases": "key INTEGER PRIMARY KEY, phase",
    "offers": "key INTEGER PRIMARY KEY, arms",
    "samples": "key INTEGER PRIMARY KEY, text, rewards, embedding",
    "entries": "key INTEGER PRIMARY KEY, id, text, offer, arm, probability, reward, time, mean, "
    f"ranking, right_arm, pending, samples, embedding{NEW_IN_FORMAT_3}",
}
SCHEMA = {table: f"CREATE TABLE {table} ({columns}, crc)" for table, columns in TABLES.items()}
SCHEMAS = {*SCHEMA.values(), SCHEMA["entries"].replace(NEW_IN_FORMAT_3, "")}  # that are read
WAIT = 30  # seconds, for another connection's lock

Offers = dict[tuple[str, ...], int]  # each set of allowed arms, and its key


class Damaged(BanditError):
    pass


class Unwritable(BanditError):
    """SQLite needs to write beside the log, which it may even to read it, and cannot."""


def damaged(folder: Path, reason: object) -> Damaged:
    return Damaged(f"The saved agent in {folder} is damaged: {reason}")


class Database:
    def __init__(self, folder: Path, writer: bool = False) -> None:
        self.folder = folder
        self._closed = False
        self._offers: Offers | None = None
        path = folder / NAME
        if not (writer or path.exists()):
            raise damaged(folder, f"{NAME} is missing")
        if path.exists() and not os.access(path, os.R_OK | (os.W_OK if writer else 0)):
            raise BanditError(f"Cannot open {path}: Permission denied.")
        # Only a connection that may write can clear up a rollback journal that a kill left.
        reading = "rw" if (folder / f"{NAME}-journal").exists() else "ro"
        address = f"{uri(path.resolve())}?mode={'rwc' if writer else reading}"
        with self._errors():
            self._db = sqlite3.connect(address, WAIT, uri=True, check_same_thread=False)
            self._db.isolation_level = None
            if writer:
                self._db.executescript(
                    "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;"
                )

    def read(self) -> Log:
        """One snapshot, whatever a writer does meanwhile."""
        log = Log()
        with self._transaction("BEGIN"):
            if not self._has_tables():
                raise damaged(self.folder, f"{NAME} is empty")
            log.state = {key: json.loads(value) for key, value in self._rows("state")}
            log.arrays = {key: np.load(io.BytesIO(npy)) for key, npy in self._rows("arrays")}
            log.phases = {key: Phase(**json.loads(phase)) for key, phase in self._rows("phases")}
            offers = {key: tuple(json.loads(arms)) for key, arms in self._rows("offers")}
            for key, text, rewards, embedding in self._rows("samples"):
                log.samples[key] = Sample(text, json.loads(rewards), _unpack(embedding))
            for key, *cells in self._rows("entries"):
                log.entries[key] = _entry(cells, offers)
                log.numbers[log.entries[key].decision.id] = key
        return log

    def check(self) -> dict[str, int]:
        """Raise if the log is damaged. Returns how many rows each table has."""
        with self._transaction("BEGIN"):
            tables = TABLES if self._has_tables() else {}
            return {table: sum(1 for _ in self._rows(table)) for table in tables}

    def write(self, rows: Iterable[tuple[str, Any, Any]], afresh: bool = False) -> None:
        offers = self._offers
        self._offers = None  # not to be trusted if this fails
        with self._transaction("BEGIN IMMEDIATE"):
            if afresh:
                for table in TABLES:
                    self._db.execute(f"DROP TABLE IF EXISTS {table}")
                    self._db.execute(SCHEMA[table])
            if afresh or offers is None:
                offers = {tuple(json.loads(arms)): key for key, arms in self._rows("offers")}
            for table, key, row in rows:
                if table in TABLES and row is None:
                    self._db.execute(f"DELETE FROM {table} WHERE key = ?", [key])
                elif table in TABLES:
                    self._put(table, key, *self._cells(table, row, offers))
        self._offers = offers

    def write_all(self, log: Log) -> None:
        tables = [table for table in TABLES if table != "offers"]
        rows = ((table, key, row) for table in tables for key, row in getattr(log, table).items())
        with self._errors():
            self._db.execute("PRAGMA synchronous=FULL")  # the earlier agent is removed next
            self.write(rows, afresh=True)
            self._db.execute("PRAGMA synchronous=NORMAL")

    def scrub(self) -> None:
        """Leave no trace of deleted rows, in a page's unused space or in the write-ahead log."""
        with self._errors():
            try:
                self._db.execute("VACUUM")
            finally:  # also gives back the space that a failed VACUUM took
                is_blocked = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if is_blocked:
            raise BanditError(f"A reader holds {self.folder} open, so nothing can be erased.")

    def close(self, writer: bool = False) -> None:
        """A writer leaves one plain file, which also opens on a disk that is read-only."""
        try:
            if writer:
                self._db.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout=0;")
                self._db.execute("PRAGMA journal_mode=DELETE")
        except sqlite3.OperationalError:  # a reader is there, or the disk is full: nothing is lost
            pass
        finally:
            self._closed = True
            self._db.close()

    def _has_tables(self) -> bool:
        """False for a log whose creation was cut short. Raises if it is not sound."""
        is_cut = (self.folder / NAME).stat().st_size % 512  # SQLite would read zeros there
        if is_cut or self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise damaged(self.folder, f"{NAME} has changed")
        found = _schema(self._db)
        for table in TABLES:
            if found and found.get(table) not in SCHEMAS:
                raise damaged(self.folder, f"{NAME} lacks the table {table}")
        return bool(found)

    def _cells(self, table: str, row: Any, offers: Offers) -> list[Any]:
        if table == "arrays":
            npy = io.BytesIO()
            np.save(npy, row, allow_pickle=False)
            return [npy.getvalue()]
        if table == "samples":
            return [row.text, json.dumps(row.rewards), _pack(row.embedding)]
        if table == "entries":
            return self._entry_cells(row, offers)
        return [json.dumps(asdict(row) if table == "phases" else row)]

    def _entry_cells(self, entry: Entry, offers: Offers) -> list[Any]:
        decision = entry.decision
        if decision.allowed not in offers:
            offers[decision.allowed] = len(offers) + 1
            self._put("offers", offers[decision.allowed], json.dumps(decision.allowed))
        places = {arm: place for place, arm in enumerate(decision.allowed)}
        return [
            json.dumps(decision.id),
            decision.text,
            offers[decision.allowed],
            decision.arm,
            decision.probability,
            decision.reward,
            decision.time,
            decision.mean,
            np.array([places[arm] for arm in decision.ranking], "<u2").tobytes(),
            decision.right_arm,
            int(entry.pending),
            json.dumps(entry.samples),
            None if entry.embedding is None else _pack(entry.embedding),
            decision.lead,
            decision.confidence,
            None if decision.sure is None else int(decision.sure),
            decision.cost,
            entry.sampled,
        ]

    def _put(self, table: str, *cells: Any) -> None:
        if any(isinstance(cell, float) and math.isnan(cell) for cell in cells):
            # SQLite would store NULL, and the row would then fail its check.
            raise BanditError(f"Cannot store NaN in the {table} of {self.folder / NAME}.")
        marks = ", ?" * len(cells)
        self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?{marks})", [*cells, _crc(cells)])

    def _rows(self, table: str) -> Iterator[list[Any]]:
        for *cells, crc in self._db.execute(f"SELECT * FROM {table} ORDER BY key"):
            if _crc(cells) != crc:
                raise damaged(self.folder, f"a row of {table} in {NAME} has changed")
            yield cells

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._errors():
            self._db.rollback()  # of one that Ctrl-C cut short
            self._db.execute(begin)
            with self._db:
                yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if self._closed:
                raise BanditError(f"The agent in {self.folder} has been closed.") from None
            # An error without a code is Python's own, about a text that is no longer UTF-8.
            code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise damaged(self.folder, f"{NAME}: {error}") from None
            is_unwritable = code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))
            kind = Unwritable if is_unwritable else BanditError
            raise kind(f"Cannot use {self.folder / NAME}: {error}.") from None


def read_log(folder: Path) -> Log:
    try:
        with closing(Database(folder)) as database:
            return database.read()
    except Unwritable:  # a log that was never closed, in a read-only folder
        with tempfile.TemporaryDirectory() as scratch:
            for name in FILES:
                if (folder / name).exists():
                    shutil.copyfile(folder / name, Path(scratch, name))
            with closing(Database(Path(scratch))) as database:
                return database.read()


def is_our_log(folder: Path) -> bool | None:
    """Whether the log's tables are an agent's, or None if it cannot be read. Writes nothing."""
    # Any other way of reading would leave files beside a database in write-ahead mode.
    how = "mode=ro" if (folder / f"{NAME}-wal").exists() else "immutable=1"
    try:
        address = f"{uri((folder / NAME).resolve())}?{how}"
        with closing(sqlite3.connect(address, WAIT, uri=True)) as connection:
            found = _schema(connection)
    except sqlite3.Error:
        return None
    same = [found[table] in SCHEMAS for table in found if table in SCHEMA]
    return not found or (bool(same) and all(same))


def uri(path: PurePath) -> str:
    """SQLite refuses a host, as in file://server/share, but takes a path of //server/share."""
    address = path.as_uri()
    return address if address.startswith("file:///") else address.replace("//", "////", 1)


def _schema(connection: sqlite3.Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))


def _entry(cells: list[Any], offers: dict[int, tuple[str, ...]]) -> Entry:
    id, text, offer, arm, probability, reward, time, mean, ranking, right_arm = cells[:10]
    pending, samples, embedding = cells[10:13]
    lead, confidence, sure, cost, sampled = cells[13:] or (None, None, None, 0.0, None)
    sure = None if sure is None else bool(sure)
    allowed = offers[offer]
    ranking = tuple(map(allowed.__getitem__, np.frombuffer(ranking, "<u2").tolist()))
    choice = arm, probability, reward, time, mean, ranking, right_arm
    decision = Decision(json.loads(id), text, allowed, *choice, lead, confidence, sure, cost)
    held = None if embedding is None else _unpack(embedding)
    return Entry(decision, bool(pending), held, tuple(json.loads(samples)), sampled)


def _pack(embedding: Array) -> bytes:
    """Little-endian floats, then one byte that gives their size."""
    return embedding.astype(f"<f{embedding.itemsize}").tobytes() + bytes([embedding.itemsize])


def _unpack(packed: bytes) -> Array:
    return np.frombuffer(packed, f"<f{packed[-1]}", count=(len(packed) - 1) // packed[-1])


def _crc(cells: Iterable[Any]) -> int:
    """SQLite itself does not notice a changed byte in a value."""
    crc = 0
    for cell in cells:
        crc = zlib.crc32(cell if isinstance(cell, bytes) else f"{cell}\0".encode(), crc)
    return crc
