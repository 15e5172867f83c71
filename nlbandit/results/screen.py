"""A summary as text for the screen."""

import math

import pandas as pd

NEGLIGIBLE = 1e-6  # a number this far below the largest average may be rounding error


def as_text(summary: pd.DataFrame) -> str:
    """A summary for the screen. The keys of a grid are left out, since the names show them."""
    table = summary.filter(regex="^(name|seeds|seconds|avg_.*|ci_.*|phases|gradient_steps)$")
    digits = number_format(summary).format
    formatters = {"seconds": "{:.1f}".format} | dict.fromkeys(
        ["phases", "gradient_steps"], "{:g}".format
    )
    return table.to_string(index=False, float_format=digits, formatters=formatters, na_rep="-")


def number_format(summary: pd.DataFrame) -> str:
    """One format for a summary's averages, whatever the scale of the rewards."""
    means = summary.iloc[:, 2]
    sizes = pd.concat([means, summary.ci_high - means, summary.avg_reward]).abs()
    largest = means.abs().max() or 1
    smallest = min(sizes[sizes > NEGLIGIBLE * largest], default=1)
    usual = 3 if largest >= 0.01 else 2 - math.log10(largest)  # which gives it three digits
    decimals = math.ceil(max(usual, -math.log10(2 * smallest)))  # so that none reads as 0
    return f"{{:z.{decimals}f}}" if decimals < 10 and largest < 1e9 else "{:z.3e}"
