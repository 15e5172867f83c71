"""The head of the preset `auto`: a member per view of the texts, weighted by its own rewards."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from nlbandit.config import Config
from nlbandit.protocols import Floats, Ints
from nlbandit.regression import one_thread
from nlbandit.variants.blend_member import Member, WordsMember
from nlbandit.variants.wild import Extremes

RIVALS = 5  # the best other arms, against which an arm's score is measured


class BlendHead:
    """An arm's mean is a weighted mean of the members'. Its sd is the most trusted encoder's.

    Like its members' beliefs, the weights depend on the log alone.
    """

    takes_implied_zeros = False

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reset(np.empty((0, 0)))

    def reset(self, priors: Floats, views: Mapping[str, int] | None = None) -> None:
        """`views` names the embedding's parts, and gives their widths. Without it there is one."""
        self.members: dict[str, Member] = {}
        self.columns: dict[str, slice] = {}
        start = 0
        for name, width in (views or {"main": priors.shape[1]}).items():
            self.columns[name] = slice(start, start + width)
            self.members[name] = (
                WordsMember(self.config) if name == "words" else Member(self.config)
            )
            self.members[name].reset(priors[:, self.columns[name]])
            start += width
        self.first, *others = self.members.values()
        for member in others:
            member.first = self.first
        self.weights = dict.fromkeys(self.members, 1 / len(self.members))
        self.extremes = Extremes(len(priors))

    def update(
        self, embeddings: Floats, arms: Ints, rewards: Floats, sample_numbers: Ints | None = None
    ) -> None:
        self.extremes.add(arms, rewards)
        for name, member in self.members.items():
            member.update(embeddings[:, self.columns[name]], arms, rewards, sample_numbers)

    def mean(self, embeddings: Floats) -> Floats:
        weighted = [
            self.weights[name] * member.mean(embeddings[:, self.columns[name]])
            for name, member in self.members.items()
        ]
        # A rare extreme says little about its own text, so it counts for all of the arm's texts.
        return np.sum(weighted, axis=0) + self.extremes.recurring() / self.first.counts.clip(min=1)

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        # To the words nearly every text is new, so they cannot say where to explore.
        leader = max(self.members, key=lambda name: (name != "words", self.weights[name]))
        return self.members[leader].spread(embeddings[:, self.columns[leader]])

    def tuning_point(self, n_rewards: int) -> int:
        return self.first.tuning_point(n_rewards)

    def tune(self, n_rewards: int) -> dict[str, float]:
        """Returns the first member's settings, the members' weights, and the arms' rivalry."""
        with one_thread():
            settings = [member.tune(n_rewards) for member in self.members.values()]
            held_out = [member.held_out(n_rewards) for member in self.members.values()]
            _, arms, rewards = held_out[0]
            shares = self.first.fence.shares
            expected = np.array([shares(predictions) for predictions, _, _ in held_out])
            weights, rivalry = fit_weights(expected, arms, shares(rewards))
            for member in self.members.values():
                member.share_among_arms(n_rewards, 1 - rivalry)
        self.extremes.set_fence(self.first.fence)
        self.weights = dict(zip(self.members, weights.tolist(), strict=True))
        named_weights = {f"weight_{name}": weight for name, weight in self.weights.items()}
        return settings[0] | named_weights | {"rivalry": rivalry}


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

    start = np.append(np.ones(n_members), [1, 0])  # equal weights, and arms that are rivals
    precision = np.append(np.ones(n_members), [1, 0.01])
    bounds = [(-9, 9)] * n_members + [(0, 1), (None, None)]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return softmax(best[:-2]), float(best[-2])
