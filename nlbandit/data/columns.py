"""Find the texts and their labels in a table as people keep it."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any

from nlbandit.checks import MAX_TEXT, as_texts
from nlbandit.data.header import (
    LABEL_NAMES,
    PROMPT_NAMES,
    TABLE_NAMES,
    TEXT_NAMES,
    TITLE_ROWS,
    Table,
    as_name,
)
from nlbandit.data.joined import parts_of, split_joined
from nlbandit.data.rewards import Labels, as_labels, as_number, fold, unpacked
from nlbandit.data.sheets import Rows
from nlbandit.errors import BanditError

__all__ = ["LABEL_NAMES", "SUMS", "TABLE_NAMES", "TEXT_NAMES", "TITLE_ROWS", "labelled_texts"]

SUMS = ("total", "totals", "grandtotal", "sum", "average", "mean")
FEW_ROWS = 10  # in a table with fewer, even true labels need not repeat
MOST_LISTED = 50  # columns in a message


def labelled_texts(
    sheets: list[Rows],
    source: str,
    text_column: str | None,
    label_column: str | None,
    reward_columns: Sequence[str] = (),
) -> tuple[list[str], Labels]:
    """The texts and labels of the one sheet that has them, or of `train`, in its order."""
    if label_column and reward_columns:
        raise BanditError("Set label_column or reward_columns, not both.")
    train = [sheet for sheet in sheets if _sheet_name(sheet).split(".")[-1] == "train"]
    found = {}
    problems = []
    # Largest first: if no sheet can be read, that one's problem is the one to report.
    for sheet in sorted(train or sheets, key=len, reverse=True):
        try:
            found[_sheet_name(sheet)] = _read(sheet, text_column, label_column, reward_columns)
        except BanditError as problem:
            problems.append(str(problem))
    if not found:
        raise BanditError(f"Cannot use {source}: {problems[0]}")
    if len(found) > 1:
        names = ", ".join(map(repr, found))
        raise BanditError(
            f"Cannot use {source}: {names} all hold texts and labels. Save one alone."
        )
    texts, labels, notes = next(iter(found.values()))
    for note in notes:
        warnings.warn(f"{source}: {note}", stacklevel=2)
    return as_texts(texts), labels


def _sheet_name(sheet: Rows) -> str:
    return getattr(sheet, "name", "")


def _read(
    sheet: Rows, text_column: str | None, label_column: str | None, arms: Sequence[str]
) -> tuple[list[str], Labels, list[str]]:
    """A sheet's texts, their labels, and what the user should be told."""
    table = Table(sheet, given=[text_column, label_column, *arms])
    used = _choose_columns(table, text_column, label_column, arms)
    by_position = bool(text_column or label_column)  # without a header, these can only be positions
    top_is_data = not table.has_header and _top_looks_like_data(table, used, by_position)

    texts, cells = _labelled_rows(table, used, arms, top_is_data)
    if arms and texts and as_name(texts[-1]).rstrip(":") in SUMS:
        raise BanditError(f"its last row, '{texts[-1]}', sums up the others. Delete it.")
    cells, notes = split_joined(cells)
    labels = as_labels(cells)

    n_rows = len(table.row_numbers)
    if top_is_data:
        n_rows += len(table.top_numbers)
    if len(texts) < n_rows:
        notes.append(
            f"left out {n_rows - len(texts)} of {n_rows} rows that lack a text or a label."
        )

    header_is_a_guess = not (table.has_header or top_is_data)
    if header_is_a_guess and len(table.top_numbers) > 1:
        n_copies = len(table.top_numbers) - 1
        notes.append(f"took its first row for a header, and left out {n_copies} equal to it.")
    text_is_a_guess = not text_column and as_name(table.top[used[0]]) != "text"
    label_is_a_guess = not (arms or label_column) and as_name(table.top[used[1]]) != "label"
    if header_is_a_guess or text_is_a_guess or label_is_a_guess:
        notes.append(_describe_guess(table, used, labels, top_is_data))
    return texts, labels, notes


