"""Thompson Sampling, and how any policy's beliefs become a choice."""

from typing import NamedTuple, TypeGuard

import numpy as np
from scipy.special import stdtrit

from nlbandit.config import Config
from nlbandit.config.own_parts import as_floats, wrong_answer
from nlbandit.protocols import Belief, Floats, Policy
from nlbandit.variants.quadrature import winning_chances

TINY = 1e-300  # in place of a uniform of exactly 0
NORMAL = 1e9  # with this many degrees of freedom, Student's t is as good as normal


class Thompson:
    """Draw each arm's expected reward from its posterior, and take the highest."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.needs_sd = config.exploration_scale > 0

    @property
    def chooses_by_draw(self) -> bool:
        """False for a subclass with chances of its own, which must choose by those."""
        return getattr(self.chances, "__func__", None) is Thompson.chances

    def draw(self, belief: Belief, uniforms: Floats) -> int:
        """The arm whose score comes out highest, given one uniform number per arm."""
        scale, dof = self.student_t(belief)
        scores = belief.mean + scale * stdtrit(dof, uniforms.clip(min=TINY))  # the inverse CDF
        highest = scores == scores.max()
        return int(np.where(highest, uniforms, -1).argmax())  # a tie goes by luck

    def student_t(self, belief: Belief) -> tuple[Floats, Floats]:
        """The scale and degrees of freedom of the t distribution that has each arm's sd."""
        dof = np.minimum(belief.dof, NORMAL)
        return self.config.exploration_scale * belief.sd * np.sqrt(1 - 2 / dof), dof

    def chances(
        self, mean: Floats, sd: Floats, n_samples: int, draws: Floats | None = None
    ) -> Floats:
        """How often each arm wins: among a head's own `draws`, or else with normal scores."""
        if draws is None:
            belief = Belief(mean, sd, np.full(len(mean), np.inf))
            return winning_chances(mean, *self.student_t(belief))
        if self.config.exploration_scale != 1:
            draws = mean + self.config.exploration_scale * (draws - mean)
        wins = draws == draws.max(axis=1, keepdims=True)
        return (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)


class Choice(NamedTuple):
    arm: int
    chances: Floats | None  # each arm's. Thompson Sampling chooses without working them out.


def pick(policy: Policy, belief: Belief, n_samples: int, uniforms: Floats) -> Choice:
    """The policy's choice for one text, given one uniform number per arm."""
    if draws_scores(policy, belief):
        return Choice(checked_draw(policy, belief, uniforms), None)
    chances = checked_chances(policy, belief, n_samples)
    # Each arm waits for an exponential time, at its chance as the rate. The first to finish wins.
    speeds = chances / -np.log(uniforms.clip(min=TINY))
    return Choice(int(speeds.argmax()), chances)


def draws_scores(policy: Policy, belief: Belief) -> TypeGuard[Thompson]:
    return isinstance(policy, Thompson) and policy.chooses_by_draw and belief.draws is None


def checked_draw(policy: Thompson, belief: Belief, uniforms: Floats) -> int:
    arm = policy.draw(belief, uniforms)
    if arm not in range(len(uniforms)):
        expected = f"the number of an allowed arm, from 0 to {len(uniforms) - 1},"
        raise wrong_answer("policy", policy, "draw", expected, arm)
    return int(arm)


def checked_chances(policy: Policy, belief: Belief, n_samples: int) -> Floats:
    optional = {} if belief.draws is None else {"draws": belief.draws}
    answer = policy.chances(belief.mean.copy(), belief.sd, n_samples, **optional)
    chances = as_floats(answer)
    if chances.shape == belief.mean.shape and chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6:
        return chances
    expected = f"{len(belief.mean)} chances, one per allowed arm, none negative, that sum to 1,"
    raise wrong_answer("policy", policy, "chances", expected, answer)
