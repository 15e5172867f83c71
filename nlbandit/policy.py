"""From beliefs to a choice, and the chance of each choice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from nlbandit.config import Config
from nlbandit.protocols import Floats, Head

Mask = NDArray[np.bool_]

_GRID = np.linspace(0, 1, 81)
_TINY = 1e-300


@dataclass(frozen=True)
class Scores:
    """The arms' scores for one text: Student-t, or fixed if `scale` is None. The highest wins."""

    centre: Floats
    scale: Floats | None = None
    dof: Floats | None = None

    def choose(self, uniforms: Floats, allowed: Mask) -> int:
        """One uniform per arm, whatever the policy, so that runs which share a seed stay paired."""
        scores = self.centre
        if self.scale is not None:
            scores = scores + self.scale * stdtrit(self.dof, uniforms.clip(min=_TINY))
        best = allowed & (scores == scores[allowed].max())
        return int(np.where(best, uniforms, -1).argmax())

    def chances(self, allowed: Mask) -> Floats:
        chances, centre = np.zeros(len(allowed)), self.centre[allowed]
        if self.scale is None or self.dof is None:
            chances[allowed] = centre == centre.max()
        else:
            chances[allowed] = _chance_of_highest(centre, self.scale[allowed], self.dof[allowed])
        return chances / chances.sum()


def score(head: Head, embeddings: Floats, config: Config) -> list[Scores]:
    """What the configured policy makes of the head's beliefs, for each row."""
    means = head.mean(embeddings)
    if config.policy == "greedy" or config.exploration_scale == 0:
        return [Scores(mean) for mean in means]
    sds, dof = head.spread(embeddings)
    sds = config.exploration_scale * sds
    if config.policy == "ucb":
        return [Scores(bound) for bound in means + sds]
    dof = np.minimum(dof, 1e9)
    return [
        Scores(mean, scale.clip(min=1e-12 * max(scale.max(), *abs(mean))), dof)
        if scale.any()
        else Scores(mean)
        for mean, scale in zip(means, sds * np.sqrt(1 - 2 / dof), strict=True)
    ]


def _chance_of_highest(centre: Floats, scale: Floats, dof: Floats) -> Floats:
    """P(arm k draws the highest score), by quadrature.

    The maximum has the distribution G = Π Fₖ. Each step of G along a grid is shared among the arms
    by their parts in the step of log G. The grid is finest where the maximum starts to have mass,
    since only there can an arm of small scale matter.
    """
    centre = centre - (centre - 3 * scale).max()
    unit = scale.min()
    low, high = (centre - 30 * scale).max(), (centre + 300 * scale).max()
    low, high = np.arcsinh(low / unit), np.arcsinh(high / unit)
    grid = unit * np.sinh(low + (high - low) * _GRID)
    log_cdf = np.log(stdtr(dof, (grid[:, None] - centre) / scale).clip(min=_TINY))  # (grid, arms)
    fine, coarse = _share_out(log_cdf), _share_out(log_cdf[::2])
    # Richardson's extrapolation, as a ratio so that no chance turns negative.
    return fine * np.cbrt((fine / coarse).clip(0.5, 2))


def _share_out(log_cdf: Floats) -> Floats:
    steps = np.diff(log_cdf, axis=0)
    shares = steps / steps.sum(axis=1, keepdims=True).clip(min=_TINY)
    return (np.diff(np.exp(log_cdf.sum(axis=1))) @ shares).clip(min=_TINY)
