"""Text files with a row on each line: CSV in its dialects, TSV and fastText."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import clevercsv

from nlbandit.data.limits import MAX_BYTES
from nlbandit.data.sheets import Rows, Sheet, open_text

FASTTEXT_LABEL = re.compile(r"__label__([^\s,]+)[\s,]*")
EXCEL_HINT = re.compile(r"sep=(.)\n")  # a first line that names the delimiter
DOUBLE_QUOTED = r'"(?:[^"]++|"")*+"'
SINGLE_QUOTED = r"'(?:[^']++|'')*+'"
START = 3_000_000  # the characters that a dialect is judged by, which is more than the longest text


def read_delimited(path: Path) -> list[Rows]:
    csv.field_size_limit(MAX_BYTES)
    with open_text(path) as file:
        start = file.read(START)
        if FASTTEXT_LABEL.match(start.lstrip()):
            rows = map(_fasttext_row, _lines(file))
            return [Sheet([("text", "label"), *rows], first=0)]

        delimiter = _delimiter(start, usual="\t" if path.suffix == ".tsv" else ",")
        quote = _quote(file, start, delimiter)
        reader = _reader(_lines(file), delimiter, quote)
        try:
            return [[tuple(row) for row in reader]]
        except csv.Error as error:
            cause = f"a quote is out of place by line {reader.line_num} ({error})."
            raise ValueError(cause) from None


def _lines(file: TextIO) -> Iterator[str]:
    """The lines from the top. Excel's hint becomes an empty one, so that rows keep their number."""
    file.seek(0)
    first = file.readline()
    if first:
        yield "\n" if EXCEL_HINT.match(first) else first
    # Not `yield from`, which would close the file when a reader stops early.
    for line in file:  # noqa: UP028
        yield line


def _fasttext_row(line: str) -> tuple[str, Any]:
    text = FASTTEXT_LABEL.sub("", line)
    labels = FASTTEXT_LABEL.findall(line)
    if len(labels) == 1:
        return text, labels[0]
    return text, labels


def _reader(lines: Iterable[str], delimiter: str, quote: str | None) -> Any:
    if quote is None:
        return csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    spaces_after_last_quote = re.compile(f"{quote} +$")
    lines = (spaces_after_last_quote.sub(quote, line) for line in lines)
    # Strict, because a stray quote would otherwise swallow the rows after it without a word.
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True
    )


def _delimiter(start: str, usual: str) -> str:
    hint = EXCEL_HINT.match(start)
    if hint:
        return hint[1]
    # A tab on every line settles it, unless the tab only pads a comma or a semicolon.
    whole_lines = [line for line in start.split("\n")[:-1] if line]
    if "\t" in start and all(re.search("[^,;]\t", line) for line in whole_lines):
        return "\t"
    dialect = clevercsv.Detector().detect(_sample(start), delimiters=[",", ";", "\t", "|"])
    if dialect and dialect.delimiter:
        return dialect.delimiter
    return usual


def _sample(start: str) -> str:
    """The first rows, with long cells cut short: otherwise the first might fill the sample."""

    def short_cell(quoted: re.Match[str]) -> str:
        return '"a"' if len(quoted[0]) > 2000 else quoted[0]

    def short_line(line: str) -> str:
        return line if len(line) < 4000 else line[:200] + line[-200:]

    lines = re.sub(DOUBLE_QUOTED, short_cell, start).split("\n")
    sample = "\n".join(map(short_line, lines))
    return sample[:20_000].replace("\0", "")


def _quote(file: TextIO, start: str, delimiter: str) -> str | None:
    """The character that encloses cells, or None if none does."""
    usual = None if delimiter == "\t" and _quotes_are_text(file) else '"'
    enclosed = _enclosed_cells(start, delimiter)
    in_single_quotes = [cell for cell in enclosed if cell.startswith("'")]
    if not in_single_quotes:
        return usual

    # Ordinary texts begin and end with an apostrophe too, so single quotes need evidence:
    # the rows come out more even with them, or a program has plainly written them.
    uneven = _count_uneven_rows(file, delimiter, "'")
    if uneven == math.inf:
        return usual
    uneven_as_usual = _count_uneven_rows(file, delimiter, usual)
    if uneven != uneven_as_usual:
        return "'" if uneven < uneven_as_usual else usual
    no_double_quoted = len(in_single_quotes) == len(enclosed)
    on_most_lines = len(in_single_quotes) > start.count("\n") / 2
    escaped_apostrophe = any(re.search(r"\w''\w", cell) for cell in in_single_quotes)
    if no_double_quoted and (on_most_lines or escaped_apostrophe):
        return "'"
    return usual


def _enclosed_cells(start: str, delimiter: str) -> list[str]:
    """The cells that stand in quotes of either kind, with their quotes."""
    boundary = re.escape(delimiter) + r"\n"
    cell = f"(?<![^{boundary}]) *+({DOUBLE_QUOTED}|{SINGLE_QUOTED}) *+(?![^{boundary}])"
    return re.findall(cell, start)


def _count_uneven_rows(file: TextIO, delimiter: str, quote: str | None) -> float:
    """How many rows have an unusual number of cells. Infinite if a quote is out of place."""
    try:
        widths = Counter(len(row) for row in _reader(_lines(file), delimiter, quote) if row)
    except csv.Error:
        return math.inf
    return widths.total() - max(widths.values(), default=0)


def _quotes_are_text(file: TextIO) -> bool:
    """In a TSV: every line with a quote is a whole row, yet some quotes do not enclose a cell."""
    tabs_in_a_row = max((line.count("\t") for line in _lines(file)), default=0)
    for line in _lines(file):
        if '"' in line and line.count("\t") < tabs_in_a_row:
            return False  # part of a quoted cell that has line breaks
    with_quotes = (line for line in _lines(file) if '"' in line)
    reader = _reader(with_quotes, "\t", '"')
    try:
        for n_rows, _ in enumerate(reader, start=1):
            if reader.line_num > n_rows:
                return True  # a quote has swallowed the next row
    except csv.Error:
        return True
    return False
