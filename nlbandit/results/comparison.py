"""Differences between strategies, paired by their streams, with Holm's correction."""

import math
from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr

from nlbandit.errors import BanditError, suggest
from nlbandit.protocols import Floats
from nlbandit.results.measures import Measure, score
from nlbandit.results.runs import Run
from nlbandit.results.stats import are_copies, by_name, holm, interval, limits


def compare(
    runs: Iterable[Run], measure: Measure = None, baseline: str | None = None
) -> pd.DataFrame:
    """The table of `differences.csv`: a − b for each pair of names, over the streams they share.

    The difference is one of regret, or of `measure` as in `summarize`. With `baseline`, the pairs
    are only each other name against that one.
    """
    groups = by_name(runs)
    repeating = {name for name in groups if are_copies(groups[name])}
    ranges = {name: np.ptp(limits(groups[name], measure)) for name in groups}
    scores = {}  # by name, and then by what makes two runs a pair: the seed and the stream
    for name, group in groups.items():
        scores[name] = {
            (run.seed, run.info["data"]["stream"]): score(run, measure) for run in group
        }
    pairs = list(combinations(scores, 2))
    if baseline:
        if baseline not in scores:
            raise BanditError(f"No runs are named '{baseline}'.{suggest(baseline, scores)}")
        pairs = [(name, baseline) for name in scores if name != baseline]
    rows = []
    for a, b in pairs:
        shared = [stream for stream in scores[a] if stream in scores[b]]
        if repeating >= {a, b}:
            del shared[1:]
        if shared:
            gaps = np.array([scores[a][stream] - scores[b][stream] for stream in shared])
            widest = max(ranges[a], ranges[b])
            mean, low, high = np.clip(interval(gaps), -widest, widest)
            rows.append((a, b, mean, low, high, _p_value(gaps)))
    table = pd.DataFrame(rows, columns=["a", "b", "difference", "ci_low", "ci_high", "p_holm"])
    return table.assign(p_holm=holm(table.p_holm))


def _p_value(gaps: Floats) -> float:
    """The two-sided t-test of a mean gap of 0."""
    if len(gaps) < 2:
        return math.nan
    if np.allclose(gaps, gaps[0], atol=0):  # no spread, against which a gap could be judged
        return math.nan if gaps.any() else 1.0
    standard_error = gaps.std(ddof=1) / len(gaps) ** 0.5
    t = abs(gaps.mean()) / standard_error
    return float(2 * stdtr(len(gaps) - 1, -t))
