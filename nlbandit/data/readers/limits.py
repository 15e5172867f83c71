"""Refuse a file that the machine cannot hold, before it is unpacked."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
from pyarrow.parquet import ParquetFile

from nlbandit.errors import BanditError

MAX_BYTES = 1_000_000_000
# The bytes of memory that reading needs at its peak, for each byte and each cell of the data.
PER_BYTE = 2.5
PER_CELL = 300

# Linux caps memory by control groups. These are a process's own groups, and the settings of all.
OWN_GROUPS = Path("/proc/self/cgroup")
ALL_GROUPS = Path("/sys/fs/cgroup")

# In the XML of an XLSX workbook:
SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")  # the start of a text that is stored once
USE_OF_SHARED_TEXT = re.compile(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')  # captures the text's number
FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>/]*>')  # captures the column and the row


def check_size(n_bytes: int, n_cells: int = 0) -> None:
    """Refuse data that are over the limit, or that need more memory than is free."""
    if n_bytes > MAX_BYTES:
        raise BanditError(
            f"Unpacked, the data have at least {n_bytes:,} bytes. The limit is {MAX_BYTES:,}. "
            "Keep fewer rows or columns."
        )
    needed = PER_BYTE * n_bytes + PER_CELL * n_cells
    free = free_memory()
    if needed > free:
        raise BanditError(
            f"The data need about {needed / 1e9:,.1f} GB of memory or more, and only "
            f"{free / 1e9:.1f} GB are free. Keep fewer rows or columns."
        )


def free_memory() -> float:
    in_use = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, usable_memory() - in_use)


def usable_memory() -> float:
    """In bytes: the machine's memory, or the lowest cap that a container or batch job is under."""
    cap_files = ["memory/memory.limit_in_bytes"]  # where version 1 of control groups has it
    with suppress(OSError):  # not Linux
        # In version 2, the process's own group may have a cap, and so may each group above it.
        group = Path(OWN_GROUPS.read_text().partition("::/")[2].strip())
        cap_files += [f"{folder}/memory.max" for folder in (group, *group.parents)]
    limits = [psutil.virtual_memory().total]
    for name in cap_files:
        with suppress(OSError, ValueError):  # without a cap, the file is absent or says "max"
            limits.append(int((ALL_GROUPS / name).read_text()))
    return min(limits)


def check_parquet_size(file: ParquetFile) -> None:
    """A repeated text is stored once, so only a pass in small pieces tells the true size."""
    groups = file.metadata.to_dict()["row_groups"]
    n_cells = sum(column["num_values"] for group in groups for column in group["columns"])
    check_size(sum(group["total_byte_size"] for group in groups), n_cells)

    n_bytes = 0
    rows_per_piece = 1 + file.metadata.num_rows // 10_000
    for piece in file.iter_batches(rows_per_piece, use_threads=False):
        for column in piece.columns:
            is_categorical = hasattr(column, "indices")
            n_bytes += (column.dictionary_decode() if is_categorical else column).nbytes
        if n_bytes > MAX_BYTES:
            break
    check_size(n_bytes, n_cells)


def check_workbook_size(path: Path) -> None:
    """Calamine copies a shared text into each cell, fills every gap, and aborts if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        n_bytes = sum(part.file_size for part in book.infolist())
        check_size(n_bytes)  # before any part is unpacked

        n_cells = 0
        shared = b"".join(book.read(name) for name in book.namelist() if "sharedStrings" in name)
        shared_texts = SHARED_TEXT.split(shared)[1:]
        for name in book.namelist():
            if "worksheets/" in name:  # XLSX
                xml = book.read(name)
                n_bytes += sum(len(shared_texts[int(i)]) for i in USE_OF_SHARED_TEXT.findall(xml))
                n_cells += _cells_with_gaps(xml)
            if name == "content.xml":  # ODS
                n_bytes = _ods_bytes(book.read(name))
    check_size(n_bytes, n_cells)


def _cells_with_gaps(xml: bytes) -> int:
    """The area of the rectangle from A1 that holds all of a sheet's cells."""
    width = 0
    height = 0
    for cell in FILLED_CELL.finditer(xml):
        column = 0  # 1 for A, 26 for Z and 27 for AA
        for letter in cell[1]:
            column = 26 * column + letter - ord("A") + 1
        width = max(width, column)
        height = int(cell[2])  # rows come in order
    return width * height


def _ods_bytes(xml: bytes) -> int:
    """ODS stores a run of equal rows or cells once, with a count."""
    n_bytes = 0
    for row in xml.split(b"<table:table-row"):
        filled = [cell for cell in row.split(b"<table:table-cell") if b"value-type" in cell]
        row_bytes = sum(len(cell) * _times_repeated(cell, b"columns") for cell in filled)
        n_bytes += row_bytes * _times_repeated(row, b"rows")
    return n_bytes


def _times_repeated(xml: bytes, kind: bytes) -> int:
    found = re.search(kind + rb'-repeated="(\d+)"', xml)
    return int(found[1]) if found else 1
