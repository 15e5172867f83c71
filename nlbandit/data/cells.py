"""What one cell of a table holds. This needs none of the libraries that read files."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

# NumPy writes no commas between items: ['a' 'b'] and [1 2].
GAP_BETWEEN_ITEMS = re.compile(r"(?<=')\s+(?=')|(?<=[\d.])\s+(?=[\d.]+[\s\]])")


def as_cell(value: Any) -> Any:
    """A list or an object as it is, and anything else as text. Empty means missing."""
    if isinstance(value, dict):
        return {as_cell(key): inner for key, inner in value.items()}
    if isinstance(value, list):
        return value
    if value is None or value != value:  # only NaN differs from itself
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # spreadsheets and data frames hold the label 3 as 3.0
    return unicodedata.normalize("NFC", str(value)).replace("\r\n", "\n").strip()


def unpacked(cell: Any) -> Any:
    """The list or object that JSON, Python or NumPy wrote into a cell of text."""
    in_brackets = isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}")
    if not in_brackets:
        return cell
    with_commas = GAP_BETWEEN_ITEMS.sub(",", cell)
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
    text = re.sub(r"^(?!-?[1-9]\d{0,2},\d{3}$)(-?\d+),", r"\1.", text)
    try:
        return float(text)
    except ValueError:
        return None
