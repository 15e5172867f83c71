"""The learning loop: embed a text, choose an arm, learn from the reward, and sometimes retrain.

Start here, and go on to `head.py`, `policy.py`, `schedule.py` and `trainer.py`.
"The original" is the published study that this project repeats: see `docs/method.md`.
"""

import time
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from nlbandit.config import Config, generator
from nlbandit.head import prior_weights
from nlbandit.parts.assembly import Parts
from nlbandit.protocols import Belief, Choice, Floats, Mask, Phase, Sample, embedding_table
from nlbandit.support.inputs import Arms, as_rewards, as_texts, first_arms, known_arms

DRIFT_PROBE = 32  # the latest texts, on which a phase's drift is measured


class Bandit:
    """Neural Linear: reads a text, picks an arm, and learns from that arm's reward.

    The encoder turns a text into an embedding. The head believes something about each arm's reward
    for it, and the policy picks an arm by those beliefs. Every reward updates the head. When the
    schedule says so, the trainer improves the encoder, and the head is rebuilt.

    `arms` are names, or a dict of name: description. `seed` defaults to the config's. The config
    names the five parts. For your own, pass `encoder`, `head`, `policy`, `schedule` or `trainer`.
    """

    # The bandit calls each part through an adapter, such as `parts.head`, which checks its answers.
    # These are the parts themselves.
    encoder: Any = property(attrgetter("parts.encoder.part"))
    head: Any = property(attrgetter("parts.head.part"))
    policy: Any = property(attrgetter("parts.policy.part"))
    schedule: Any = property(attrgetter("parts.schedule.part"))
    trainer: Any = property(attrgetter("parts.trainer.part"))
    config: Any = property(attrgetter("parts.config"))
    seed: Any = property(attrgetter("parts.seed"))
    n_forgotten = 0  # the first samples, which a `rebuild_window` has taken from the head

    def __init__(
        self, arms: Arms, config: Config | str | None = None, seed: int | None = None, **own: Any
    ) -> None:
        self.parts = Parts.new(config, seed, own)
        self.descriptions = first_arms(arms, self.config)
        self.rng = generator(self.seed, "exploration")
        self.samples: list[Sample] = []
        self.phases: list[Phase] = []
        self.last_phase = 0  # how many samples there were at the last phase
        self.fit_head()

    @property
    def arms(self) -> list[str]:
        return list(self.descriptions)

    def embed(self, texts: Sequence[str]) -> Floats:
        """A row for each text."""
        return self.parts.encoder.embed(texts)

    def choose(self, text: str) -> str:
        """Pick an arm for a text. `choice` then holds the beliefs behind it."""
        # The encoder holds on to the embedding, since the text's reward usually comes next.
        embeddings = self.parts.encoder.embed(as_texts([text]), hold=True)
        (belief,) = self.parts.head.beliefs(embeddings, self.parts.policy)
        self.choice = self.pick(belief)
        return self.arms[self.choice.arm]

    def pick(self, belief: Belief, among: Mask | slice = np.s_[:]) -> Choice:
        """Have the policy choose among some of the arms, or by default among all."""
        # One random number per arm, whatever the policy, so that runs of one seed share their luck.
        uniforms = self.rng.random(len(self.arms))
        return self.parts.policy.pick(belief.among(among), len(self.samples), uniforms[among])

    def update(self, text: str, arm: str, reward: float, train: bool = True) -> None:
        """Learn from the reward that `arm` earned on `text`, and run a phase if one is due."""
        (text,) = as_texts([text])
        (arm,) = known_arms([arm], self.arms)
        (reward,) = as_rewards([reward], self.config)
        (embedding,) = self.embed([text])
        rewards = self.parts.implied_rewards(arm, reward, self.arms)
        self.learn([Sample(text, rewards, embedding)])
        if train:
            self.parts.head.tune()  # if it chooses its own settings, which the original's does not
            if self.due():
                self.train()

    def learn(self, samples: Sequence[Sample]) -> None:
        """Add samples to the history and to the head."""
        for group in self.parts.schedule.watch(samples, self.parts.head):
            self.samples += group
            self.parts.head.update(group)
        if self.phases:
            self.parts.trainer.judge(self.phases[-1], samples, self.arms)

    def due(self) -> bool:
        """Whether it is time for a training phase."""
        return self.parts.schedule.due(len(self.samples), self.last_phase)

    def train(self) -> Phase | None:
        """One phase: gradient steps on the latest samples, and then a rebuild of the head."""
        started = time.process_time()
        trainer = self.parts.trainer
        undo_training = trainer.checkpoint()
        n_new = len(self.samples) - self.last_phase
        self.last_phase = len(self.samples)  # even if it fails, or every reward would try again
        earlier = self.samples
        n_forgotten = self.n_forgotten
        window = self.window()
        if not window:
            return None
        recent = latest(self.config.rebuild_window)  # older samples have outdated embeddings
        try:
            if not self.config.warm_start:
                trainer.restart()
            trainer.start(window[recent], self.arms, self.head)
            losses = trainer.fit(window, self.arms, n_new)
            self.rebuild()  # the head was fitted to embeddings that the encoder no longer gives
            window_loss = trainer.final_loss(self.window()[recent], self.arms, first=losses[0])
        except BaseException:  # also Ctrl-C. The encoder must not stay half trained.
            undo_training()
            self.samples = earlier
            self.n_forgotten = n_forgotten
            self.fit_head()
            raise
        phase = Phase(
            len(earlier), losses, window_loss, drift(earlier[recent], self.samples[recent])
        )
        phase.n_embedded = len(earlier[recent])
        phase.cpu_seconds = round(time.process_time() - started, 3)
        self.phases.append(phase)
        return phase

    def window(self) -> list[Sample]:
        """The samples that a phase trains on."""
        rewarded = [sample for sample in self.samples if sample.rewards]
        return rewarded[latest(self.config.window_size)]

    def rebuild(self) -> None:
        """Embed the samples again, and fit the head to their new embeddings."""
        recent = self.samples[latest(self.config.rebuild_window)]
        texts = [sample.text for sample in recent]
        self.parts.encoder.keep(texts)  # the next rebuild will read them too
        pairs = zip(recent, self.embed(texts), strict=True)
        renewed = [sample._replace(embedding=embedding) for sample, embedding in pairs]
        self.n_forgotten = len(self.samples) - len(recent)
        self.samples = self.samples[: self.n_forgotten] + renewed
        self.fit_head()

    def fit_head(self) -> None:
        """Have the head start from its priors, and learn from the samples so far."""
        described = self.embed(list(self.descriptions.values()))
        self.priors = prior_weights(described, described, self.config)
        self.parts.head.reset(self.priors, self.arms)
        self.parts.head.update(self.samples[self.n_forgotten :])
        self.parts.head.tune()


def latest(count: int | None) -> slice:
    """So many of a list's last items, or with None all of them."""
    return slice(-count if count else 0, None)


def drift(before: Sequence[Sample], after: Sequence[Sample]) -> float:
    """How far the latest samples' embeddings have moved, as a share of their length."""
    old = embedding_table(before[-DRIFT_PROBE:])
    new = embedding_table(after[-DRIFT_PROBE:])
    moved = np.linalg.norm(new - old, axis=1).sum()
    length = np.linalg.norm(old, axis=1).sum()
    return float(moved / max(length, 1e-12))
