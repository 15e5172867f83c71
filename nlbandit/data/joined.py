"""Cells that join several labels, as `0,2` or `billing|delivery`."""

import re
from collections.abc import Collection
from typing import Any

from nlbandit.data.rewards import fold

SEPARATOR = re.compile(r"[,;|]")


def split_joined(cells: dict[int, Any]) -> tuple[dict[int, Any], list[str]]:
    """The cells with a list for each that joins labels, and what the user should be told.

    A value is split only if its parts are also labels on their own, so `Travel, air` stays one.
    """
    values = dict.fromkeys(cell for cell in cells.values() if isinstance(cell, str))
    candidates = [value for value in values if SEPARATOR.search(value)]
    if not candidates or _are_half_steps(candidates):
        return cells, []
    alone = {fold(value) for value in values if not SEPARATOR.search(value)}
    lists = {value: parts_of(value) for value in candidates if _joins(value, alone)}
    if not lists:
        return cells, []
    # Once class numbers are known to be joined, a rare class need not also occur on its own.
    if any(map(_joins_numbers, lists)):
        lists |= {value: parts_of(value) for value in candidates if _joins_numbers(value)}

    changed = {
        row: lists[cell] for row, cell in cells.items() if isinstance(cell, str) and cell in lists
    }
    note = (
        f"read values such as {next(iter(lists))!r:.42} as several labels, in {len(changed):,} "
        "rows, since their parts are labels too."
    )
    kept = [value for value in candidates if value not in lists]
    if kept:
        note += f" Not split, since a part never occurs alone: {len(kept):,}, as {kept[0]!r:.42}."
    note += ' A cell that is written as a list, ["a", "b, c"], is taken as it is.'
    return cells | changed, [note]


def parts_of(value: str) -> list[str]:
    parts = (part.strip() for part in SEPARATOR.split(value))
    return [part for part in parts if part]


def _joins(value: str, labels: Collection[str]) -> bool:
    parts = parts_of(value)
    return bool(parts) and all(fold(part) in labels for part in parts)


def _joins_numbers(value: str) -> bool:
    parts = parts_of(value)
    return bool(parts) and all(part.isdecimal() for part in parts)


def _are_half_steps(values: list[str]) -> bool:
    """Ratings with a decimal comma, as 3,5 and 4,5, whose parts are ratings too."""
    return len(values) > 1 and all(re.fullmatch(r"\d+,5", value) for value in values)
