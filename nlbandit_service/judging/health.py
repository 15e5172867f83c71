"""How a live agent is doing, judged from its history alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from nlbandit.errors import BanditError
from nlbandit_service.judging.silence import WHAT_TO_SEND, long_gap, trusted

LEVEL = 0.003  # of each test. It is low because a report makes many.
FEWEST = 25  # decisions, for a finding about the whole agent
SHORTEST = 10  # decisions, in a stretch that is compared with another
PATIENCE = pd.Timedelta(days=3)  # a reward that has not come by then counts as missing
# Smaller differences are not worth acting on, however certain they are.
LEAST_CHANGE = 0.02
LEAST_GAP = 0.25  # in one arm's reward, or in the share that is sure
LEAST_SHORTFALL = 0.05


class Change(NamedTuple):
    p_value: float
    size: int
    before: pd.DataFrame
    after: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class Health:
    trend: str  # "better", "worse" or "no clear change"
    verdict: str  # the trend, with its figures and dates
    findings: list[str]  # what needs attention
    figures: pd.DataFrame  # a row for each figure in those sentences

    def __repr__(self) -> str:
        lines = [f"- {finding}" for finding in self.findings] or ["Nothing needs attention."]
        return "\n".join([self.verdict, "", *lines])


class Figures(list[tuple[Any, ...]]):
    """It puts figures into words, and notes each for the table."""

    def mean(self, what: str, rows: pd.DataFrame, values: pd.Series | None = None) -> str:
        """The mean of these values, or else of the rows' rewards."""
        if rows.empty:
            return "not known, since no reward has come yet"
        mean = _number((rows.reward if values is None else values).mean())
        times = rows.time.dropna().agg(["min", "max"]).dropna()
        dates = " to ".join(f"{time:%Y-%m-%d}" for time in times)
        numbers = f"{rows.index[0] + 1:,} to {rows.index[-1] + 1:,}"
        self.append((what, mean, len(rows), numbers, dates))
        span = f" ({dates})" if dates else ""  # the oldest logs have no times
        return f"{mean} over {len(rows):,} decisions{span}"

    def change(self, what: str, change: Change) -> str:
        return f"was {self.mean(what, change.before)}, and then {self.mean(what, change.after)}."


def health(history: pd.DataFrame) -> Health:
    """Whether the reward is rising or falling, and what needs attention."""
    if not isinstance(history, pd.DataFrame):
        raise BanditError("health needs the table from agent.history() or load_history(folder).")
    log = history.reset_index(drop=True)
    log["guessed"] = log.get("guessed", False)
    rewarded = _rewarded(log)
    say = Figures()
    # Where hits are rare, as clicks are, losing a quarter of them matters, though the gap is small.
    hit_share = (rewarded.reward > rewarded.reward.min()).mean()
    trend, change = _trend(rewarded, LEAST_CHANGE, LEVEL)
    if not change and hit_share / 4 < LEAST_CHANGE:
        trend, change = _trend(rewarded, hit_share / 4, LEVEL / 10)
    words = say.change("Reward", change) if change else f"is {say.mean('Reward', rewarded)}."
    is_one_sided = rewarded.empty and log.reward.count() > 0
    if is_one_sided:
        words = "is not known, since only one kind of reward has been reported."
    verdict = f"{trend.capitalize()}. The mean reward {words}"
    n_waiting = int(log.reward.isna()[::-1].cummin().sum())
    if n_waiting >= FEWEST:
        verdict += f" The latest {n_waiting:,} of {len(log):,} decisions have no reward yet."

    findings = [f"The reward has fallen. It {words}"] if trend == "worse" else []
    if is_one_sided and len(log) >= FEWEST:
        findings.append(WHAT_TO_SEND)
    findings += [*_stopped(log), *_missing(log, say), *_seldom_sure(log, say)]
    for check in (_zeros, _like_chance, _sure, _arms):
        findings += check(rewarded, say)
    figures = pd.DataFrame(say, columns=["figure", "mean", "decisions", "numbers", "dates"])
    return Health(trend, verdict, findings, figures)


