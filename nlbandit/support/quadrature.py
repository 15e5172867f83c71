"""The chance that each arm wins a Thompson draw. Choosing does not need it, but the log does."""

import numpy as np
from scipy.special import stdtr

from nlbandit.protocols import Floats

GRID = np.linspace(0, 1, 81)
TINY = 1e-300  # in place of a chance of exactly 0


def winning_chances(centre: Floats, scale: Floats, dof: Floats) -> Floats:
    """Each arm's score has a Student's t distribution, and the highest score wins."""
    if scale.any():
        least_scale = 1e-12 * max(scale.max(), abs(centre).max())  # the grid needs a width
        chances = _chance_of_highest(centre, scale.clip(min=least_scale), dof)
    else:
        chances = centre == centre.max()
    return chances / chances.sum()


def _chance_of_highest(centre: Floats, scale: Floats, dof: Floats) -> Floats:
    """P(arm k draws the highest score), by quadrature.

    The maximum has the distribution G = Π Fₖ. Each step of G along a grid is shared among the arms
    by their parts in the step of log G. The grid is finest where the maximum starts to have mass,
    since only there can an arm of small scale matter.
    """
    centre = centre - (centre - 3 * scale).max()
    unit = scale.min()
    low = np.arcsinh((centre - 30 * scale).max() / unit)
    high = np.arcsinh((centre + 300 * scale).max() / unit)
    grid = unit * np.sinh(low + (high - low) * GRID)
    log_cdf = np.log(stdtr(dof, (grid[:, None] - centre) / scale).clip(min=TINY))  # (grid, arms)
    fine = _share_out(log_cdf)
    coarse = _share_out(log_cdf[::2])
    # Richardson's extrapolation, as a ratio so that no chance turns negative.
    return fine * np.cbrt((fine / coarse).clip(0.5, 2))


def _share_out(log_cdf: Floats) -> Floats:
    steps = np.diff(log_cdf, axis=0)
    shares = steps / steps.sum(axis=1, keepdims=True).clip(min=TINY)
    steps_of_maximum = np.diff(np.exp(log_cdf.sum(axis=1)))
    return (steps_of_maximum @ shares).clip(min=TINY)
