"""What every file format is read into: sheets of rows of cells."""

import gzip
import io
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import cchardet

from nlbandit.data.readers.limits import MAX_BYTES, check_size


class Sheet(NamedTuple):
    rows: list[Any]
    name: str = ""
    # The number by which messages call the first row. 0 marks a header that the format
    # guarantees, such as the keys of JSON records.
    first: int = 1
    delimiter: str = ","


def from_records(records: list[Any], name: str = "") -> Sheet:
    """A row for each dict, and a column for each key that any of them has."""
    for i, record in enumerate(records):  # in place, since a copy would double the memory
        records[i] = {str(key).strip().lower(): record[key] for key in record}
    header = list({key: None for record in records for key in record})
    # The cells are in memory already, so each needs only a few pointers more, as does each gap.
    check_size(0, n_cells=len(header) * len(records) // 8)
    rows = (tuple(map(record.get, header)) for record in records)
    return Sheet([header, *rows], name, first=0)


def open_text(path: Path) -> TextIO:
    """Open a text file in its own encoding, unless its cells would not fit in memory."""
    content = path.read_bytes()
    if path.suffix == ".gz":
        content = gzip.open(io.BytesIO(content)).read(MAX_BYTES + 1)  # noqa: SIM115
    n_delimiters = max(map(content.count, b",;\t|"))
    check_size(len(content), n_cells=content.count(b"\n") + n_delimiters)
    encoding = cchardet.detect(content)["encoding"]
    # HZ is written in ASCII, and would change a text with "~{".
    if encoding in (None, "HZ-GB-2312"):
        encoding = "utf-8"
    # A damaged character becomes U+FFFD, and the other rows stay as they were typed.
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace")
