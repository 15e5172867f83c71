"""Tables over seeds: 95% t intervals, paired differences and Holm's correction."""

import math
import re
import warnings
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from nlbandit.errors import BanditError, suggest
from nlbandit.protocols import Floats
from nlbandit.results.measures import Measure, measure_name, score
from nlbandit.results.runs import Run, changes, experiment


def interval(values: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The mean over the first axis, and its 95% t interval. One value gives no interval."""
    values = np.asarray(values, dtype=float)
    n = len(values)
    mean = values.mean(axis=0)
    half_width = np.nan
    if n > 1:
        t_quantile = stdtrit(n - 1, 0.975)
        half_width = t_quantile * values.std(axis=0, ddof=1) / n**0.5
    return mean, mean - half_width, mean + half_width


def holm(p_values: ArrayLike) -> Floats:
    """Adjust p-values so that the chance of any false finding stays under the chosen level."""
    adjusted = np.array(p_values, dtype=float)
    n_tests = np.isfinite(adjusted).sum()
    smallest_first = np.argsort(adjusted)[:n_tests]  # NaN sorts last, and is no test
    tests_left = np.arange(n_tests, 0, -1)
    adjusted[smallest_first] = np.maximum.accumulate(adjusted[smallest_first] * tests_left)
    return adjusted.clip(max=1)


def by_name(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Each name's runs. A seed counts once, or its interval would be too narrow."""
    groups: dict[str, dict[int, Run]] = {}
    for run in sorted(runs, key=lambda run: (run.name, run.seed)):
        by_seed = groups.setdefault(run.name, {})
        if run.seed in by_seed:
            message = f"{run.name} has seed {run.seed} more than once. Only the first counts."
            warnings.warn(message, stacklevel=3)
        else:
            by_seed[run.seed] = run
    return {name: list(by_seed.values()) for name, by_seed in groups.items()}


def varied(run: Run) -> dict[str, Any]:
    """The keys that a grid put in a run's name, as in `router+eps-1`, with their exact values."""
    parameters = run.info["parameters"]
    values = dict(parameters)
    for key, options in parameters.items():
        if key.endswith("_options"):
            values |= {f"{key}.{option}": value for option, value in options.items()}
    keys_in_name = re.findall(r"\+([\w.]+)-", run.name)
    return {key: values[key] for key in keys_in_name if key in values}


def summarize(runs: Iterable[Run], measure: Measure = None) -> pd.DataFrame:
    """The table of `summary.csv`: a row per name, and a further column per key of a grid.

    `measure` takes the place of regret. The third column is then `avg_<column>` for a column of
    the steps, and `avg_measure` for a function from a run to a number.
    """
    groups = by_name(runs)
    _warn_of_mixtures(groups)
    rows = []
    for name, group in groups.items():
        mean, low, high = interval([score(run, measure) for run in group])
        seconds = np.mean([run.info["seconds"] for run in group])
        reward = np.mean([run.avg_reward for run in group])
        rows.append((name, len(group), mean, low, high, seconds, reward))
    measured = f"avg_{measure_name(measure)}"
    columns = ["name", "seeds", measured, "ci_low", "ci_high", "seconds", "avg_reward"]
    summary = pd.DataFrame(rows, columns=columns)
    summary = summary.loc[:, ~summary.columns.duplicated()]  # the measure may be the reward
    grid = pd.DataFrame([varied(group[0]) for group in groups.values()], dtype=object)
    return summary.join(grid)


def _warn_of_mixtures(groups: dict[str, list[Run]]) -> None:
    # For each set of texts and each length, the first name that has it.
    texts: dict[tuple[str, str], str] = {}
    lengths: dict[int, str] = {}
    for name, group in groups.items():
        first = group[0]
        difference = max(changes(first.info, run.info) for run in group)
        if difference:
            message = f"The seeds of {name} are of different experiments: {difference}."
            warnings.warn(message, stacklevel=3)
        setup = experiment(first.info)
        where = f"{name} on split '{setup['split']}' of {setup['dataset']}"
        texts.setdefault((setup["the data"], setup["split"]), where)
        lengths.setdefault(len(first.steps), f"{name} on {len(first.steps):,} texts")
    if len(texts) > 1:
        message = f"Runs on different texts do not compare: {', '.join(texts.values())}."
        warnings.warn(message, stacklevel=3)
    elif len(lengths) > 1:
        message = f"Runs of different lengths do not compare: {', '.join(lengths.values())}."
        warnings.warn(message, stacklevel=3)


def compare(
    runs: Iterable[Run], measure: Measure = None, baseline: str | None = None
) -> pd.DataFrame:
    """The table of `differences.csv`: a − b for each pair of names, over the streams they share.

    The difference is one of regret, or of `measure` as in `summarize`. With `baseline`, the pairs
    are only each other name against that one.
    """
    scores = {}
    for name, group in by_name(runs).items():
        scores[name] = {_stream_of(run): score(run, measure) for run in group}
    pairs = list(combinations(scores, 2))
    if baseline:
        if baseline not in scores:
            raise BanditError(f"No runs are named '{baseline}'.{suggest(baseline, scores)}")
        pairs = [(name, baseline) for name in scores if name != baseline]
    rows = []
    for a, b in pairs:
        shared = [stream for stream in scores[a] if stream in scores[b]]
        if shared:
            gaps = np.array([scores[a][stream] - scores[b][stream] for stream in shared])
            mean, low, high = interval(gaps)
            rows.append((a, b, mean, low, high, _p_value(gaps)))
    table = pd.DataFrame(rows, columns=["a", "b", "difference", "ci_low", "ci_high", "p_holm"])
    return table.assign(p_holm=holm(table.p_holm))


def _stream_of(run: Run) -> tuple[int, str]:
    """Two runs are a pair if this is the same for both."""
    return run.seed, run.info["data"]["stream"]


def _p_value(gaps: Floats) -> float:
    """The two-sided t-test of a mean gap of 0."""
    if len(gaps) < 2:
        return math.nan
    standard_error = gaps.std(ddof=1) / len(gaps) ** 0.5
    if standard_error == 0:
        return 1.0 if gaps.mean() == 0 else 0.0
    t = abs(gaps.mean()) / standard_error
    return float(2 * stdtr(len(gaps) - 1, -t))
