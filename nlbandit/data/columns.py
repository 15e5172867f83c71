"""Find the texts and their labels in a table as people keep it."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from nlbandit.checks import MAX_TEXT, as_texts
from nlbandit.data.rewards import Labels, as_cell, as_labels, fold, unpacked
from nlbandit.data.tables import Rows
from nlbandit.errors import BanditError

# The first of each wins outright. Another counts only if it is the only one present.
TEXT_NAMES = ("text", "message", "body", "content", "sentence", "review", "utterance", "question")
LABEL_NAMES = ("label", "category", "class", "intent", "target", "sentiment")
TABLE_NAMES = ("labels", "cats", "scores", "rewards")  # these count if they hold lists or objects
SUMS = ("total", "totals", "grandtotal", "sum", "average", "mean")
TITLE_ROWS = 50  # how far down a header may stand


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
    found, problems = {}, []
    train = [rows for rows in sheets if getattr(rows, "name", "").split(".")[-1] == "train"]
    for rows in sorted(train or sheets, key=len, reverse=True):
        try:
            table = _Table(rows, [text_column, label_column, *reward_columns])
            found[getattr(rows, "name", "")] = table.read(text_column, label_column, reward_columns)
        except BanditError as problem:
            problems.append(str(problem))
    if len(found) != 1:
        several = f"{', '.join(map(repr, found))} all hold texts and labels. Save one alone."
        raise BanditError(f"Cannot use {source}: {several if found else problems[0]}")
    [(texts, labels, notes)] = found.values()
    for note in notes:
        warnings.warn(f"{source}: {note}", stacklevel=2)
    return as_texts(texts), labels


class _Table:
    """A sheet's columns from its top row down. That row is a header or, at times, data."""

    def __init__(self, raw: Rows, given: list[str | None]) -> None:
        names = {_name(name) for name in given if name and not name.isdecimal()}
        first = getattr(raw, "first", 1)
        cells = ([as_cell(value) for value in row] for row in raw)
        rows = ((number, row) for number, row in enumerate(cells, first) if any(row))
        top = dict(islice(rows, TITLE_ROWS))
        if len(top) < 2:
            raise BanditError("it has no rows of data.")
        start = _header_row(top, names) if first else 0
        self.top, self.numbers = top[start], [start]
        self.columns = [[cell] for cell in self.top]
        for part in (top.items(), rows):
            for number, row in part:
                if number > start and row != self.top:
                    self._add(number, row)
        # A usual name that comes again in its column is a label, as "question" may be.
        usual = {*TEXT_NAMES, *LABEL_NAMES, *TABLE_NAMES}
        numbered = self.top == [str(i) for i in range(len(self.top))]  # as pandas does
        self.headed = (not first or numbered) or any(
            _name(cells[0]) in names or (_name(cells[0]) in usual and cells.count(cells[0]) == 1)
            for cells in self.columns
        )

    def _add(self, number: int, row: list[Any]) -> None:
        if any(row[len(self.top) :]):
            raise BanditError(f"row {number} has more cells than the header. Put texts in quotes.")
        self.numbers.append(number)
        for column, cell in zip(self.columns, row + [""] * len(self.top), strict=False):
            column.append(cell)

    def read(
        self, text_column: str | None, label_column: str | None, arms: Sequence[str]
    ) -> tuple[list[str], Labels, list[str]]:
        """The texts, their labels, and what the user should be told."""
        taken = [self._named("reward_columns", arm) for arm in arms]
        label = None if arms else self._named("label_column", label_column, LABEL_NAMES)
        text = self._named("text_column", text_column, TEXT_NAMES)
        if text is None:
            others = self._filled(but=[label, *taken])
            text = self._only([i for i in others if _is_prose(others[i])] or others, "text_column")
        if label is None and not arms:
            label = self._guess_label(text)
        used = [i for i in (text, label, *taken) if i is not None]
        if empty := [self.top[i] for i in used if not any(self.columns[i][1:])]:
            raise BanditError(f"column '{empty[0]}' is empty.")
        if len(set(used)) < len(used):
            raise BanditError(f"column '{self.top[max(used, key=used.count)]}' is taken twice.")

        skip = self.headed or not self._starts_with_data(used, text_column or label_column)
        texts, cells, columns = [], {}, [self.columns[i] for i in used]
        for number, cell, *rest in islice(zip(self.numbers, *columns, strict=True), skip, None):
            if not isinstance(cell, str) or len(cell) > MAX_TEXT:
                raise BanditError(f"row {number} has no text of up to {MAX_TEXT:,} characters.")
            value = dict(zip(arms, rest, strict=True)) if arms else unpacked(rest[0])
            if cell and value and any(rest):
                texts.append(cell)
                cells[number] = value
        if arms and texts and _name(texts[-1]).rstrip(":") in SUMS:
            raise BanditError(f"its last row, '{texts[-1]}', sums up the others. Delete it.")
        labels, notes, n_rows = as_labels(cells), [], len(self.numbers) - skip
        if lacking := n_rows - len(texts):
            notes.append(f"left out {lacking} of {n_rows} rows that lack a text or a label.")
        plain = (self.headed or not skip) and (text_column or _name(self.top[text]) == "text")
        if not (plain and (arms or label_column or _name(self.top[used[1]]) == "label")):
            where = [repr(self.top[i])[:42] if skip else f"column {i + 1}" for i in used]
            n_arms = len({a for row in labels for a in ([row] if isinstance(row, str) else row)})
            notes.append(
                f"took the texts from {where[0]} and the labels from {', '.join(where[1:])}: "
                f"{len(texts):,} rows, {n_arms:,} arms. text_column and label_column set them."
            )
        return texts, labels, notes

    def _named(self, key: str, given: str | None, usual: tuple[str, ...] = ()) -> int | None:
        place = int(given) if given and given.isdecimal() else 0
        placed = 1 <= place <= len(self.top)
        for names in [[_name(given)]] if given else [usual[:1], usual]:
            found = [i for i, cell in enumerate(self.top) if _name(cell) in names]
            if found and (self.headed or (given and not placed)):
                return self._only(found, key)
        if placed:
            return place - 1
        if given:
            raise BanditError(f"{key} is '{given}', but its columns are: {self._listed()}.")
        return None

    def _guess_label(self, text: int) -> int:
        names = set(map(_name, self.top))
        if "reward" in names and names & {"arm", "action"}:
            raise BanditError(
                "it is a log of choices and their rewards, for agent.learn or evaluate. A study "
                "needs the right arm. If a column does hold that, set label_column."
            )
        others = self._filled(but=[text])
        kinds = {i: type(unpacked(cells[0])) for i, cells in others.items()}
        found = [i for i in others if kinds[i] is not str and _name(self.top[i]) in TABLE_NAMES]
        found = found or [i for i in others if _repeats(others[i]) or _is_scores(others[i][0])]
        # In a handful of rows even true labels need not repeat. In more, these would be ids.
        return self._only(found or (others if len(self.numbers) <= 10 else []), "label_column")

    def _starts_with_data(self, used: list[int], position: str | None) -> bool:
        """Its label comes again or is a number, or a position says that there is no header."""
        text, (label, *later) = self.top[used[0]], self.columns[used[1]]
        again = fold(str(label)) in map(fold, set(map(str, later)))
        number = re.fullmatch(r"-?[\d.,]+", str(label))
        return again or (bool(number or position) and _is_sentence(text))

    def _filled(self, but: Collection[int | None]) -> dict[int, list[Any]]:
        columns = {i: [cell for cell in cells[1:] if cell] for i, cells in enumerate(self.columns)}
        return {i: cells for i, cells in columns.items() if cells and i not in but}

    def _only(self, candidates: Collection[int], key: str) -> int:
        if len(candidates) != 1:
            what = key.partition("_")[0]
            raise BanditError(f"set {key} to the column of {what}s. Its columns: {self._listed()}.")
        return next(iter(candidates))

    def _listed(self) -> str:
        cells = [(i, repr(str(cell)[:40])) for i, cell in enumerate(self.top, start=1) if cell]
        data = not self.headed and any(map(_is_sentence, self.top))
        return ", ".join(f"{i} ({cell})" if data else cell for i, cell in cells[:50])


