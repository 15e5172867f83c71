"""The labelled texts in a file's sheets, with a warning for whatever was guessed or left out."""

from nlbandit.config import Config
from nlbandit.data.cells import as_number, fold, unpacked
from nlbandit.data.dataset import Dataset
from nlbandit.data.readers.columns import choose_columns
from nlbandit.data.readers.joined import parts_of, split_joined
from nlbandit.data.readers.rewards import as_dataset
from nlbandit.data.readers.sheets import Sheet
from nlbandit.data.readers.table import Table, as_name
from nlbandit.errors import BanditError, warn
from nlbandit.support.inputs import MAX_TEXT, as_texts

SUMS = ["total", "totals", "grandtotal", "sum", "average", "mean"]


def labelled_texts(sheets: list[Sheet], config: Config, source: str) -> Dataset:
    """The texts and labels of the one sheet that has them, or of `train`."""
    train = [sheet for sheet in sheets if sheet.name.split(".")[-1] == "train"]
    found = {}
    problems = []
    # Largest first: if no sheet can be read, that one's problem is the one to report.
    for sheet in sorted(train or sheets, key=lambda sheet: -len(sheet.rows)):
        try:
            found[sheet.name] = _read(sheet, config, source)
        except BanditError as problem:
            problems.append(problem)
    if len(found) != 1:
        several = f"{', '.join(map(repr, found))} all hold texts and labels. Keep only one."
        raise BanditError(f"Cannot use {config.dataset}: {several if found else problems[0]}")
    [(dataset, notes)] = found.values()
    for note in notes:
        warn(f"{config.dataset}: {note}")
    as_texts(dataset.texts)  # refuses a text that is not valid Unicode
    return dataset


def _read(sheet: Sheet, config: Config, source: str) -> tuple[Dataset, list[str]]:
    """A sheet's labelled texts, and what the user should be told."""
    arms = config.reward_columns
    table = Table(sheet, [*config.text_columns, config.label_column, *arms])
    of_text, of_labels = choose_columns(table, config)
    top_is_data = not table.has_header and _top_is_data(table, [of_text[-1], of_labels[0]], config)
    rows = table.rows if top_is_data else table.below

    texts = []
    cells = {}
    for number, row in rows.items():
        pieces = [row[i] for i in of_text if row[i] != ""]
        values = [row[i] for i in of_labels]
        text = "\n".join(map(str, pieces))
        if not all(isinstance(piece, str) for piece in pieces) or len(text) > MAX_TEXT:
            raise BanditError(
                f"row {number} has no text, or one over {MAX_TEXT:,} characters long."
            )
        cell = dict(zip(arms, values, strict=True)) if arms else unpacked(values[0])
        if text and any(values) and cell:  # the text "[]" unpacks to no label
            texts.append(text)
            cells[number] = cell
    if arms and texts and as_name(texts[-1]).rstrip(":") in SUMS:
        raise BanditError(f"its last row, '{texts[-1]}', sums up the others. Delete that row.")

    notes = split_joined(cells)
    dataset = as_dataset(texts, cells, source)
    if len(texts) < len(rows):
        notes.append(
            f"left out {len(rows) - len(texts)} of {len(rows)} rows that lack a text or a label."
        )
    header_is_a_guess = not (table.has_header or top_is_data)
    n_copies = len(table.rows) - len(rows) - 1
    if header_is_a_guess and n_copies:
        notes.append(f"took its first row for a header, and left out {n_copies} equal to it.")
    text_is_known = config.text_column or of_text[0] in table.named(["text"])
    label_is_known = arms or config.label_column or of_labels[0] in table.named(["label"])
    if header_is_a_guess or not (text_is_known and label_is_known):
        names = [f"{cell!r:.42}" for cell in table.top]
        if top_is_data:
            names = [f"column {number}" for number in range(1, len(names) + 1)]
        notes.append(
            f"took the texts from {' and '.join(names[i] for i in of_text)} and the labels from "
            f"{', '.join(names[i] for i in of_labels)}: "
            f"{len(texts):,} rows, {len(dataset.arms):,} arms. "
            "If that is wrong, set text_column and label_column."
        )
    return dataset, notes


def _top_is_data(table: Table, used: list[int], config: Config) -> bool:
    """Its label comes again. Or its text is a sentence, beside a number or set by position."""
    text, label = (str(table.top[i]) for i in used)
    below = {part for cell in table.columns[used[1]] for part in parts_of(fold(str(cell)))}
    if below.issuperset(parts_of(fold(label))):
        return True
    is_sentence = text.count(" ") >= 2
    by_position = config.text_column or config.label_column  # since no name has matched
    return is_sentence and bool(by_position or as_number(label) is not None)
