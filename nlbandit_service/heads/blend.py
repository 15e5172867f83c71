"""The head of the preset `auto`: a member per view of the texts, weighted by its own rewards."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.special import expit, logsumexp, softmax

from nlbandit.config import Config
from nlbandit.head import one_thread
from nlbandit.protocols import Floats, Ints
from nlbandit_service.heads.blend_member import Member, WordsMember
from nlbandit_service.heads.change import Changes
from nlbandit_service.heads.changepoint import NOBODY
from nlbandit_service.heads.extremes import Extremes
from nlbandit_service.heads.observations import (
    Evidence,
    Observation,
    landmark,
    record,
    tuning_point,
    window,
)

RIVALS = 5  # the best other arms, against which an arm's score is measured


class BlendHead:
    """An arm's mean is a weighted mean of the members'. Its sd is the most trusted encoder's.

    Like its members' beliefs, the weights depend on the log alone. With `follow_change`, an arm's
    earlier rewards count for another once that has taken over their texts.
    """

    takes_implied_zeros = False
    keeps_embeddings = True
    tuning_point = staticmethod(tuning_point)

    def __init__(self, config: Config, follow_change: bool = False) -> None:
        self.config = config
        self.follow_change = follow_change

    def reset(self, priors: Floats, views: Mapping[str, int] | None = None) -> None:
        """`views` names the embedding's parts, and gives their widths. Without it there is one."""
        self.log: list[Observation] = []
        self.members: list[Member] = []
        views = views or {"main": priors.shape[1]}
        start = 0
        for name, width in views.items():
            member = WordsMember(self.config) if name == "words" else Member(self.config)
            member.reset(priors[:, start : start + width], start)
            member.log = self.log
            member.view = name
            member.weight = 1 / len(views)
            self.members.append(member)
            start += width
        self.n_arms = len(priors)
        self.first = self.members[0]
        self.extremes = Extremes(self.n_arms, self.first.fence)
        self.changes = Changes(self.log, self.n_arms) if self.follow_change else None
        self._tuned_on: object = None

    def update(
        self,
        embeddings: Floats,
        arms: Ints,
        rewards: Floats,
        sample_numbers: Ints | None = None,
        turns: Ints | None = None,
    ) -> None:
        self.extremes.add(arms, rewards)
        start = len(self.log)
        for seen in record(self.log, embeddings, arms, rewards, sample_numbers, turns):
            for member in self.members:
                member.add(seen)
        if self.changes and self.changes.follow(start):
            self._refit(touched=set())

    def revise(self, time: int, reward: float | None) -> None:
        """Change one reward, or with None take it out. Only the arms concerned are refitted."""
        seen = self.log[time]
        if reward is None:
            del self.log[time]
            for later in self.log[time:]:
                later.time -= 1
            # Under `half_life`, the other arms' rewards have grown closer in time.
            self._pool_anew(set(range(self.n_arms)) if self.config.half_life else {seen.owner})
        else:
            seen.reward = reward
        if self.changes:
            self.changes.follow(time)
        self._refit(touched={seen.owner})
        self._count_extremes()

    def mean(self, embeddings: Floats) -> Floats:
        weighted = [
            member.weight * member.mean(embeddings[:, member.columns]) for member in self.members
        ]
        # A rare extreme says little about its own text, so it counts for all of the arm's texts.
        return np.sum(weighted, axis=0) + self.extremes.recurring() / self.first.counts.clip(min=1)

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        # To the words nearly every text is new, so they cannot say where to explore.
        leader = max(self.members, key=lambda member: (member.view != "words", member.weight))
        return leader.spread(embeddings[:, leader.columns])

    def tune(self, n_rewards: int) -> dict[str, float]:
        """Returns the first member's settings, the members' weights, and the arms' rivalry."""
        observations = window(self.log, landmark(self.log, n_rewards))
        if self.changes:  # without the rewards that were known by then to be false
            was_false = self.changes.was_false
            observations = [seen for seen in observations if not was_false(seen.time, n_rewards)]
        basis = n_rewards, [(seen, seen.reward) for seen in observations]
        if basis != self._tuned_on:  # most revisions concern a reward that the tuning did not read
            self._settings = self._tune_on(Evidence.of(observations), n_rewards)
            self._tuned_on = basis
        return self._settings

    def _tune_on(self, whole: Evidence, n_rewards: int) -> dict[str, float]:
        by_member = {
            member: whole._replace(z=whole.z[:, member.columns].copy()) for member in self.members
        }
        with one_thread():
            settings = [member.tune_on(seen, n_rewards) for member, seen in by_member.items()]
            held_out = np.array([member.held_out(seen) for member, seen in by_member.items()])
            fence = self.first.fence
            shares = fence.shares(fence.tame(whole.rewards))
            weights, rivalry = fit_weights(fence.shares(held_out), whole.arms, shares)
            for member, seen in by_member.items():
                member.share_among_arms(seen, 1 - rivalry)
        self._refit(touched=set())
        self._count_extremes()
        for member, weight in zip(self.members, weights, strict=True):
            member.weight = weight
        named_weights = {f"weight_{member.view}": member.weight for member in self.members}
        return settings[0] | named_weights | {"rivalry": rivalry}

    def _refit(self, touched: set[int]) -> None:
        """Refit these arms, and those whose rewards are newly set aside, taken back or moved."""
        if self.changes:
            moved = set()
            for seen, owner in zip(self.log, self.changes.owners().tolist(), strict=True):
                if seen.is_kept == (owner == NOBODY):
                    seen.is_kept = owner != NOBODY
                    touched.add(seen.owner)
                owner = owner if seen.is_kept else seen.arm
                if seen.owner != owner:
                    moved |= {seen.owner, owner}
                    seen.owner = owner
            self._pool_anew(moved)
        kept = [seen.owner for seen in self.log if seen.is_kept]
        counts = np.bincount(kept, minlength=self.n_arms).astype(float)
        for member in self.members:
            member.counts = counts.copy()
            member.refit(touched)

    def _pool_anew(self, positions: set[int]) -> None:
        for member, position in product(self.members, positions):
            member.pool_anew(position)
            member.refit([position])

    def _count_extremes(self) -> None:
        arms = np.array([seen.arm for seen in self.log], int)
        self.extremes = Extremes(self.n_arms, self.first.fence)
        self.extremes.add(arms, np.array([seen.reward for seen in self.log]))


