"""Tables whose edits take effect all together or not at all, in memory and on disk."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from nlbandit.errors import BanditError

Undo = list[Callable[[], object]]


class Disk(Protocol):
    def write(self, rows: Iterable[tuple[str, Any, Any]]) -> None:
        """Store each (table, key, row) in one transaction. A row of None is deleted."""

    def scrub(self) -> None:
        """Leave no trace of deleted rows."""


class Journal:
    """A table is an attribute that holds a dict. Rows are replaced, never changed in place."""

    def __init__(self) -> None:
        self.disk: Disk | None = None
        self.undo: Undo = []
        self.unfinished = self.undoing = False
        self._dirty: set[tuple[str, Any]] = set()
        self._dropped_from: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | vars(Journal())  # a copy lives in memory

    def begin(self, undo: Undo) -> None:
        self.undo, self._dropped_from, self.unfinished = undo, set(), True

    def clean(self) -> None:
        """Take the tables as they are for what is stored."""
        self.undo, self._dirty = [], set()

    def put(self, table: str, key: Any, row: Any) -> None:
        self.undo.append(partial(self._set, table, key, getattr(self, table).get(key)))
        self._set(table, key, row)

    def drop(self, table: str, key: Any) -> None:
        self._dropped_from.add(table)
        self.put(table, key, None)

    def commit(self) -> None:
        if self.disk and self._dirty:
            self.disk.write((t, key, getattr(self, t).get(key)) for t, key in self._dirty)
        self._dirty, self.unfinished = set(), False

    def rollback(self) -> None:
        """Undo all since `begin`, even once committed. If cut short, it can be called again."""
        self.undoing = True
        while self.undo:
            self.undo[-1]()
            self.undo.pop()
        for table in self._dropped_from & {"entries", "samples"}:  # their keys are their order
            setattr(self, table, dict(sorted(getattr(self, table).items())))
        with suppress(BanditError):  # a disk that refuses this has refused the edits too
            self.commit()
        self.unfinished = self.undoing = False

    def _set(self, table: str, key: Any, row: Any) -> None:
        self._dirty.add((table, key))
        if row is None:
            getattr(self, table).pop(key, None)
        else:
            getattr(self, table)[key] = row