def _labelled_rows(
    table: Table, used: list[int], arms: Sequence[str], top_is_data: bool
) -> tuple[list[str], dict[int, Any]]:
    """The texts that have a label, and their labels or scores by the row's number."""
    texts = []
    cells = {}
    for number, text, *label_cells in table.rows(used, with_top=top_is_data):
        if not isinstance(text, str) or len(text) > MAX_TEXT:
            raise BanditError(f"row {number} has no text of up to {MAX_TEXT:,} characters.")
        if not (text and any(label_cells)):
            continue
        cell = dict(zip(arms, label_cells, strict=True)) if arms else unpacked(label_cells[0])
        if cell:  # the text "[]" unpacks to no label
            texts.append(text)
            cells[number] = cell
    return texts, cells


def _top_looks_like_data(table: Table, used: list[int], by_position: bool) -> bool:
    """Its label comes again. Or its text is a sentence, beside a number or set by position."""
    text = table.top[used[0]]
    label = str(table.top[used[1]])
    values_below = {str(cell) for cell in table.columns[used[1]]}
    labels_below = {fold(value) for value in values_below}
    joined = parts_of(fold(label))
    if fold(label) in labels_below or (joined and labels_below.issuperset(joined)):
        return True
    is_number = re.fullmatch(r"-?[\d.,]+", label) is not None
    return _is_sentence(text) and (is_number or by_position)


def _describe_guess(table: Table, used: list[int], labels: Labels, top_is_data: bool) -> str:
    if top_is_data:
        names = [f"column {i + 1}" for i in used]
    else:
        names = [repr(table.top[i])[:42] for i in used]
    arms: set[str] = set()
    for row in labels:
        arms.update([row] if isinstance(row, str) else row)
    return (
        f"took the texts from {names[0]} and the labels from {', '.join(names[1:])}: "
        f"{len(labels):,} rows, {len(arms):,} arms. text_column and label_column set them."
    )


def _choose_columns(
    table: Table, text_column: str | None, label_column: str | None, arms: Sequence[str]
) -> list[int]:
    """The index of the column of texts, and then that of the labels or of each arm's rewards."""
    rewards = [_given_column(table, "reward_columns", arm) for arm in arms]
    label = None if arms else _named_column(table, "label_column", label_column, LABEL_NAMES)
    text = _named_column(table, "text_column", text_column, TEXT_NAMES)
    if text is None:
        text = _guess_text(table, taken=[label, *rewards])
    if arms:
        used = [text, *rewards]
    elif label is None:
        used = [text, _guess_label(table, text)]
    else:
        used = [text, label]

    for i in used:
        if not any(table.columns[i]):
            raise BanditError(f"column '{table.top[i]}' is empty.")
    for i in used:
        if used.count(i) > 1:
            raise BanditError(f"column '{table.top[i]}' is taken twice.")
    return used


def _named_column(table: Table, key: str, given: str | None, usual: tuple[str, ...]) -> int | None:
    """The column that the user has set, or else the one with a usual name, if any."""
    if given:
        return _given_column(table, key, given)
    if not table.has_header:
        return None
    found = table.named(usual[:1]) or table.named(usual)
    return _only(table, found, key) if found else None


def _given_column(table: Table, key: str, given: str) -> int:
    """The column of this name or, counting from 1, at this position."""
    is_position = given.isdecimal() and 1 <= int(given) <= len(table.top)
    found = table.named([as_name(given)])
    # Without a header, a top cell that spells the position is only data.
    if found and (table.has_header or not is_position):
        return _only(table, found, key)
    if is_position:
        return int(given) - 1
    raise BanditError(f"{key} is '{given}', but its columns are: {_list_columns(table)}.")


def _guess_text(table: Table, taken: Collection[int | None]) -> int:
    columns = table.filled_columns(but=taken)
    named = table.named(PROMPT_NAMES) if table.has_header else []
    prompts = [i for i in named if i in columns and _mostly_differ(columns[i])]
    if len(prompts) == 1:
        return prompts[0]
    prose = [i for i, cells in columns.items() if _is_prose(cells)]
    return _only(table, prose or columns, "text_column")


