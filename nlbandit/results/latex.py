"""A summary as a table for LaTeX."""

import re

import pandas as pd

from nlbandit.results.captions import Labels, typeset
from nlbandit.results.screen import number_format

_NOTE = r"""% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}.
% Averages per text, \pm half of the 95% t interval. Differences are paired, from the first row.
"""
_COSTS = {"phases": "Phases", "gradient_steps": "Gradient steps", "cpu_seconds": "CPU seconds"}


def as_latex(summary: pd.DataFrame, differences: pd.DataFrame, labels: Labels = None) -> str:
    """A row per name. `differences` holds each name's difference from the first."""
    digits = number_format(summary)

    def cell(mean: float, low: float, high: float) -> str:
        margin = max(high - mean, mean - low)  # one end may have been cut to the possible range
        numbers = [digits.format(value) for value in (mean, margin) if pd.notna(value)]
        maths = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", r" \pm ".join(numbers))
        return f"${maths}$" if maths else ""

    measured = summary.columns[2]
    differences = differences.set_index("a").reindex(summary.name)
    columns = {
        # The empty formula tells pandas that only dollar signs mark maths. It is taken off below.
        "Strategy": ["$$" + typeset(name, labels) for name in summary.name],
        "Seeds": summary.seeds,
        measured.removeprefix("avg_").capitalize(): map(
            cell, summary[measured], summary.ci_low, summary.ci_high
        ),
    }
    for key, cost in summary.filter(_COSTS).dropna(axis="columns", how="all").items():
        columns[_COSTS[str(key)]] = (
            cost.map("{:,.1f}".format, na_action="ignore").fillna("").str.removesuffix(".0")
        )
    columns["Difference"] = map(
        cell, differences.difference, differences.ci_low, differences.ci_high
    )

    style = pd.DataFrame(columns).style.hide().format_index(escape="latex", axis="columns")
    # Without the braces, the \\ that ends the row above would take a first [ or * as its own.
    style.format(lambda label: f"{{{label[2:]}}}", subset="Strategy", escape="latex-math")
    return _NOTE + style.to_latex(hrules=True, column_format="l".ljust(len(columns), "r"))
