"""How a live agent is doing, judged from its history alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from nlbandit.errors import BanditError

LEVEL = 0.003  # of each test. It is low because a report makes many.
FEWEST = 25  # decisions, for a finding about the whole agent
SHORTEST = 10  # decisions, in a stretch that is compared with another
PATIENCE = pd.Timedelta(days=3)  # a reward that has not come by then counts as missing
# Smaller differences are not worth acting on, however certain they are.
LEAST_CHANGE = 0.02
LEAST_GAP_OF_AN_ARM = 0.25
LEAST_SHORTFALL = 0.05


class Change(NamedTuple):
    p_value: float
    size: int
    before: pd.DataFrame
    after: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Health:
    trend: str  # "better", "worse" or "no clear change"
    verdict: str  # the trend, with its figures and dates
    findings: list[str]  # what needs attention

    def __repr__(self) -> str:
        lines = [f"- {finding}" for finding in self.findings] or ["Nothing needs attention."]
        return "\n".join([self.verdict, "", *lines])


def health(history: pd.DataFrame) -> Health:
    """Whether the reward is rising or falling, and what needs attention."""
    if not isinstance(history, pd.DataFrame):
        raise BanditError("health needs the table from agent.history() or load_history(folder).")
    log = history.reset_index(drop=True)
    rewarded = _rewarded(log)
    trend, figures = _trend(rewarded, LEAST_CHANGE, LEVEL)
    findings = [f"The reward has fallen. It {figures}"] if trend == "worse" else []
    findings += [*_missing(log), *_zeros(rewarded), *_sure(rewarded), *_arms(rewarded)]
    return Health(trend, f"{trend.capitalize()}. The mean reward {figures}", findings)


def _rewarded(log: pd.DataFrame) -> pd.DataFrame:
    """The decisions whose rewards are a fair sample."""
    # Where silence stands for a reward, the newest decisions have only the other kind so far.
    newest = log[log.index > log.index[log.assumed].max()]
    if newest.reward.hasnans and newest.reward.nunique() == 1:
        log = log.drop(newest.index)
    return log.dropna(subset="reward")


def _trend(rows: pd.DataFrame, least: float, level: float) -> tuple[str, str]:
    """Compare the last half, quarter, eighth and so on with the decisions just before it."""
    falls: list[Change] = []
    rises: list[Change] = []
    size = len(rows) // 2
    while size >= SHORTEST:
        before = rows[-3 * size : -size]  # not all earlier ones: the first mistakes hide a fall
        after = rows[-size:]
        gap, p_value = _compare(after, before)
        if abs(gap) > least and p_value < level:
            (rises if gap > 0 else falls).append(Change(p_value, size, before, after))
        size //= 2
    if falls and rises and rises[-1].size < falls[-1].size:
        # It fell and then rose. That is still worse, unless it is about back where it was.
        gap, p_value = _compare(rises[-1].after, falls[-1].before)
        if gap > -least or p_value > level:
            falls = []
    if not falls + rises:
        return "no clear change", f"is {_mean(rows)}."
    clearest = min(falls or rises)
    figures = f"was {_mean(clearest.before)}, and then {_mean(clearest.after)}."
    return "worse" if falls else "better", figures


def _compare(rows: pd.DataFrame, others: pd.DataFrame) -> tuple[float, float]:
    """How much higher the rows' rewards are, from -1 to 1, and the p-value of that.

    Ranks suit rewards of any scale. For rewards of 0 and 1 this is the difference of the means.
    """
    wins, p_value = mannwhitneyu(rows.reward, others.reward, method="asymptotic")
    return 2 * wins / (len(rows) * len(others)) - 1, p_value


def _missing(log: pd.DataFrame) -> Iterator[str]:
    overdue = log[log.time < log.time.max() - PATIENCE]
    rows = overdue.tail(100) if len(overdue) >= FEWEST else log
    # Silence that stands for a hit is as it should be, however common it is.
    is_missing = rows.reward.isna() | (rows.assumed & (rows.reward <= 0))
    if len(rows) >= FEWEST and is_missing.mean() > 0.85:
        yield (
            f"Rewards are missing for {is_missing.mean():.0%} of {_span(rows)}. "
            "Check that they are still being sent."
        )


def _zeros(rows: pd.DataFrame) -> Iterator[str]:
    zeros = rows[(rows.reward == 0)[::-1].cummin()[::-1]]  # the unbroken run at the end
    earlier = rows.drop(zeros.index)
    hits_expected = len(zeros) * (earlier.reward > 0).mean()
    if len(zeros) >= FEWEST and (earlier.empty or hits_expected > 10):
        yield f"The reward was 0 for all of the last {_span(zeros)}. Check what sends the rewards."


def _sure(rows: pd.DataFrame) -> Iterator[str]:
    for size in (1000, 100):  # many show a small shortfall, and few a recent one
        sure = rows[rows.sure.fillna(False)].tail(size)
        promised = sure.precision.fillna(sure.confidence)  # older logs lack the precision
        shortfall = promised - sure.reward
        if len(sure) >= FEWEST and shortfall.mean() > max(LEAST_SHORTFALL, 3 * shortfall.sem()):
            yield (
                f"Decisions marked sure should earn {_number(promised.mean())}, "
                f"but earned {_mean(sure)}. {_examples(sure)}"
            )
            return


def _arms(rows: pd.DataFrame) -> Iterator[str]:
    """Each arm is judged on the texts that it got, and on those that belonged to it."""
    groupings = {"that went to": rows.arm}
    if rows.right_arm.count():
        groupings["that belong to"] = rows.right_arm.fillna(rows.arm)
    for relation, arms in groupings.items():
        level = LEVEL / max(1, arms.nunique())
        for arm, own in rows.groupby(arms):
            subject = f"The reward for texts {relation} {arm!r}"
            # Stricter still, since an arm has several stretches, and they are short.
            trend, figures = _trend(own, LEAST_GAP_OF_AN_ARM, level / 10)
            # An arm that has improved is not held to its early rewards.
            recent = rows.tail(len(rows) // 4 if trend == "better" else max(1000, len(rows) // 2))
            is_own = recent.index.isin(own.index)
            if trend == "worse":
                yield f"{subject} has fallen. It {figures} {_examples(own)}"
            elif SHORTEST <= is_own.sum() < len(recent):
                gap, p_value = _compare(recent[~is_own], recent[is_own])
                if gap > LEAST_GAP_OF_AN_ARM and p_value < level:
                    yield (
                        f"{subject} is low. It is {_mean(recent[is_own])}, against "
                        f"{_number(recent.reward[~is_own].mean())} for the others. {_examples(own)}"
                    )


def _mean(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "not known, since no reward has come yet"
    return f"{_number(rows.reward.mean())} over {_span(rows)}"


def _span(rows: pd.DataFrame) -> str:
    count = f"{len(rows):,} decisions"
    if not rows.time.count():  # the oldest logs have no times
        return count
    return f"{count} ({rows.time.min():%Y-%m-%d} to {rows.time.max():%Y-%m-%d})"


def _number(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _examples(rows: pd.DataFrame) -> str:
    """The latest of the texts that earned least."""
    texts = rows.nsmallest(2, "reward", keep="last").text.str[:80]
    return f"For example: {' and '.join(map(repr, texts))}."
