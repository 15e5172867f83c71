"""The wrappers of the method's own encoder, head, policy and schedule."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nlbandit.protocols import Belief, Choice, Floats, Sample
from nlbandit.support.quadrature import winning_chances

MOST_TEXTS = 20_000  # that the encoder gets at once, which bounds the tokenizer's memory
MOST_HELD = 2000
LOOKAHEAD = 1000  # the most texts that a simulator embeds ahead of their turn


class WrappedEncoder:
    def __init__(self, part: Any) -> None:
        self.part = part
        self.held: dict[str, Floats] = {}  # embeddings that are about to be needed again

    def embed(self, texts: Sequence[str], earlier: Sequence[Sample], hold: bool = False) -> Floats:
        """(texts, width). A repeated text is embedded once. `earlier` are the samples so far."""
        embedded = {text: self.held[text] for text in texts if text in self.held}
        new = [text for text in dict.fromkeys(texts) if text not in embedded]
        for start in range(0, len(new), MOST_TEXTS):
            piece = new[start : start + MOST_TEXTS]
            embedded.update(zip(piece, self.call(piece), strict=True))
        if hold:
            self.held |= embedded
            while len(self.held) > MOST_HELD:
                del self.held[next(iter(self.held))]  # the oldest
        return np.array([embedded[text] for text in texts])

    def call(self, texts: Sequence[str]) -> Floats:
        return self.part.embed(texts)

    def keep(self, texts: Sequence[str]) -> None:
        """Say that training will read these texts again, so that each is tokenised only once."""
        self.part.keep(texts)


class WrappedHead:
    """It numbers the arms, and turns samples into the head's arrays."""

    takes_implied_zeros = True

    def __init__(self, part: Any) -> None:
        self.part = part
        self.tunings: list[dict[str, float]] = []

    def fit(
        self,
        arms: Sequence[str],
        priors: Floats,
        samples: Sequence[Sample],
        changed: Mapping[int, Sample | None] | None = None,
    ) -> None:
        self.arms = arms
        self.part.reset(priors)
        self.update(samples)

    def update(self, samples: Sequence[Sample]) -> None:
        rewards = reward_table(samples, self.arms)
        rows, arms = np.isfinite(rewards).nonzero()
        embeddings = np.array([samples[row].embedding for row in rows.tolist()], float)
        self.part.update(embeddings, arms, rewards[rows, arms])

    def settle(self) -> None:
        pass

    def beliefs(self, embeddings: Floats, policy: Any) -> list[Belief]:
        """One belief for each text."""
        mean = self.part.mean(embeddings)
        sd, dof = self.part.spread(embeddings)
        return [Belief(mean[row], sd[row], dof) for row in range(len(mean))]


class WrappedPolicy:
    def __init__(self, part: Any) -> None:
        self.part = part

    def pick(self, belief: Belief, n_samples: int, uniforms: Floats) -> Choice:
        return Choice(self.part.draw(belief, uniforms), belief)

    def chances(self, belief: Belief, n_samples: int) -> Floats:
        return winning_chances(belief.mean, *self.part.student_t(belief))

    def probability(self, choice: Choice, n_samples: int) -> float:
        """The chance that it had of making this choice."""
        chances = choice.chances
        if chances is None:
            chances = self.chances(choice.belief, n_samples)
        return float(chances[choice.arm])


class WrappedSchedule:
    def __init__(self, part: Any) -> None:
        self.part = part

    def watch(self, samples: Sequence[Sample], head: Any) -> Iterator[Sequence[Sample]]:
        """New samples, in the groups in which the head may learn them."""
        yield samples

    def due(self, n_samples: int, last_phase: int) -> bool:
        return n_samples > last_phase and self.part.due(n_samples, last_phase)

    def horizon(self, n_samples: int, last_phase: int) -> int:
        """For how many more samples the encoder will stay as it is."""
        counts = range(1, LOOKAHEAD)
        return next((n for n in counts if self.due(n_samples + n, last_phase)), LOOKAHEAD)


def reward_table(samples: Sequence[Sample], arms: Sequence[str]) -> Floats:
    """(samples, arms), with NaN wherever the reward is unknown."""
    columns = {arm: column for column, arm in enumerate(arms)}
    table = np.full((len(samples), len(arms)), np.nan)
    for row, sample in enumerate(samples):
        for arm in sample.rewards.keys() & columns.keys():
            table[row, columns[arm]] = sample.rewards[arm]
    return table
