"""The log's tables in SQLite, in memory or on disk. See `docs/service/folder.md`."""

import io
import json
import sqlite3
import weakref
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nlbandit.errors import AgentFailed
from nlbandit_service.store.ids import Id

Array = NDArray[Any]
WAIT = 30  # seconds, for another connection's lock


class Entry(NamedTuple):
    """A row of `entries`: a decision, and what has come of it."""

    key: int  # counts the decisions
    id: Id
    text: str
    offer: int  # the key of the allowed arms in `offers`
    arm: str
    probability: float
    reward: float | None = None
    time: float | None = None
    mean: float | None = None
    ranking: Sequence[int] = ()  # places in the offer
    right_arm: str | None = None
    pending: bool = True
    samples: Sequence[int] = ()  # the keys of what it has taught: its reward, then a correction
    embedding: Array | None = None  # held until a sample holds it, or the encoder trains
    lead: float | None = None
    confidence: float | None = None
    sure: bool | None = None
    cost: float = 0.0
    sampled: int | None = None  # the key of the latest sample when it was decided
    precision: float | None = None
    evidence: Sequence[float] | None = None  # what its confidence was worked out from
    assumed: str | None = None  # "silence" or "overdue", if the reward is not a real one
    delay: int | None = None  # how many decisions were made while it waited for its reward


class Lesson(NamedTuple):
    """A row of `samples`: a text, and the rewards that the head learns for it."""

    key: int  # counts the samples. It is 0 until the lesson is stored.
    text: str
    rewards: dict[str, float]
    embedding: Array
    heard: float | None = None  # the real reward behind it, even if a correction has overruled that
    is_verdict: bool = False  # whether its rewards only say "right" or "wrong", as a label's do
    turn: int = 0  # the key of its decision, or 0 for a warm start


TABLES = {
    "state": ("key", "value"),
    "arrays": ("key", "npy"),
    "phases": ("key", "phase"),
    "offers": ("key", "arms"),
    "samples": Lesson._fields,
    "entries": Entry._fields,
}
INDEXES = {
    "ids": "entries (id)",
    "unanswered": "entries (key) WHERE pending AND reward IS NULL",
    "real_rewards": "entries (key, reward, delay, lead) WHERE assumed IS NULL AND reward NOT NULL",
    "heard": "samples (heard)",
    "offered": "offers (arms)",
}


class Database:
    """Columns have no declared type, so that SQLite hands back exactly what it was given."""

    def __init__(self, path: PurePath | None = None, mode: str = "rwc") -> None:
        self.path = path
        self.embeddings: Mapping[int, Array] = {}  # of the samples, if the table lacks them
        address = f"{uri(path)}?mode={mode}" if path else ":memory:"
        try:
            self.connection = sqlite3.connect(
                address, WAIT, isolation_level=None, check_same_thread=False, uri=True
            )
        except sqlite3.Error as error:
            raise self._explained(error) from None
        weakref.finalize(self, self.connection.close).atexit = False
        # Deleted rows are overwritten, and no text goes to a temporary file.
        self.run("PRAGMA secure_delete = ON")
        self.run("PRAGMA temp_store = MEMORY")
        if path and mode != "ro":
            # Between calls, a rollback journal keeps nothing outside the file. A write-ahead log
            # would be lost if this process copied the folder, as that drops SQLite's locks.
            self.run("PRAGMA journal_mode = DELETE")
            self.run("PRAGMA synchronous = EXTRA")  # a commit survives a power cut
            self.run("PRAGMA fullfsync = ON")  # on macOS too
            # Or a large call would wait for a reader at every few pages, and not only once.
            self.run("PRAGMA cache_spill = OFF")

    def create_tables(self) -> None:
        for table, (_, *columns) in TABLES.items():
            key = "key" if table in ("state", "arrays") else "key INTEGER"
            self.run(f"CREATE TABLE {table} ({key} PRIMARY KEY, {', '.join(columns)}, crc)")
        for name, columns_and_rows in INDEXES.items():
            self.run(f"CREATE INDEX {name} ON {columns_and_rows}")

    def run(self, sql: str, *parameters: Any) -> list[Any]:
        try:
            return self.connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def put(self, table: str, row: Sequence[Any]) -> None:
        """Add a row, or replace the one with its key."""
        cells = _converted(ENCODERS, table, row)
        if any(cell != cell for cell in cells):  # SQLite would store NULL in its place
            raise AgentFailed(f"Cannot store NaN in the agent's {table}.")
        marks = ", ?" * len(cells)
        self.run(f"INSERT OR REPLACE INTO {table} VALUES (?{marks})", *cells, _checksum(cells))

    def select(self, table: str, where: str = "1", *parameters: Any) -> list[list[Any]]:
        """The rows that meet a condition, in the order of their keys."""
        rows = self.run(f"SELECT * FROM {table} WHERE {where} ORDER BY key", *parameters)
        found = [_converted(DECODERS, table, row[:-1]) for row in rows]
        if self.embeddings and table == "samples":
            return [list(Lesson(*row)._replace(embedding=self.embeddings[row[0]])) for row in found]
        return found

    def without_embeddings(self, tables: Iterable[str]) -> "Database":
        """A copy of these tables in memory, for reading. The embeddings are most of the file."""
        self.run("ATTACH ':memory:' AS thin")
        try:
            self.run("SAVEPOINT reading")  # so that all tables show the same moment
            for table in tables:
                found = [name for _, name, *_ in self.run(f"PRAGMA main.table_info({table})")]
                columns = ", ".join(found).replace("embedding", "NULL AS embedding")
                self.run(f"CREATE TABLE thin.{table} AS SELECT {columns} FROM main.{table}")
            self.run("RELEASE reading")
            copy = self.copy_to(Database(), "thin")
        finally:
            self.connection.rollback()
            self.run("DETACH thin")
        copy.run("PRAGMA query_only = ON")
        return copy

    def copy_to(self, other: "Database", name: str = "main") -> "Database":
        """Replace all that the other holds, in one transaction."""

        def give_up_if_busy(status: int, *_: int) -> None:
            """SQLite has already waited. Python would go on trying for ever."""
            if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise sqlite3.OperationalError("another program or a running call holds it")

        try:
            self.connection.backup(other.connection, progress=give_up_if_busy, name=name)
        except sqlite3.Error as error:
            raise (other if other.path else self)._explained(error) from None
        return other

    def is_intact(self, tables: Iterable[str] = TABLES) -> bool:
        """SQLite checks its own structures, but does not notice a changed byte in a value."""
        try:
            for table in tables:
                for *cells, checksum in self.connection.execute(f"SELECT * FROM {table}"):
                    if _checksum(cells) != checksum:
                        return False
            return tables is not TABLES or self.run("PRAGMA quick_check") == [("ok",)]
        except sqlite3.Error:
            return False

    def close(self) -> None:
        self.connection.close()

    def __getstate__(self) -> dict[str, list[Any]]:
        return {table: self.select(table) for table in TABLES}

    def __setstate__(self, tables: dict[str, list[Any]]) -> None:
        """A copy lives in memory."""
        Database.__init__(self)
        self.create_tables()
        for table, rows in tables.items():
            for row in rows:
                self.put(table, row)

    def _explained(self, error: sqlite3.Error) -> AgentFailed:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_READONLY" and not self.path:
            return AgentFailed("The agent has been closed. Open its folder again to go on.")
        if code == "SQLITE_READONLY_DBMOVED":
            return AgentFailed(f"Cannot store this call: {self.path} has been deleted or moved.")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return damaged(self.path, error)
        return AgentFailed(f"Cannot use {self.path or 'the log'}: {error}.")


