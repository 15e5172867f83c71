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

from nlbandit.protocols import Floats
from nlbandit.results.runs import Run, changes, experiment


def interval(values: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The mean over the first axis, and its 95% t interval. One value gives no interval."""
    values = np.asarray(values, dtype=float)
    mean, n = values.mean(axis=0), len(values)
    half = stdtrit(n - 1, 0.975) * values.std(axis=0, ddof=1) / n**0.5 if n > 1 else np.nan
    return mean, mean - half, mean + half


def holm(p_values: ArrayLike) -> Floats:
    """Adjust p-values so that the chance of any false finding stays under the chosen level."""
    adjusted = np.array(p_values, dtype=float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]  # NaN sorts last, and is no test
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def by_name(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Each name's runs. A seed counts once, or its interval would be too narrow."""
    groups: dict[str, dict[int, Run]] = {}
    for run in sorted(runs, key=lambda run: (run.name, run.seed)):
        if run.seed in groups.setdefault(run.name, {}):
            message = f"{run.name} has seed {run.seed} more than once. Only the first counts."
            warnings.warn(message, stacklevel=3)
        groups[run.name].setdefault(run.seed, run)
    return {name: list(group.values()) for name, group in groups.items()}


def varied(run: Run) -> dict[str, Any]:
    """The keys that a grid put in a run's name, as in `router+eps-1`, with their exact values."""
    values = dict(run.info["parameters"])
    for key in [key for key in values if key.endswith("_options")]:
        values |= {f"{key}.{option}": value for option, value in values[key].items()}
    return {key: values[key] for key in re.findall(r"\+([\w.]+)-", run.name) if key in values}


def summarize(runs: Iterable[Run]) -> pd.DataFrame:
    """The table of `summary.csv`: a row per name, and a further column per key of a grid."""
    groups = by_name(runs)
    _warn_of_mixtures(groups)
    rows = [
        (
            name,
            len(group),
            *interval([run.avg_regret for run in group]),
            np.mean([run.info["seconds"] for run in group]),
            np.mean([run.avg_reward for run in group]),
        )
        for name, group in groups.items()
    ]
    columns = ["name", "seeds", "avg_regret", "ci_low", "ci_high", "seconds", "avg_reward"]
    grid = pd.DataFrame([varied(group[0]) for group in groups.values()], dtype=object)
    return pd.DataFrame(rows, columns=columns).join(grid)


def _warn_of_mixtures(groups: dict[str, list[Run]]) -> None:
    texts: dict[tuple[str, str], str] = {}
    for name, group in groups.items():
        if why := max(changes(group[0].info, run.info) for run in group):
            warnings.warn(f"The seeds of {name} are of different experiments: {why}.", stacklevel=3)
        was = experiment(group[0].info)
        where = f"{name} on split '{was['split']}' of {was['dataset']}"
        texts.setdefault((was["the data"], was["split"]), where)
    if len(texts) > 1:
        message = f"Runs on different texts do not compare: {', '.join(texts.values())}."
        warnings.warn(message, stacklevel=3)


def compare(runs: Iterable[Run]) -> pd.DataFrame:
    """The table of `differences.csv`: a − b for each pair of names, over the streams they share."""
    regrets = {
        name: {(run.seed, run.info["data"]["stream"]): run.avg_regret for run in group}
        for name, group in by_name(runs).items()
    }
    rows = []
    for a, b in combinations(regrets, 2):
        gaps = [regret - regrets[b][key] for key, regret in regrets[a].items() if key in regrets[b]]
        if gaps:
            rows.append((a, b, *interval(gaps), _p_value(np.array(gaps))))
    table = pd.DataFrame(rows, columns=["a", "b", "difference", "ci_low", "ci_high", "p_holm"])
    return table.assign(p_holm=holm(table.p_holm))


def _p_value(gaps: Floats) -> float:
    if len(gaps) < 2:
        return math.nan
    error = gaps.std(ddof=1) / len(gaps) ** 0.5
    if error == 0:
        return float(gaps.mean() == 0)
    return float(2 * stdtr(len(gaps) - 1, -abs(gaps.mean()) / error))
