"""A log's tables in SQLite. `docs/formats.md` describes them."""

import io
import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from nlbandit.errors import BanditError
from nlbandit.live.log import Array, Decision, Entry, Log, Phase, Sample

NAME = "log.sqlite"
# Columns have no declared type, so that SQLite hands back exactly what it was given.
TABLES = {
    "state": "key PRIMARY KEY, value",
    "arrays": "key PRIMARY KEY, npy",
    "phases": "key INTEGER PRIMARY KEY, phase",
    "offers": "key INTEGER PRIMARY KEY, arms",
    "samples": "key INTEGER PRIMARY KEY, text, rewards, embedding",
    "entries": "key INTEGER PRIMARY KEY, id, text, offer, arm, probability, reward, time, mean, "
    "ranking, right_arm, pending, samples, embedding",
}


class Database:
    def __init__(self, folder: Path, writer: bool = False) -> None:
        self.folder, self._closed = folder, False
        self._offers: dict[tuple[str, ...], int] | None = None
        # Only a connection that may write can clear up a rollback journal that a kill left.
        mode = "rwc" if writer else "rw" if (folder / f"{NAME}-journal").exists() else "ro"
        address = f"{(path := folder / NAME).resolve().as_uri()}?mode={mode}"
        if not (writer or path.exists()):
            raise damaged(folder, f"{NAME} is missing")
        if path.exists() and not os.access(path, os.R_OK | (os.W_OK if writer else 0)):
            raise BanditError(f"Cannot open {path}: Permission denied.")
        with self._errors():
            self._db = sqlite3.connect(address, 30, uri=True, check_same_thread=False)
            self._db.isolation_level = None
            if writer:
                self._db.executescript(
                    "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;"
                )

    def read(self) -> Log:
        """One snapshot, whatever a writer does meanwhile."""
        log = Log()
        with self._transaction("BEGIN"):
            cut = (self.folder / NAME).stat().st_size % 512  # SQLite would read zeros there
            if cut or self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise damaged(self.folder, f"{NAME} has changed")
            log.state = {key: json.loads(value) for key, value in self._rows("state")}
            log.arrays = {key: np.load(io.BytesIO(npy)) for key, npy in self._rows("arrays")}
            log.phases = {key: Phase(**json.loads(phase)) for key, phase in self._rows("phases")}
            offers = {key: tuple(json.loads(arms)) for key, arms in self._rows("offers")}
            for key, text, rewards, z in self._rows("samples"):
                log.samples[key] = Sample(text, json.loads(rewards), _unpack(z))
            arms = {key: np.array(offer, dtype=object) for key, offer in offers.items()}
            for key, id, text, offer, *fields, pending, samples, z in self._rows("entries"):
                fields[5] = tuple(arms[offer][np.frombuffer(fields[5], "<u2")].tolist())
                decision = Decision(json.loads(id), text, offers[offer], *fields)
                entry = Entry(decision, bool(pending), z and _unpack(z), (*json.loads(samples),))
                log.entries[key], log.numbers[decision.id] = entry, key
        return log

    def write(self, rows: Iterable[tuple[str, Any, Any]], afresh: bool = False) -> None:
        offers, self._offers = self._offers, None  # not to be trusted if this fails
        with self._transaction("BEGIN IMMEDIATE"):
            for table, columns in TABLES.items() if afresh else ():
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
                self._db.execute(f"CREATE TABLE {table} ({columns}, crc)")
            if afresh or offers is None:
                offers = {(*json.loads(arms),): key for key, arms in self._rows("offers")}
            for table, key, row in rows:
                if table in TABLES and row is None:
                    self._db.execute(f"DELETE FROM {table} WHERE key = ?", [key])
                elif table in TABLES:
                    self._put(table, key, *self._cells(table, row, offers))
        self._offers = offers

    def write_all(self, log: Log) -> None:
        tables = [table for table in TABLES if table != "offers"]
        with self._errors():
            self._db.execute("PRAGMA synchronous=FULL")  # the earlier agent is removed next
            rows = ((t, key, row) for t in tables for key, row in getattr(log, t).items())
            self.write(rows, afresh=True)
            self._db.execute("PRAGMA synchronous=NORMAL")

    def scrub(self) -> None:
        """Leave no trace of deleted rows, in a page's unused space or in the write-ahead log."""
        with self._errors():
            self._db.execute("VACUUM")
            if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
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

    def _cells(self, table: str, row: Any, offers: dict[tuple[str, ...], int]) -> list[Any]:
        if table == "arrays":
            np.save(npy := io.BytesIO(), row, allow_pickle=False)
            return [npy.getvalue()]
        if table == "samples":
            return [row.text, json.dumps(row.rewards), _pack(row.embedding)]
        if table != "entries":
            value = asdict(row) if table == "phases" else row
            return [json.dumps(value, default=lambda array: np.asarray(array, float).tolist())]
        d: Decision = row.decision
        if d.allowed not in offers:
            offers[d.allowed] = len(offers) + 1
            self._put("offers", offers[d.allowed], json.dumps(d.allowed))
        place = {arm: position for position, arm in enumerate(d.allowed)}
        ranking = np.array([place[arm] for arm in d.ranking], "<u2").tobytes()
        held = None if row.embedding is None else _pack(row.embedding)
        return [
            *(json.dumps(d.id), d.text, offers[d.allowed], d.arm, d.probability, d.reward, d.time),
            *(d.mean, ranking, d.right_arm, int(row.pending), json.dumps(row.samples), held),
        ]

    def _put(self, table: str, *cells: Any) -> None:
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
            code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise damaged(self.folder, f"{NAME}: {error}") from None
            raise BanditError(f"Cannot use {self.folder / NAME}: {error}.") from None


class Damaged(BanditError):
    pass


def damaged(folder: Path, reason: object) -> Damaged:
    return Damaged(f"The saved agent in {folder} is damaged: {reason}")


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
