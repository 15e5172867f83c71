"""Which column of a table holds the texts, and which the labels."""

from collections.abc import Collection
from typing import Any

from nlbandit.config import Config
from nlbandit.data.cells import as_number, fold, unpacked
from nlbandit.data.readers.table import (
    LABEL_NAMES,
    PROMPT_NAMES,
    TABLE_NAMES,
    TEXT_NAMES,
    Table,
    as_name,
)
from nlbandit.errors import BanditError

TITLE_NAMES = ["title", "subject", "headline"]
FEW_ROWS = 10  # in a smaller table, even true labels need not repeat


def choose_columns(table: Table, config: Config) -> tuple[list[int], list[int]]:
    """The columns that make up the texts, and those of the labels or of each arm's rewards."""
    given = config.reward_columns or filter(None, [config.label_column])
    key = "reward_columns" if config.reward_columns else "label_column"
    labels = [_given(table, key, name) for name in given] or _named(table, key, LABEL_NAMES)
    texts = [_given(table, "text_column", name) for name in config.text_columns]
    titles = []
    if not (texts or table.named(["text"])):  # a subject that repeats is rather a label
        titles = [i for i in table.named(TITLE_NAMES) if _variety(table.columns[i]) > 0.5]
    texts = texts or _named(table, "text_column", TEXT_NAMES)
    taken = texts + labels + titles
    free = {i: cells for i, cells in enumerate(table.columns) if cells and i not in taken}
    if not texts and (not titles or any(map(_is_prose, free.values()))):
        texts = _guess_text(table, free)
        del free[texts[0]]
    texts = [i for i in titles if i not in labels] + texts
    labels = labels or _guess_label(table, free, texts[-1])
    used = texts + labels
    for i in used:
        if not table.columns[i]:
            raise BanditError(f"column '{table.top[i]}' is empty.")
        if used.count(i) > 1:
            raise BanditError(f"column '{table.top[i]}' is used twice. Set a different column.")
    return texts, labels


def _named(table: Table, key: str, usual: list[str]) -> list[int]:
    """The column with a usual name, if there is one."""
    # The first of the usual names, "text" or "label", wins over the others.
    found = table.named(usual[:1]) or table.named(usual)
    return _only(table, found, key) if found and table.has_header else []


def _given(table: Table, key: str, given: str) -> int:
    """The column with this name or, counting from 1, at this position."""
    found = table.named([as_name(given)])
    is_position = given.isdecimal() and 1 <= int(given) <= len(table.top)
    # Without a header, a top cell that spells the position is only data.
    if is_position and not (found and table.has_header):
        return int(given) - 1
    if not found:
        raise BanditError(f"{key} is '{given}', but its columns are: {table}.")
    return _only(table, found, key)[0]


def _guess_text(table: Table, free: dict[int, Any]) -> list[int]:
    prompts = [i for i in table.named(PROMPT_NAMES) if i in free and _variety(free[i]) > 0.5]
    prose = [i for i in free if _is_prose(free[i])]
    return _only(table, prompts or prose or free, "text_column")


def _guess_label(table: Table, free: dict[int, Any], text: int) -> list[int]:
    packed = [i for i in table.named(TABLE_NAMES) if i in free and _is_packed(free[i][0])]
    found = packed or [i for i in free if _could_be_labels(free[i])]
    if not found and len(table.below) < FEW_ROWS:
        found = list(free)
    rewards = [i for i in free if _could_be_rewards(free[i])]
    _refuse_rewards(table, text, found, rewards)
    return _only(table, found, "label_column")


def _refuse_rewards(table: Table, text: int, labels: list[int], rewards: list[int]) -> None:
    """Stop at the three layouts of rewards in which a column only looks like labels."""
    top = table.top
    otherwise = f"If one column does hold the right arm, set label_column to it: {table}."
    if rewards and _variety(table.columns[text]) <= 0.75:
        for arm in set(labels).difference(rewards):
            # Each text comes several times, but never twice with the same arm.
            if _variety([(row[text], row[arm]) for row in table.below.values()]) == 1:
                raise BanditError(
                    f"it has a row for each text and {top[arm]}, and a study needs one row per "
                    f"text. Reshape it in pandas with table.pivot(index={top[text]!r}, "
                    f"columns={top[arm]!r}, values={top[rewards[-1]]!r}), and list the new "
                    f"columns in reward_columns. {otherwise}"
                )
    if table.named(["reward"]) and table.named(["arm", "action"]):
        raise BanditError(
            "it is a log of choices and their rewards. Pass it to agent.learn or evaluate. "
            f"A study needs to know the right arm for each text. {otherwise}"
        )
    # Take two columns that say whether two models were right. If one model always was, only
    # the other's column varies, and it would pass for the labels.
    verdicts = {i for i in rewards if fold(table.columns[i][0]) in ("true", "false")}
    if len(rewards) > 1 and (len(labels) != 1 or verdicts > set(labels)):
        names = [top[i] for i in rewards]
        if not table.has_header and _could_be_rewards(names):
            names = [i + 1 for i in rewards]
        raise BanditError(
            "it seems to have a column of rewards for each arm. If so, set "
            f"reward_columns={names!s:.2000}. {otherwise}"
        )


def _only(table: Table, candidates: Collection[int], key: str) -> list[int]:
    """The one candidate. With none or several, the user has to set `key`."""
    if len(candidates) != 1:
        raise BanditError(f"it is unclear which column to use, so set {key} to one of: {table}.")
    return list(candidates)


def _variety(cells: list[Any]) -> float:
    """The number of different values per cell: 1 for ids, and near 0 for labels."""
    different = {hash(fold(str(cell))) for cell in cells}  # hashes, so as not to copy long texts
    return len(different) / max(len(cells), 1)


def _is_prose(cells: list[Any]) -> bool:
    """Most cells have some words, and they differ or are too long for labels."""
    n_wordy = sum(sum(map(str.isalpha, str(cell)[:200])) > 10 for cell in cells)
    unlike_labels = sum(map(len, cells)) > 25 * len(cells) or _variety(cells) > 0.5
    return n_wordy > len(cells) / 2 and unlike_labels and not _is_packed(cells[0])


def _is_packed(cell: Any) -> bool:
    """Whether the cell holds a list or an object."""
    return not isinstance(unpacked(cell), str)


def _could_be_labels(cells: list[Any]) -> bool:
    """Objects of scores, or values that repeat without being all the same."""
    first = unpacked(cells[0])
    are_scores = isinstance(first, dict) and all(isinstance(s, int | float) for s in first.values())
    return are_scores or 1 / len(cells) < _variety(cells) <= 0.75


def _could_be_rewards(cells: list[Any]) -> bool:
    """Numbers, or true and false. Whole numbers that never repeat are taken for ids."""
    if any(as_number(str(cell)) is None for cell in cells):
        return False
    are_ids = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 2
    return not are_ids
