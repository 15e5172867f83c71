"""The agent that the study simulates and that a user deploys."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Self, TypeVar, cast, overload

import numpy as np
import pandas as pd

from nlbandit.checks import (
    Id,
    as_arms,
    as_ids,
    as_rewards,
    as_texts,
    known_arms,
    same_length,
    warn_of_unused,
)
from nlbandit.config import Config, generator
from nlbandit.errors import BanditError
from nlbandit.live import restore as saved
from nlbandit.live import storage
from nlbandit.live.log import Decision, Entry, Log, Phase, compact
from nlbandit.live.logged import Learner
from nlbandit.plumbing import parts
from nlbandit.policy import decide
from nlbandit.protocols import Encoder, Floats, Head, Mask, Policy, Schedule

LOOKAHEAD = 1000  # the most texts that `prefetch` embeds at once
BLIND_LOOKAHEAD = 64  # and the most if a phase may come at any time
RIVALS = 4  # wrong arms that a known label teaches: zeros for all would crowd a kernel's support

Arms = Iterable[str] | Mapping[str, str | None]
Folder = str | os.PathLike[str]
Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """A call that returns has happened whole, and one that raises has not happened."""

    @wraps(method)
    def call(self: "NeuralLinear", /, *args: Any, **kwargs: Any) -> Any:
        return self._log.transact(partial(method, self, *args, **kwargs))

    return cast(Method, call)


def _of_the_learner(part: str) -> Any:
    return property(
        lambda agent: getattr(agent.learner, part),
        lambda agent, value: setattr(agent.learner, part, value),
    )


class NeuralLinear:
    """Reads a text, picks an arm, and learns from that arm's reward. Safe to share among threads.

    `arms` are names, or a dict of name: description. `seed` defaults to the config's.
    """

    def __init__(
        self,
        arms: Arms,
        config: Config | None = None,
        seed: int | None = None,
        *,
        head: Head | None = None,
        policy: Policy | None = None,
        schedule: Schedule | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = config = config or Config()
        described = as_arms(arms, config)
        self.seed = config.seed if seed is None else config.replace(seed=seed).seed
        given = {"policy": policy, "schedule": schedule, "head": head, "encoder": encoder}
        made, records = parts.assemble(config, given)
        warn_of_unused(config, described)
        self._rng = generator(self.seed, "exploration")
        log = Log()
        log.set(config=config.model_dump(mode="json"), seed=self.seed, parts=records)
        log.set(anchors=list(described.values()), exploration=self._rng.bit_generator.state)
        self.learner = Learner(log, config, **made)
        self.learner.set_arms(described)
        self.learner.catch_up()
        log.commit()
        self._ahead: dict[str, Floats] = {}  # embeddings of texts to come
        self._offers: dict[tuple[str, ...], tuple[str, ...]] = {}  # decisions share equal tuples
        self._store: storage.Store | None = None

    @property
    def lock(self) -> threading.RLock:
        return self._log.lock

    @property
    def arms(self) -> list[str]:
        with self.lock:
            return list(self.learner.arms)

    @property
    def pending(self) -> list[Id]:
        """The ids of decisions that still wait for a reward, oldest first."""
        with self.lock:
            return [entry.decision.id for entry in self._log.entries.values() if entry.pending]

    @property
    def phases(self) -> list[Phase]:
        with self.lock:
            return list(self._log.phases.values())

    @property
    def tunings(self) -> list[dict[str, float]]:
        """The settings that the head has chosen, each with the count of samples it came `after`."""
        return [dict(tuning) for tuning in self._log.state["tunings"]]

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """The name, options and source hash of each part that is not the stock one."""
        return dict(self._log.state["parts"])

    @property
    def head(self) -> Head:
        with self.lock:
            return self.learner.head

    @property
    def _log(self) -> Log:
        return self.learner.log

    encoder, policy, schedule = map(_of_the_learner, ["encoder", "policy", "schedule"])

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
    @atomic
    def act(self, text: Any, id: Any = None, allowed: Any = None) -> Decision | list[Decision]:
        """Pick an arm for a text, or one for each of many. Each text gets its own draw."""
        log, texts, mask = self._log, as_texts(text), self._mask(allowed)
        offer = tuple(arm for arm, open_ in zip(self.learner.arms, mask, strict=True) if open_)
        offer = self._offers.setdefault(offer, offer)
        ids = log.ids_for(id, texts, offer)
        new = [(id, text) for id, text in zip(ids, texts, strict=True) if id not in log.numbers]
        self._rng.bit_generator.state = log.state["exploration"]
        embeddings = self._recall([(text, self._ahead.get(text)) for _, text in new])
        for request, z, belief in zip(
            new, embeddings, self.learner.beliefs(embeddings), strict=True
        ):
            belief, uniforms = belief.among(mask), self._rng.random(len(mask))[mask]
            chances, arm = decide(self.policy, belief, len(log.samples), uniforms)
            ranking = tuple(offer[arm] for arm in np.argsort(-belief.mean, kind="stable").tolist())
            decision = Decision(
                *request,
                allowed=offer,
                arm=offer[arm],
                probability=float(chances[arm]),
                time=time.time(),
                mean=float(belief.mean[arm]),
                ranking=ranking,
            )
            log.enter(Entry(decision, pending=True, embedding=compact(z)))
        log.set(exploration=self._rng.bit_generator.state)
        decisions = [replace(log.find(id).decision, reward=None, right_arm=None) for id in ids]
        return decisions[0] if isinstance(text, str) else decisions

    @atomic
    def observe(
        self, id: Id | Iterable[Id], reward: float | Iterable[float], train: bool = True
    ) -> None:
        """Learn from the reward of one decision or of many. One bad reward rejects them all."""
        if news := self._log.news(as_ids(id), as_rewards(reward, self.config)):
            self._settle(news)
            self._go_on(train)

    @atomic
    def correct(self, id: Id | Iterable[Id], arm: str | Iterable[str], train: bool = True) -> None:
        """Tell the right arm: it earns 1, and the chosen one, if another, 0. Overrules a reward."""
        ids, arms = as_ids(id), known_arms(arm, self.learner.arms)
        same_length(ids=ids, arms=arms)
        told = [
            (self._log.find(id).decision, arm)
            for id, arm in dict(zip(ids, arms, strict=True)).items()
        ]
        if news := [replace(d, right_arm=arm) for d, arm in told if d.right_arm != arm]:
            self._settle(news)
            self._go_on(train)

    @atomic
    def expire(self, ids: Id | Iterable[Id]) -> None:
        """Give up on these decisions' rewards. They stay in the history."""
        for id in as_ids(ids, ordered=False):
            self._log.enter(self._log.find(id)._replace(pending=False, embedding=None))

    @atomic
    def forget(self, ids: Id | Iterable[Id] = (), *, texts: str | Iterable[str] = ()) -> None:
        """Erase these decisions, and all that the agent holds of these `texts`."""
        dropped = self._log.forget(as_ids(ids, ordered=False), {*as_texts(texts, ordered=False)})
        self._ahead = {text: z for text, z in self._ahead.items() if text not in dropped}
        if hasattr(self.encoder, "forget"):
            self.encoder.forget(dropped)
        self.learner.rebuild()

    @atomic
    def train(self, force: bool = False) -> Phase | None:
        """Do what `train=False` held back. With `force`, run a training phase in any case."""
        return self._go_on(True, force)

    @atomic
    def learn(
        self,
        texts: Iterable[str],
        arms: Iterable[str],
        rewards: Iterable[float],
        train: bool = True,
    ) -> None:
        """Warm start from a log of texts, the arms chosen for them, and their rewards."""
        learner, texts, rewards = self.learner, as_texts(texts), as_rewards(rewards, self.config)
        arms = known_arms(arms, learner.arms)
        same_length(texts=texts, arms=arms, rewards=rewards)
        for text, arm, reward, z in zip(texts, arms, rewards, learner.embed(texts), strict=True):
            learner.learn(text, learner.implied(arm, reward), z)
        self._go_on(train)

    @atomic
    def learn_labels(self, texts: Iterable[str], arms: Iterable[str], train: bool = True) -> None:
        """Warm start from known answers: the right arm earns 1, and its closest rivals 0."""
        learner, texts, names = self.learner, as_texts(texts), self.arms
        labels = known_arms(arms, names)
        same_length(texts=texts, arms=labels)
        for text, label, z in zip(texts, labels, learner.embed(texts), strict=True):
            order = np.argsort(-learner.means(z), kind="stable")
            rivals = [names[arm] for arm in order if names[arm] != label][:RIVALS]
            learner.learn(text, dict.fromkeys(rivals, 0.0) | {label: 1.0}, z)
        self._go_on(train)

    def predict(
        self, texts: str | Iterable[str], allowed: Iterable[str] | None = None
    ) -> pd.DataFrame:
        """A row per text and arm: the expected reward, its sd, and the chance of being picked."""
        texts = as_texts(texts, ordered=False)
        with self.lock:
            arms, mask, embeddings = self.arms, self._mask(allowed), self.embed(texts)
            rows = list(self.learner.beliefs(embeddings, hasattr(self.head, "spread")))
            chances = self.learner.chances(rows, [mask] * len(texts))
        return pd.DataFrame(
            {
                "text": [text for text in texts for _ in arms],
                "arm": arms * len(texts),
                "mean": np.ravel([row.mean for row in rows]),
                "sd": np.ravel([row.sd for row in rows]),
                "probability": chances.ravel(),
            }
        )

    def history(self) -> pd.DataFrame:
        """A row per decision. The reward is NaN while pending, and once expired."""
        with self.lock:
            return self._log.table()

    @atomic
    def add_arm(self, name: str, description: str | None = None) -> None:
        as_arms([*self.arms, name], self.config)  # refuses a second one of that name
        self._set_arms(self.learner.arms | as_arms({name: description}, self.config))

    @atomic
    def remove_arm(self, name: str) -> None:
        """Stop offering an arm. Its late rewards are still recorded, and count if it returns."""
        arms, (name,) = self.learner.arms, known_arms([name], self.learner.arms)
        if len(arms) == 1:
            raise BanditError(f"Cannot remove {name!r}: it is the only arm.")
        self._log.set(removed=[*self._log.state["removed"], name])
        self._set_arms({arm: text for arm, text in arms.items() if arm != name})

    @atomic
    def rename_arm(self, old: str, new: str) -> None:
        """Keeps the arm's description, beliefs and history. If `new` exists, it takes them over."""
        log, arms = self._log, self.learner.arms
        (old,), (new,) = (
            known_arms([old], [*arms, *log.state["removed"]]),
            as_arms([new], self.config),
        )
        if old == new:
            return
        log.rename(old, new)
        self.learner.rename_output(old, new)
        kept = {arm: text for arm, text in arms.items() if arm != old or new not in arms}
        self.learner.set_arms({new if arm == old else arm: text for arm, text in kept.items()})
        # A choice that was corrected from one of two merged arms to the other is now right.
        merged = [d for d, *_ in log.entries.values() if d.right_arm == d.arm and d.reward != 1]
        self._settle(merged)
        self._set_arms(self.learner.arms)

    def prefetch(self, texts: Sequence[str]) -> int:
        """Embed in bulk the first of these coming texts, up to the next phase. Returns how many."""
        with self.lock:
            most, count = min(len(texts), LOOKAHEAD), 1
            if watches := hasattr(self.schedule, "watch"):  # then nobody knows when that is
                most = min(most, BLIND_LOOKAHEAD)
            while count < most and (watches or not self.learner.due(ahead=count)):
                count += 1
            coming = as_texts(texts[:count])
            if self.config.trains:
                self.learner.will_reread(coming)
            self._ahead = dict(zip(coming, self.learner.embed(coming), strict=True))
            return len(coming)

    def save(self, folder: Folder) -> None:
        """Store the whole agent. A crash on the way leaves the folder's earlier agent intact."""
        with self.lock:
            if not (self._store and self._store.is_open_in(Path(folder))):
                saved.save(Path(folder), self.learner)

    @classmethod
    def load(
        cls,
        folder: Folder,
        *,
        device: str | None = None,
        head: Head | None = None,
        policy: Policy | None = None,
        schedule: Schedule | None = None,
        encoder: Encoder | None = None,
    ) -> Self:
        """A stored agent, in memory. Your own parts are code, and not stored: pass them again."""
        own = {"head": head, "policy": policy, "schedule": schedule, "encoder": encoder}
        with storage.turn(Path(folder)):
            return saved.read(cls, Path(folder), own, device)

    @classmethod
    def open(
        cls,
        folder: Folder,
        arms: Arms | None = None,
        config: Config | None = None,
        seed: int | None = None,
        *,
        device: str | None = None,
        **own: Any,
    ) -> Self:
        """An agent whose every call is on disk when it returns. Given arms, it may be a new one."""
        agent, store = saved.open_or_create(cls, Path(folder), own, device, arms, config, seed)
        agent._store = store
        return agent

    def close(self) -> None:
        """Let go of an opened folder, so that another may open it. Nothing is left to write."""
        with self.lock:
            if self._store:
                self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_store": None}

    def _settle(self, decisions: list[Decision]) -> None:
        known = [(d.text, self._log.embedding(d.id)) for d in decisions]
        for d, z in zip(decisions, self._recall(known), strict=True):
            corrected = d.right_arm is not None
            self.learner.settle(
                replace(d, reward=float(d.arm == d.right_arm)) if corrected else d, z
            )

    def _go_on(self, train: bool, force: bool = False) -> Phase | None:
        """What follows new rewards: the head tunes itself, and the encoder trains if it is due."""
        self.learner.tune() if train else self.learner.catch_up()
        if not (force or (train and self.learner.due())):
            return None
        self._ahead = {}
        return self.learner.train()

    def _set_arms(self, arms: dict[str, str]) -> None:
        self._log.set(removed=[arm for arm in self._log.state["removed"] if arm not in arms])
        self.learner.set_arms(arms)
        self.learner.catch_up()

    def _recall(self, known: list[tuple[str, Floats | None]]) -> Floats:
        """The embeddings of texts, of which some are known already."""
        missing = [text for text, z in known if z is None]
        fresh = iter(self.learner.embed(missing) if missing else ())
        return np.array([next(fresh) if z is None else z for _, z in known], dtype=float)

    def _mask(self, allowed: Iterable[str] | None) -> Mask:
        if allowed is None:
            return np.ones(len(self.learner.arms), dtype=bool)
        names = set(known_arms(allowed, self.learner.arms, ordered=False))
        if not names:
            raise BanditError("`allowed` is empty, so there is no arm to pick.")
        return np.array([arm in names for arm in self.learner.arms])