def damaged(path: PurePath | None, reason: object) -> AgentFailed:
    return AgentFailed(
        f"{path} is damaged or is not an agent's: {reason}. It was left as it is. "
        "Restore it from a backup, move it away, or choose another folder."
    )


def uri(path: PurePath) -> str:
    """SQLite refuses a host, as in file://server/share, but takes a path of //server/share."""
    address = path.as_uri()
    return address if address.startswith("file:///") else address.replace("//", "////", 1)


def compact(embedding: Array) -> Array:
    """The same numbers, in half the space if that loses nothing."""
    with np.errstate(over="ignore"):
        single = embedding.astype(np.float32)
    return single if (single == embedding).all() else embedding


def _pack(embedding: Array) -> bytes:
    """Little-endian floats, then one byte that gives their size."""
    floats = compact(embedding)
    size = floats.itemsize
    return floats.astype(f"<f{size}").tobytes() + bytes([size])


def _unpack(packed: bytes) -> Array:
    return np.frombuffer(packed[:-1], f"<f{packed[-1]}")


def _npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


Codecs = dict[str, Callable[[Any], Any]]  # by column
JSON_COLUMNS = ["value", "phase", "arms", "rewards", "id", "samples", "evidence"]
SWITCHES = ["pending", "sure", "is_verdict"]
ENCODERS: Codecs = {
    **dict.fromkeys(JSON_COLUMNS, json.dumps),
    **dict.fromkeys(SWITCHES, int),
    "embedding": _pack,
    "npy": _npy,
    "ranking": lambda places: np.array(places, "<u2").tobytes(),
}
DECODERS: Codecs = {
    **dict.fromkeys(JSON_COLUMNS, json.loads),
    **dict.fromkeys(SWITCHES, bool),
    "embedding": _unpack,
    "npy": lambda npy: np.load(io.BytesIO(npy)),
    "ranking": lambda places: np.frombuffer(places, "<u2"),
}


def _converted(codecs: Codecs, table: str, row: Sequence[Any]) -> list[Any]:
    """The rows of an earlier format lack the last columns."""
    return [
        codecs[column](cell) if column in codecs and cell is not None else cell
        for column, cell in zip(TABLES[table], row, strict=False)
    ]


def _checksum(cells: Iterable[Any]) -> int:
    pieces = [cell if isinstance(cell, bytes) else f"{cell}\0".encode() for cell in cells]
    return zlib.crc32(b"".join(pieces))
