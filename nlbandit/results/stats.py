"""Tables over seeds: each strategy's mean, with its 95% t interval."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from nlbandit.config import Config
from nlbandit.errors import BanditError, warn
from nlbandit.protocols import Floats
from nlbandit.results.measures import Measure, measure_name, score
from nlbandit.results.runs import Run, changes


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
    """Each name's runs. A seed counts once, as intervals assume."""
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.name, run.seed)):
        if run.name not in groups:
            groups[run.name] = [run]
            continue
        group = groups[run.name]
        difference = changes(group[0].info, run.info)
        if difference:
            raise BanditError(
                f"The runs of {run.name} are of different experiments, so they cannot be averaged: "
                f"{difference}. Give each experiment its own name, or run all seeds again."
            )
        if run.seed > group[-1].seed:
            group.append(run)
        else:
            warn(f"{run.name} has seed {run.seed} more than once. Only the first counts.")
    return groups


def are_copies(group: list[Run]) -> bool:
    """Whether the seed changed nothing, as for a greedy policy on a stream that is not shuffled."""
    is_one_stream = len({run.info["data"]["stream"] for run in group}) == 1
    return is_one_stream and all(run.steps.equals(group[0].steps) for run in group)


def distinct(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Each name's runs, of which copies count as one."""
    groups = by_name(runs)
    for name, group in groups.items():
        if len(group) > 1 and are_copies(group):
            warn(f"All seeds of {name} gave the same run, so they count as one.")
            del group[1:]
    return groups


def limits(runs: Iterable[Run], measure: Measure) -> tuple[float, float]:
    """The least and the most that the measure can be. A t interval may reach past those."""
    if measure_name(measure) != "regret":
        return -np.inf, np.inf
    regrets = np.concatenate([run.steps.regret for run in runs])
    return min(0, regrets.min()), max(1, regrets.max())


def cpu_seconds(group: list[Run]) -> float:
    return float(np.mean([run.info.get("cpu_seconds", np.nan) for run in group]))


def unmoved(group: list[Run]) -> bool:
    """Whether a phase left the embeddings as they were, apart from rounding."""
    return any(phase.get("drift", 1) < 1e-5 for run in group for phase in run.info["phases"])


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
    groups = distinct(runs)
    _warn_of_other_streams([group[0] for group in groups.values()])
    trained = [name for name, group in groups.items() if any(run.info["phases"] for run in group)]
    _warn_of_no_training(groups, trained)
    rows = []
    for name, group in groups.items():
        mean, low, high = np.clip(
            interval([score(run, measure) for run in group]), *limits(group, measure)
        )
        row = {
            "name": name,
            "seeds": len(group),
            f"avg_{measure_name(measure)}": mean,
            "ci_low": low,
            "ci_high": high,
            "seconds": np.mean([run.info["seconds"] for run in group]),
            "avg_reward": np.mean([run.avg_reward for run in group]),
        }
        if trained:
            phases = [phase for run in group for phase in run.info["phases"]]
            row["phases"] = len(phases) / len(group)
            row["gradient_steps"] = sum(len(phase["losses"]) for phase in phases) / len(group)
        rows.append(row)
    grid = pd.DataFrame([varied(group[0]) for group in groups.values()], dtype=object)
    return pd.DataFrame(rows).join(grid)


def _warn_of_other_streams(runs: list[Run]) -> None:
    streams = {}  # a name that has each
    for run in runs:
        config = _config(run)
        kind = "changed " if run.info["data"].get("edited") or config.change_at else ""
        texts = f"{len(run.steps):,} {kind}texts of split '{config.split}'"
        streams[run.info["data"].get("fingerprint"), texts] = (
            f"{run.name} on {texts} of {config.dataset}"
        )
    if len(streams) > 1:
        warn(f"Runs on different texts do not compare: {', '.join(streams.values())}.")


def _warn_of_no_training(groups: dict[str, list[Run]], trained: list[str]) -> None:
    """Without a phase a strategy is its frozen twin, and a tie between them means nothing."""
    waiting = [name for name in groups if name not in trained and _config(groups[name][0]).trains]
    if waiting:
        who = "Some strategies never" if trained else "No strategy"
        warn(
            f"{who} trained: the stream ended before the first training phase of "
            f"{', '.join(waiting)}. Use more texts, or a schedule that starts earlier."
        )
    for name in trained:
        if unmoved(groups[name]):
            warn(
                f"A training phase of {name} moved no embedding. Check that the weights which "
                "train are part of the encoder, and check learning_rate and early_stop_loss."
            )


def _config(run: Run) -> Config:
    """The run's parameters over the defaults. They are not checked: a baseline has other keys."""
    return Config.model_construct(**run.info["parameters"])