def _guess_label(table: Table, text: int) -> int:
    if table.named(["reward"]) and table.named(["arm", "action"]):
        raise BanditError(
            "it is a log of choices and their rewards, for agent.learn or evaluate. A study "
            "needs the right arm. If a column does hold that, set label_column."
        )
    columns = table.filled_columns(but=[text])
    found = [i for i in table.named(TABLE_NAMES) if i in columns and _is_packed(columns[i][0])]
    if not found:
        found = [i for i, cells in columns.items() if _repeats(cells) or _is_scores(cells[0])]
    if not found and len(table.row_numbers) < FEW_ROWS:
        found = list(columns)

    # A model that is always right has a column of one value, and leaves its rival's looking
    # like the only labels.
    verdicts = [i for i, cells in columns.items() if _are_true_or_false(cells)]
    is_one_of_several_verdicts = len(verdicts) > 1 and set(found) <= set(verdicts)
    if len(found) != 1 or is_one_of_several_verdicts:
        _refuse_a_column_per_arm(table, columns)
    return _only(table, found, "label_column")


def _refuse_a_column_per_arm(table: Table, columns: dict[int, list[Any]]) -> None:
    """Point to `reward_columns` if several of these columns could be rewards."""
    likely = [i for i, cells in columns.items() if _could_be_rewards(cells)]
    if len(likely) < 2:
        return
    top_is_data = any(as_number(str(table.top[i])) is not None for i in likely)
    if top_is_data and not table.has_header:
        names = [str(i + 1) for i in likely]
    else:
        names = [str(table.top[i]) for i in likely]
    # Quotes keep a name with a comma or a colon in one piece when the list is read as YAML.
    names = [name if re.fullmatch(r"\w[\w ./-]*", name) else repr(name) for name in names]
    raise BanditError(
        "it seems to have a column of rewards for each arm. If so, set "
        f"reward_columns=[{', '.join(names[:MOST_LISTED])}]. If one column holds the labels, "
        f"set label_column. Its columns: {_list_columns(table)}."
    )


def _only(table: Table, candidates: Collection[int], key: str) -> int:
    """The one candidate. With none or several, the user has to set `key`."""
    if len(candidates) != 1:
        content = key.partition("_")[0]
        raise BanditError(
            f"set {key} to the column of {content}s. Its columns: {_list_columns(table)}."
        )
    return next(iter(candidates))


def _list_columns(table: Table) -> str:
    """The columns by name or, if the top row seems to be data, by position."""
    top_is_data = not table.has_header and any(map(_is_sentence, table.top))
    listed = []
    for position, cell in enumerate(table.top, start=1):
        if cell:
            shown = repr(str(cell)[:40])
            listed.append(f"{position} ({shown})" if top_is_data else shown)
    return ", ".join(listed[:MOST_LISTED])


def _is_prose(cells: list[Any]) -> bool:
    """Most cells have some words, and they differ or are too long for labels."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    n_wordy = sum(_count_letters(text[:200]) > 10 for text in texts)
    mean_length = sum(map(len, texts)) / len(cells)
    unlike_labels = _mostly_differ(cells) or mean_length > 25
    return n_wordy > len(cells) / 2 and unlike_labels and not _is_packed(cells[0])


def _count_letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _mostly_differ(cells: list[Any]) -> bool:
    different_texts = {cell for cell in cells if isinstance(cell, str)}
    return len(different_texts) > len(cells) / 2


def _is_sentence(cell: Any) -> bool:
    return str(cell).count(" ") >= 2


def _repeats(cells: list[Any]) -> bool:
    """Labels come again, unlike ids, but are not all the same."""
    different = {hash(fold(str(cell))) for cell in cells}  # hashes, so as not to copy long texts
    return 2 <= len(different) <= 0.75 * len(cells)


def _is_packed(cell: Any) -> bool:
    """Whether the cell holds a list or an object."""
    return not isinstance(unpacked(cell), str)


def _is_scores(cell: Any) -> bool:
    scores = unpacked(cell)
    if not isinstance(scores, dict):
        return False
    return all(isinstance(score, int | float) for score in scores.values())


def _are_true_or_false(cells: list[Any]) -> bool:
    return all(str(cell).lower() in ("true", "false") for cell in cells)


def _could_be_rewards(cells: list[Any]) -> bool:
    """Numbers, or true and false. Whole numbers that never repeat are taken for ids."""
    if not all(isinstance(cell, str) and as_number(cell) is not None for cell in cells):
        return False
    are_ids = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 2
    return not are_ids
