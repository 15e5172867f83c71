"""The one learning loop: embed, choose, update, retrain and rebuild, in that order.

"The original" is the published study that this project repeats: see `docs/method.md`.
"""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nlbandit import beliefs
from nlbandit.checks import (
    Arms,
    as_arms,
    as_config,
    as_rewards,
    as_texts,
    known_arms,
    refuse_look_alike_arms,
)
from nlbandit.config import Config, generator, parts
from nlbandit.config.own_parts import as_floats, finite_table, takes, wrong_answer
from nlbandit.encoder import boilerplate
from nlbandit.errors import BanditError, warn
from nlbandit.policy import pick
from nlbandit.protocols import Belief, Encoder, Floats, Head, Policy, Schedule, TrainableEncoder
from nlbandit.trainer import Checkpoint, Phase, Trainer

MOST_TEXTS = 20_000  # that the encoder gets at once, which bounds the tokenizer's memory


class Sample(NamedTuple):
    text: str
    rewards: dict[str, float]  # by arm. Usually only the chosen arm's is known.
    embedding: Floats  # under the encoder's present weights
    turn: int = 0  # when it was decided, counted from 1. A warm start's order is not known.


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
        refuse_look_alike_arms(self.descriptions)
        self.config.warn_of_unused_descriptions(self.arms)
        # Priors are centred on the first arms, so that adding an arm moves no other's.
        self.anchors = list(self.descriptions.values())

        given = {"policy": policy, "schedule": schedule, "head": head, "encoder": encoder}
        built: dict[str, Any] = {
            role: parts.build(role, self.config, self.seed) if part is None else part
            for role, part in given.items()
        }
        parts.check_together(built, self.config)
        self.encoder: Encoder = built["encoder"]
        self.head: Head = built["head"]
        self.policy: Policy = built["policy"]
        self.schedule: Schedule = built["schedule"]
        self.trainer = self.make_trainer()
        takes_zeros = getattr(self.head, "takes_implied_zeros", True)
        if self.config.one_right_arm and len(self.arms) > 2 and not takes_zeros:
            warn("Setting one_right_arm has no effect on this head with more than two arms.")

        self.removed: list[str] = []  # arms that it once had
        self.samples: list[Sample] = []
        self.phases: list[Phase] = []
        self.last_phase = 0  # how many samples there were at the last phase
        self.tuned_at = 0  # how many rewards a self-tuning head's settings rest on
        self.settings: dict[str, float] = {}
        self.width: int | None = None  # of an embedding
        self.held: dict[str, Floats] = {}  # embeddings that are about to be needed
        self.embed_again()
        self.rebuild()

    @property
    def arms(self) -> list[str]:
        return list(self.descriptions)

    def make_trainer(self) -> Trainer | None:
        if not isinstance(self.encoder, TrainableEncoder):
            return None
        return Trainer(self.encoder, self.config, generator(self.seed, "training"))

    def without_boilerplate(self, texts: Sequence[str], latest: Sequence[str] = ()) -> list[str]:
        """What is read of these texts. `latest` are texts that came after the samples."""
        if not self.config.strip_boilerplate:
            return list(texts)
        learned = [sample.text for sample in self.samples[-boilerplate.RECENT :]]
        return boilerplate.strip(texts, [*learned, *latest])

    def embed(self, texts: Sequence[str], latest: Sequence[str] = ()) -> Floats:
        """(texts, width). A repeated text is embedded once."""
        texts = self.without_boilerplate(texts, latest)
        distinct = [text for text in dict.fromkeys(texts) if text not in self.held]
        embedded = ChainMap[str, Floats]({}, self.held)
        for start in range(0, len(distinct), MOST_TEXTS):
            piece = distinct[start : start + MOST_TEXTS]
            answer = self.encoder.embed(piece)
            rows = finite_table(
                answer, "encoder", self.encoder, "embed", texts=len(piece), width=self.width
            )
            embedded.update(zip(piece, rows, strict=True))
        return np.array([embedded[text] for text in texts] or np.empty((0, self.width or 0)))

    def hold(self, texts: Sequence[str], latest: Sequence[str] = ()) -> Floats:
        """Embed texts that will be needed again soon, and keep these embeddings until then."""
        self.held = {}
        embeddings = self.embed(texts, latest)
        self.held = dict(zip(self.without_boilerplate(texts, latest), embeddings, strict=True))
        return embeddings

    def means(self, embedding: Floats) -> Floats:
        """Each arm's expected reward for one text."""
        return beliefs.means(self.head, np.array([embedding], float), len(self.arms))[0]

    def beliefs(self, embeddings: Floats, with_sd: bool = False) -> list[Belief]:
        return beliefs.beliefs(self.head, self.policy, embeddings, len(self.arms), with_sd)

    def choose(self, text: str) -> str:
        """Pick an arm for a text."""
        (belief,) = self.beliefs(self.hold(as_texts([text])))  # its reward usually comes next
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
        (embedding,) = self.embed([text])
        rewards = self.implied_rewards(arm, reward)
        self.learn(Sample(text, rewards, embedding, turn=len(self.samples) + 1))
        self.tune()
        if self.due():
            self.train()

    def implied_rewards(self, arm: str, reward: float) -> dict[str, float]:
        """The reward, and with `one_right_arm` what follows from it for the other arms."""
        only_two = len(self.descriptions) == 2 and not self.removed  # which may have been right
        others_were_wrong = reward == 1 and getattr(self.head, "takes_implied_zeros", True)
        is_assumed = self.config.one_right_arm and arm in self.descriptions
        if is_assumed and (only_two or others_were_wrong):
            return dict.fromkeys(self.arms, 1 - reward) | {arm: reward}
        return {arm: reward}

    def learn(self, sample: Sample) -> None:
        """Add one sample to the history and to the head."""
        if hasattr(self.schedule, "watch"):
            errors = self.targets([sample])[0] - self.means(sample.embedding)
            if np.isfinite(errors).any():
                self.schedule.watch(errors[np.isfinite(errors)])
        self.samples.append(sample)
        self._update_head([sample])

    def tune(self) -> bool:
        """Let a self-tuning head choose its settings, if it is time. The original's never does."""
        point = self._tuning_point()
        if point <= self.tuned_at:
            return False
        self._tune_at(point)
        return True

    def due(self, ahead: int = 0) -> bool:
        """Whether a training phase is due now, or would be after `ahead` more samples."""
        n_samples = len(self.samples) + ahead
        if n_samples <= self.last_phase:
            return False
        answer = self.schedule.due(n_samples, self.last_phase)
        if isinstance(answer, str) or np.size(answer) > 1:
            raise wrong_answer("schedule", self.schedule, "due", "True or False", answer)
        return bool(np.any(answer))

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
        old_embeddings = [sample.embedding for sample in self.samples]
        checkpoint = Checkpoint(self.trainer)
        self.held = {}
        try:
            self.trainer.start(self.arms, self.head, width=len(old_embeddings[0]))
            losses = self.trainer.fit([texts[i] for i in window], targets[window], self.arms, n_new)
            embeddings = self.embed(texts)
            loss = self.trainer.loss(embeddings[window], targets[window], self.arms).mean()
            self.trainer.check(loss, first=losses[0])

            # The head was fitted to embeddings that the encoder no longer gives.
            self.embed_again(embeddings)
            self.rebuild()
        except BaseException:  # also Ctrl-C. The encoder must not stay half trained.
            checkpoint.restore()
            self.embed_again(old_embeddings)
            self.rebuild()
            raise
        self.phases.append(Phase(len(texts), losses, float(loss)))
        return self.phases[-1]

    def embed_again(self, embeddings: Floats | list[Floats] | None = None) -> None:
        """Renew all that came from the encoder. `embeddings` are the samples', if already known."""
        self.held = {}
        self.width = None
        wanted = [*self.descriptions.values(), *self.anchors]
        described = self.embed(wanted)
        self.description_embeddings = dict(zip(wanted, described, strict=True))
        self.width = described.shape[1]
        if embeddings is None:
            embeddings = self.embed([sample.text for sample in self.samples])
        pairs = zip(self.samples, embeddings, strict=True)
        self.samples = [sample._replace(embedding=z) for sample, z in pairs]

    def rebuild(self) -> None:
        """Fit the head anew, to all samples so far."""
        views = getattr(self.encoder, "views", None)
        optional = {"views": views} if takes(self.head.reset, "views") else {}
        self.head.reset(self.priors(), **optional)
        self.rewarded: list[list[int]] = [[] for _ in self.arms]  # by arm, its samples' positions
        self._update_head(self.samples)
        self.restore_settings()

    def restore_settings(self) -> None:
        """A self-tuning head gets back the settings that it had, if it still has rewards enough."""
        self._tune_at(min(self.tuned_at, self._tuning_point()))

    def priors(self) -> Floats:
        """Each arm's prior mean weights, from its description. In the original they are all 0."""
        embedded = self.description_embeddings
        described = np.array([embedded[text] for text in self.descriptions.values()], float)
        anchors = np.array([embedded[text] for text in self.anchors], float)
        return self.config.prior_scale * (described - anchors.mean(axis=0))

    def targets(self, samples: Sequence[Sample]) -> Floats:
        """Rewards as (samples, arms), with NaN wherever unknown."""
        targets = np.full((len(samples), len(self.descriptions)), np.nan)
        for row, arm, reward in self.known_rewards(samples):
            targets[row, arm] = reward
        return targets

    def known_rewards(self, samples: Sequence[Sample]) -> list[tuple[int, int, float]]:
        """Each reward, after the position of its sample and the number of its arm."""
        numbers = {arm: number for number, arm in enumerate(self.descriptions)}
        return sorted(
            (row, numbers[arm], reward)
            for row, sample in enumerate(samples)
            for arm, reward in sample.rewards.items()
            if arm in numbers
        )

    def _update_head(self, samples: Sequence[Sample]) -> None:
        """These are the last of `self.samples`."""
        known = self.known_rewards(samples)
        if known:
            rows, arms, rewards = (np.array(column) for column in zip(*known, strict=True))
            embeddings: Any = [samples[row].embedding for row in rows]
            if not getattr(self.head, "keeps_embeddings", False):  # or it would hold a second copy
                embeddings = np.array(embeddings, float)
            extras = {"sample_numbers": rows, "turns": np.array([samples[r].turn for r in rows])}
            optional = {name: extras[name] for name in extras if takes(self.head.update, name)}
            self.head.update(embeddings, arms, rewards, **optional)
        first_row = len(self.samples) - len(samples)
        for row, arm, _ in known:
            self.rewarded[arm].append(first_row + row)

    def _tuning_point(self) -> int:
        """How many of the first rewards the head's settings should rest on by now."""
        head = self.head
        n_rewards = sum(map(len, self.rewarded))
        point = head.tuning_point(n_rewards) if hasattr(head, "tuning_point") else 0
        if point not in range(n_rewards + 1):
            expected = f"a whole number from 0 to {n_rewards}"
            raise wrong_answer("head", head, "tuning_point", expected, point)
        return int(point)

    def _tune_at(self, point: int) -> None:
        settings = self.head.tune(point) if point else {}  # type: ignore[attr-defined]
        values = as_floats(list(settings.values()) if isinstance(settings, dict) else None)
        if values.ndim != 1:
            raise wrong_answer("head", self.head, "tune", "a dict of name: number", settings)
        self.settings = dict(zip(map(str, settings), values.tolist(), strict=True))
        self.tuned_at = point
