"""What each arm earns, from cells that hold a label, a list of labels or an object of scores."""

from collections import Counter
from dataclasses import replace
from typing import Any

from nlbandit.data.cells import as_cell, as_number, fold
from nlbandit.data.dataset import Dataset
from nlbandit.errors import BanditError
from nlbandit.support.inputs import MAX_ARMS, as_rewards, is_graded


def as_dataset(texts: list[str], cells: dict[int, Any], source: str) -> Dataset:
    """The texts with a label each if every cell is one, or else with a table of rewards.

    `cells` go by their row's number.
    """
    lists = [cell for cell in cells.values() if isinstance(cell, list)]
    if len(set(map(len, lists))) == 1 and all(map(_is_vector, lists)):
        raise BanditError(
            'its lists of numbers name no arms. Write each as an object, such as {"billing": 1}.'
        )

    # Of the ways in which an arm is spelled, the commonest names it.
    counts = Counter(arm for row in cells for arm in _arms_in(cells[row], row))
    commonest: dict[str, str] = {}
    spelling = {}
    for arm, _ in counts.most_common():
        spelling[arm] = commonest.setdefault(fold(arm), " ".join(arm.split()))

    arms = set(commonest.values())
    if not 2 <= len(arms) <= MAX_ARMS:
        raise BanditError(
            f"it has {len(arms):,} different labels, and a study takes 2 to {MAX_ARMS:,}. "
            "Check that label_column names the right column."
        )
    if all(isinstance(cell, str) for cell in cells.values()):
        labels = [spelling[cell] for cell in cells.values()]
        return Dataset(texts, labels, source, rows=list(cells))

    table = [
        {spelling[arm]: _reward(cell, arm, row) for arm in _arms_in(cell, row)}
        for row, cell in cells.items()
    ]
    if is_graded(table):  # where scores are not just 0 and 1, a missing one need not mean 0
        for row, rewards in zip(cells, table, strict=True):
            missing = arms.difference(rewards)
            if missing:
                raise BanditError(f"row {row} has no reward for '{min(missing)}'.")
    return replace(Dataset.from_table(texts, table, source), rows=list(cells))


def _is_vector(items: list[Any]) -> bool:
    """Whether a list holds a score or a flag for each arm, and not class numbers."""
    return len(items) > 1 and all(isinstance(item, float) or item in (0, 1) for item in items)


def _arms_in(cell: Any, row: int) -> list[str]:
    arms = [cell] if isinstance(cell, str) else list(map(as_cell, cell))
    if not all(arm and isinstance(arm, str) for arm in arms):
        raise BanditError(f"row {row} has {cell!r:.60}, which is not a list of labels.")
    return arms


def _reward(cell: Any, arm: str, row: int) -> float:
    """A label earns 1, and an arm in an object earns its score."""
    score = cell[arm] if isinstance(cell, dict) else 1
    try:
        return as_rewards([as_number(str(score))])[0]
    except ValueError:
        raise BanditError(f"row {row} has {score!r:.40} for '{arm}'. Use a number.") from None
