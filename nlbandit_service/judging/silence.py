"""What it means when a decision gets no reward.

A service that reports only hits, such as clicks, means a miss by its silence. One that reports only
misses, such as corrections, means a hit. Where both kinds are reported, silence says nothing.
One stray reward of the other kind changes nothing.

That is a guess. It may steer the choices, but `trusted` keeps a guessed hit out of every claim.
"""

import math
from collections.abc import Sequence

import numpy as np

from nlbandit.protocols import Floats, Mask
from nlbandit_service.store.database import Entry
from nlbandit_service.store.log import Log

FEWEST = 10  # real rewards of one kind, before anything is assumed
LATEST = 500  # real rewards, which show what is reported and how long to wait for it
SURPRISE = 4.6  # so many expected misses all stay away only once in 100 times
STRAY = 50  # rewards of one kind, which outweigh one of the other
DECISIVE = 0.1  # a usual lead from which an agent may well be right nearly always
TOP_RATING = 10
LONG_GAP = 10  # times the usual gap between two clicks. After that, the channel seems to be down.
SHORTEST_LONG_GAP = 30  # decisions
SHORT_GAP = 12  # decisions between real rewards, up to which the head learns from every guess
WHAT_TO_SEND = (
    "The rewards that were reported are all of one kind, so they cannot say how often the agent is "
    "right. Send the true reward of a random share of all decisions. Or, if you know what silence "
    "means, say so with observe_overdue."
)
UNANSWERED = "pending AND reward IS NULL"


def patience(delays: Sequence[int]) -> int:
    """For how many further decisions to wait: clearly longer than rewards have taken so far."""
    return int(2 * np.quantile(delays or [0], 0.95)) + 5


def long_gap(keys: Floats) -> float:
    """The most decisions that may lie between two with a reward, going by these earlier ones."""
    return max(LONG_GAP * _usual_gap(keys), SHORTEST_LONG_GAP)


def trusted(keys: Floats, rewards: Floats, is_guessed: Mask) -> Mask:
    """Which of some decisions' rewards may back a claim. `keys` count all decisions.

    A guessed miss may, since it can only understate the agent. None may if they are all of one
    kind while other decisions got none, because the other kind could then be as common.
    """
    heard = rewards[~is_guessed]
    if not len(heard):
        return np.zeros(len(rewards), bool)
    usual = np.quantile(heard, 0.5, method="nearest")
    counts = ~is_guessed | (rewards < usual)
    n_silent = np.ptp(keys[counts]) + 1 - counts.sum()
    n_other_kind = np.sum(rewards[counts] != usual)
    n_strays = 1 + len(heard) / STRAY
    return counts & (n_other_kind > n_strays or n_silent <= n_strays)


def withdraw_if_refuted(log: Log) -> None:
    """Take back what was assumed, if silence now means something else or nothing."""
    if "silence" not in log.state:
        return
    heard = _heard(log)
    if log.state["silence"] != _meaning(log, heard):
        since = heard[-1, 0] if len(heard) == LATEST else 0  # of earlier times they say nothing
        for entry in log.entries("assumed = 'silence' AND key >= ?", since):
            log.withdraw(entry)
        log.set(silence=None)


def silent_decisions(log: Log) -> tuple[float, list[Entry], int]:
    """The reward to assume, and the decisions that have now waited too long for a real one.

    The last number says of how many decisions one is to be learned from.
    """
    overdue = f"{UNANSWERED} AND key BETWEEN ? AND ?"
    longest_ago = log.state["decided"] - patience([])
    if not log.database.run(f"SELECT 1 FROM entries WHERE {overdue} LIMIT 1", 0, longest_ago):
        return 0, [], 1
    heard = _heard(log)
    reward = _meaning(log, heard)
    if reward is None:
        return 0, [], 1
    keys = heard[::-1, 0]
    last = log.state["decided"] - patience(heard[:, 2].tolist())
    edges = [keys[0] if len(heard) == LATEST else 0, *keys[keys < last], last]
    # A long gap between clicks is no run of misses. Between corrections, it is a run of hits.
    is_long = (np.diff(edges) > long_gap(keys)) & (reward < np.median(heard[:, 1]))
    if is_long[-1]:
        for entry in log.entries("assumed = 'silence' AND key > ?", edges[-2]):
            log.withdraw(entry)
    entries = []
    start = edges[0]
    for gap in np.flatnonzero(is_long):
        entries += log.entries(overdue, start, edges[gap])
        start = edges[gap + 1] + 1
    entries += log.entries(overdue, start, last)
    if entries:
        log.set(silence=reward)
    # The rarer real rewards are, the less silence says, and the sooner guesses would drown them.
    stride = math.ceil((_usual_gap(keys) / SHORT_GAP) ** 2)
    return reward, entries, stride


def _usual_gap(keys: Floats) -> float:
    return float(np.quantile(np.diff(keys), 0.75))


def _heard(log: Log) -> Floats:
    """The key, reward, delay and lead of the decisions with real rewards, the latest first."""
    rows = log.database.run(
        "SELECT key, reward, delay, ifnull(lead, 0) FROM entries "
        "WHERE assumed IS NULL AND reward IS NOT NULL AND delay IS NOT NULL "
        f"ORDER BY key DESC LIMIT {LATEST}"
    )
    return np.array(rows, float)


def _meaning(log: Log, heard: Floats) -> float | None:
    """The reward that silence stands for, or None if it says nothing."""
    if len(heard) < FEWEST:
        return None
    rewards = heard[:, 1]
    low, high = np.quantile(rewards, [0.05, 0.95], method="nearest")
    if low < high and (
        high <= 1 or (high <= TOP_RATING and low.is_integer() and high.is_integer())
    ):
        return None  # these are scores or ratings, and the low ones are the misses
    bad, good = log.state["scale"]
    if bad > 0 and not (low == high and good in (5, TOP_RATING)):
        bad = 0  # these are amounts, as of purchases, and each is a hit
    bar = (bad + good) / 2 if bad else 0
    n_hits = int(np.sum(rewards > bar))
    n_strays, n_usual = sorted([n_hits, len(rewards) - n_hits])
    are_hits = n_hits == n_usual

    if "silence" in log.state:
        is_one_kind = n_strays <= 1 + n_usual / STRAY
    else:
        needed = SURPRISE / _miss_share(log, heard) if are_hits else 0
        is_one_kind = n_strays <= 1 and n_usual >= max(needed, FEWEST) + STRAY * n_strays
    if not is_one_kind:
        return None
    return float(bad if are_hits else good)


def _miss_share(log: Log, heard: Floats) -> float:
    """The share of misses that we could expect to hear, if the rewards were spot checks."""
    were_right = [trial[-1] for trial in log.state.get("trials", [])]
    if len(were_right) >= 2 * FEWEST:
        return max(1 - np.mean(were_right), 0.01)
    bad, good = log.state["scale"]
    if np.median(heard[:, 3]) < DECISIVE * (good - bad):
        return 0.5
    # It has no record, but is sure of its choices. Assuming costs more, the fewer are answered.
    answered = len(heard) / (log.state["decided"] - heard[-1, 0] + 1)
    return max(answered**2, 0.04)
