"""Refuse a file that the machine cannot hold, before it is unpacked."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
from pyarrow.parquet import ParquetFile

from nlbandit.errors import BanditError

MAX_BYTES = 1_000_000_000
PER_BYTE, PER_CELL = 2.5, 200  # bytes of memory at the peak of reading


def afford(n_bytes: int, n_cells: int = 0) -> None:
    if n_bytes > MAX_BYTES:
        raise BanditError(
            f"The data unpack to at least {n_bytes:,} bytes. The limit is {MAX_BYTES:,}."
        )
    needed, free = PER_BYTE * n_bytes + PER_CELL * n_cells, free_memory()
    if needed > free:
        raise BanditError(
            f"The data need about {needed / 1e9:,.1f} GB of memory or more, and "
            f"{free / 1e9:.1f} GB are free. Keep fewer rows or columns."
        )


def free_memory() -> int:
    free, process = [psutil.virtual_memory().available], psutil.Process()
    with suppress(OSError, ValueError):  # a container's cap
        free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - process.memory_info().rss)
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(cap - process.memory_info().vms)
    return int(min(free))


def afford_parquet(file: ParquetFile) -> None:
    """A repeated text is stored once, so only a pass in small pieces tells the true size."""
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    n_cells = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    afford(sum(group.total_byte_size for group in groups), n_cells)
    n_bytes = 0
    for batch in file.iter_batches(1 + file.metadata.num_rows // 10_000, use_threads=False):
        n_bytes += sum(
            c.dictionary_decode().nbytes if hasattr(c, "indices") else c.nbytes for c in batch
        )
        if n_bytes > MAX_BYTES:
            break
    afford(n_bytes, n_cells)


def afford_workbook(path: Path) -> None:
    """Calamine copies a shared text into each cell, fills every gap, and aborts if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        afford(n_bytes := sum(part.file_size for part in book.infolist()))
        names, n_cells = book.namelist(), 0
        shared = b"".join(book.read(name) for name in names if name.endswith("sharedStrings.xml"))
        lengths = [len(text) for text in re.split(rb"<(?:\w+:)?si\b", shared)[1:]]
        for xml in (book.read(name) for name in names if "worksheets/" in name):
            uses = re.finditer(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d+)', xml)
            n_bytes += sum(lengths[int(use[1])] for use in uses)
            width = height = 0
            for cell in re.finditer(rb'c r="([A-Z]+)(\d+)"[^>/]*>', xml):
                column = sum((c - 64) * 26**i for i, c in enumerate(reversed(cell[1])))
                width, height = max(width, column), int(cell[2])
            n_cells += width * height
        if "content.xml" in names:  # ODS stores a run of equal rows or cells once
            n_bytes = 0
            for row in book.read("content.xml").split(b"<table:table-row"):
                cells = [cell for cell in row.split(b"<table:table-cell") if b"value-type" in cell]
                n_bytes += _run(row, b"rows") * sum(len(c) * _run(c, b"columns") for c in cells)
    afford(n_bytes, n_cells)


def _run(xml: bytes, kind: bytes) -> int:
    found = re.search(kind + rb'-repeated="(\d+)"', xml)
    return int(found[1]) if found else 1
