"""The policy: Thompson Sampling, which picks an arm with its chance of being the best."""

import numpy as np
from scipy.special import stdtrit

from nlbandit.config import Config
from nlbandit.protocols import Belief, Floats
from nlbandit.support.quadrature import TINY, winning_chances

NORMAL = 1e9  # with this many degrees of freedom, Student's t is as good as normal


class Thompson:
    """Draw each arm's expected reward from its posterior, and take the highest.

    The paper draws the weights w, and scores an arm by w · z. Only that score matters, so it is
    drawn directly. It has a Student's t distribution.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.needs_sd = config.exploration_scale > 0

    def draw(self, belief: Belief, uniforms: Floats) -> int:
        """The arm whose score comes out highest, given one uniform random number per arm."""
        scale, dof = self.student_t(belief)
        t = stdtrit(dof, uniforms.clip(min=TINY))  # the inverse CDF turns a uniform into a t
        scores = belief.mean + scale * t
        highest = scores == scores.max()
        return int(np.where(highest, uniforms, -1).argmax())  # a tie goes by luck

    def student_t(self, belief: Belief) -> tuple[Floats, Floats]:
        """The scale and degrees of freedom of the t distribution that has each arm's sd."""
        dof = np.minimum(belief.dof, NORMAL)
        return self.config.exploration_scale * belief.sd * np.sqrt(1 - 2 / dof), dof

    def chances(
        self, mean: Floats, sd: Floats, n_samples: int, draws: Floats | None = None
    ) -> Floats:
        """How often each arm wins: with normal scores, or among `draws` of all arms' scores."""
        if draws is None:
            belief = Belief(mean, sd, np.full(len(mean), np.inf))
            return winning_chances(mean, *self.student_t(belief))
        if self.config.exploration_scale != 1:
            draws = mean + self.config.exploration_scale * (draws - mean)
        wins = draws == draws.max(axis=1, keepdims=True)
        return (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)
