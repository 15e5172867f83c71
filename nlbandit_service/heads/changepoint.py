"""Have some texts stopped belonging to their arm, and if so, which arm has them now?

Each answer is a hypothesis, as in Bayesian changepoint detection. It scores the log of its odds
against "nothing has changed": its Bayes factor, less what the hypothesis costs beforehand.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from nlbandit.protocols import Floats, Mask

NOBODY = -1  # in place of an arm, if all have failed on the texts
STRAY_RATES = (1 / 8, 2 / 3)  # the least and the most that a wrong arm hits, beside the right one


class Verdict(NamedTuple):
    """The likeliest change. It is believed if its `log_odds` are above 0."""

    log_odds: float = -math.inf
    successor: int = NOBODY
    since: int = 0  # the turn of the first decision after the change
    fall: float = 0.0  # the evidence that the old arm has failed
    rise: float = 0.0  # the evidence that the successor has not


def likeliest_change(rows: np.ndarray, is_hit: Mask, arm: int, log_priors: Floats) -> Verdict:
    """`rows` are rewards on texts that were `arm`'s, in the order of their decisions.

    `log_priors` says for each arm how likely it is beforehand to have taken over those texts.
    """
    is_own = rows["arm"] == arm
    n_hits = np.cumsum(is_own & is_hit)
    n_misses = np.cumsum(is_own & ~is_hit)
    # From here on, each array has an entry for a change just after each row.
    right_rate = (n_hits + 1) / (n_hits + n_misses + 2)
    # Where the right arm misses, the text is often another arm's, so a wrong arm hits at times too.
    wrong_rate = (1 - right_rate) / (len(log_priors) - 1)
    wrong_rate = wrong_rate.clip(*np.outer(STRAY_RATES, right_rate))
    for_a_hit = np.log(right_rate / wrong_rate)  # evidence that the arm is the right one
    for_a_miss = np.log((1 - right_rate) / (1 - wrong_rate))
    unchanged = betaln(n_hits + 1, n_misses + 1)  # the log likelihood so far, at any one rate
    falls = unchanged - unchanged[-1]
    falls += (n_hits[-1] - n_hits) * np.log(wrong_rate)
    falls += (n_misses[-1] - n_misses) * np.log1p(-wrong_rate)
    falls[np.diff(rows["turn"], append=rows["turn"][-1]) == 0] = -math.inf  # no time lies between
    last = int(falls.argmax())

    later = slice(last + 1, None)
    evidence = np.where(is_hit[later], for_a_hit[last], for_a_miss[last])
    rises = np.bincount(rows["arm"][later], evidence, minlength=len(log_priors))
    scores = rises + log_priors
    scores[arm] = -math.inf
    best = int(scores.argmax())
    # The right arm may have been unlucky. So, as in UCB1, each arm is tried again now and then.
    of_nobody = log_priors.min() - 2 * math.log1p(len(evidence))
    log_odds = falls[last] + max(scores[best], of_nobody)
    successor = best if scores[best] > of_nobody else NOBODY
    return Verdict(log_odds, successor, rows["turn"][last] + 1, falls[last], rises[best])
