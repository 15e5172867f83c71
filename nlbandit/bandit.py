"""The one learning loop: embed, choose, update, retrain and rebuild, in that order.

"The original" is the published study that this project repeats: see `docs/method.md`.
`ask.something(part, ...)` calls that method of a part, and checks its answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nlbandit.checks import Arms, as_arms, as_config, as_rewards, as_texts, known_arms
from nlbandit.config import Config, ask, generator, parts
from nlbandit.errors import BanditError
from nlbandit.policy import pick
from nlbandit.protocols import Encoder, Floats, Head, Policy, Schedule, TrainableEncoder
from nlbandit.trainer import Phase, Trainer, keeping_good_weights


class Sample(NamedTuple):
    text: str
    rewards: dict[str, float]  # by arm. Usually only the chosen arm's is known.
    embedding: Floats  # under the encoder's present weights


class Bandit:
    """Neural Linear: reads a text, picks an arm, and learns from that arm's reward.

    The encoder turns a text into an embedding. The head believes something about each arm's reward
    for it, and the policy picks an arm by those beliefs. Every reward updates the head. When the
    schedule says so, the trainer improves the encoder, and the head is rebuilt.

    `arms` are names, or a dict of name: description. `seed` defaults to the config's.
    """

    def __init__(
        self,
        arms: Arms,
        config: Config | str | None = None,
        seed: int | None = None,
        *,
        head: Head | None = None,
        policy: Policy | None = None,
        schedule: Schedule | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = as_config(config)
        self.seed = self.config.seed if seed is None else self.config.replace(seed=seed).seed
        self.rng = generator(self.seed, "exploration")
        self.descriptions = as_arms(arms, self.config)
        # Priors are centred on the first arms, so that adding an arm moves no other's.
        self.anchors = list(self.descriptions.values())

        given = {"policy": policy, "schedule": schedule, "head": head, "encoder": encoder}
        built = parts.assemble(self.config, self.seed, given, self.arms)
        self.encoder: Encoder = built["encoder"]
        self.head: Head = built["head"]
        self.policy: Policy = built["policy"]
        self.schedule: Schedule = built["schedule"]
        self.trainer: Trainer | None = None
        if isinstance(self.encoder, TrainableEncoder):
            self.trainer = Trainer(self.encoder, self.config, generator(self.seed, "training"))

        self.samples: list[Sample] = []
        self.phases: list[Phase] = []
        self.last_phase = 0  # how many samples there were at the last phase
        self.n_rewards = 0
        self.tuned_at = 0  # how many rewards a self-tuning head's settings rest on
        self.settings: dict[str, float] = {}
        self.width: int | None = None  # of an embedding
        self._last_chosen: dict[str, Floats] = {}  # the last text chosen for, and its embedding
        self.embed_again()
        self.rebuild()

    @property
    def arms(self) -> list[str]:
        return list(self.descriptions)

    def embed(self, texts: Sequence[str]) -> Floats:
        """(texts, width)"""
        return ask.embeddings(self.encoder, texts, self.width)

    def choose(self, text: str) -> str:
        """Pick an arm for a text."""
        embedding = self.embed(as_texts([text]))
        self._last_chosen = {text: embedding[0]}
        (belief,) = ask.beliefs(self.head, self.policy, embedding, len(self.arms))
        choice = pick(self.policy, belief, len(self.samples), self.draw_uniforms())
        return self.arms[choice.arm]

    def draw_uniforms(self) -> Floats:
        """One per arm, whatever the policy, so that runs which share a seed share their luck."""
        return self.rng.random(len(self.descriptions))

    def update(self, text: str, arm: str, reward: float) -> None:
        """Learn from the reward that `arm` earned on `text`, and run a phase if one is due."""
        (text,) = as_texts([text])
        (arm,) = known_arms([arm], self.descriptions)
        (reward,) = as_rewards([reward], self.config)
        embedding = self._last_chosen.get(text)
        if embedding is None:
            embedding = self.embed([text])[0]
        self.learn(Sample(text, self.implied_rewards(arm, reward), embedding))
        self.tune()
        if self.due():
            self.train()

    def implied_rewards(
        self, arm: str, reward: float, has_removed_arms: bool = False
    ) -> dict[str, float]:
        """The reward, and with `one_right_arm` what follows from it for the other arms."""
        only_two = len(self.descriptions) == 2 and not has_removed_arms
        others_were_wrong = reward == 1 and getattr(self.head, "takes_implied_zeros", True)
        is_assumed = self.config.one_right_arm and arm in self.descriptions
        if is_assumed and (only_two or others_were_wrong):
            return dict.fromkeys(self.arms, 1 - reward) | {arm: reward}
        return {arm: reward}

    def learn(self, sample: Sample) -> None:
        """Add one sample to the history and to the head."""
        if hasattr(self.schedule, "watch"):
            (expected,) = ask.means(self.head, np.array([sample.embedding], float), len(self.arms))
            errors = self.targets([sample])[0] - expected
            if np.isfinite(errors).any():
                self.schedule.watch(errors[np.isfinite(errors)])
        self.samples.append(sample)
        self._update_head([sample])

    def tune(self) -> bool:
        """Let a self-tuning head choose its settings, if it is time. The original's never does."""
        point = ask.tuning_point(self.head, self.n_rewards)
        if point <= self.tuned_at:
            return False
        self.settings = ask.tune(self.head, point)
        self.tuned_at = point
        return True

    def due(self, ahead: int = 0) -> bool:
        """Whether a training phase is due now, or would be after `ahead` more samples."""
        n_samples = len(self.samples) + ahead
        return n_samples > self.last_phase and ask.due(self.schedule, n_samples, self.last_phase)

    def train(self) -> Phase | None:
        """One phase: gradient steps on the latest samples, and then a rebuild from all of them."""
        if self.trainer is None:
            raise BanditError("This encoder cannot be trained: it lacks `model` or `batches`.")
        if not (self.config.max_steps or self.config.passes):
            raise BanditError("A training phase needs max_steps or passes in the config.")
        n_new = len(self.samples) - self.last_phase
        self.last_phase = len(self.samples)  # even if it fails, or every reward would try again
        texts = [sample.text for sample in self.samples]
        targets = self.targets(self.samples)
        usable = np.flatnonzero(np.isfinite(targets).any(axis=1))  # not those of removed arms
        if not len(usable):
            return None
        window = usable[-self.config.window_size :] if self.config.window_size else usable

        if hasattr(self.encoder, "keep"):  # so that it tokenises each text only once
            self.encoder.keep(texts)
        with keeping_good_weights(self.trainer):
            self.trainer.start(self.arms, self.head, width=len(self.samples[0].embedding))
            losses = self.trainer.fit([texts[i] for i in window], targets[window], self.arms, n_new)
            embeddings = self.embed(texts)
            window_loss = self.trainer.loss(embeddings[window], targets[window], self.arms).mean()
            self.trainer.check(window_loss, first=losses[0])

        # The head was fitted to embeddings that the encoder no longer gives.
        self.embed_again(embeddings)
        self.rebuild()
        self.phases.append(Phase(len(texts), losses, float(window_loss)))
        return self.phases[-1]

    def embed_again(self, embeddings: Floats | None = None) -> None:
        """Renew all that came from the encoder. `embeddings` are the samples', if already known."""
        self._last_chosen = {}
        wanted = [*self.descriptions.values(), *self.anchors]
        described = ask.embeddings(self.encoder, wanted, width=None)
        self.description_embeddings = dict(zip(wanted, described, strict=True))
        self.width = described.shape[1]
        if embeddings is None:
            embeddings = self.embed([sample.text for sample in self.samples])
        pairs = zip(self.samples, embeddings, strict=True)
        self.samples = [sample._replace(embedding=z) for sample, z in pairs]

    def rebuild(self) -> None:
        """Fit the head anew, to all samples so far."""
        ask.reset(self.head, self.priors(), self.encoder)
        self.n_rewards = 0
        self._update_head(self.samples)
        # A self-tuning head gets back the settings that it had, if it still has rewards enough.
        self.tuned_at = min(self.tuned_at, ask.tuning_point(self.head, self.n_rewards))
        self.settings = ask.tune(self.head, self.tuned_at) if self.tuned_at else {}

    def priors(self) -> Floats:
        """Each arm's prior mean weights, from its description. In the original they are all 0."""
        embedded = self.description_embeddings
        described = np.array([embedded[text] for text in self.descriptions.values()], float)
        anchors = np.array([embedded[text] for text in self.anchors], float)
        return self.config.prior_scale * (described - anchors.mean(axis=0))

    def targets(self, samples: Sequence[Sample]) -> Floats:
        """Rewards as (samples, arms), with NaN wherever unknown."""
        targets = np.full((len(samples), len(self.descriptions)), np.nan)
        for row, arm, reward in self._known_rewards(samples):
            targets[row, arm] = reward
        return targets

    def _known_rewards(self, samples: Sequence[Sample]) -> list[tuple[int, int, float]]:
        """Each reward, after the position of its sample and the number of its arm."""
        numbers = {arm: number for number, arm in enumerate(self.descriptions)}
        return sorted(
            (row, numbers[arm], reward)
            for row, sample in enumerate(samples)
            for arm, reward in sample.rewards.items()
            if arm in numbers
        )

    def _update_head(self, samples: Sequence[Sample]) -> None:
        known = self._known_rewards(samples)
        if known:
            rows, arms, rewards = (np.array(column) for column in zip(*known, strict=True))
            embeddings = np.array([samples[row].embedding for row in rows], float)
            ask.update(self.head, embeddings, arms, rewards, sample_numbers=rows)
            self.n_rewards += len(known)
