"""Where the table in a sheet starts, and whether its top row names the columns."""

import re
from collections.abc import Collection
from itertools import islice
from statistics import mode
from typing import Any

from nlbandit.data.cells import as_cell, fold
from nlbandit.data.readers.sheets import Sheet
from nlbandit.errors import BanditError

TEXT_NAMES = ["text", "message", "body", "content", "sentence", "review", "utterance", "question"]
LABEL_NAMES = ["label", "category", "class", "intent", "target", "sentiment"]
PROMPT_NAMES = ["prompt", "query"]  # these may also hold one instruction that many texts share
TABLE_NAMES = ["labels", "cats", "scores", "rewards"]  # these count if they hold lists or objects
TITLE_ROWS = 50  # how far down a header may stand


class Table:
    """A sheet without its titles and empty rows. Its top row is a header or, at times, data."""

    def __init__(self, sheet: Sheet, given: Collection[str | None] = ()) -> None:
        """`given` holds the names or positions by which the user has set columns."""
        known = {as_name(name) for name in given if name and not name.isdecimal()}
        known.update(TEXT_NAMES, LABEL_NAMES, PROMPT_NAMES, TABLE_NAMES)
        cells = (list(map(as_cell, row)) for row in sheet.rows)
        rows = {number: row for number, row in enumerate(cells, sheet.first) if any(row)}
        if len(rows) < 2:
            raise BanditError("it has no rows of data.")

        header_is_certain = sheet.first == 0
        top_number = 0 if header_is_certain else _find_top(rows, known)
        self.top = top = rows[top_number]
        self.rows = {number: row for number, row in rows.items() if number >= top_number}
        _even_out(self.rows, len(top), sheet.delimiter)
        # Copies of a header come from joining two exports. If the top row is data, use `rows`.
        self.below = {number: row for number, row in self.rows.items() if row != top}
        # The cells of each column that are not empty.
        self.columns = [[row[i] for row in self.below.values() if row[i]] for i in range(len(top))]
        # A known name that comes again in its column is a label, as "question" may be.
        has_names = any(top[i] not in self.columns[i] for i in self.named(known))
        numbered_by_pandas = top == list(map(str, range(len(top))))
        self.has_header = header_is_certain or has_names or numbered_by_pandas

    def named(self, names: Collection[str]) -> list[int]:
        return [i for i, cell in enumerate(self.top) if as_name(cell) in names]

    def __str__(self) -> str:
        """The position and top cell of the first columns, for messages."""
        columns = enumerate(self.top[:50], start=1)
        return ", ".join(f"{position} ({cell!r:.42})" for position, cell in columns if cell)


def as_name(cell: Any) -> str:
    """A column's name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[ _-]", "", fold(str(cell)[:1000]))


def _find_top(rows: dict[int, Any], known: set[str]) -> int:
    """The number of the first row that names two columns, or else is as wide as the data."""
    widths = {}
    for number, row in islice(rows.items(), TITLE_ROWS):
        if len(known.intersection(map(as_name, row))) >= 2:
            return number
        width = sum(map(bool, row))
        # pandas leaves the header of its index column empty, so an empty first cell counts too.
        widths[number] = width + (width > 1 and not row[0])
    usual_width = mode(widths.values())
    return min(number for number in widths if widths[number] >= usual_width)


def _even_out(rows: dict[int, Any], width: int, delimiter: str) -> None:
    """Pad short rows. Refuse a long one, in which a delimiter inside a text shifts the cells."""
    # Where rows may end in an empty cell, a shift can push out that cell alone.
    may_end_empty = any(len(row) == width and not row[-1] for row in rows.values())
    for number, row in rows.items():
        is_shifted = may_end_empty and len(row) > width and row[width - 1]
        if is_shifted or any(row[width:]):
            raise BanditError(
                f"row {number} has more cells than the header. The columns were taken to be "
                f"separated by {delimiter!r}. If a text contains that character, put the text in "
                "double quotes. If another one separates them, save the file with commas or tabs."
            )
        row[:] = (row + [""] * width)[:width]
