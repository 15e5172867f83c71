"""The tables in a JSON file, whether it keeps them by row or by column."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from nlbandit.data.limits import check_size
from nlbandit.data.sheets import Rows, Sheet, open_text


def read_json(path: Path) -> list[Rows]:
    with open_text(path) as file:
        document = _document(file.read())
    # Lists of rows come first, since the metadata beside them can look like a table too.
    sheets = list(_lists_of_rows(document, "")) or list(_objects_as_tables(document, ""))
    if not sheets:
        raise ValueError(
            'it has no list of records, each an object as {"text": ..., "label": ...}, '
            'and no columns of equal length, as {"text": [...], "label": [...]}.'
        )
    return sheets


def _document(text: str) -> Any:
    """The file's one value, or a list of its values if several follow each other."""
    decoder = json.JSONDecoder(strict=False)
    non_space = re.compile(r"\S")
    values = []
    next_value = non_space.search(text)
    while next_value:
        value, end = decoder.raw_decode(text, next_value.start())
        values.append(value)
        next_value = non_space.search(text, end)
    if len(values) == 1:
        return values[0]
    are_pages = all(isinstance(value, list) and _all_are(value, dict) for value in values)
    if are_pages:
        return [record for page in values for record in page]
    return values


def _lists_of_rows(value: Any, name: str) -> Iterator[Rows]:
    """Each list of objects or arrays, at any depth, named by the keys that lead to it."""
    if isinstance(value, list) and value:
        if _all_are(value, list):
            yield Sheet(value, name)
        elif _all_are(value, dict):
            yield _from_records(value, name)
    elif _is_header_and_rows(value):
        yield Sheet([value["columns"], *value["data"]], name, first=0)
    elif isinstance(value, dict) and not _array_columns(value):
        for key, inner in value.items():
            yield from _lists_of_rows(inner, _path(name, key))


def _objects_as_tables(value: Any, name: str) -> Iterator[Rows]:
    """Each object that is a table, at any depth: it holds arrays, or objects with the same keys."""
    if not isinstance(value, dict):
        return
    columns = _array_columns(value)
    if columns:
        rows = zip(*columns.values(), strict=True)
        yield Sheet([list(columns), *rows], name, first=0)
    elif _is_grid(value):
        yield _from_grid(value, name)
    else:
        for key, inner in value.items():
            yield from _objects_as_tables(inner, _path(name, key))


def _from_records(records: list[dict[str, Any]], name: str) -> Sheet:
    for i, record in enumerate(records):  # in place, since a copy would double the memory
        records[i] = {key.strip().lower(): cell for key, cell in record.items()}
    header = list(dict.fromkeys(key for record in records for key in record))
    # The cells are in memory already, so each costs only a pointer more, as does each gap.
    check_size(0, n_cells=len(header) * len(records) // 8)
    rows = (tuple(map(record.get, header)) for record in records)
    return Sheet([header, *rows], name, first=0)


def _is_header_and_rows(value: Any) -> bool:
    """`{"columns": [...], "data": [[...], ...]}`, as pandas writes with `orient="split"`."""
    if not isinstance(value, dict):
        return False
    header = value.get("columns")
    rows = value.get("data")
    if not (isinstance(header, list) and isinstance(rows, list)):
        return False
    return _all_are(header, str | int) and _all_are(rows, list)


def _array_columns(value: dict[str, Any]) -> dict[str, list[Any]]:
    """An object's arrays if they can be columns: two or more of one length, with texts in one."""
    arrays = {key: inner for key, inner in value.items() if isinstance(inner, list)}
    lengths = {len(array) for array in arrays.values()}
    if len(arrays) >= 2 and len(lengths) == 1 and any(map(_has_text, arrays.values())):
        return arrays
    return {}


def _is_grid(value: dict[str, Any]) -> bool:
    """Objects that all have the same keys, and some text among their values."""
    objects = list(value.values())
    if len(objects) < 2 or not _all_are(objects, dict):
        return False
    same_keys = all(inner.keys() == objects[0].keys() for inner in objects)
    return same_keys and any(_has_text(inner.values()) for inner in objects)


def _from_grid(grid: dict[str, dict[str, Any]], name: str) -> Sheet:
    """pandas writes an object for each column by default, and for each row on request."""
    outer_keys = list(grid)
    inner_keys = list(grid[outer_keys[0]])
    # Rows are the side that is numbered. If both or neither are, they are the longer side.
    if _are_numbers(outer_keys) != _are_numbers(inner_keys):
        object_per_row = _are_numbers(outer_keys)
    else:
        object_per_row = len(outer_keys) > len(inner_keys)
    if object_per_row:
        return _from_records(list(grid.values()), name)
    rows = (tuple(column[key] for column in grid.values()) for key in inner_keys)
    return Sheet([outer_keys, *rows], name, first=0)


def _path(name: str, key: str) -> str:
    return f"{name}.{key}".lstrip(".")


def _all_are(values: Iterable[Any], kind: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


def _has_text(values: Iterable[Any]) -> bool:
    return any(isinstance(value, str) for value in values)


def _are_numbers(keys: Collection[str]) -> bool:
    return all(key.isdecimal() for key in keys)
