"""A user's file as rows of cells. No text is read as a number or as missing, `007` or `NA`."""

import json
from pathlib import Path
from typing import Any

from pyarrow.parquet import ParquetFile
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from nlbandit.data.readers.delimited import read_delimited
from nlbandit.data.readers.json_files import read_json
from nlbandit.data.readers.limits import check_parquet_size, check_size, check_workbook_size
from nlbandit.data.readers.sheets import Sheet
from nlbandit.errors import BanditError


def read_table(path: Path) -> list[Sheet]:
    """The rows of each sheet of a workbook, or of each table in a JSON file."""
    reader = FORMATS.get(format_of(path))
    if reader is None:
        raise BanditError(f"Cannot read {path}: its name must end in one of {', '.join(FORMATS)}.")
    try:
        check_size(path.stat().st_size)
        return reader(path)
    except MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own
        raise BanditError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def format_of(path: Path) -> str:
    """The suffix that tells the format: `.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.name.removesuffix(".gz")).suffix.lower()


def _read_parquet(path: Path) -> list[Sheet]:
    with ParquetFile(path) as file:
        check_parquet_size(file)
        header = file.schema_arrow.names
        # What `datasets` has noted about each column, if it wrote the file.
        notes = (file.schema_arrow.metadata or {}).get(b"huggingface", "{}")
        features = json.loads(notes).get("info", {}).get("features", {})
        rows = [header]
        for batch in file.iter_batches(1000, use_threads=False):
            for row in batch.to_pylist(maps_as_pydicts="strict"):
                rows.append([_class_names(row[name], features.get(name)) for name in header])
    return [Sheet(rows, first=0)]


def _class_names(cell: Any, feature: Any) -> Any:
    """`datasets` stores a class as a number, with its name in the file's notes. −1 has none."""
    match cell, feature:
        case list(), {"feature": of_items}:
            return [_class_names(item, of_items) for item in cell]
        case int(), {"names": names}:
            return names[cell] if 0 <= cell < len(names) else None
    return cell


def _read_workbook(path: Path) -> list[Sheet]:
    check_workbook_size(path)
    sheets = []
    with CalamineWorkbook.from_path(path) as book:
        for listed in book.sheets_metadata:
            if listed.visible != SheetVisibleEnum.Visible:
                continue
            sheet = book.get_sheet_by_name(listed.name)
            empty_rows_above = sheet.start[0] if sheet.start else 0
            sheets.append(Sheet(sheet.to_python(), sheet.name, first=1 + empty_rows_above))
    return sheets


FORMATS = {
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
