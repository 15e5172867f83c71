"""Tables whose edits take effect all together or not at all, in memory and on disk."""

import os
import threading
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


class Survivable(BanditError):
    """The failed step has undone itself, and the edits before it stay."""


class Journal:
    """A table is an attribute that holds a dict. Rows are replaced, never changed in place."""

    def __init__(self) -> None:
        self.disk: Disk | None = None
        self.undo: Undo = []
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._unfinished = self._undoing = False
        self._dirty: set[tuple[str, Any]] = set()
        self._dropped_from: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {key: rows for key, rows in vars(self).items() if key not in vars(Journal())}

    def __setstate__(self, tables: dict[str, Any]) -> None:
        vars(self).update(vars(Journal()), **tables)  # a copy lives in memory

    @property
    def lock(self) -> threading.RLock:
        """Whoever takes it finds no half-done transaction before them."""
        if self._pid != os.getpid():  # the thread that held it may not exist here
            if self.disk:
                raise BanditError("An open agent cannot cross a fork. Open it in the child.")
            self._lock, self._pid, self._undoing = threading.RLock(), os.getpid(), self._unfinished
        if self._undoing:
            with self._lock:
                if self._undoing:  # still, so a second Ctrl-C has cut it short
                    self._rollback()
        return self._lock

    def transact(self, work: Callable[[], Any]) -> Any:
        undo: Undo = []
        try:
            with self.lock:
                try:
                    self.undo, self._dropped_from, self._unfinished = undo, set(), True
                    result = work()
                    self.commit()
                except Survivable:
                    self.commit()
                    undo.clear()
                    raise
                finally:
                    if self._unfinished:
                        self._rollback()
            return result
        except BaseException:  # also Ctrl-C on the way out: the caller will send the call again
            if undo:
                with self.lock:
                    if self.undo is undo:
                        self._rollback()
            raise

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
        self._dirty, self._unfinished = set(), False

    def _rollback(self) -> None:
        """Undo the last transaction, even once committed. If cut short, it can be called again."""
        self._undoing = True
        while self.undo:
            self.undo[-1]()
            self.undo.pop()
        for table in self._dropped_from & {"entries", "samples"}:  # their keys are their order
            setattr(self, table, dict(sorted(getattr(self, table).items())))
        with suppress(BanditError):  # a disk that refuses this has refused the edits too
            self.commit()
        self._unfinished = self._undoing = False

    def _set(self, table: str, key: Any, row: Any) -> None:
        self._dirty.add((table, key))
        if row is None:
            getattr(self, table).pop(key, None)
        else:
            getattr(self, table)[key] = row
