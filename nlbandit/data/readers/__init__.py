"""A user's file, folder or data set on the hub, as texts and labels. Only they load this code."""

import io
from contextlib import suppress
from pathlib import Path

from nlbandit.config import Config
from nlbandit.data.dataset import Dataset
from nlbandit.data.hub import train_split
from nlbandit.data.readers.file_types import FORMATS, format_of, read_table
from nlbandit.data.readers.folders import read_folder
from nlbandit.data.readers.labelled_texts import labelled_texts
from nlbandit.data.readers.limits import check_size
from nlbandit.data.readers.sheets import Sheet
from nlbandit.errors import BanditError
from nlbandit.support.files import cache_folder, sha256, write_whole


def read(config: Config) -> Dataset:
    name = config.dataset
    if config.label_column and config.reward_columns:
        raise BanditError("Set label_column or reward_columns, not both.")
    path = Path(name).expanduser()
    source = path.name if path.is_file() else name
    try:
        return labelled_texts(_sheets(name, path), config, source)
    except MemoryError:
        raise BanditError(f"{name} does not fit in memory. Keep fewer rows or columns.") from None


def _sheets(name: str, path: Path) -> list[Sheet]:
    """The rows of a file, a folder, or a data set on the hub. Only the last is cached."""
    if path.is_file():
        return read_table(path)
    if path.is_dir():
        return read_folder(path)
    if format_of(path) in FORMATS:
        raise BanditError(f"There is no file '{name}'.")
    cached = cache_folder() / "hub" / f"{sha256(name)[:16]}.parquet"
    with suppress(BanditError):  # not there yet, or damaged
        return read_table(cached)
    rows = train_split(name)
    check_size(rows.data.nbytes)
    content = io.BytesIO()
    rows.to_parquet(content)
    write_whole(cached, content.getvalue())
    return read_table(cached)
