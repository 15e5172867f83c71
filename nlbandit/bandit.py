"""The learning loop: embed a text, choose an arm, learn from the reward, and sometimes retrain.

Start here, and go on to `head.py`, `policy.py`, `schedule.py` and `trainer.py`.
"The original" is the published study that this project repeats: see `docs/method.md`.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nlbandit.config import Config, generator
from nlbandit.parts import HasParts, Parts, make_parts
from nlbandit.protocols import Floats, Phase, Sample
from nlbandit.support.inputs import Arms, as_rewards, as_texts, first_arms, known_arms


class Bandit(HasParts):
    """Neural Linear: reads a text, picks an arm, and learns from that arm's reward.

    The encoder turns a text into an embedding. The head believes something about each arm's reward
    for it, and the policy picks an arm by those beliefs. Every reward updates the head. When the
    schedule says so, the trainer improves the encoder, and the head is rebuilt.

    `arms` are names, or a dict of name: description. `seed` defaults to the config's. The config
    names the five parts. For your own, pass `encoder`, `head`, `policy`, `schedule` or `trainer`.
    """

    def __init__(
        self, arms: Arms, config: Config | str | None = None, seed: int | None = None, **own: Any
    ) -> None:
        self.parts = make_parts(config, seed, own)
        self.descriptions = first_arms(arms, self.config)
        self.samples: list[Sample] = []
        self.phases: list[Phase] = []
        self.last_phase = 0  # how many samples there were at the last phase
        self.rebuild()

    @property
    def arms(self) -> list[str]:
        return list(self.descriptions)

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self.seed, "exploration")

    def embed(self, texts: Sequence[str], hold: bool = False) -> Floats:
        """A row for each text. With `hold`, the encoder keeps the rows for their next use."""
        return self.parts.encoder.embed(texts, self.samples, hold)

    def choose(self, text: str) -> str:
        """Pick an arm for a text. `choice` then holds the beliefs behind it."""
        embeddings = self.embed(as_texts([text]), hold=True)  # its reward usually comes next
        (belief,) = self.parts.head.beliefs(embeddings, self.parts.policy)
        # One random number per arm, whatever the policy, so that runs of one seed share their luck.
        uniforms = self.rng.random(len(self.arms))
        self.choice = self.parts.policy.pick(belief, len(self.samples), uniforms)
        return self.arms[self.choice.arm]

    def update(self, text: str, arm: str, reward: float, train: bool = True) -> None:
        """Learn from the reward that `arm` earned on `text`, and run a phase if one is due."""
        (text,) = as_texts([text])
        (arm,) = known_arms([arm], self.arms)
        (reward,) = as_rewards([reward], self.config)
        (embedding,) = self.embed([text])
        rewards = self.parts.implied_rewards(arm, reward, self.arms)
        self.learn([Sample(text, rewards, embedding, turn=len(self.samples) + 1)])
        if train:
            self.settle()
            if self.due():
                self.train()

    def learn(self, samples: Sequence[Sample]) -> None:
        """Add samples to the history and to the head."""
        for group in self.parts.schedule.watch(samples, self.parts.head):
            self.samples += group
            self.parts.head.update(group)
        if self.phases:
            self.parts.trainer.judge(self.phases[-1], samples, self.arms)

    def settle(self) -> None:
        """Give the head time for any slow work between decisions. The original's has none."""
        self.parts.head.settle()

    def due(self) -> bool:
        """Whether it is time for a training phase."""
        return self.parts.schedule.due(len(self.samples), self.last_phase)

    def train(self) -> Phase | None:
        """One phase: gradient steps on the latest samples, and then a rebuild from all of them."""
        trainer = self.parts.trainer
        undo_training = trainer.checkpoint()
        n_new = len(self.samples) - self.last_phase
        self.last_phase = len(self.samples)  # even if it fails, or every reward would try again
        earlier = self.samples
        if not any(sample.rewards for sample in earlier):
            return None
        try:
            phase, self.samples = trainer.phase(earlier, self.arms, self.head, n_new)
            self.rebuild()  # the head was fitted to embeddings that the encoder no longer gives
        except BaseException:  # also Ctrl-C. The encoder must not stay half trained.
            undo_training()
            self.samples = earlier
            self.rebuild()
            raise
        self.phases.append(phase)
        return phase

    def rebuild(self) -> None:
        """Fit the head anew, to all samples so far."""
        # With `prior_scale`, an arm starts out liking texts that resemble its description.
        # In the original, all prior weights are 0.
        described = self.embed(list(self.descriptions.values()))
        self.priors = self.config.prior_scale * (described - described.mean(axis=0))
        self.parts.head.fit(self.arms, self.priors, self.samples)

    def restore(
        self,
        parts: Parts,
        descriptions: dict[str, str],
        priors: Floats,
        samples: list[Sample],
        phases: list[Phase],
        last_phase: int,
        changed: Mapping[int, Sample | None] | None = None,
    ) -> None:
        """Go on from another history, such as one that was kept on disk.

        If the head would differ only in a few samples, `changed` can spare it a rebuild. That has
        each one's new value by its old position, or None if it is gone.
        """
        self.parts = parts
        self.descriptions = descriptions
        self.priors = priors
        self.samples = samples
        self.phases = phases
        self.last_phase = last_phase
        parts.head.fit(self.arms, priors, samples, changed)
