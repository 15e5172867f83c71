"""From beliefs to a choice, and the chance of each choice."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats, Head, Mask, Policy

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


class Thompson:
    """Draw each arm's expected reward from its posterior, and take the highest."""

    def __init__(self, config: Config) -> None:
        self.config, self.needs_sd = config, config.exploration_scale > 0

    def student_scores(self, mean: Floats, sd: Floats, dof: Floats) -> Scores:
        dof = np.minimum(dof, 1e9)
        scale = self.config.exploration_scale * sd * np.sqrt(1 - 2 / dof)
        if not scale.any():
            return Scores(mean)
        return Scores(mean, scale.clip(min=1e-12 * max(scale.max(), abs(mean).max())), dof)

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return self.student_scores(mean, sd, np.full(len(mean), np.inf)).chances(np.isfinite(mean))


class Greedy:
    needs_sd = False  # which spares the head most of its work

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return _highest(mean)


class UCB:
    def __init__(self, config: Config) -> None:
        self.config, self.needs_sd = config, config.exploration_scale > 0

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return _highest(mean + self.config.exploration_scale * sd)


class EpsilonGreedy:
    """With chance `epsilon` any allowed arm, and otherwise the best."""

    needs_sd = False

    def __init__(self, epsilon: float = 0.05) -> None:
        if not 0 <= epsilon <= 1:
            raise BanditError(f"epsilon is a chance, from 0 to 1, not {epsilon}.")
        self.epsilon = epsilon

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        return self.epsilon / len(mean) + (1 - self.epsilon) * _highest(mean)


class SquareCB:
    """Inverse gap weighting (Foster and Rakhlin, 2020), at a rate of gamma · √(n_samples + 1)."""

    needs_sd = False

    def __init__(self, gamma: float = 100.0) -> None:
        if not 0 <= gamma < np.inf:
            raise BanditError(f"gamma must be a finite number from 0 up, not {gamma}.")
        self.gamma = gamma

    def chances(self, mean: Floats, sd: Floats, n_samples: int) -> Floats:
        chances = 1 / (len(mean) + self.gamma * (n_samples + 1) ** 0.5 * (mean.max() - mean))
        return chances + (1 - chances.sum()) * _highest(mean)


class Beliefs(NamedTuple):
    """What a head expects of one text's arms."""

    mean: Floats
    sd: Floats
    dof: Floats

    def among(self, allowed: Mask) -> "Beliefs":
        return Beliefs(*(values[allowed] for values in self))


def beliefs(head: Head, embeddings: Floats, needs_sd: bool = True) -> list[Beliefs]:
    mean = np.asarray(head.mean(embeddings), dtype=float)
    sd, dof = head.spread(embeddings) if needs_sd else (np.zeros_like(mean), np.inf)
    if not (np.isfinite(mean).all() and np.isfinite(sd).all()):
        raise BanditError(f"The head {type(head).__name__} gave NaN or infinity.")
    dof = np.broadcast_to(dof, mean.shape[-1])
    return [Beliefs(*row, dof) for row in zip(mean, np.asarray(sd), strict=True)]


def decide(
    policy: Policy, belief: Beliefs, n_samples: int, uniforms: Floats | None = None
) -> tuple[Floats, int]:
    """Each arm's chance, and the arm that these uniforms draw."""
    every = np.ones(len(belief.mean), dtype=bool)
    # A subclass may have changed the chances, so only a class's own scores stand for them.
    if "student_scores" in vars(type(policy)):
        scores: Scores = policy.student_scores(*belief)  # type: ignore[attr-defined]
        return scores.chances(every), -1 if uniforms is None else scores.choose(uniforms, every)
    chances = _checked(policy.chances(belief.mean.copy(), belief.sd, n_samples), len(every), policy)
    if uniforms is None:
        return chances, -1
    # A race of exponential clocks, each at its arm's rate: it takes one uniform per arm.
    return chances, int((chances / -np.log(uniforms.clip(min=_TINY))).argmax())


def score(head: Head, embeddings: Floats, config: Config) -> list[Scores]:
    """Each row's scores under `thompson`, `greedy` or `ucb`."""
    rows = beliefs(head, embeddings)
    if config.policy == "thompson":
        return [Thompson(config).student_scores(*row) for row in rows]
    bonus = config.exploration_scale * (config.policy == "ucb")
    return [Scores(row.mean + bonus * row.sd) for row in rows]


def _highest(values: Floats) -> Floats:
    best = values == values.max()
    return best / best.sum()


def _checked(given: Any, n_arms: int, policy: Policy) -> Floats:
    with suppress(TypeError, ValueError):
        chances = np.asarray(given, dtype=float)
        if chances.shape == (n_arms,) and chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6:
            return chances
    raise BanditError(
        f"The policy {type(policy).__name__} must give {n_arms} chances, one per allowed arm, that "
        f"are not negative and sum to 1. It gave {given!r:.200}."
    )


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
