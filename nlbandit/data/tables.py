"""A user's file as rows of cells. No text is read as a number or as missing, `007` or `NA`."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import pyarrow.parquet
from python_calamine import CalamineWorkbook

from nlbandit.errors import BanditError

Rows = Sequence[Sequence[Any]]

MAX_BYTES = 1_000_000_000


def read_table(path: Path) -> list[Rows]:
    """The rows of each sheet in the file. Only a workbook has more than one."""
    reader = FORMATS.get(path.suffix.lower())
    if reader is None:
        raise BanditError(f"Cannot read {path}: its name must end in one of {', '.join(FORMATS)}.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise BanditError(f"{path} has {size:,} bytes. The limit is {MAX_BYTES:,}.")
    try:
        return reader(path)
    except Exception as error:  # each format's library has errors of its own
        raise BanditError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def _text(path: Path) -> str:
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) + 1, prefer_superset=True)["encoding"]
    return content.decode(encoding or "utf-8")


def _delimited(path: Path) -> list[Rows]:
    text = re.sub(r"\r\n?", "\n", _text(path))
    if excel_hint := re.match(r"sep=(.)\n", text):
        delimiter, text = excel_hint[1], text[excel_hint.end() - 1 :]
    else:
        sample = text[:20_000].replace("\0", "")
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
        delimiter = (dialect and dialect.delimiter) or ("\t" if path.suffix == ".tsv" else ",")
    csv.field_size_limit(MAX_BYTES)
    # Strict, because a stray quote would otherwise swallow the rows after it without a word.
    lines = io.StringIO(re.sub(r'" +(?=\n|\Z)', '"', text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [list(reader)]
    except csv.Error as error:
        raise ValueError(f"a quote is out of place by line {reader.line_num} ({error}).") from None


def _json(path: Path) -> list[Rows]:
    text, decoder, records, position = _text(path), json.JSONDecoder(strict=False), [], 0
    next_value = re.compile(r"\S")
    while found := next_value.search(text, position):
        value, position = decoder.raw_decode(text, found.start())
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError('each record must be an object, such as {"text": ..., "label": ...}.')
    return [_from_records(records)]


def _parquet(path: Path) -> list[Rows]:
    return [_from_records(pyarrow.parquet.read_table(path).to_pylist())]


def _workbook(path: Path) -> list[Rows]:
    with CalamineWorkbook.from_path(path) as book:
        return [book.get_sheet_by_name(name).to_python() for name in book.sheet_names]


def _from_records(records: list[dict[str, Any]]) -> Rows:
    records = [{key.strip().lower(): value for key, value in r.items()} for r in records]
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([record.get(key) for key in header] for record in records)]


FORMATS: dict[str, Callable[[Path], list[Rows]]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    ".parquet": _parquet,
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
}
