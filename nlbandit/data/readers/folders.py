"""A folder of files as one table."""

import re
from pathlib import Path
from typing import Any

from nlbandit.data.readers.header import Table
from nlbandit.data.readers.sheets import Sheet, from_records
from nlbandit.data.readers.tables import FORMATS, format_of, read_table
from nlbandit.errors import BanditError

# These match a file's path within the folder.
NO_DATA = re.compile(r"(?i)(^|/)([.~]|__|readme|license|dataset_info)")
# train.csv, train/a.csv and train-001.parquet, but not staff_training.csv.
TRAIN = re.compile(r"(?i)(^|/)train(ing)?([./]|[-_]?\d)")
ANY_SPLIT = re.compile(r"(?i)(?<![a-z])(train|test|dev|val|valid|validation|eval)(ing)?(?![a-z])")


def read_folder(folder: Path) -> list[Sheet]:
    """The files of the train split, or all files if the folder is not divided into splits."""
    paths = [path for path in folder.rglob("*") if format_of(path) in FORMATS]
    names = sorted(path.relative_to(folder).as_posix() for path in paths)
    names = [name for name in names if not NO_DATA.search(name)]
    if all(map(ANY_SPLIT.search, names)):  # as imdb_train.csv and imdb_test.csv
        names = [name for name in names if "train" in name.lower()]
    names = list(filter(TRAIN.search, names)) or names
    if not names:
        raise BanditError(f"{folder} has no table to train on. Set dataset to a file.")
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
