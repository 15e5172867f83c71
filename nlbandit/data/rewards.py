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
    lengths = {len(cell) for cell in lists}
    if len(lengths) == 1 and all(map(_is_vector, lists)):
        raise BanditError('its lists of numbers name no arms. Write them as {"arm": 1, ...}.')

    spelling = _commonest_spellings(cells)
    arms = set(spelling.values())
    for cell in cells.values():
        if isinstance(cell, dict):
            arms.update(cell)
    if not 2 <= len(arms) <= MAX_ARMS:
        raise BanditError(
            f"it has {len(arms):,} different labels, and a study takes 2 to {MAX_ARMS:,}. "
            "Is label_column right?"
        )
    if all(isinstance(cell, str) for cell in cells.values()):
        return [spelling[cell] for cell in cells.values()]

    table = [_rewards_in(cell, row, spelling) for row, cell in cells.items()]
    if is_graded(table):  # where scores are not just 0 and 1, a missing one need not mean 0
        for row, rewards in zip(cells, table, strict=True):
            missing = arms.difference(rewards)
            if missing:
                raise BanditError(f"row {row} has no reward for '{min(missing)}'.")
    return table


def is_graded(table: list[Rewards]) -> bool:
    """Whether any reward is other than 0 and 1."""
    return any(value not in (0, 1) for row in table for value in row.values())


def as_cell(value: Any) -> Any:
    """A list or an object as it is, and anything else as text. Empty means missing."""
    if isinstance(value, dict):
        return {as_cell(key): inner for key, inner in value.items()}
    if isinstance(value, list):
        return value
    text = value if isinstance(value, str) else _as_text(value)
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def unpacked(cell: Any) -> Any:
    """The list or object that JSON, Python or NumPy wrote into a cell of text."""
    in_brackets = isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}")
    if not in_brackets:
        return cell
    # NumPy writes no commas between items: [1 2] and ['a' 'b'].
    if re.fullmatch(r"\[[\d\s.]*]", cell):
        numbers = cell[1:-1].split()
        cell = f"[{','.join(numbers)}]"
    with_commas = re.sub(r"'\s+'", "','", cell)
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = parse(with_commas)
            if isinstance(value, set | tuple):
                value = list(value)
            return as_cell(value)
    return cell


def fold(label: str) -> str:
    """A label without what people vary: letter case, spacing and a final period."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return " ".join(words).removesuffix(".")


def as_number(text: str) -> float | None:
    """The number that a cell spells, with true as 1 and false as 0. None if it spells none."""
    text = fold(text).replace("\N{MINUS SIGN}", "-")
    if text in ("true", "false"):
        return float(text == "true")
    # 0,5 has a decimal comma. 1,500 may mean 1500, so its comma stays and it is no number.
    could_be_thousands = re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text)
    if not could_be_thousands:
        text = re.sub(r"^(-?\d+),", r"\1.", text)
    try:
        return float(text)
    except ValueError:
        return None


def _as_text(value: Any) -> str:
    if value is None or value != value:  # only NaN differs from itself
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # spreadsheets and data frames hold the label 3 as 3.0
    return str(value)


def _is_vector(items: list[Any]) -> bool:
    """Whether a list holds a score or a flag for each arm, and not class numbers."""
    return len(items) > 1 and all(isinstance(item, float) or item in (0, 1) for item in items)


def _commonest_spellings(cells: dict[int, Any]) -> dict[str, str]:
    """For each way in which a label is spelled, the commonest one."""
    counts = Counter(label for row, cell in cells.items() for label in _labels_in(cell, row))
    commonest: dict[str, str] = {}
    spelling = {}
    for label, _ in counts.most_common():
        folded = fold(label)
        if folded not in commonest:
            commonest[folded] = " ".join(label.split())
        spelling[label] = commonest[folded]
    return spelling


def _labels_in(cell: Any, row: int) -> list[str]:
    if isinstance(cell, str):
        return [cell]
    if not isinstance(cell, list):
        return []
    labels = [as_cell(item) for item in cell]
    if not all(label and isinstance(label, str) for label in labels):
        raise BanditError(f"row {row} has {cell!r:.60}, which is not a list of labels.")
    return labels


def _rewards_in(cell: Any, row: int, spelling: dict[str, str]) -> Rewards:
    if isinstance(cell, dict):
        return {arm: _score(value, arm, row) for arm, value in cell.items()}
    return {spelling[label]: 1.0 for label in _labels_in(cell, row)}


def _score(value: Any, arm: str, row: int) -> float:
    number = as_number(value) if isinstance(value, str) else None
    if number is not None:
        value = number
    try:
        return as_rewards([value])[0]
    except ValueError:
        raise BanditError(f"row {row} has {value!r:.40} for '{arm}', which is no reward.") from None
