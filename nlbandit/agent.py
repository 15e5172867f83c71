"""The agent that the study simulates and that a user deploys."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import pandas as pd

from nlbandit.checks import as_arms, as_list, as_rewards, as_texts, same_length
from nlbandit.config import Config, generator
from nlbandit.encoder import TransformerEncoder
from nlbandit.errors import BanditError, suggest
from nlbandit.head import BayesianHead
from nlbandit.learner import Learner, Phase, Sample
from nlbandit.log import Decision, Id, Ledger, as_ids, storage
from nlbandit.policy import Mask, score
from nlbandit.protocols import Encoder, Floats, Head, Schedule
from nlbandit.schedule import PhaseSchedule

LOOKAHEAD = 1000  # the most texts that `prefetch` embeds at once
RIVALS = 4  # wrong arms that a known label teaches: zeros for all would crowd a kernel's support


class NeuralLinear:
    """Reads a text, picks an arm, and learns from that arm's reward. Safe to share among threads.

    `arms` are names, or a dict of name: description. `seed` defaults to the config's.
    """

    def __init__(
        self,
        arms: Iterable[str] | Mapping[str, str | None],
        config: Config | None = None,
        seed: int | None = None,
        *,
        head: Head | None = None,
        schedule: Schedule | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = config = config or Config()
        described = as_arms(arms, config)
        self.seed = config.seed if seed is None else config.replace(seed=seed).seed
        self.schedule = schedule or PhaseSchedule(config)
        self.encoder = encoder or TransformerEncoder(config)
        self.head = head or BayesianHead(config)
        training = generator(self.seed, "training")
        self.learner = Learner(described, config, self.encoder, self.head, training)
        if config.trains and schedule is None and self.learner.trainer is None:
            raise BanditError("The config trains, but the encoder lacks `model` or `batches`.")
        self.ledger = Ledger()
        self.lock = threading.RLock()
        self._rng = generator(self.seed, "exploration")
        # Embeddings under the present weights: of texts to come, and of decisions not yet paid.
        self._ahead: dict[str, Floats] = {}
        self._held: dict[Id, Floats] = {}
        self._offers: dict[tuple[str, ...], tuple[str, ...]] = {}  # decisions share equal tuples

    @property
    def arms(self) -> list[str]:
        with self.lock:
            return list(self.learner.arms)

    @property
    def pending(self) -> list[Id]:
        """The ids of decisions that still wait for a reward, oldest first."""
        with self.lock:
            return list(self.ledger.pending)

    @property
    def phases(self) -> list[Phase]:
        return self.learner.phases

    def embed(self, texts: str | Iterable[str]) -> Floats:
        """One row per text, as the head sees it."""
        with self.lock:
            return self.learner.embed(as_texts(texts))

    @overload
    def act(  # type: ignore[overload-overlap]
        self, text: str, id: Id | None = None, allowed: Iterable[str] | None = None
    ) -> Decision: ...
    @overload
    def act(
        self,
        text: Iterable[str],
        id: Iterable[Id] | None = None,
        allowed: Iterable[str] | None = None,
    ) -> list[Decision]: ...
    def act(self, text: Any, id: Any = None, allowed: Any = None) -> Decision | list[Decision]:
        """Pick an arm for a text, or one for each of many. Each text gets its own draw."""
        texts = as_texts(text)
        with self.lock:
            ids, mask, arms = self.ledger.new_ids(id, len(texts)), self._mask(allowed), self.arms
            offer = tuple(arm for arm, open_ in zip(arms, mask, strict=True) if open_)
            offer = self._offers.setdefault(offer, offer)
            embeddings = self._recall(texts, [self._ahead.pop(t, None) for t in texts])
            decisions = []
            for row, scores in enumerate(score(self.head, embeddings, self.config)):
                arm = scores.choose(self._rng.random(len(arms)), mask)
                chance = float(scores.chances(mask)[arm])
                decisions.append(Decision(ids[row], texts[row], offer, arms[arm], chance))
                self.ledger.open(decisions[-1])
                self._held[ids[row]] = embeddings[row].copy()
        return decisions[0] if isinstance(text, str) else decisions

    def observe(
        self, id: Id | Iterable[Id], reward: float | Iterable[float], train: bool = True
    ) -> None:
        """Learn from the reward of one decision or of many. One bad reward rejects them all."""
        ids, rewards = as_ids(id), self._rewards(reward)
        with self.lock:
            news = self.ledger.news(ids, rewards)
            if not news:
                return
            embeddings = self._recall([d.text for d in news], [self._held.get(d.id) for d in news])
            samples = [self._sample(d.text, d.arm, d.reward or 0.0) for d in news]
            self.learner.learn(samples, embeddings)
            for decision in news:
                self.ledger.close(decision)
                self._held.pop(decision.id, None)
            if train:
                self.train()

    def expire(self, ids: Id | Iterable[Id]) -> None:
        """Give up on these decisions' rewards. They stay in the history."""
        ids = as_ids(ids)
        with self.lock:
            self.ledger.expire(ids)
            for id in ids:
                self._held.pop(id, None)

    def train(self, force: bool = False) -> Phase | None:
        """Run a training phase if one is due, or in any case with `force`."""
        with self.lock:
            n_samples, last_phase = len(self.learner.samples), self.learner.last_phase
            if not (force or (n_samples > last_phase and self.schedule.due(n_samples, last_phase))):
                return None
            self._ahead, self._held = {}, {}
            return self.learner.train()

    def learn(
        self,
        texts: Iterable[str],
        arms: Iterable[str],
        rewards: Iterable[float],
        train: bool = True,
    ) -> None:
        """Warm start from a log of texts, the arms chosen for them, and what those paid."""
        texts, rewards = as_texts(texts), self._rewards(rewards)
        with self.lock:
            arms = self._known(arms)
            same_length(texts=texts, arms=arms, rewards=rewards)
            self.learner.learn(list(map(self._sample, texts, arms, rewards)), self.embed(texts))
            if train:
                self.train()

    def learn_labels(self, texts: Iterable[str], arms: Iterable[str], train: bool = True) -> None:
        """Warm start from known answers: the right arm earns 1, and its closest rivals 0."""
        texts = as_texts(texts)
        with self.lock:
            labels, names = self._known(arms), self.arms
            same_length(texts=texts, arms=labels)
            for text, label, z in zip(texts, labels, self.embed(texts)[:, None], strict=True):
                ranked = (names[arm] for arm in np.argsort(-self.head.mean(z)[0], kind="stable"))
                rivals = [arm for arm in ranked if arm != label][:RIVALS]
                self.learner.learn([Sample(text, dict.fromkeys(rivals, 0.0) | {label: 1.0})], z)
            if train:
                self.train()

    def predict(
        self, texts: str | Iterable[str], allowed: Iterable[str] | None = None
    ) -> pd.DataFrame:
        """A row per text and arm: the expected reward, its sd, and the chance of being picked."""
        texts = as_texts(texts)
        with self.lock:
            arms, mask, embeddings = self.arms, self._mask(allowed), self.embed(texts)
            chances = [scores.chances(mask) for scores in score(self.head, embeddings, self.config)]
            return pd.DataFrame(
                {
                    "text": [text for text in texts for _ in arms],
                    "arm": arms * len(texts),
                    "mean": self.head.mean(embeddings).ravel(),
                    "sd": self.head.spread(embeddings)[0].ravel(),
                    "probability": np.ravel(chances),
                }
            )

    def history(self) -> pd.DataFrame:
        """A row per decision. The reward is NaN while pending, and once expired."""
        with self.lock:
            return self.ledger.table()

    def add_arm(self, name: str, description: str | None = None) -> None:
        with self.lock:
            as_arms([*self.arms, name], self.config)  # refuses a second one of that name
            self.learner.add_arm(str(name), as_arms({name: description}, self.config)[str(name)])

    def remove_arm(self, name: str) -> None:
        """Stop offering an arm. Its late rewards are still recorded, and count if it returns."""
        with self.lock:
            (name,) = self._known([name])
            if len(self.arms) == 1:
                raise BanditError(f"Cannot remove {name!r}: it is the only arm.")
            self.learner.remove_arm(name)

    def prefetch(self, texts: Sequence[str]) -> int:
        """Embed in bulk the first of these coming texts, up to the next phase. Returns how many."""
        with self.lock:
            n_samples, last_phase = len(self.learner.samples), self.learner.last_phase
            most, count = min(len(texts), LOOKAHEAD), 1
            while count < most and not self.schedule.due(n_samples + count, last_phase):
                count += 1
            coming = as_texts(texts[:count])
            if self.config.trains:
                self.learner.will_reread(coming)
            self._ahead = dict(zip(coming, self.learner.embed(coming), strict=True))
            return len(coming)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Store the whole agent. A crash on the way leaves the folder's earlier agent intact."""
        with self.lock:
            own_schedule = not isinstance(self.schedule, PhaseSchedule)
            live = storage.Live(self.seed, self.ledger, self._rng, self._held, own_schedule)
            storage.save(Path(folder), self.learner, live)

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        device: str | None = None,
        head: Head | None = None,
        schedule: Schedule | None = None,
        encoder: Encoder | None = None,
    ) -> Self:
        """Open a saved agent. Parts of your own are code, which is not stored: pass them again."""
        parts: dict[str, Any] = {"head": head, "schedule": schedule, "encoder": encoder}
        saved = storage.read(Path(folder), parts, device)
        parts["encoder"] = saved.encoder
        agent = cls(saved.arms, saved.config, saved.live.seed, **parts)
        saved.restore(agent.learner)
        agent.ledger, agent._rng, agent._held = saved.live.ledger, saved.live.rng, saved.live.held
        return agent

    def _recall(self, texts: list[str], known: list[Floats | None]) -> Floats:
        """The embeddings of texts, of which some are known already."""
        missing = [text for text, z in zip(texts, known, strict=True) if z is None]
        if len(missing) == len(texts):
            return self.learner.embed(texts)
        fresh = dict(zip(missing, self.learner.embed(missing), strict=True)) if missing else {}
        return np.array([fresh.get(text, z) for text, z in zip(texts, known, strict=True)])

    def _sample(self, text: str, arm: str, reward: float) -> Sample:
        arms = self.learner.arms
        if self.config.one_right_arm and arm in arms and (reward == 1 or len(arms) == 2):
            return Sample(text, dict.fromkeys(arms, 1 - reward) | {arm: reward})
        return Sample(text, {arm: reward})

    def _rewards(self, values: Any) -> list[float]:
        rewards = as_rewards(values)
        for reward in rewards:
            if self.config.one_right_arm and reward not in (0, 1):
                raise BanditError(f"one_right_arm needs rewards of 0 or 1, not {reward}.")
            if self.config.loss == "log" and not 0 <= reward <= 1:
                raise BanditError(f"loss: log needs rewards from 0 to 1, not {reward}. Use mse.")
        return rewards

    def _known(self, arms: Any) -> list[str]:
        names = [str(arm) for arm in as_list(arms)]
        for name in names:
            if name not in self.learner.arms:
                raise BanditError(f"Unknown arm {name!r}.{suggest(name, self.learner.arms)}")
        return names

    def _mask(self, allowed: Iterable[str] | None) -> Mask:
        if allowed is None:
            return np.ones(len(self.learner.arms), dtype=bool)
        names = set(self._known(allowed))
        if not names:
            raise BanditError("`allowed` is empty, so there is no arm to pick.")
        return np.array([arm in names for arm in self.learner.arms])
