"""Where the table in a sheet starts, and whether its top row names the columns."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from nlbandit.data.rewards import as_cell, fold
from nlbandit.data.sheets import Rows
from nlbandit.errors import BanditError

# The usual names of columns. The first of each kind wins outright. Another counts only if it is
# the only one present.
TEXT_NAMES = ("text", "message", "body", "content", "sentence", "review", "utterance", "question")
LABEL_NAMES = ("label", "category", "class", "intent", "target", "sentiment")
PROMPT_NAMES = ("prompt", "query")  # of texts too, but at times of a task that many texts share
TABLE_NAMES = ("labels", "cats", "scores", "rewards")  # these count if they hold lists or objects
USUAL_NAMES = {*TEXT_NAMES, *PROMPT_NAMES, *LABEL_NAMES, *TABLE_NAMES}
TITLE_ROWS = 50  # how far down a header may stand


class Table:
    """A sheet without its titles and empty rows. Its top row is a header or, at times, data."""

    def __init__(self, sheet: Rows, given: list[str | None]) -> None:
        """`given` holds the names or positions by which the user has set columns."""
        given_names = {as_name(name) for name in given if name and not name.isdecimal()}
        first_number = getattr(sheet, "first", 1)
        header_is_certain = first_number == 0
        rows = _filled_rows(sheet, first_number)
        first_rows = dict(islice(rows, TITLE_ROWS))
        if len(first_rows) < 2:
            raise BanditError("it has no rows of data.")

        top_number = 0 if header_is_certain else _find_top(first_rows, given_names)
        self.top = first_rows[top_number]
        self.columns: list[list[Any]] = [[] for _ in self.top]  # the cells below the top row
        self.row_numbers: list[int] = []
        # Rows equal to the top one are data if it is. If not, they come from joining two exports.
        self.top_numbers = [top_number]
        for number, row in chain(first_rows.items(), rows):
            if number <= top_number:
                continue
            if row == self.top:
                self.top_numbers.append(number)
            else:
                self._add(number, row)
        self.has_header = header_is_certain or self._top_has_names(given_names)

    def rows(self, used: list[int], with_top: bool) -> Iterator[tuple[Any, ...]]:
        """In the sheet's order, each row's number and then its cells in the `used` columns."""
        below = zip(self.row_numbers, *(self.columns[i] for i in used), strict=True)
        if not with_top:
            return below
        top = [self.top[i] for i in used]
        copies_of_top = [(number, *top) for number in self.top_numbers]
        return heapq.merge(copies_of_top, below, key=lambda row: row[0])

    def filled_columns(self, but: Collection[int | None]) -> dict[int, list[Any]]:
        """The cells that are not empty, of each column that has any."""
        filled = {}
        for i, column in enumerate(self.columns):
            if i not in but and any(column):
                filled[i] = [cell for cell in column if cell]
        return filled

    def named(self, names: Collection[str]) -> list[int]:
        return [i for i, cell in enumerate(self.top) if as_name(cell) in names]

    def _add(self, number: int, row: list[Any]) -> None:
        width = len(self.top)
        if any(row[width:]):
            raise BanditError(f"row {number} has more cells than the header. Put texts in quotes.")
        self.row_numbers.append(number)
        padded = row + [""] * width
        for column, cell in zip(self.columns, padded, strict=False):
            column.append(cell)

    def _top_has_names(self, given_names: set[str]) -> bool:
        if self.top == [str(i) for i in range(len(self.top))]:  # as pandas numbers its columns
            return True
        for cell, column in zip(self.top, self.columns, strict=True):
            if as_name(cell) in given_names:
                return True
            # A usual name that comes again in its column is a label, as "question" may be.
            if as_name(cell) in USUAL_NAMES and cell not in column:
                return True
        return False


def as_name(cell: Any) -> str:
    """A column's name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[ _-]", "", fold(str(cell)[:1000]))


def _filled_rows(sheet: Rows, first_number: int) -> Iterator[tuple[int, list[Any]]]:
    for number, values in enumerate(sheet, first_number):
        row = [as_cell(value) for value in values]
        if any(row):
            yield number, row


def _find_top(rows: dict[int, list[Any]], given_names: set[str]) -> int:
    """The number of the first row that names two columns, or else is as wide as the data."""
    for number, row in rows.items():
        if _names_two_columns(row, given_names):
            return number
    widths = Counter(_width(row) for row in rows.values())
    usual_width = widths.most_common(1)[0][0]
    return next(number for number, row in rows.items() if _width_as_header(row) >= usual_width)


def _names_two_columns(row: list[Any], given_names: set[str]) -> bool:
    names = set(map(as_name, row))
    if not given_names <= names:
        return False
    text_names = {*TEXT_NAMES, *PROMPT_NAMES}
    names_texts = not names.isdisjoint(text_names)
    names_labels = not names.isdisjoint(LABEL_NAMES)
    other_names = given_names.difference(text_names, LABEL_NAMES)
    return names_texts + names_labels + len(other_names) >= 2


def _width(row: list[Any]) -> int:
    return sum(1 for cell in row if cell)


def _width_as_header(row: list[Any]) -> int:
    """pandas leaves the header of its index column empty."""
    width = _width(row)
    if width > 1 and not row[0]:
        return width + 1
    return width
