"""Cells that join several labels, as `0,2` or `billing|delivery`."""

import re
from collections import Counter
from typing import Any

from nlbandit.data.cells import fold

SEPARATOR = re.compile(r"\s*[,;|]\s*")
HALF_STEP = re.compile(r"\d+,5")  # a rating with a decimal comma, as 3,5


def split_joined(cells: dict[int, Any]) -> list[str]:
    """Put a list in place of each value that joins labels, and return what to tell the user.

    A value is split if each of its parts also occurs in another value, so `Travel, air` stays one.
    """
    values = dict.fromkeys(cell for cell in cells.values() if isinstance(cell, str))
    joined = {value: parts_of(fold(value)) for value in values if SEPARATOR.search(value)}
    if len(joined) > 1 and all(map(HALF_STEP.fullmatch, joined)):
        return []
    labels = set(map(fold, values))
    counts = Counter(part for label in labels for part in parts_of(label))
    split = {value for value in joined if all(counts[part] > 1 for part in joined[value])}
    # Labels with two levels, as `Travel, air` and `Freight, air`, share parts too.
    # But there the lower level is never a label on its own.
    if not any(joined[value][-1] in labels for value in split):
        return []
    # Class numbers are split even where one of them is too rare to occur again.
    split.update(value for value in joined if "".join(joined[value]).isdecimal())
    rows = [row for row in cells if str(cells[row]) in split]
    for row in rows:
        cells[row] = parts_of(cells[row])
    kept = sorted(joined.keys() - split)
    return [
        f"read values such as {min(split)!r:.42} as several labels, in {len(rows):,} rows. "
        f"Not split, because a part occurs nowhere else: {kept[:3] or 'none'}. "
        'To decide this yourself, write the cells as lists, such as ["a", "b, c"].'
    ]


def parts_of(value: str) -> list[str]:
    return [part for part in SEPARATOR.split(value) if part] or [value]
