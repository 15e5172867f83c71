"""The agent that the study simulates and that a user deploys.

A reward goes from `observe` into the log. `refit.py` then passes it to `Bandit.learn`.
"""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import timedelta
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from nlbandit.config import Config, generator
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats, Phase
from nlbandit.support.inputs import (
    Arms,
    as_arms,
    as_config,
    as_list,
    as_rewards,
    as_texts,
    first_arms,
    known_arms,
    refuse_look_alike_arms,
)
from nlbandit_service import formats
from nlbandit_service.agent import choices, deciding, edits, feedback, labels, replacing, restore
from nlbandit_service.agent.choices import Allowed, Costs
from nlbandit_service.agent.refit import Fit
from nlbandit_service.agent.transactions import Calls, atomic, commit
from nlbandit_service.judging import scale, silence
from nlbandit_service.store import storage, weights
from nlbandit_service.store.database import Lesson
from nlbandit_service.store.ids import Id, as_ids, same_length
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Decision, Log

if TYPE_CHECKING:
    from pandas import DataFrame

DEFAULT_PRESET = "auto"

Folder = str | os.PathLike[str]
Reward = float | Mapping[str, float] | None


def _part(role: str) -> Any:
    """A property for the bandit's config or one of its parts. Assigning it is a call like any."""

    def assign(agent: "NeuralLinear", part: Any) -> None:
        agent._replace(role, part)

    return property(attrgetter(f"bandit.{role}"), assign)


def _new(arms: Arms, config: Any, seed: int | None, own: Mapping[str, Any]) -> Fit:
    """A new agent's parts, fitted to its empty log."""
    config = as_config(DEFAULT_PRESET if config is None else config)
    descriptions = first_arms(arms, config)
    parts = LiveParts.new(config, seed, own)
    log = Log()
    log.set(
        config=config.model_dump(mode="json"),
        seed=parts.seed,
        parts=parts.records,
        parts_get_seeds=True,
        encoder=storage.new_encoder_name(),
        arms=descriptions,
        anchors=list(descriptions.values()),
        exploration=generator(parts.seed, "exploration").bit_generator.state,
    )
    weights.describe(parts, log)
    return Fit(parts, log)


