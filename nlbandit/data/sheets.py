"""What every file format is read into: sheets of rows of cells."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import chardet

from nlbandit.data.limits import check_size

Rows = Sequence[Sequence[Any]]


class Sheet(list[Sequence[Any]]):
    """Rows with a name, and the number by which messages call the first.

    `first=0` marks a header that the format guarantees, such as the keys of JSON records.
    """

    def __init__(self, rows: Iterable[Sequence[Any]], name: str = "", first: int = 1) -> None:
        super().__init__(rows)
        self.name = name
        self.first = first


def open_text(path: Path) -> TextIO:
    """Open a text file in its own encoding, unless its cells would not fit in memory."""
    content = path.read_bytes()
    n_delimiters = max(content.count(delimiter) for delimiter in b",;\t|")
    check_size(len(content), n_cells=content.count(b"\n") + n_delimiters)
    detected = chardet.detect(content, max_bytes=len(content) + 1, prefer_superset=True)
    return path.open(encoding=detected["encoding"] or "utf-8")
