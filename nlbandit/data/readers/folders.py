"""A folder of files as one table."""

import re
from pathlib import Path
from typing import Any

from nlbandit.data.readers.file_types import FORMATS, format_of, read_table
from nlbandit.data.readers.sheets import Sheet, from_records
from nlbandit.data.readers.table import Table
from nlbandit.errors import BanditError, warn

# These match a file's path within the folder.
NO_DATA = re.compile(r"(?i)(^|/)([.~]|__|(readme|licen[sc]e|dataset_infos?)(\.|$))")
TRAIN = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
HELD_OUT = re.compile(r"(?i)(?<![a-z])(test|testing|dev|val|valid|validation|eval)(?![a-z])")
# As train.csv, test/a.csv and dev-001.parquet, but not test_drives.csv, nor training.csv.
ONLY_A_SPLIT = re.compile(r"(?i)(^|/)(train|test|dev|val|valid|validation|eval)([./]|[-_]?\d)")


def _chosen_files(folder: Path) -> list[str]:
    """The files of the train split, or all files if the folder is not divided into splits."""
    found = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    files = sorted(name for name in found if not NO_DATA.search(name))
    tables = [name for name in files if format_of(Path(name)) in FORMATS]
    all_name_a_split = all(TRAIN.search(name) or HELD_OUT.search(name) for name in tables)
    chosen = tables
    if all_name_a_split or any(map(ONLY_A_SPLIT.search, tables)):
        chosen = list(filter(TRAIN.search, tables))
    if not chosen:
        raise BanditError(
            f"It is unclear what to train on in {folder}, which holds {files!s:.500}. "
            "Set dataset to a file, or put the files to train on into a subfolder `train`."
        )
    left_out = sorted(set(files) - set(chosen))
    if left_out:
        warn(f"{folder}: read {chosen!s:.200}, and left out {left_out!s:.500}.")
    return chosen


def read_folder(folder: Path) -> list[Sheet]:
    names = _chosen_files(folder)
    if len(names) == 1:
        return read_table(folder / names[0])

    records: list[Any] = []
    for name in names:
        for sheet in read_table(folder / name):
            try:
                table = Table(sheet)
                header = [str(cell).lower() for cell in table.top]
                if records and len(records[0].keys() & header) < 2:
                    raise BanditError(f"its header differs from that of {names[0]}.")
            except BanditError as problem:
                raise BanditError(f"Cannot use {folder / name}: {problem}") from None
            records += [dict(zip(header, row, strict=True)) for row in table.below.values()]
    return [from_records(records)]