class NeuralLinear:
    """A `Bandit` for service: decisions have ids, rewards may come late, and all can be stored.

    `arms` are names, or a dict of name: description. `config` defaults to the preset "auto", and
    `seed` to the config's. `own` takes parts of your own, as `Bandit` does.
    `bandit` is there to be read: teach it only through the agent, which keeps the log.
    The agent is safe to share among threads.
    """

    config = _part("config")
    encoder = _part("encoder")
    head = _part("head")
    policy = _part("policy")
    schedule = _part("schedule")
    trainer = _part("trainer")

    def __init__(
        self,
        arms: Arms | Fit,
        config: Config | str | None = None,
        seed: int | None = None,
        **own: Any,
    ) -> None:
        # `open` and `load` pass what they have read from a folder in place of the arms.
        self._fit = arms if isinstance(arms, Fit) else _new(arms, config, seed, own)
        self.bandit = self._fit.bandit
        self._log = self._fit.log
        self._calls = Calls()
        self._folder_lock = ExitStack()

    # Deciding

    @overload
    def act(self, text: str, *args: Any, **options: Any) -> Decision: ...
    @overload
    def act(self, text: Iterable[str], *args: Any, **options: Any) -> list[Decision]: ...
    @atomic
    def act(
        self,
        text: str | Iterable[str],
        id: Id | Iterable[Id] | None = None,
        allowed: Allowed = None,
        *,
        precision: float | None = None,
        costs: Costs = None,
    ) -> Decision | list[Decision]:
        """Pick an arm for a text, or one for each of many. Each text gets its own draw.

        A decision is `sure` if its confidence reaches `precision`. `costs` are prices by arm, which
        are taken off the expected rewards for this choice, and never learned.
        """
        log = self._log
        texts = as_texts(text)
        ids = log.fresh_ids(len(texts)) if id is None else as_ids(id)
        same_length(texts=texts, ids=ids)
        prices = choices.prices_of(costs, log)
        if precision is not None:
            precision = choices.as_number(precision, "precision")
        requests = deciding.new_requests(log, ids, texts, allowed)
        feedback.assume_silent_rewards(self._fit)
        new = deciding.decide(self._fit, requests, prices, precision)
        decisions = [log.decision(new.get(id) or log.find(id)) for id in ids]
        return decisions[0] if isinstance(text, str) else decisions

    # Learning

    @atomic
    def observe(
        self,
        id: Id | Iterable[Id],
        reward: Reward | Iterable[Reward],
        train: bool = True,
        *,
        revise: bool = False,
    ) -> None:
        """Learn from the reward of one decision or of many. One bad reward rejects them all.

        A reward is a number, or a dict of arm: number if several arms were shown. With `revise`,
        it replaces an earlier one as if it had been the reward all along, and None withdraws that.
        """
        ids = as_ids(id)
        is_one_dict = isinstance(reward, Mapping) and np.ndim(id) == 0  # type: ignore[arg-type]
        reported = [reward] if is_one_dict else as_list(reward)
        same_length(ids=ids, rewards=reported)
        feedback.observe(self._fit, ids, reported, revise)
        self._digest(train)

    @atomic
    def observe_overdue(
        self, older_than: float | timedelta, reward: float = 0.0, train: bool = True
    ) -> list[Id]:
        """Assume `reward` for decisions that have waited this many seconds. Returns their ids."""
        seconds = older_than
        if isinstance(older_than, timedelta | np.timedelta64):
            seconds = older_than / np.timedelta64(1, "s")
        if not (isinstance(seconds, int | float | np.number) and seconds >= 0):
            raise BanditError(f"older_than takes seconds or a timedelta, not {older_than!r:.40}.")
        (reward,) = as_rewards([reward], self.config)
        deadline = time.time() - float(seconds)
        entries = self._log.entries("pending AND ifnull(time, 0) <= ?", deadline)
        feedback.assume(self._fit, entries, reward, "overdue")
        self._digest(train)
        return [entry.id for entry in entries]

    @atomic
    def correct(self, id: Id | Iterable[Id], arm: str | Iterable[str], train: bool = True) -> None:
        """Tell the right arm. It earns a good reward, and the chosen one, if another, a bad one."""
        ids = as_ids(id)
        arms = known_arms(arm, self._log.every_arm())
        same_length(ids=ids, arms=arms)
        right_arms = dict(zip(ids, arms, strict=True))
        changed = []
        for entry in map(self._log.find, right_arms):
            if entry.right_arm != right_arms[entry.id]:
                changed.append(entry._replace(right_arm=right_arms[entry.id]))
        feedback.correct(self._fit, changed)
        self._digest(train)

    @atomic
    def learn(
        self,
        texts: Iterable[str],
        arms: Iterable[str],
        rewards: Iterable[float],
        train: bool = True,
    ) -> None:
        """Warm start from a log of texts, the arms chosen for them, and their rewards."""
        texts = as_texts(texts)
        rewards = as_rewards(rewards, self.config)
        arms = known_arms(arms, self.bandit.descriptions)
        same_length(texts=texts, arms=arms, rewards=rewards)
        coming = [(text, {arm: r}) for text, arm, r in zip(texts, arms, rewards, strict=True)]
        embeddings = self._fit.embed(texts, coming)
        for text, arm, reward, embedding in zip(texts, arms, rewards, embeddings, strict=True):
            implied = feedback.implied(self._fit, arm, reward)
            self._log.add_lesson(Lesson(0, text, implied, embedding, heard=reward))
        self._digest(train)

    @atomic
    def learn_labels(self, texts: Iterable[str], arms: Iterable[str], train: bool = True) -> None:
        """Warm start from answers. The right arm earns a good reward, and its rivals a bad one."""
        texts = as_texts(texts)
        right_arms = known_arms(arms, self.bandit.descriptions)
        same_length(texts=texts, arms=right_arms)
        labels.learn(self._fit, texts, right_arms, may_tune=train)
        self._digest(train)

    @atomic
    def train(self, force: bool = False) -> Phase | None:
        """Do what `train=False` held back. With `force`, run a training phase in any case."""
        self._fit.settle()
        return self._fit.train() if force or self._fit.due() else None

    def _digest(self, train: bool) -> None:
        """What follows any change to the rewards."""
        log = self._log
        scale.follow_rewards(log)
        silence.withdraw_if_refuted(log)
        if self._fit.refit():  # the confidence rests on rewards that have changed
            log.set(confidence=None, confidence_due=None)
        if train:
            self.train()

    # Changing and erasing

    @property
    def arms(self) -> list[str]:
        return self.bandit.arms

    @arms.setter
    @atomic
    def arms(self, arms: Arms) -> None:
        """Add, remove and describe arms. One that stays keeps its description unless given one."""
        present = self.bandit.descriptions
        asked = as_arms(arms, self.config, known=present)
        refuse_look_alike_arms(asked.keys() - present.keys(), asked.keys() & present.keys())
        if list(asked.items()) != list(present.items()):
            edits.set_arms(self._fit.parts, self._log, asked)

    @atomic
    def add_arm(self, name: str, description: str | None = None) -> None:
        as_arms([*self.arms, name], self.config)  # refuses a second one of that name
        self.arms = dict.fromkeys(self.arms) | {name: description}

    @atomic
    def remove_arm(self, name: str) -> None:
        """Stop offering an arm. Its late rewards are still recorded, and count if it returns."""
        (name,) = known_arms([name], self.arms)
        if self.arms == [name]:
            raise BanditError(f"Cannot remove {name!r}: it is the only arm.")
        self.arms = [arm for arm in self.arms if arm != name]

    @atomic
    def rename_arm(self, old: str, new: str) -> None:
        """Keeps the arm's description, beliefs and history. If `new` exists, it takes them over."""
        (old,) = known_arms([old], self._log.every_arm())
        (new,) = as_arms([new], self.config)
        if old == new:
            return
        if new not in self.arms:
            refuse_look_alike_arms([new], set(self.arms) - {old})
        edits.rename(self._fit.parts, self._log, old, new)
        # A choice that was corrected from one of two merged arms to the other is now right.
        feedback.correct(self._fit, self._log.entries("right_arm = arm AND arm = ?", new))
        self._digest(train=False)

    @atomic
    def expire(self, ids: Id | Iterable[Id]) -> None:
        """Give up on these decisions' rewards. They stay in the history."""
        for entry in [self._log.find(id) for id in as_ids(ids, ordered=False)]:
            self._log.put_entry(entry, pending=False, embedding=None)

    @atomic
    def forget(self, ids: Id | Iterable[Id] = (), *, texts: str | Iterable[str] = ()) -> None:
        """Erase these decisions, and all that the agent holds of these `texts`."""
        n_tunings = len(self.tunings)
        dropped = edits.forget(self._log, as_ids(ids, False), set(as_texts(texts, False)))
        self._digest(train=False)
        if len(self.tunings) < n_tunings and self._fit.parts.head.settings:
            self._fit.store_tuning()
        self._fit.forget(list(dropped))

    @atomic
    def _replace(self, role: str, part: Any) -> None:
        encoder = self.encoder
        if role == "config":
            replacing.replace_config(self._fit, as_config(part))
        elif part is not encoder or role != "encoder":
            replacing.replace_part(self._fit, role, part)
        self._fit.settle()
        if self._folder and self.encoder is not encoder:
            storage.write_encoder(self._folder, self._log, self.encoder)
            commit(self._log)
            storage.tidy(self._folder, self._log)

    # Reading

    @property
    def seed(self) -> int:
        return self.bandit.seed

    @property
    def lock(self) -> threading.RLock:
        return self._calls.lock

    @property
    @atomic
    def pending(self) -> list[Id]:
        """The ids of decisions that still wait for a real reward, oldest first."""
        return [entry.id for entry in self._log.entries("pending")]

    @property
    def phases(self) -> list[Phase]:
        return list(self.bandit.phases)

    @property
    def tunings(self) -> list[dict[str, float]]:
        """The settings that the head has chosen, each with the count of samples it came `after`."""
        return [dict(tuning) for tuning in self._log.state["tunings"]]

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """The name, options and source hash of each part that is not the stock one."""
        return dict(self._log.state["parts"])

    @atomic
    def history(self) -> "DataFrame":
        """A row per decision. The reward is NaN until one has come or has been assumed."""
        from nlbandit_service.agent import frames

        return frames.history(self._log)

    @atomic
    def predict(
        self, texts: str | Iterable[str], allowed: Allowed = None, *, costs: Costs = None
    ) -> "DataFrame":
        """A row per text and arm: the expected reward, its sd, and the chance of being picked."""
        from nlbandit_service.agent import frames

        texts = as_texts(texts, ordered=False)
        return frames.predict(self._fit, texts, allowed, costs)

    @atomic
    def explain(self, id: Id, n: int = 5) -> "DataFrame":
        """The `n` most similar rewarded texts that the agent knew when it made this decision."""
        from nlbandit_service.agent import frames

        if not (isinstance(n, int | np.integer) and n > 0):
            raise BanditError(f"n is a number of texts, from 1 up, not {n!r:.40}.")
        entry = self._log.find(*as_ids([id]))
        return frames.explain(self._log, entry, self._fit.embeddings_of([entry])[0], n)

    @atomic
    def embed(self, texts: str | Iterable[str]) -> Floats:
        """One row per text, as the head sees it."""
        return self._fit.embed(as_texts(texts))

    # Storing

    @classmethod
    def open(
        cls,
        folder: Folder,
        arms: Arms | None = None,
        config: Config | str | None = None,
        seed: int | None = None,
        *,
        device: str | None = None,
        **own: Any,
    ) -> Self:
        """An agent whose every call is on disk when it returns. Given arms, it may be a new one."""
        path = Path(folder).resolve()
        if not storage.holds_agent(path) and arms is None:
            raise BanditError(f"There is no saved agent in {folder}. Pass `arms` to create one.")
        with storage.taking_turns(path, writing=True), ExitStack() as held:
            held.enter_context(storage.only_writer(path))
            if arms is None or storage.holds_agent(path):
                stored = formats.read(path, in_place=True)
                held.callback(stored.log.database.close)  # which undoes what is not committed
                asked = restore.check_request(path, stored.log, arms, config, seed)
                parts = restore.restore(stored, own, device, asked)
                agent = cls(Fit(parts, stored.log))
            else:
                config = as_config(config or DEFAULT_PRESET)
                agent = cls(arms, config.replace(device=device) if device else config, seed, **own)
            storage.move_log_to(path, agent._log, agent.encoder)
            agent._folder_lock = held.pop_all()
        return agent

    @classmethod
    def load(cls, folder: Folder, *, device: str | None = None, **own: Any) -> Self:
        """A stored agent, in memory. Your own parts are code, and not stored: pass them again."""
        with storage.taking_turns(Path(folder)):
            stored = formats.read(Path(folder))
            parts = restore.restore(stored, own, device)
        return cls(Fit(parts, stored.log))

    @atomic
    def save(self, folder: Folder) -> None:
        """Store the whole agent. A crash on the way leaves the folder's earlier agent intact."""
        path = Path(folder).resolve()
        if path == self._folder:
            return
        replaces_agent = storage.holds_agent(path)
        with storage.taking_turns(path, writing=True), storage.only_writer(path):
            if replaces_agent:
                formats.read(path)  # a damaged one may be worth something, so it is not replaced
            storage.write(path, self._log, self.encoder)

    def close(self) -> None:
        """Let go of an opened folder, so that another may open it. The agent can still be read."""
        with self.lock:
            if self._folder:
                embeddings = {sample.key: sample.embedding for sample in self.bandit.samples}
                storage.move_log_to_memory(self._log, embeddings)
            self._folder_lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_folder_lock": ExitStack()}

    @property
    def _folder(self) -> Path | None:
        """Where the agent is open."""
        path = self._log.database.path
        return Path(path).parent if path else None
