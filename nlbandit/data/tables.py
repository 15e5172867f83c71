"""A user's file as rows of cells. No text is read as a number or as missing, `007` or `NA`."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import chardet
import clevercsv
import pyarrow.parquet
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from nlbandit.data.limits import MAX_BYTES, afford, afford_parquet, afford_workbook
from nlbandit.errors import BanditError

Rows = Sequence[Sequence[Any]]

FASTTEXT_LABEL = re.compile(r"__label__([^\s,]+)[\s,]*")


class Sheet(list[Sequence[Any]]):
    """Rows with a name, and the number of the first. Row 0 is a header that records imply."""

    def __init__(self, rows: Iterable[Sequence[Any]], name: str = "", first: int = 1) -> None:
        super().__init__(rows)
        self.name, self.first = name, first


def read_table(path: Path) -> list[Rows]:
    """The rows of each sheet of a workbook, or of each list of records in a JSON object."""
    reader = FORMATS.get(path.suffix.lower())
    if reader is None:
        raise BanditError(f"Cannot read {path}: its name must end in one of {', '.join(FORMATS)}.")
    try:
        afford(path.stat().st_size)
        return reader(path)
    except MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own
        raise BanditError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def _open(path: Path) -> TextIO:
    content = path.read_bytes()
    afford(len(content), content.count(b"\n") + max(map(content.count, b",;\t|")))
    encoding = chardet.detect(content, max_bytes=len(content) + 1, prefer_superset=True)["encoding"]
    return path.open(encoding=encoding or "utf-8")


def _lines(file: TextIO) -> Iterator[str]:
    file.seek(0)
    return iter(file)


def _delimited(path: Path) -> list[Rows]:
    csv.field_size_limit(MAX_BYTES)
    with _open(path) as file:
        start = file.read(3_000_000)
        if FASTTEXT_LABEL.match(start.lstrip()):
            return [Sheet([("text", "label"), *map(_fasttext, _lines(file))], first=0)]
        hint = re.match(r"sep=(.)\n", start)  # Excel's
        delimiter = hint[1] if hint else _delimiter(start, "\t" if path.suffix == ".tsv" else ",")
        plain = delimiter == "\t" and _quotes_are_text(file)
        lines = ("\n" if hint and n == 0 else line for n, line in enumerate(_lines(file)))
        reader = csv.reader(lines, "excel-tab", quoting=csv.QUOTE_NONE) if plain else None
        reader = reader or _quoted(lines, delimiter)
        try:
            return [list(map(tuple, reader))]
        except csv.Error as error:
            cause = f"a quote is out of place by line {reader.line_num} ({error})."
            raise ValueError(cause) from None


def _quoted(lines: Iterable[str], delimiter: str) -> Any:
    """Strict, because a stray quote would otherwise swallow the rows after it without a word."""
    lines = (re.sub(r'" +$', '"', line) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _delimiter(start: str, usual: str) -> str:
    if "\t" in start and all(re.search("[^,;]\t", s) for s in start.split("\n")[:-1] if s):
        return "\t"
    # Long cells are cut short, or the first might fill the sample.
    start = re.sub(r'"(?:[^"]++|"")*+"', lambda m: '"a"' if len(m[0]) > 2000 else m[0], start)
    lines = (s if len(s) < 4000 else s[:200] + s[-200:] for s in start.split("\n"))
    sample = "\n".join(lines)[:20_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or usual


def _quotes_are_text(file: TextIO) -> bool:
    """Every line with a quote is a whole row, yet the quotes of some do not enclose a cell."""
    tabs = max((line.count("\t") for line in _lines(file)), default=0)
    if any('"' in line and line.count("\t") < tabs for line in _lines(file)):
        return False
    try:
        reader = _quoted((line for line in _lines(file) if '"' in line), "\t")
        return any(reader.line_num != n for n, _ in enumerate(reader, start=1))
    except csv.Error:
        return True


def _fasttext(line: str) -> tuple[str, Any]:
    labels = FASTTEXT_LABEL.findall(line)
    return FASTTEXT_LABEL.sub("", line), labels[0] if len(labels) == 1 else labels


def _json(path: Path) -> list[Rows]:
    with _open(path) as file:
        text, decoder, values, position = file.read(), json.JSONDecoder(strict=False), [], 0
    next_value = re.compile(r"\S")
    while found := next_value.search(text, position):
        value, position = decoder.raw_decode(text, found.start())
        values.append(value)
    if len(values) > 1 and all(isinstance(v, list) and _holds(v, dict) for v in values):
        values = [record for page in values for record in page]
    if sheets := list(_record_lists(values[0] if len(values) == 1 else values, "")):
        return sheets
    raise ValueError('it has no list of records, each an object as {"text": ..., "label": ...}.')


def _record_lists(value: Any, name: str) -> Iterator[Rows]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _record_lists(inner, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list) and value and _holds(value, list):
        yield Sheet(value, name)
    elif isinstance(value, list) and value and _holds(value, dict):
        for i, record in enumerate(value):
            value[i] = {key.strip().lower(): cell for key, cell in record.items()}
        header = list(dict.fromkeys(key for record in value for key in record))
        afford(0, len(header) * len(value) // 8)  # a gap costs only its place
        yield Sheet([header, *(tuple(map(record.get, header)) for record in value)], name, first=0)


def _holds(values: list[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _parquet(path: Path) -> list[Rows]:
    with pyarrow.parquet.ParquetFile(path) as file:
        afford_parquet(file)
        notes = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features, header = notes.get("info", {}).get("features", {}), file.schema_arrow.names
        rows = Sheet([header], first=0)
        for batch in file.iter_batches(1000, use_threads=False):
            columns = (column.to_pylist(maps_as_pydicts="strict") for column in batch.columns)
            rows += zip(*map(_class_names, columns, map(features.get, header)), strict=True)
    return [rows]


def _class_names(cells: list[Any], feature: Any) -> list[Any]:
    """`datasets` stores a class as a number, with its name in the file's notes. −1 has none."""
    if isinstance(feature, dict) and (inner := feature.get("feature")):
        return [_class_names(cell, inner) if isinstance(cell, list) else cell for cell in cells]
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        names = dict(enumerate(feature["names"]))
        return [cell if isinstance(cell, str) else names.get(cell) for cell in cells]
    return cells


def _workbook(path: Path) -> list[Rows]:
    afford_workbook(path)
    with CalamineWorkbook.from_path(path) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name) for name in shown]
        return [Sheet(s.to_python(), s.name, first=1 + (s.start or (0, 0))[0]) for s in sheets]


FORMATS: dict[str, Callable[[Path], list[Rows]]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    ".parquet": _parquet,
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
}
