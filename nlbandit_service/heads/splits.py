"""Where in a series of rewards the mean has changed, and how clearly."""

import numpy as np
from scipy.special import entr

from nlbandit.protocols import Floats


def splits(shares: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Three numbers for each way to cut rewards from 0 to 1 into earlier and later ones.

    They are the log likelihood ratio of two means against one, and those two means.
    """
    n_before = np.arange(1, len(shares))
    n_after = n_before[::-1]
    before = shares.cumsum()[:-1] / n_before
    after = shares[::-1].cumsum()[-2::-1] / n_after
    apart = n_before * _entropy(before) + n_after * _entropy(after)
    return len(shares) * _entropy(shares.mean()) - apart, before, after


def _entropy(chance: Floats) -> Floats:
    return entr(chance) + entr(1 - chance)