def _header_row(top: dict[int, list[Any]], given: set[str]) -> int:
    """The first row that names two columns, or else the first that is as wide as the data."""
    for number, row in top.items():
        names = set(map(_name, row))
        usual = sum(not names.isdisjoint(kind) for kind in (set(TEXT_NAMES), set(LABEL_NAMES)))
        if given <= names and usual + len(given.difference(TEXT_NAMES, LABEL_NAMES)) >= 2:
            return number
    widths = {number: sum(map(bool, row)) for number, row in top.items()}
    width = Counter(widths.values()).most_common(1)[0][0]
    # pandas leaves the header of its index column empty.
    return next(n for n, row in top.items() if widths[n] + (widths[n] > 1 and not row[0]) >= width)


def _is_prose(cells: list[Any]) -> bool:
    texts = [cell for cell in cells if isinstance(cell, str)]
    wordy = sum(sum(map(str.isalpha, text[:200])) > 10 for text in texts)
    varied = len(set(texts)) > len(cells) / 2 or sum(map(len, texts)) > 25 * len(cells)
    return wordy > len(cells) / 2 and varied and isinstance(unpacked(cells[0]), str)


def _is_sentence(cell: Any) -> bool:
    return str(cell).count(" ") >= 2


def _repeats(cells: list[Any]) -> bool:
    return 2 <= len({hash(fold(str(cell))) for cell in cells}) <= 0.75 * len(cells)


def _is_scores(cell: Any) -> bool:
    scores = unpacked(cell)
    return isinstance(scores, dict) and all(isinstance(s, int | float) for s in scores.values())


def _name(cell: Any) -> str:
    return re.sub(r"[ _-]", "", fold(str(cell)[:1000]))
