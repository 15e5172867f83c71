"""What figures and tables call a strategy: the user's label, which may hold maths, or its name."""

import re
from collections.abc import Mapping

from matplotlib.cbook import is_math_text
from matplotlib.mathtext import MathTextParser

from nlbandit.errors import BanditError

Labels = Mapping[str, str] | None  # what the user calls each name

# Maths by Pandoc's rule, under which prices such as "$5 to $10" are text.
_MATHS_OR_DOLLAR = re.compile(
    r"""
    (
        \$ (?!\s)                # no space follows the opening sign
        (?: \\. | [^\\$\n] )+
        (?<!\s) \$ (?!\d)        # none comes before the closing sign, and no digit after it
    )
    | \\?\$                      # any other dollar sign
    """,
    re.VERBOSE,
)


def label_of(name: str, labels: Labels) -> str:
    """A name's label. That of a grid's strategy, such as `router`, carries on to `router+eps-1`."""
    labels = labels or {}
    strategy, plus, grid_values = name.partition("+")
    return labels.get(name) or labels.get(strategy, strategy) + plus + grid_values


def typeset(name: str, labels: Labels) -> str:
    r"""The label as Matplotlib and pandas read it: each dollar sign outside maths is `\$`."""
    label = label_of(name, labels)
    if label == name:  # only a label can hold maths
        return name.replace("$", r"\$")
    escaped = _MATHS_OR_DOLLAR.sub(lambda found: found[1] or r"\$", label)
    if is_math_text(escaped):
        try:
            MathTextParser("path").parse(escaped)
        except ValueError as error:  # which points at the place of the fault
            raise BanditError(f"Cannot typeset the maths in this label:{error}") from None
    return escaped
