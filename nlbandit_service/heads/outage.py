"""Notice a fault that has reported the same false reward for every decision."""

import numpy as np
from scipy.special import entr

from nlbandit_service.heads.observations import Observation

SHORTEST = 50  # equal rewards in a row
EVIDENCE = 10  # the log likelihood ratio from which an outage is believed
CHECKS = (25, 50, 100, 200)  # such a run is judged when this many rewards have followed it


def find_outage(log: list[Observation], now: int) -> slice | None:
    """A long run in which every arm earned the same, too low for what has followed it."""
    for n_since in CHECKS:
        end = now + 1 - n_since
        if end < SHORTEST or log[end].reward <= log[end - 1].reward:
            continue
        low = log[end - 1].reward
        start = end
        while start and log[start - 1].reward == low:
            start -= 1
        if end - start < SHORTEST or _came_out_of_turn(log[start:end], log[:now]):
            continue
        n_hits = sum(seen.reward > low for seen in log[end : now + 1])
        # The log likelihood ratio of a rate that has risen from 0, against one rate all along.
        if _surprise(n_hits, now + 1 - start) - _surprise(n_hits, n_since) >= EVIDENCE:
            return slice(start, end)
    return None


def _surprise(n_hits: int, n_rewards: int) -> float:
    """Minus the log likelihood of so many hits, at the rate that suits them best."""
    return n_rewards * (entr(n_hits / n_rewards) + entr(1 - n_hits / n_rewards))


def _came_out_of_turn(run: list[Observation], log: list[Observation]) -> bool:
    """Whether equal rewards were only reported in a row, with better decisions between them."""
    early, late = np.quantile([seen.turn for seen in run], [0.25, 0.75])
    better = (seen for seen in log if seen.reward > run[0].reward)
    return any(
        seen.turn >= early if seen.time < run[0].time else seen.turn <= late for seen in better
    )
