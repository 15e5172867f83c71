"""What a run is scored by: its regret, another column of its steps, or a function of it."""

import numbers
from collections.abc import Callable

import numpy as np
import pandas as pd

from nlbandit.errors import BanditError, suggest
from nlbandit.results.runs import Run

# A column of the steps, which stands for its mean, or a function of a run. None means regret.
Measure = str | Callable[[Run], float] | None


def measure_name(measure: Measure) -> str:
    """What tables and figures call the measure."""
    if measure is None:
        return "regret"
    return measure if isinstance(measure, str) else "measure"


def score(run: Run, measure: Measure) -> float:
    if isinstance(measure, str | None):
        return float(per_step(run, measure_name(measure)).mean())
    if not callable(measure):
        raise BanditError(f"A measure is a column's name or a function of a run, not {measure!r}.")
    value = measure(run)
    if not isinstance(value, numbers.Real | np.bool_):
        raise BanditError(
            f"A measure must return one number, but for {run.name}, seed {run.seed}, "
            f"it returned a {type(value).__name__}."
        )
    return float(value)


def per_step(run: Run, column: str) -> pd.Series:
    """A column of the run's steps as floats. A step without a value has NaN."""
    if column not in run.steps:
        raise BanditError(
            f"{run.name}, seed {run.seed}, has no column '{column}'.{suggest(column, run.steps)} "
            f"It has {', '.join(run.steps)}. Baselines and older runs record fewer columns."
        )
    values = pd.to_numeric(run.steps[column], errors="coerce").astype(float)
    if column == "arm" or values.isna().all():  # arms are names, even those that look like numbers
        raise BanditError(f"{run.name}, seed {run.seed}, has no numbers in the column '{column}'.")
    return values
