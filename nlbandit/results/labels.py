r"""What figures and tables call a strategy: the user's label, which may hold maths, or its name.

A label here is written as Matplotlib reads it: maths stands between two `$`, and every other
dollar sign is `\$`. `label_of` turns what the user typed, and what the data holds, into that form.
"""

import re
import textwrap
from collections.abc import Mapping

from matplotlib.mathtext import MathTextParser

from nlbandit.errors import BanditError

Labels = Mapping[str, str] | None  # what the user calls each name

# Pandoc's rule, by which prices such as "$5 to $10" are no maths.
_MATHS = re.compile(
    r"""
    (?<!\\) \$ (?!\s)            # no space follows the opening sign
    ((?: \\. | [^\\$\n] )+)
    (?<!\s) \$ (?!\d)            # none comes before the closing sign, and no digit after it
    """,
    re.VERBOSE,
)
_UNCLOSED_MATHS = re.compile(r"(?<!\\)\$\s*\\[a-zA-Z]")  # a dollar sign, and then a command


def label_of(name: str, labels: Labels) -> str:
    """A name's label. That of a grid's strategy, such as `router`, carries on to `router+eps-1`."""
    labels = labels or {}
    labelled = [start for start in labels if name == start or name.startswith(f"{start}+")]
    if not labelled:
        return _as_text(name)
    start = max(labelled, key=len)
    if labels[start] == start:  # the name was chosen, but given no label
        return _as_text(name)
    return _read(labels[start]) + _as_text(name.removeprefix(start))


def pieces(label: str) -> list[tuple[str, bool]]:
    """The label's stretches of text and of maths, each with whether it is maths."""
    found = []
    for place, piece in enumerate(_MATHS.split(label)):
        is_maths = place % 2 == 1
        found.append((piece if is_maths else piece.replace(r"\$", "$"), is_maths))
    return found


def wrap(label: str, width: int) -> str:
    """The label on several lines. A break within maths, or within `\\$`, would spoil it."""
    unbreakable = re.compile(rf"{_MATHS.pattern} | \\\$ | \0", re.VERBOSE)
    set_aside = (match[0] for match in unbreakable.finditer(label))
    wrapped = textwrap.fill(unbreakable.sub("\0", label), width)
    return re.sub("\0", lambda _: next(set_aside), wrapped)


def _as_text(text: str) -> str:
    return text.replace("$", r"\$")


def _read(typed: str) -> str:
    """A label as the user typed it, with its maths checked."""
    if _UNCLOSED_MATHS.search(_MATHS.sub("", typed)):
        raise BanditError(
            f"The maths in the label '{typed}' is not closed. Put a $ right before it and "
            "right after it, with no digit after the second."
        )
    label = ""
    for piece, is_maths in pieces(typed):
        if is_maths:
            _check(piece, typed)
            label += f"${piece}$"
        else:
            label += _as_text(piece)
    return label


def _check(maths: str, typed: str) -> None:
    try:
        MathTextParser("path").parse(f"${maths}$")
    except ValueError as error:
        # The message draws the place of the fault, and ends "ParseException: <reason> (at char".
        last_line = str(error).strip().splitlines()[-1]
        reason = re.sub(r"^\w+: |(, found .*)?\s*\(at char.*", "", last_line)
        raise BanditError(
            f"Cannot typeset ${maths}$ in the label '{typed}': {reason}. "
            r"For a plain dollar sign, write \$."
        ) from None
