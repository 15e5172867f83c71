"""What each arm earns, from cells that hold a label, a list of labels or an object of scores."""

import ast
import json
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from typing import Any

from nlbandit.checks import MAX_ARMS, as_rewards
from nlbandit.errors import BanditError

Rewards = dict[str, float]  # what each arm earns on one text. An arm that is absent earns 0.
Labels = list[str] | list[Rewards]


def as_labels(cells: dict[int, Any]) -> Labels:
    """One label a row if each cell is one, and else a table. `cells` go by their row's number."""
    lists = [cell for cell in cells.values() if isinstance(cell, list)]
    if len(set(map(len, lists))) == 1 and all(map(_is_vector, lists)):
        raise BanditError('its lists of numbers name no arms. Write them as {"arm": 1, ...}.')
    counts = Counter(name for row, cell in cells.items() for name in _names(cell, row))
    commonest: dict[str, str] = {}  # a label's commonest spelling stands for its others
    spelling = {
        name: commonest.setdefault(fold(name), " ".join(name.split()))
        for name, _ in counts.most_common()
    }
    arms = set(commonest.values()).union(*(c for c in cells.values() if isinstance(c, dict)))
    if not 2 <= len(arms) <= MAX_ARMS:
        raise BanditError(
            f"it has {len(arms):,} different labels, and a study takes 2 to {MAX_ARMS:,}. "
            "Is label_column right?"
        )
    if all(isinstance(cell, str) for cell in cells.values()):
        return [spelling[cell] for cell in cells.values()]
    table = [
        {arm: _score(value, arm, row) for arm, value in cell.items()}
        if isinstance(cell, dict)
        else {spelling[name]: 1.0 for name in _names(cell, row)}
        for row, cell in cells.items()
    ]
    if is_graded(table):  # among grades, 0 is no safe guess
        for row, rewards in zip(cells, table, strict=True):
            if missing := arms.difference(rewards):
                raise BanditError(f"row {row} has no reward for '{min(missing)}'.")
    return table


def is_graded(table: list[Rewards]) -> bool:
    return any(value not in (0, 1) for row in table for value in row.values())


def as_cell(value: Any) -> Any:
    """A list or an object as it is, and anything else as text. Empty means missing."""
    if isinstance(value, dict):
        return {as_cell(key): inner for key, inner in value.items()}
    if isinstance(value, list):
        return value
    if not isinstance(value, str):
        # Spreadsheets and data frames hold the label 3 as 3.0.
        whole = isinstance(value, float) and value.is_integer()
        value = "" if value is None or value != value else str(int(value) if whole else value)
    return unicodedata.normalize("NFC", value).replace("\r\n", "\n").strip()


def unpacked(cell: Any) -> Any:
    """The list or object that JSON, Python or NumPy wrote into a cell of text."""
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}"):
        if re.fullmatch(r"\[[\d\s.]*]", cell):
            cell = f"[{','.join(cell[1:-1].split())}]"
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                value = parse(re.sub(r"'\s+'", "','", cell))
                return as_cell(list(value) if isinstance(value, set | tuple) else value)
    return cell


def fold(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _is_vector(items: list[Any]) -> bool:
    return len(items) > 1 and all(isinstance(item, float) or item in (0, 1) for item in items)


def _names(cell: Any, row: int) -> list[str]:
    if not isinstance(cell, list):
        return [cell] if isinstance(cell, str) else []
    names = [as_cell(item) for item in cell]
    if not all(name and isinstance(name, str) for name in names):
        raise BanditError(f"row {row} has {cell!r:.60}, which is not a list of labels.")
    return names


def _score(value: Any, arm: str, row: int) -> float:
    try:
        if isinstance(value, str):
            text = fold(value).replace("\N{MINUS SIGN}", "-")
            # 0,5 has a decimal comma. 1,500 may not, and is refused.
            text = re.sub(r"^(?!-?[1-9]\d{0,2},\d{3}$)(-?\d+),", r"\1.", text)
            value = float({"true": "1", "false": "0"}.get(text, text))
        return as_rewards([value])[0]
    except ValueError:
        raise BanditError(f"row {row} has {value!r:.40} for '{arm}', which is no reward.") from None
