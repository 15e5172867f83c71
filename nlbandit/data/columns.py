"""Find the texts and their labels in a table as people keep it."""

import re
import unicodedata
import warnings
from collections import Counter
from typing import Any

import pandas as pd

from nlbandit.checks import MAX_ARMS, as_texts
from nlbandit.data.tables import Rows
from nlbandit.errors import BanditError

# The first of each wins outright. Another counts only if it is the only one present.
TEXT_NAMES = ("text", "message", "body", "content", "sentence", "review", "utterance", "question")
LABEL_NAMES = ("label", "category", "class", "intent", "target", "sentiment")
TITLE_ROWS = 50  # how far down a header may stand


def labelled_texts(
    sheets: list[Rows], source: str, text_column: str | None, label_column: str | None
) -> tuple[list[str], list[str]]:
    """The texts and labels of the one sheet that has them, in its order."""
    tables, problems = [], []
    for rows in sorted(sheets, key=len, reverse=True):
        try:
            tables.append(_two_columns(rows, text_column, label_column))
        except BanditError as problem:
            problems.append(problem)
    if len(tables) != 1:
        cause = "several sheets hold texts and labels. Save one alone." if tables else problems[0]
        raise BanditError(f"Cannot use {source}: {cause}")
    pairs = [(text, label) for text, label in tables[0] if text and label]
    if lacking := len(tables[0]) - len(pairs):
        message = (
            f"{source}: left out {lacking} of {len(tables[0])} rows that lack a text or a label."
        )
        warnings.warn(message, stacklevel=2)

    spelling: dict[str, str] = {}  # a label's commonest spelling stands for its others
    for label, _ in Counter(label for _, label in pairs).most_common():
        spelling.setdefault(_key(label), " ".join(label.split()))
    if not 2 <= len(spelling) <= MAX_ARMS:
        raise BanditError(
            f"Cannot use {source}: it has {len(spelling):,} different labels, and a study takes "
            f"2 to {MAX_ARMS:,}. Is label_column right?"
        )
    return as_texts(text for text, _ in pairs), [spelling[_key(label)] for _, label in pairs]


def _two_columns(
    raw: Rows, text_column: str | None, label_column: str | None
) -> list[tuple[str, str]]:
    cells = ([_cell(value) for value in row] for row in raw)
    rows = {number: row for number, row in enumerate(cells, start=1) if any(row)}
    if len(rows) < 2:
        raise BanditError("it has no rows of data.")
    start = _header_row(rows, text_column, label_column)
    header = rows[start]
    rows = {number: row for number, row in rows.items() if number > start and row != header}
    for number, row in rows.items():
        if any(row[len(header) :]):
            raise BanditError(f"row {number} has more cells than the header. Put texts in quotes.")
    filled = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    columns = {i: [row[i] for row in filled if row[i]] for i in range(len(header))}
    columns = {i: values for i, values in columns.items() if values}

    text = _by_name(header, "text_column", text_column, TEXT_NAMES)
    label = _by_name(header, "label_column", label_column, LABEL_NAMES)
    named = text is not None or label is not None
    if text is None:
        others = {i: values for i, values in columns.items() if i != label}
        text = _only([i for i in others if _is_prose(others[i])] or others, header, "text_column")
    if label is None:
        others = {i: values for i, values in columns.items() if i != text}
        repeating = [i for i in others if _repeats(others[i])]
        # In a handful of rows even true labels need not repeat. In more, these would be ids.
        label = _only(repeating or (others if len(rows) < 10 else []), header, "label_column")
    if empty := [header[i] for i in (text, label) if i not in columns]:
        raise BanditError(f"column '{empty[0]}' is empty.")
    if text == label:
        raise BanditError(f"column '{header[text]}' cannot hold both the texts and the labels.")
    if not named and header[label] in columns[label]:  # the first row is data: there is no header
        filled.insert(0, header)
    return [(row[text], row[label]) for row in filled]


def _header_row(rows: dict[int, list[str]], *given: str | None) -> int:
    """The first row that names both columns, or else the first that is as wide as the data."""
    top = dict(list(rows.items())[:TITLE_ROWS])
    wanted = [
        {_column_key(name)} if name else set(usual)
        for name, usual in zip(given, (TEXT_NAMES, LABEL_NAMES), strict=True)
    ]
    for number, row in top.items():
        if all(names & {_column_key(cell) for cell in row} for names in wanted):
            return number
    widths = {number: sum(map(bool, row)) for number, row in top.items()}
    usual = Counter(widths.values()).most_common(1)[0][0]
    # pandas leaves the header of its index column empty.
    return next(n for n, row in top.items() if widths[n] + (widths[n] > 1 and not row[0]) >= usual)


def _by_name(header: list[str], key: str, given: str | None, usual: tuple[str, ...]) -> int | None:
    for names in [[_column_key(given)]] if given else [usual[:1], usual]:
        if found := [i for i, name in enumerate(header) if _column_key(name) in names]:
            return _only(found, header, key)
    if given:
        raise BanditError(f"{key} is '{given}', but its columns are: {_listed(header)}.")
    return None


def _only(candidates: Any, header: list[str], key: str) -> int:
    if len(candidates) != 1:
        what = key.removesuffix("_column")
        raise BanditError(f"set {key} to the column of {what}s. Its columns: {_listed(header)}.")
    return int(next(iter(candidates)))


def _is_prose(values: list[str]) -> bool:
    wordy = [value for value in values if sum(map(str.isalpha, value[:200])) > 10]
    varied = len(set(values)) > len(values) / 2 or sum(map(len, values)) > 25 * len(values)
    return len(wordy) > len(values) / 2 and varied


def _repeats(values: list[str]) -> bool:
    return 2 <= len({_key(value) for value in values}) <= 0.75 * len(values)


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        if pd.isna(value) is True:
            return ""
        # Spreadsheets and data frames hold the label 3 as 3.0.
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", value).replace("\r\n", "\n").strip()


def _key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _column_key(name: str) -> str:
    return re.sub(r"[ _-]", "", _key(name))


def _listed(header: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in header if name)