def _rewarded(log: pd.DataFrame) -> pd.DataFrame:
    """The decisions whose rewards are a fair sample."""
    # Where silence stands for a reward, the newest decisions have only the other kind so far.
    newest = log[log.index > log.index[log.assumed].max()]
    if newest.reward.hasnans and newest.reward.nunique() == 1:
        log = log.drop(newest.index)
    rows = log.dropna(subset="reward")
    return rows[trusted(rows.index.to_numpy(), rows.reward.to_numpy(), rows.guessed.to_numpy())]


def _trend(rows: pd.DataFrame, least: float, level: float) -> tuple[str, Change | None]:
    """Compare the last half, quarter, eighth and so on with the decisions just before it."""
    sizes = [
        len(rows) // 2**halvings for halvings in range(1, (len(rows) // SHORTEST).bit_length())
    ]

    def changes(stretches: list[tuple[pd.DataFrame, pd.DataFrame]], sign: int) -> list[Change]:
        found = []
        for before, after in stretches:
            gap, p_value = _compare(after, before)
            if sign * gap > least and p_value < level:
                found.append(Change(p_value, len(after), before, after))
        return found

    # Not with all earlier ones, since the first mistakes would hide a fall.
    latest = [(rows[-3 * size : -size], rows[-size:]) for size in sizes]
    falls = changes(latest, sign=-1)
    rises = changes(latest, sign=1)
    if not falls + rises:  # an agent learns most at its start
        rises = changes([(rows[:size], rows[size:]) for size in sizes], sign=1)
    if falls and rises and rises[-1].size < falls[-1].size:
        # It fell and then rose. That is still worse, unless it is about back where it was.
        gap, p_value = _compare(rises[-1].after, falls[-1].before)
        if gap > -least or p_value > level:
            falls = []
    if not falls + rises:
        return "no clear change", None
    return "worse" if falls else "better", min(falls or rises)


def _compare(rows: pd.DataFrame, others: pd.DataFrame) -> tuple[float, float]:
    """How much higher the rows' rewards are, from -1 to 1, and the p-value of that.

    Ranks suit rewards of any scale. For rewards of 0 and 1 this is the difference of the means.
    """
    wins, p_value = mannwhitneyu(rows.reward, others.reward, method="asymptotic")
    return 2 * wins / (len(rows) * len(others)) - 1, p_value


def _stopped(log: pd.DataFrame) -> Iterator[str]:
    """Late rewards leave a gap too, but not once the agent has guessed what silence means."""
    heard = log.index[log.reward.notna() & ~log.guessed].to_numpy()
    if log.guessed.any() and len(heard) >= SHORTEST:
        gap = len(log) - 1 - heard[-1]
        if gap > 2 * long_gap(heard[-500:]):
            yield (
                f"No reward has come for the last {gap:,} decisions, which is far longer than "
                "usual. Check that the channel that sends them is not down."
            )


def _missing(log: pd.DataFrame, say: Figures) -> Iterator[str]:
    """Silence that the agent has learned to read is as it should be, however common it is."""
    overdue = log[log.time < log.time.max() - PATIENCE]
    rows = overdue.tail(100) if len(overdue) >= FEWEST else log
    is_missing = rows.reward.isna()
    if len(rows) >= FEWEST and is_missing.mean() > 0.85:
        _, _, span = say.mean("Share without a reward", rows, is_missing).partition(" over ")
        yield (
            f"Rewards are missing for {is_missing.mean():.0%} of {span}. "
            "Check that they are still being sent."
        )


def _seldom_sure(log: pd.DataFrame, say: Figures) -> Iterator[str]:
    asked = log[log.sure.notna() & (log.precision == log.precision.ffill().tail(1).sum())]
    trend, change = _trend(asked.assign(reward=asked.sure.astype(float)), LEAST_GAP, LEVEL / 10)
    if change and trend == "worse" and change.after.reward.mean() < change.before.reward.mean() / 3:
        yield (
            f"Far fewer decisions are sure. Their share {say.change('Share sure', change)} "
            f"Texts of a new kind may have arrived. {_examples(change.after)}"
        )


