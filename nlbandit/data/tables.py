"""A user's file as rows of cells. No text is read as a number or as missing, `007` or `NA`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from nlbandit.data.delimited import FASTTEXT_LABEL, read_delimited
from nlbandit.data.json_tables import read_json
from nlbandit.data.limits import check_parquet_size, check_size, check_workbook_size
from nlbandit.data.sheets import Rows, Sheet
from nlbandit.errors import BanditError

__all__ = ["FASTTEXT_LABEL", "FORMATS", "Rows", "Sheet", "read_table"]


def read_table(path: Path) -> list[Rows]:
    """The rows of each sheet of a workbook, or of each table in a JSON file."""
    reader = FORMATS.get(path.suffix.lower())
    if reader is None:
        raise BanditError(f"Cannot read {path}: its name must end in one of {', '.join(FORMATS)}.")
    try:
        check_size(path.stat().st_size)
        return reader(path)
    except MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own
        raise BanditError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def _read_parquet(path: Path) -> list[Rows]:
    with pyarrow.parquet.ParquetFile(path) as file:
        check_parquet_size(file)
        header = file.schema_arrow.names
        features = _features(file)
        sheet = Sheet([header], first=0)
        for batch in file.iter_batches(1000, use_threads=False):
            columns = []
            for name, column in zip(header, batch.columns, strict=True):
                cells = column.to_pylist(maps_as_pydicts="strict")
                columns.append(_class_names(cells, features.get(name)))
            sheet.extend(zip(*columns, strict=True))
    return [sheet]


def _features(file: pyarrow.parquet.ParquetFile) -> dict[str, Any]:
    """What `datasets` has noted about each column, if it wrote the file."""
    metadata = file.schema_arrow.metadata or {}
    notes = json.loads(metadata.get(b"huggingface", "{}"))
    return notes.get("info", {}).get("features", {})


def _class_names(cells: list[Any], feature: Any) -> list[Any]:
    """`datasets` stores a class as a number, with its name in the file's notes. −1 has none."""
    if not isinstance(feature, dict):
        return cells
    of_items = feature.get("feature")  # a column of lists describes their items here
    if of_items:
        return [_class_names(cell, of_items) if isinstance(cell, list) else cell for cell in cells]
    if feature.get("_type") == "ClassLabel":
        names = dict(enumerate(feature["names"]))
        return [cell if isinstance(cell, str) else names.get(cell) for cell in cells]
    return cells


def _read_workbook(path: Path) -> list[Rows]:
    check_workbook_size(path)
    sheets: list[Rows] = []
    with CalamineWorkbook.from_path(path) as book:
        for listed in book.sheets_metadata:
            if listed.visible != SheetVisibleEnum.Visible:
                continue
            sheet = book.get_sheet_by_name(listed.name)
            empty_rows_above = sheet.start[0] if sheet.start else 0
            sheets.append(Sheet(sheet.to_python(), sheet.name, first=1 + empty_rows_above))
    return sheets


FORMATS: dict[str, Callable[[Path], list[Rows]]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".parquet": _read_parquet,
    ".xlsx": _read_workbook,
    ".xlsm": _read_workbook,
    ".xls": _read_workbook,
    ".ods": _read_workbook,
}
