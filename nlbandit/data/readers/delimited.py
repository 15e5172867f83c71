"""Text files with a row on each line: CSV in its dialects, TSV and fastText."""

import csv
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, TextIO

import clevercsv

from nlbandit.data.readers.limits import MAX_BYTES
from nlbandit.data.readers.sheets import Sheet, open_text

FASTTEXT_LABEL = re.compile(r"__label__([^\s,]+)[\s,]*")
START = 3_000_000  # the characters to judge a file by, which is more than the longest text
DOUBLE_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
LONG_LINE = re.compile(r"(?m)^(.{200}).{3600,}(.{200})$")
# Two lines with a tab each, where the tab does not just pad a comma or a semicolon.
TAB_SEPARATED = re.compile(r"(.*[^,;\n]\t.*\n){2}")
# Ordinary texts begin and end with an apostrophe too. But only a program that encloses cells in
# single quotes doubles an apostrophe inside one, or writes two such cells side by side.
IN_SINGLE_QUOTES = re.compile(r"(?m)(^|[,;\t|])'[^'\n]*'[,;\t|\n]?'")


def read_delimited(path: Path) -> list[Sheet]:
    csv.field_size_limit(MAX_BYTES)
    with open_text(path) as file:
        start = file.read(START)
        if FASTTEXT_LABEL.match(start.lstrip()):
            file.seek(0)
            return [Sheet([("text", "label"), *map(_fasttext_row, file)], first=0)]

        delimiter, quotes = _dialect(start)
        quote = min(quotes, key=lambda quote: _misfit(_reader(file, delimiter, quote)))
        reader = _reader(file, delimiter, quote)
        try:
            return [Sheet(list(map(tuple, reader)), delimiter=delimiter)]  # tuples take less memory
        except csv.Error:
            raise ValueError(
                f"a quote is out of place in line {reader.line_num} or above it. Close the "
                'quote, and write a quote inside a text as "".'
            ) from None


def _fasttext_row(line: str) -> tuple[str, Any]:
    text = FASTTEXT_LABEL.sub("", line)
    labels = FASTTEXT_LABEL.findall(line)
    return text, labels[0] if len(labels) == 1 else labels


def _dialect(start: str) -> tuple[str, list[str | None]]:
    """The delimiter, and the characters that may enclose cells, the likeliest first."""
    # CleverCSV is slow, so it sees only a sample. Long cells are cut, or one might fill it.
    sample = DOUBLE_QUOTED.sub(lambda cell: cell[0] if len(cell[0]) < 2000 else '"a"', start)
    sample = LONG_LINE.sub(r"\1\2", sample)[:20_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|") or csv.excel
    delimiter = dialect.delimiter or ","
    if sample.startswith("sep="):  # Excel's way to name the delimiter
        delimiter = sample[4]
    elif TAB_SEPARATED.match(sample):
        delimiter = "\t"

    # Many TSV files enclose no cells, and a quote in them is only a character.
    quotes: list[str | None] = ['"', None] if delimiter == "\t" else ['"']
    if IN_SINGLE_QUOTES.search(DOUBLE_QUOTED.sub("", start)):
        quotes.insert(0, "'")
    elif dialect.quotechar == "'":
        quotes.append("'")
    return delimiter, quotes


def _reader(file: TextIO, delimiter: str, quote: str | None) -> Any:
    file.seek(0)
    spaces_after_last_quote = re.compile(f"(?<={quote}) +$")
    lines = (spaces_after_last_quote.sub("", line) for line in file)
    # Strict, because a stray quote would otherwise swallow the rows after it without a word.
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True
    )


def _misfit(reader: Any) -> tuple[float, int]:
    """The right quote leaves the fewest rows of an unusual width, and then the most rows."""
    try:
        widths = Counter(len(row) for row in reader if row)
    except csv.Error:
        return math.inf, 0
    n_usual = max(widths.values(), default=0)
    return widths.total() - n_usual, -n_usual