def _zeros(rows: pd.DataFrame, say: Figures) -> Iterator[str]:
    zeros = rows[(rows.reward == 0)[::-1].cummin()[::-1]]  # the unbroken run at the end
    earlier = rows.drop(zeros.index)
    hits_expected = len(zeros) * (earlier.reward > 0).mean()
    if len(zeros) >= FEWEST and (earlier.empty or hits_expected > 10):
        say.mean("Latest rewards", zeros)
        yield f"The reward was 0 for all of the last {len(zeros):,} decisions. Check what sends it."


def _like_chance(rows: pd.DataFrame, say: Figures) -> Iterator[str]:
    """It earns what a guess would if one arm is right, and cannot tell its hits from its misses."""
    rows = rows.tail(len(rows) // 2)
    if set(rows.reward) != {0, 1} or rows.assumed.any():  # clicks may be rare even when it is right
        return
    n_arms = rows.allowed.map(len) if "allowed" in rows else rows.arm.nunique() + 0 * rows.reward
    guess = 1 / n_arms
    margin = 2.5 * (guess * (1 - guess)).sum() ** 0.5
    is_like_a_guess = guess.sum() >= FEWEST and abs(rows.reward.sum() - guess.sum()) < margin
    expected = rows.get("mean", guess)
    is_hopeful = expected > expected.median()
    if is_like_a_guess and is_hopeful.any():
        is_like_a_guess = _compare(rows[is_hopeful], rows[~is_hopeful])[1] > LEVEL
    if is_like_a_guess:
        yield (
            f"The agent does no better than a random choice. It earns {say.mean('Reward', rows)}, "
            f"and a guess would earn {say.mean('Reward of a guess', rows, guess)}. "
            "Check that the texts tell the arms apart, and that each reward has the right id."
        )


def _sure(rows: pd.DataFrame, say: Figures) -> Iterator[str]:
    for size in (1000, 100):  # many show a small shortfall, and few a recent one
        sure = rows[rows.sure.fillna(False)].tail(size)
        promised = sure.precision.fillna(sure.confidence)  # older logs lack the precision
        shortfall = promised - sure.reward
        if len(sure) >= FEWEST and shortfall.mean() > max(LEAST_SHORTFALL, 3 * shortfall.sem()):
            say.mean("Precision asked for", sure, promised)
            yield (
                f"Decisions marked sure should earn {_number(promised.mean())}, "
                f"but earned {say.mean('Reward when sure', sure)}. {_examples(sure)}"
            )
            return


def _arms(rows: pd.DataFrame, say: Figures) -> Iterator[str]:
    """Each arm is judged on the texts that it got, and on those that belonged to it."""
    groupings = {"that went to": rows.arm}
    if rows.right_arm.count():
        groupings["that belong to"] = rows.right_arm.fillna(rows.arm)
    for relation, arms in groupings.items():
        level = LEVEL / max(1, arms.nunique())
        for arm, own in rows.groupby(arms):
            subject = f"The reward for texts {relation} {arm!r}"
            # Stricter still, since an arm has several stretches, and they are short.
            trend, change = _trend(own, LEAST_GAP, level / 10)
            # An arm that has improved is not held to its early rewards.
            recent = rows.tail(len(rows) // 4 if trend == "better" else max(1000, len(rows) // 2))
            is_own = recent.index.isin(own.index)
            if change and trend == "worse":
                yield f"{subject} has fallen. It {say.change(subject, change)} {_examples(own)}"
            elif SHORTEST <= is_own.sum() < len(recent):
                gap, p_value = _compare(recent[~is_own], recent[is_own])
                if gap > LEAST_GAP and p_value < level:
                    yield (
                        f"{subject} is low. It is {say.mean(subject, recent[is_own])}. The others' "
                        f"is {say.mean('Reward of the others', recent[~is_own])}. {_examples(own)}"
                    )


def _number(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _examples(rows: pd.DataFrame) -> str:
    """The latest of the texts that earned least."""
    texts = rows.nsmallest(2, "reward", keep="last").text.str[:80]
    return f"For example: {' and '.join(map(repr, texts))}."
