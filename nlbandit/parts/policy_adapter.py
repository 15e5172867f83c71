"""The policy's adapter. A policy gives chances, or is a kind of Thompson Sampling and draws."""

from typing import Any

import numpy as np

from nlbandit.parts.answers import as_floats, wrong_answer
from nlbandit.parts.building import takes
from nlbandit.policy import Thompson
from nlbandit.protocols import Belief, Choice, Floats
from nlbandit.support.quadrature import TINY, winning_chances

DRAWS = 2000  # draws from which the chances of an own `draw` are counted


class PolicyAdapter:
    def __init__(self, part: Any) -> None:
        self.part = part
        self.needs_sd = getattr(part, "needs_sd", True)
        self.takes_draws = takes(part.chances, "draws")
        # A subclass of Thompson with chances of its own must choose by those.
        self.draws_scores = getattr(part.chances, "__func__", None) is Thompson.chances

    def pick(self, belief: Belief, n_samples: int, uniforms: Floats) -> Choice:
        """The choice for one text, given one uniform number per arm."""
        if self.draws_scores and belief.draws is None:
            return Choice(self._draw(belief, uniforms), belief)
        chances = self.chances(belief, n_samples)
        # Each arm waits for an exponential time, at its chance as the rate. The first one wins.
        speeds = chances / -np.log(uniforms.clip(min=TINY))
        return Choice(int(speeds.argmax()), belief, chances)

    def chances(self, belief: Belief, n_samples: int) -> Floats:
        if not (self.draws_scores and belief.draws is None):
            return self._ask(belief, n_samples)
        if type(self.part).draw is Thompson.draw:
            return winning_chances(belief.mean, *self.part.student_t(belief))
        # A subclass draws in its own way, which no formula describes.
        n_arms = len(belief.mean)
        trials = np.random.default_rng(0).random((DRAWS, n_arms))
        wins = np.bincount([self._draw(belief, row) for row in trials], minlength=n_arms)
        return (wins + 1 / n_arms) / (DRAWS + 1)  # an arm that never won here may still be drawn

    def probability(self, choice: Choice, n_samples: int) -> float:
        """The chance that it had of making this choice."""
        chances = choice.chances
        if chances is None:
            chances = self.chances(choice.belief, n_samples)
        return float(chances[choice.arm])

    def _draw(self, belief: Belief, uniforms: Floats) -> int:
        arm = self.part.draw(belief, uniforms)
        if arm not in range(len(uniforms)):
            expected = f"the number of an allowed arm, from 0 to {len(uniforms) - 1},"
            raise wrong_answer("policy", self.part, "draw", expected, arm)
        return int(arm)

    def _ask(self, belief: Belief, n_samples: int) -> Floats:
        optional = {} if belief.draws is None else {"draws": belief.draws}
        answer = self.part.chances(belief.mean.copy(), belief.sd, n_samples, **optional)
        chances = as_floats(answer)
        has_shape = chances.shape == belief.mean.shape
        if has_shape and chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6:
            return chances
        expected = f"{len(belief.mean)} chances, one per allowed arm, none negative, that sum to 1,"
        raise wrong_answer("policy", self.part, "chances", expected, answer)
