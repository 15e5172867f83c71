"""How many digits a table shows, whatever the scale of the rewards."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

USUAL_DECIMALS = 3
MOST_DIGITS = 9  # on either side of the point. Longer numbers get an exponent.
NEGLIGIBLE = 1e-6  # a number this far below the largest in its column may be rounding error


def number_format(values: ArrayLike) -> str:
    """One format for a column, such as ".3f", in which only a negligible value reads as 0."""
    sizes = np.abs(np.asarray(values, dtype=float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes):
        return f".{USUAL_DECIMALS}f"
    largest = sizes.max()
    smallest = sizes[sizes > NEGLIGIBLE * largest].min()

    decimals = USUAL_DECIMALS
    if largest < 0.01:  # the usual decimals would leave it one digit at most
        three_digits = float(f"{largest:.3g}")
        decimals = 2 - math.floor(math.log10(three_digits))
    while decimals <= MOST_DIGITS and round(smallest, decimals) == 0:
        decimals += 1
    if decimals > MOST_DIGITS or largest >= 10**MOST_DIGITS:
        return ".3e"
    return f".{decimals}f"


def measured_column(summary: pd.DataFrame) -> str:
    """The column that a summary's interval belongs to, such as `avg_regret`."""
    return str(next(column for column in summary if column.startswith("avg_")))


def summary_formats(summary: pd.DataFrame) -> dict[str, str]:
    """The format of each of a summary's averages, and of its interval."""
    measured = measured_column(summary)
    half_widths = summary.ci_high - summary[measured]
    shared = number_format([*summary[measured], *half_widths])
    formats = {"avg_reward": number_format(summary.avg_reward)}
    return formats | dict.fromkeys([measured, "ci_low", "ci_high"], shared)


def summary_as_text(summary: pd.DataFrame) -> str:
    """A summary for the screen. The keys of a grid are left out, since the names show them."""
    formats = summary_formats(summary)
    columns = [column for column in summary if column in {"name", "seeds", "seconds", *formats}]
    table = summary[columns]
    if "seconds" in table:
        table = table.round({"seconds": 1}).astype({"seconds": str})
    formatters = {column: f"{{:{spec}}}".format for column, spec in formats.items()}
    widths = {column: len(column) + 1 for column in formats}
    return str(table.to_string(index=False, formatters=formatters, col_space=widths, na_rep="-"))
