"""The tables in a JSON file, whether it keeps them by row or by column."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from nlbandit.data.readers.sheets import Sheet, from_records, open_text

NOT_SPACE = re.compile(r"\S")


def read_json(path: Path) -> list[Sheet]:
    with open_text(path) as file:
        tables = dict(_tables(_document(file.read()), ""))
    if not tables:
        raise ValueError(
            'it has no list of records, each an object as {"text": ..., "label": ...}, '
            'and no columns of equal length, as {"text": [...], "label": [...]}.'
        )
    # Lists of rows come first, since the metadata beside them can look like columns.
    lists = [name for name in tables if isinstance(tables[name], list)]
    return [_as_sheet(tables[name], name) for name in lists or tables]


def _document(text: str) -> Any:
    """The file's one value, or a list of its values if several follow each other."""
    decoder = json.JSONDecoder(strict=False)
    values = []
    end = 0
    while next_value := NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, next_value.start())
        values.append(value)
    if len(values) == 1:
        return values[0]
    if all(_is_list_of(dict, page) for page in values):
        return [record for page in values for record in page]
    return values


def _tables(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each list of rows and each grid, at any depth, named by the keys that lead to it."""
    if not isinstance(value, dict):
        if value and (_is_list_of(dict, value) or _is_list_of(list, value)):
            yield name, value
    elif "columns" in value and _is_list_of(list, value.get("data")):  # pandas' layout "split"
        yield name, [value["columns"], *value["data"]]
    else:
        grid = _grid(value)
        if grid:
            yield name, grid
        # Arrays that are columns hold only cells, but like objects may each wrap a list of rows.
        if not grid or grid is value:
            for key, inner in value.items():
                yield from _tables(inner, f"{name}.{key}".lstrip("."))


def _grid(value: dict[str, Any]) -> dict[str, dict[Any, Any]] | None:
    """The arrays or objects in an object, if two or more have the same keys, and one a text."""
    arrays = {key: dict(enumerate(cells)) for key, cells in value.items() if type(cells) is list}
    grid = value if _is_list_of(dict, list(value.values())) else arrays
    lines = list(grid.values())
    same_keys = all(line.keys() == lines[0].keys() for line in lines)
    has_text = any(str in map(type, line.values()) for line in lines)
    return grid if len(lines) > 1 and same_keys and has_text else None


def _as_sheet(table: Any, name: str) -> Sheet:
    if _is_list_of(list, table):
        return Sheet(table, name)
    if _is_list_of(dict, table):
        return from_records(table, name)
    # pandas writes an object for each column by default, and for each row on request.
    inner_keys = next(iter(table.values()))
    if _like_rows(table) > _like_rows(inner_keys):
        return from_records(list(table.values()), name)
    rows = ([column[key] for column in table.values()] for key in inner_keys)
    return Sheet([list(table), *rows], name, first=0)


def _like_rows(keys: Collection[Any]) -> tuple[bool, int]:
    """A grid's rows are the side that is numbered, or else the longer side."""
    return all(str(key).isdecimal() for key in keys), len(keys)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