def fit_weights(expected: Floats, arms: Ints, rewards: Floats) -> tuple[Floats, float]:
    """The members' weights, which sum to 1, and the arms' rivalry, from 0 to 1.

    `expected` is (members, rewards, arms). It and `rewards` are on a scale from 0 to 1. They are
    fitted by

        reward = logistic(the arm's score − rivalry · log Σ exp(its rivals' scores) + constant).

    Rivalry is near 1 if one arm's being right makes the others wrong, and near 0 if not.
    """
    n_members, n_rewards, n_arms = expected.shape
    if n_arms == 1 or not np.ptp(rewards):
        return np.full(n_members, 1 / n_members), 1.0
    rows = np.arange(n_rewards)
    own = expected[:, rows, arms]  # (members, rewards)
    average = expected.mean(axis=0)
    average[rows, arms] = -np.inf
    best_others = np.argsort(-average, kind="stable")[:, : min(RIVALS, n_arms - 1)]
    rivals = expected[:, rows[:, None], best_others]  # (members, rewards, rivals)

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        log_weights = parameters[:-2]
        rivalry, constant = parameters[-2:]
        weights = np.exp(log_weights)
        rival_scores = np.tensordot(weights, rivals, 1)
        opposition = logsumexp(rival_scores, axis=1)
        logits = weights @ own - rivalry * opposition + constant
        strayed = parameters - start  # the prior is normal around the start
        loss = (np.logaddexp(0, logits) - rewards * logits).sum() + precision @ strayed**2 / 2

        errors = expit(logits) - rewards
        opposition_by_member = (rivals * softmax(rival_scores, axis=1)).sum(axis=2)
        of_log_weights = weights * ((own - rivalry * opposition_by_member) @ errors)
        gradient = np.append(of_log_weights, [-errors @ opposition, errors.sum()])
        return loss, gradient + precision * strayed

    from scipy.optimize import minimize  # a slow import, which a new agent does not need

    start = np.append(np.ones(n_members), [1, 0])  # equal weights, and arms that are rivals
    precision = np.append(np.ones(n_members), [1, 0.01])
    bounds = [(-9, 9)] * n_members + [(0, 1), (None, None)]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return softmax(best[:-2]), float(best[-2])
