"""Tables whose edits take effect all together or not at all, in memory and on disk."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from nlbandit.errors import BanditError, PhaseFailed

UndoSteps = list[Callable[[], object]]


class Disk(Protocol):
    def write(self, rows: Iterable[tuple[str, Any, Any]]) -> None:
        """Store each (table, key, row) in one transaction. A row of None is deleted."""

    def scrub(self) -> None:
        """Leave no trace of deleted rows."""


class Tables:
    """A table is an attribute that holds a dict. Rows are replaced, never changed in place."""

    def __init__(self) -> None:
        self.disk: Disk | None = None
        self.undo: UndoSteps = []  # for the transaction in progress, to be run from the last
        self.lock = threading.RLock()
        self._pid = os.getpid()
        self._in_transaction = False
        self._rolling_back = False
        self._unsaved: set[tuple[str, Any]] = set()  # tables and keys
        self._dropped_from: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {key: rows for key, rows in vars(self).items() if key not in vars(Tables())}

    def __setstate__(self, tables: dict[str, Any]) -> None:
        vars(self).update(vars(Tables()), **tables)  # a copy lives in memory

    def locked(self) -> threading.RLock:
        """The lock, after rolling back any transaction that a fork or Ctrl-C left half done."""
        if self._pid != os.getpid():
            if self.disk:
                raise BanditError("An open agent cannot cross a fork. Open it in the child.")
            self.lock = threading.RLock()  # the thread that held the old one does not exist here
            self._rolling_back = self._in_transaction
            self._pid = os.getpid()
        if self._rolling_back:
            with self.lock:
                if self._rolling_back:  # still, so a second Ctrl-C has cut it short
                    self._rollback()
        return self.lock

    def transact(self, work: Callable[[], Any]) -> Any:
        undo: UndoSteps = []
        try:
            with self.locked():
                try:
                    self.undo = undo
                    self._dropped_from = set()
                    self._in_transaction = True
                    result = work()
                    self.commit()
                except PhaseFailed:  # it has undone itself, and the rewards before it stay
                    self.commit()
                    undo.clear()
                    raise
                finally:
                    if self._in_transaction:
                        self._rollback()
            return result
        except BaseException:  # also Ctrl-C on the way out: the caller will send the call again
            if undo:
                with self.locked():
                    if self.undo is undo:
                        self._rollback()
            raise

    def mark_saved(self) -> None:
        """Take the tables as they are for what is stored."""
        self.undo = []
        self._unsaved = set()

    def put(self, table: str, key: Any, row: Any) -> None:
        earlier = getattr(self, table).get(key)
        self.undo.append(partial(self._set, table, key, earlier))
        self._set(table, key, row)

    def drop(self, table: str, key: Any) -> None:
        self._dropped_from.add(table)
        self.put(table, key, None)

    def commit(self) -> None:
        if self.disk and self._unsaved:
            rows = ((table, key, getattr(self, table).get(key)) for table, key in self._unsaved)
            self.disk.write(rows)
        self._unsaved = set()
        self._in_transaction = False

    def _rollback(self) -> None:
        """Undo the last transaction, even once committed. If cut short, it can be called again."""
        self._rolling_back = True
        while self.undo:
            self.undo[-1]()
            self.undo.pop()
        for table in self._dropped_from & {"entries", "samples"}:  # their keys are their order
            setattr(self, table, dict(sorted(getattr(self, table).items())))
        with suppress(BanditError):  # a disk that refuses this has refused the edits too
            self.commit()
        self._in_transaction = False
        self._rolling_back = False

    def _set(self, table: str, key: Any, row: Any) -> None:
        self._unsaved.add((table, key))
        if row is None:
            getattr(self, table).pop(key, None)
        else:
            getattr(self, table)[key] = row
