"""The head's adapter. It numbers the arms, and turns samples into the head's arrays."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.errors import warn
from nlbandit.parts.answers import as_floats, finite_table, has, wrong_answer
from nlbandit.parts.building import takes
from nlbandit.parts.policy_adapter import PolicyAdapter
from nlbandit.protocols import Belief, Floats, Sample, reward_table

MOST_SD = 1e300  # a draw many times as large must still be a finite number


class HeadAdapter:
    def __init__(self, part: Any, config: Config, views: Mapping[str, int] | None) -> None:
        self.part = part
        self._wrong = partial(wrong_answer, "head", part)
        self.has_spread = has(part, "spread")
        self.has_draws = has(part, "draws")
        self.takes_implied_zeros = getattr(part, "takes_implied_zeros", True)
        self._ignores_one_right_arm = config.one_right_arm and not self.takes_implied_zeros
        self._views = {"views": views} if takes(part.reset, "views") else {}
        self._extras = [name for name in ("sample_numbers", "turns") if takes(part.update, name)]
        self.samples: list[Sample] = []
        self.tunings: list[dict[str, float]] = []
        self._latest_tuning = 0  # on how many rewards the last of those rested

    # Learning

    def reset(self, priors: Floats, arms: Sequence[str]) -> None:
        if self._ignores_one_right_arm and len(arms) > 2:
            warn("Setting one_right_arm has no effect on this head with more than two arms.")
            self._ignores_one_right_arm = False  # once is enough
        self.arms = arms
        self.samples = []
        self.n_rewards = 0
        self.tuned_at = 0  # how many rewards a self-tuning head's settings rest on
        self.settings: dict[str, float] = {}
        self.part.reset(priors, **self._views)

    def update(self, samples: Sequence[Sample]) -> None:
        rewards = reward_table(samples, self.arms)
        rows, arms = np.isfinite(rewards).nonzero()
        if len(rows):
            embeddings: Any = [samples[row].embedding for row in rows.tolist()]
            if not getattr(self.part, "keeps_embeddings", False):  # or it would hold a second copy
                embeddings = np.array(embeddings, float)
            extras = {"sample_numbers": rows, "turns": np.take(self._turns(samples), rows)}
            optional = {name: extras[name] for name in self._extras}
            self.part.update(embeddings, arms, rewards[rows, arms], **optional)
        self.samples += samples
        self.n_rewards += len(rows)

    def _turns(self, samples: Sequence[Sample]) -> Sequence[int]:
        """When each was decided, counted from 1. A plain bandit takes that to be their order."""
        first = len(self.samples) + 1
        return range(first, first + len(samples))

    # Tuning

    def tune(self) -> None:
        """Let a self-tuning head choose its settings, if it is time."""
        point = self._tuning_point()
        if point > self.tuned_at:
            self._tune_at(point)
        if point > self._latest_tuning:  # after a rebuild, it only gets its settings back
            self._latest_tuning = point
            self.tunings.append({"after": len(self.samples), **self.settings})

    def _tuning_point(self) -> int:
        """How many of the first rewards the head's settings should rest on by now."""
        if not has(self.part, "tuning_point"):
            return 0
        n_rewards = self.n_rewards
        point = self.part.tuning_point(n_rewards)
        if point not in range(n_rewards + 1):
            raise self._wrong("tuning_point", f"a whole number from 0 to {n_rewards}", point)
        return int(point)

    def _tune_at(self, point: int) -> None:
        settings = self.part.tune(point) if point else {}
        values = as_floats(list(settings.values()) if isinstance(settings, dict) else None)
        if values.ndim != 1:
            raise self._wrong("tune", "a dict of name: number", settings)
        self.settings = dict(zip(map(str, settings), values.tolist(), strict=True))
        self.tuned_at = point

    # Believing

    def means(self, embeddings: Any) -> Floats:
        """Expected rewards, (texts, arms)."""
        answer = self.part.mean(np.array(embeddings, float))
        return self._table(answer, "mean", texts=len(embeddings))

    def beliefs(
        self, embeddings: Floats, policy: PolicyAdapter, with_sd: bool = False
    ) -> list[Belief]:
        """One belief per text. Its sd is 0 unless the policy or `with_sd` wants it."""
        if not len(embeddings):
            return []
        mean = self.means(embeddings)
        sd = np.zeros_like(mean)
        dof = np.full(len(self.arms), np.inf)
        draws: list[Floats | None] = [None] * len(mean)
        wants_sd = with_sd or policy.needs_sd
        wants_draws = self.has_draws and policy.takes_draws
        if wants_draws:
            draws = [self._draws(z) for z in embeddings]
        if wants_sd and self.has_spread:
            sd, dof = self._spread(embeddings, reads_dof=policy.draws_scores and not wants_draws)
        elif wants_sd and self.has_draws:
            sd = np.array([self._draws(z).std(axis=0) for z in embeddings])
        return [Belief(mean[row], sd[row], dof, draws[row]) for row in range(len(mean))]

    def _spread(self, embeddings: Floats, reads_dof: bool) -> tuple[Floats, Floats]:
        n_arms = len(self.arms)
        answer = self.part.spread(embeddings)
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise self._wrong("spread", "a pair, sd and degrees of freedom,", answer)
        sd = self._table(answer[0], "spread", texts=len(embeddings))
        if sd.min() < 0 or sd.max() > MOST_SD:
            raise self._wrong("spread", f"an sd of at least 0 and at most {MOST_SD:g}", sd)
        dof = as_floats(answer[1] if reads_dof else np.inf)
        if dof.shape not in [(), (1,), (n_arms,)] or not (dof > 2).all():  # or t has no sd
            expected = f"degrees of freedom above 2, one number or one per arm ({n_arms}),"
            raise self._wrong("spread", expected, answer[1])
        return sd, np.broadcast_to(dof, n_arms)

    def _draws(self, embedding: Floats) -> Floats:
        return self._table(self.part.draws(embedding), "draws", samples=None)

    def _table(self, answer: Any, method: str, **rows: int | None) -> Floats:
        return finite_table(answer, "head", self.part, method, **rows, arms=len(self.arms))
