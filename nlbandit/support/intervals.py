"""The 95% interval of a mean."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from nlbandit.protocols import Floats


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
