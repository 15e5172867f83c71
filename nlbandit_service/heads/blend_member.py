"""A member of the blend: the adaptive head on one view of the texts, made safe for odd rewards."""

import math

import numpy as np

from nlbandit.protocols import Floats, Ints
from nlbandit_service.heads.adaptive import NAME_WORTH, AdaptiveHead
from nlbandit_service.heads.adaptive_arm import JITTER, Arm, unit
from nlbandit_service.heads.observations import Evidence
from nlbandit_service.heads.wild import Fence

RIDGE = 25  # holds back what the arms share, by the weight of this many rewards


class Member(AdaptiveHead):
    """reward = the adaptive head's model + how easy the text is for all arms alike."""

    view: str  # the name of the embedding's part that it reads
    weight: float  # in the blend

    def reset(self, priors: Floats, first_column: int = 0) -> None:
        super().reset(priors, first_column)
        self.given_names = self.names
        self.fence = Fence()
        self.ease = np.zeros(priors.shape[1])  # the direction in which all arms earn more
        self.usual_ease = 0.0
        self.reward_sds: Floats | None = None  # by arm, while one arm is a sure thing

    def pool_anew(self, position: int) -> None:
        """Have an arm take in its rewards again, after some have been taken out or have moved."""
        self.arms[position] = Arm(self.columns)
        for seen in self.log:
            if seen.owner == position:
                self.add(seen)

    def mean(self, embeddings: Floats) -> Floats:
        eases = [self._ease_of(z) for z in embeddings]  # one by one, to round alike in any batch
        return super().mean(embeddings) + np.reshape(eases, (-1, 1))

    def spread(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Beside a sure thing, at least UCB1's bonus, as far as the text is new to the arm."""
        sd, dof = super().spread(embeddings)
        if self.reward_sds is None:
            return sd, dof
        newness = np.array([self._beliefs(z)[1] for z in embeddings]) / self.signal
        rarely_tried = np.sqrt(math.log(len(self.log) + 2) / (self.counts + 1))
        share_of_tries = 1 / len(self.arms)
        return np.maximum(sd, share_of_tries * self.reward_sds * rarely_tried * newness), dof

    def tune_on(self, evidence: Evidence, n_rewards: int) -> dict[str, float]:
        self.fence = Fence.around(evidence.rewards)
        rewards = self.fence.tame(evidence.rewards)
        self.names = self.given_names

        settings = super().tune_on(evidence._replace(rewards=rewards), n_rewards)
        self._allow_for_a_sure_thing(evidence.arms, rewards)
        self._trust_names_that_stand_out(evidence.z, rewards)
        return settings | {"prior_reward": self.level}

    def held_out(self, evidence: Evidence) -> Floats:
        """What it would expect of each text, had it not learned from it: (rewards, arms)."""
        arms, z, raw_rewards, times, samples = evidence
        rewards = self.fence.tame(raw_rewards)
        counts = np.bincount(arms, minlength=len(self.arms))
        trust = 1 / (1 + counts / (self.config.prior_fade or math.inf))
        expected = self.level + trust * self.scale * (z @ self.names.T)

        features = self._features(z)
        for arm in np.unique(arms):
            rows = np.flatnonzero(arms == arm)[-self.limit :]
            kernel = self._kernel(features @ features[rows].T, times[:, None] - times[rows])
            covariance = kernel[rows].astype(float)
            np.fill_diagonal(covariance, 1 + self.eps + JITTER)
            precision = np.linalg.inv(covariance)
            weights = precision @ (rewards[rows] - expected[rows, arm])
            expected[:, arm] += kernel @ weights
            # A Gaussian process gives its leave-one-out predictions without a refit.
            left_out = rewards[rows] - weights / precision.diagonal()
            of_same_text = np.isin(samples, samples[rows])
            places = np.searchsorted(samples[rows], samples[of_same_text])
            expected[of_same_text, arm] = left_out[places]
        return expected

    def share_among_arms(self, evidence: Evidence, share: float) -> None:
        """Fit how easy a text is to all arms' rewards, and have every arm start from that."""
        z = evidence.z.astype(float)
        rewards = self.fence.tame(evidence.rewards)
        centre = z.mean(axis=0)
        centred = z - centre
        ridge = RIDGE * np.square(centred).sum(axis=1).mean() + JITTER
        precision = centred.T @ centred + ridge * np.eye(len(centre))
        self.ease = share * np.linalg.solve(precision, centred.T @ (rewards - rewards.mean()))
        self.usual_ease = centre @ self.ease

    def _ease_of(self, z: np.ndarray) -> Floats:
        return z @ self.ease - self.usual_ease

    def _surprise(self, z: np.ndarray, rewards: Floats) -> Floats:
        return self.fence.tame(rewards) - self.level - self._ease_of(z)

    def _allow_for_a_sure_thing(self, arms: Ints, rewards: Floats) -> None:
        """Keep the other arms in play if most texts go to one that always earns the same.

        The head has one noise level for all arms. Such an arm makes that look like 0, and then an
        arm whose first try lost would never get a second.
        """
        self.reward_sds = None
        counts = np.bincount(arms, minlength=len(self.arms))
        usual = rewards[arms == counts.argmax()]
        others = rewards[arms != counts.argmax()]
        if len(usual) <= len(others) or np.ptp(usual):
            return
        if others.max(initial=-math.inf) == usual[0]:  # it is just always right
            return
        self.level = max(self.level, usual[0])  # so that no untried text looks worse
        # Each arm's own sd, as if it had also earned the lowest reward and the highest.
        shares = self.fence.shares(rewards)
        means = np.bincount(arms, shares, len(counts)) / counts.clip(min=1)
        squares = np.bincount(arms, np.square(shares - means[arms]), len(counts))
        reward_range = np.ptp(rewards) or 2 * self.signal
        self.reward_sds = reward_range * np.sqrt((squares + 0.5) / (counts + 2))

    def _trust_names_that_stand_out(self, z: np.ndarray, rewards: Floats) -> None:
        """The fitted scale tells what most names are worth. One good description is worth more.

        Each arm's scale goes into its name, so that it fades as the name does.
        """
        lengths = np.square(self.given_names).sum(axis=1)
        reward_sd = np.ptp(rewards) * self.fence.shares(rewards).std()
        own_scales = NAME_WORTH * reward_sd * (lengths - np.median(lengths))
        further_scales = (own_scales - self.scale).clip(min=0)
        # All of the stream may resemble a description, so only an unusually good match counts.
        matches = z @ self.given_names.T
        usual_matches = matches.mean(axis=0) + 2 * matches.std(axis=0)
        centre = z.mean(axis=0)
        constant = centre / max(centre @ centre, JITTER)  # its product with a text is about 1
        above_usual = self.given_names - usual_matches[:, None] * constant
        self.names = self.scale * self.given_names + further_scales[:, None] * above_usual
        self.scale = 1.0


class WordsMember(Member):
    """On hashed words the kernel is the plain cosine, in which rare words count for more."""

    rarity: np.ndarray | float = 1.0  # of each word. All count alike until the first tuning.

    def _choose_features(self, z: np.ndarray) -> None:
        n_texts_with_word = np.count_nonzero(z, axis=0)
        self.rarity = np.log((len(z) + 2) / (n_texts_with_word + 1)).astype(np.float32)
        self.degree = 1

    def _features(self, z: np.ndarray) -> np.ndarray:
        return unit(z * self.rarity)
