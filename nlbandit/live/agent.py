"""The agent that the study simulates and that a user deploys."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from functools import partial, wraps
from itertools import compress
from pathlib import Path
from typing import Any, Self, TypeVar, cast, overload

import numpy as np
import pandas as pd

from nlbandit.bandit import Bandit
from nlbandit.checks import (
    Arms,
    Id,
    as_arms,
    as_config,
    as_ids,
    as_rewards,
    as_texts,
    known_arms,
    same_length,
)
from nlbandit.config import Config, parts, records
from nlbandit.errors import BanditError
from nlbandit.live import alerts, choices, confidence, explanation, restore, storage
from nlbandit.live.choices import Allowed, Costs
from nlbandit.live.log import Decision, Entry, Log, compact
from nlbandit.live.logged import LoggedBandit
from nlbandit.protocols import Belief, Encoder, Floats, Head, Mask, Policy, Schedule
from nlbandit.trainer import Phase

LOOKAHEAD = 1000  # the most texts that `prefetch` embeds at once
BLIND_LOOKAHEAD = 64  # and the most if a phase may come at any time
RIVALS = 4  # wrong arms that a known label teaches: zeros for all would crowd a kernel's support

Folder = str | os.PathLike[str]
Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """A call that returns has happened whole, and one that raises has not happened."""

    @wraps(method)
    def call(self: "NeuralLinear", /, *args: Any, **kwargs: Any) -> Any:
        return self._logged.transact(partial(method, self, *args, **kwargs))

    return cast(Method, call)


def _part(role: str) -> Any:
    """A property for one of the bandit's parts. Setting it is a call like any other."""

    def get(agent: "NeuralLinear") -> Any:
        return getattr(agent.bandit, role)

    def set(agent: "NeuralLinear", part: Any) -> None:
        agent._set_part(role, part)

    return property(get, set)


class NeuralLinear:
    """A `Bandit` for service: decisions have ids, rewards may come late, and all can be stored.

    `arms` are names, or a dict of name: description. `seed` defaults to the config's.
    It is safe to share among threads.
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
        config = as_config(config)
        given: dict[str, Any] = {
            "policy": policy,
            "schedule": schedule,
            "head": head,
            "encoder": encoder,
        }
        recorded = records.identify(config, given)  # as they were given, before any use
        self._logged = LoggedBandit(Bandit(arms, config, seed, **given), recorded)
        self._store: storage.Store | None = None
        self._prefetched: dict[str, Floats] = {}  # embeddings of texts to come
        self._offers: dict[tuple[str, ...], tuple[str, ...]] = {}  # decisions share equal tuples
        self._only_clicks = alerts.OnlyClicks()
        self._look_alikes = alerts.LookAlikes()
        self._other_scale = alerts.OtherScale()
        self._out_of_reach = alerts.OutOfReach()

    encoder = _part("encoder")
    head = _part("head")
    policy = _part("policy")
    schedule = _part("schedule")

    @property
    def bandit(self) -> Bandit:
        """The bandit within. Read it, but teach it only through the agent, which keeps the log."""
        return self._logged.bandit

    @property
    def config(self) -> Config:
        return self.bandit.config

    @property
    def seed(self) -> int:
        return self.bandit.seed

    @property
    def lock(self) -> threading.RLock:
        return self._log.lock

    @property
    def arms(self) -> list[str]:
        with self._log.locked():
            return list(self._log.state["arms"])

    @property
    def pending(self) -> list[Id]:
        """The ids of decisions that still wait for a reward, oldest first."""
        with self._log.locked():
            return [entry.decision.id for entry in self._log.entries.values() if entry.pending]

    @property
    def phases(self) -> list[Phase]:
        with self._log.locked():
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
    def _log(self) -> Log:
        return self._logged.log

    def embed(self, texts: str | Iterable[str]) -> Floats:
        """One row per text, as the head sees it."""
        with self._log.locked():
            return self.bandit.embed(as_texts(texts))

    @overload
    def act(  # type: ignore[overload-overlap]
        self,
        text: str,
        id: Id | None = None,
        allowed: Allowed = None,
        *,
        precision: float | None = None,
        costs: Costs = None,
    ) -> Decision: ...
    @overload
    def act(
        self,
        text: Iterable[str],
        id: Iterable[Id] | None = None,
        allowed: Allowed = None,
        *,
        precision: float | None = None,
        costs: Costs = None,
    ) -> list[Decision]: ...
    @atomic
    def act(
        self,
        text: Any,
        id: Any = None,
        allowed: Any = None,
        *,
        precision: float | None = None,
        costs: Costs = None,
    ) -> Decision | list[Decision]:
        """Pick an arm for a text, or one for each of many. Each text gets its own draw.

        Decisions marked `sure` are to earn `precision` on average. `costs` are prices by arm, which
        are taken off the expected rewards for this choice, and never learned.
        """
        log = self._log
        texts = as_texts(text)
        ids = log.fresh_ids(len(texts)) if id is None else as_ids(id)
        same_length(texts=texts, ids=ids)
        prices = choices.prices_of(costs, self.arms)
        threshold = None if precision is None else self._threshold(precision)
        masks = self._new_requests(ids, texts, choices.allowed_per_text(allowed, texts, self.arms))
        new_texts = [texts[row] for row in masks]
        embeddings = self._embed_missing(new_texts, map(self._prefetched.get, new_texts))
        self._look_alikes.check(new_texts, embeddings, self.encoder)
        self._only_clicks.check(len(log.entries) + 1)

        self.bandit.rng.bit_generator.state = log.state["exploration"]
        beliefs = self._logged.beliefs(embeddings)
        for row, embedding, belief in zip(masks, embeddings, beliefs, strict=True):
            decision = self._decide(ids[row], texts[row], belief, masks[row], prices)
            if threshold is not None:
                is_sure = decision.confidence is not None and decision.confidence >= threshold
                decision = replace(decision, sure=is_sure)
            held = compact(embedding)
            log.put_entry(Entry(decision, True, held, sampled=log.state["sampled"]))
        log.set(exploration=self.bandit.rng.bit_generator.state)
        decisions = [replace(log.find(id).decision, reward=None, right_arm=None) for id in ids]
        return decisions[0] if isinstance(text, str) else decisions

    @atomic
    def observe(
        self,
        id: Id | Iterable[Id],
        reward: float | Iterable[float],
        train: bool = True,
        *,
        revise: bool = False,
    ) -> None:
        """Learn from the reward of one decision or of many. One bad reward rejects them all.

        With `revise`, a reward replaces an earlier one, as if it had been the reward all along.
        """
        self._observe(as_ids(id), as_rewards(reward, self.config), train, revise)

    @atomic
    def observe_overdue(
        self, older_than: float | timedelta, reward: float = 0.0, train: bool = True
    ) -> list[Id]:
        """Give `reward` to each decision that has waited this many seconds. Returns their ids."""
        seconds = older_than
        if isinstance(older_than, timedelta | np.timedelta64):
            seconds = pd.Timedelta(older_than).total_seconds()
        if not (isinstance(seconds, int | float | np.number) and seconds >= 0):
            raise BanditError(f"older_than takes seconds or a timedelta, not {older_than!r:.40}.")
        deadline = time.time() - seconds
        waiting = [entry.decision for entry in self._log.entries.values() if entry.pending]
        ids = [decision.id for decision in waiting if (decision.time or 0) <= deadline]
        self._observe(ids, as_rewards([reward], self.config) * len(ids), train)
        return ids

    @atomic
    def correct(self, id: Id | Iterable[Id], arm: str | Iterable[str], train: bool = True) -> None:
        """Tell the right arm: it earns 1, and the chosen one, if another, 0. Overrules a reward."""
        ids = as_ids(id)
        arms = known_arms(arm, self.bandit.descriptions)
        same_length(ids=ids, arms=arms)
        corrected = []
        for each, right_arm in dict(zip(ids, arms, strict=True)).items():
            decision = self._log.find(each).decision
            if decision.right_arm != right_arm:
                reward = float(decision.arm == right_arm)
                corrected.append(replace(decision, reward=reward, right_arm=right_arm))
        if corrected:
            self._other_scale.check(self._log, "correct")
            self._record_outcomes(corrected)
            self._tune_and_train(train)

    @atomic
    def expire(self, ids: Id | Iterable[Id]) -> None:
        """Give up on these decisions' rewards. They stay in the history."""
        for id in as_ids(ids, ordered=False):
            self._log.put_entry(self._log.find(id)._replace(pending=False, embedding=None))

    @atomic
    def forget(self, ids: Id | Iterable[Id] = (), *, texts: str | Iterable[str] = ()) -> None:
        """Erase these decisions, and all that the agent holds of these `texts`."""
        self._recount_clicks_if_undone()
        dropped = self._logged.forget(as_ids(ids, ordered=False), {*as_texts(texts, ordered=False)})
        for text in dropped:
            self._prefetched.pop(text, None)
        if hasattr(self.encoder, "forget"):
            self.encoder.forget(dropped)
        self._look_alikes.clear()
        self._only_clicks.recount(self._log)

    @atomic
    def train(self, force: bool = False) -> Phase | None:
        """Do what `train=False` held back. With `force`, run a training phase in any case."""
        return self._tune_and_train(True, force)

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
        embeddings = self.bandit.embed(texts)
        self._look_alikes.check(texts, embeddings, self.encoder)
        for text, arm, reward, embedding in zip(texts, arms, rewards, embeddings, strict=True):
            self._logged.learn(text, self._logged.implied_rewards(arm, reward), embedding)
        self._tune_and_train(train)

    @atomic
    def learn_labels(self, texts: Iterable[str], arms: Iterable[str], train: bool = True) -> None:
        """Warm start from known answers: the right arm earns 1, and its closest rivals 0."""
        names = self.arms
        texts = as_texts(texts)
        labels = known_arms(arms, names)
        same_length(texts=texts, arms=labels)
        self._other_scale.check(self._log, "learn_labels")
        embeddings = self.bandit.embed(texts)
        self._look_alikes.check(texts, embeddings, self.encoder)
        for text, label, embedding in zip(texts, labels, embeddings, strict=True):
            best_first = np.argsort(-self._logged.means(embedding), kind="stable")
            rivals = [names[arm] for arm in best_first if names[arm] != label][:RIVALS]
            self._logged.learn(text, dict.fromkeys(rivals, 0.0) | {label: 1.0}, embedding)
        self._tune_and_train(train)

    def predict(
        self, texts: str | Iterable[str], allowed: Allowed = None, *, costs: Costs = None
    ) -> pd.DataFrame:
        """A row per text and arm: the expected reward, its sd, and the chance of being picked."""
        texts = as_texts(texts, ordered=False)
        with self._log.locked():
            arms = self.arms
            offers = choices.allowed_per_text(allowed, texts, arms)
            masks = [choices.mask_of(offer, arms) for offer in offers]
            beliefs = self._logged.beliefs(self.bandit.embed(texts), with_sd=True)
            prices = choices.prices_of(costs, arms)
            net = [choices.net_of(belief, prices) for belief in beliefs]
            chances = choices.chance_table(self.policy, net, masks, len(self._log.samples))
        return pd.DataFrame(
            {
                "text": [text for text in texts for _ in arms],
                "arm": arms * len(texts),
                "mean": np.ravel([belief.mean for belief in beliefs]),
                "sd": np.ravel([belief.sd for belief in beliefs]),
                "probability": chances.ravel(),
            }
        )

    def explain(self, id: Id, n: int = 5) -> pd.DataFrame:
        """The `n` most similar rewarded texts that the agent knew when it made this decision."""
        (id,) = as_ids([id])
        if not (isinstance(n, int | np.integer) and n > 0):
            raise BanditError(f"n is a number of texts, from 1 up, not {n!r:.40}.")
        with self._log.locked():
            text = self._log.find(id).decision.text
            (embedding,) = self._embed_missing([text], [self._log.embedding(id)])
            return explanation.explain(self._log, id, embedding, n)

    def history(self) -> pd.DataFrame:
        """A row per decision. The reward is NaN while pending, and once expired."""
        with self._log.locked():
            return self._log.table()

    @atomic
    def add_arm(self, name: str, description: str | None = None) -> None:
        as_arms([*self.arms, name], self.config)  # refuses a second one of that name
        added = as_arms({name: description}, self.config)
        self._logged.set_arms(self.bandit.descriptions | added)
        self._log.mark_added(*added)

    @atomic
    def remove_arm(self, name: str) -> None:
        """Stop offering an arm. Its late rewards are still recorded, and count if it returns."""
        descriptions = dict(self.bandit.descriptions)
        (name,) = known_arms([name], descriptions)
        if len(descriptions) == 1:
            raise BanditError(f"Cannot remove {name!r}: it is the only arm.")
        del descriptions[name]
        self._log.set(removed=[*self._log.state["removed"], name])
        self._logged.set_arms(descriptions)

    @atomic
    def rename_arm(self, old: str, new: str) -> None:
        """Keeps the arm's description, beliefs and history. If `new` exists, it takes them over."""
        log = self._log
        descriptions = dict(self.bandit.descriptions)
        (old,) = known_arms([old], [*descriptions, *log.state["removed"]])
        (new,) = as_arms([new], self.config)
        if old == new:
            return
        log.rename(old, new)
        log.mark_added(new)
        self._logged.rename_output(old, new)
        if new in descriptions:
            descriptions.pop(old, None)
        renamed = {new if arm == old else arm: text for arm, text in descriptions.items()}
        self._logged.set_arms(renamed)
        # A choice that was corrected from one of two merged arms to the other is now right.
        decisions = [entry.decision for entry in log.entries.values()]
        now_right = [each for each in decisions if each.right_arm == each.arm and each.reward != 1]
        self._record_outcomes([replace(decision, reward=1.0) for decision in now_right])

    def prefetch(self, texts: Sequence[str]) -> int:
        """Embed in bulk the first of these coming texts, up to the next phase. Returns how many."""
        with self._log.locked():
            if hasattr(self.schedule, "watch"):  # nobody knows when its next phase is
                count = BLIND_LOOKAHEAD
            else:
                counts = range(1, min(len(texts), LOOKAHEAD))
                count = next((ahead for ahead in counts if self.bandit.due(ahead)), LOOKAHEAD)
            coming = as_texts(texts[:count])
            if self.config.trains and hasattr(self.encoder, "keep"):
                self.encoder.keep(coming)
            self._prefetched = dict(zip(coming, self.bandit.embed(coming), strict=True))
            return len(coming)

    def save(self, folder: Folder) -> None:
        """Store the whole agent. A crash on the way leaves the folder's earlier agent intact."""
        path = Path(folder)
        with self._log.locked():
            if self._store and self._store.is_open_in(path):
                return
            storage.refuse_foreign_files(path)
            with storage.exclusive(path, writing=True), closing(storage.Store(path)) as store:
                store.save(self._log, self._storable_encoder())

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
        with storage.exclusive(Path(folder)):
            stored = restore.read(Path(folder), own, device, restore.Request())
        return cls._from_stored(stored)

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
        path = Path(folder)
        request = restore.Request(arms, None if config is None else as_config(config), seed)
        storage.refuse_foreign_files(path)
        if arms is None and not storage.holds_agent(path):
            raise BanditError(f"There is no saved agent in {folder}. Pass `arms` to create one.")
        with storage.exclusive(path, writing=True), ExitStack() as on_error:
            store = on_error.enter_context(closing(storage.Store(path)))
            is_new = not storage.holds_agent(path)
            if is_new and arms is not None:
                config = request.config or Config()
                agent = cls(arms, config.replace(device=device) if device else config, seed, **own)
            else:
                agent = cls._from_stored(restore.read(path, own, device, request))
            if is_new or storage.manifest(path)["format"] < storage.FORMAT:
                store.save(agent._log, agent._storable_encoder())
            store.attach(agent._log)
            agent._store = store
            on_error.pop_all()
        return agent

    def close(self) -> None:
        """Let go of an opened folder, so that another may open it. Nothing is left to write."""
        with self._log.locked():
            if self._store:
                self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_store": None}

    @classmethod
    def _from_stored(cls, stored: restore.Stored) -> Self:
        agent = stored.make(cls)
        stored.restore(agent._logged)
        agent._only_clicks.recount(agent._log)
        return agent

    def _chances(self, embeddings: Floats, masks: list[Mask]) -> Floats:
        """For `evaluate`: the chance of picking each arm, (texts, arms)."""
        beliefs = self._logged.beliefs(embeddings)
        return choices.chance_table(self.policy, beliefs, masks, len(self._log.samples))

    def _new_requests(self, ids: list[Id], texts: list[str], offers: list[Any]) -> dict[int, Mask]:
        """The allowed arms of each request, by position. Repeats of earlier ones are left out."""
        arms = self.bandit.descriptions
        masks = {}
        seen = set()
        for row, (id, text, offer) in enumerate(zip(ids, texts, offers, strict=True)):
            if id in seen:
                raise BanditError(f"The id {id!r} is taken by another decision.")
            seen.add(id)
            if id in self._log.numbers:
                choices.check_repeat(self._log, id, text, offer)
            else:
                masks[row] = choices.mask_of(offer, arms)
        return masks

    def _threshold(self, precision: float) -> float:
        """The confidence from which on a decision is sure."""
        precision = choices.as_number(precision, "precision")
        calibration = confidence.calibration(self._log)
        if calibration is None:
            return np.inf
        self._out_of_reach.check(precision, calibration.highest)
        return calibration.threshold(precision)

    def _decide(self, id: Id, text: str, belief: Belief, mask: Mask, prices: Floats) -> Decision:
        offer = tuple(compress(self.bandit.descriptions, mask.tolist()))
        offer = self._offers.setdefault(offer, offer)
        net = choices.net_of(belief, prices).among(mask)
        uniforms = self.bandit.draw_uniforms()[mask]
        arm, probability = choices.choose(self.policy, net, len(self._log.samples), uniforms)
        best_first = np.argsort(-net.mean, kind="stable").tolist()

        means = belief.mean[mask].tolist()
        mean = means.pop(arm)
        lead = mean - max(means, default=mean)
        calibration = confidence.calibration(self._log)
        return Decision(
            id,
            text,
            allowed=offer,
            arm=offer[arm],
            probability=probability,
            time=time.time(),
            mean=mean,
            ranking=tuple(offer[place] for place in best_first),
            lead=lead,
            confidence=calibration.confidence(mean, lead) if calibration else None,
            cost=float(prices[mask][arm]),
        )

    def _observe(
        self, ids: list[Id], rewards: list[float], train: bool, revise: bool = False
    ) -> None:
        rewarded = self._log.newly_rewarded(ids, rewards, revise)
        if rewarded:
            self._other_scale.check_new(rewards)
            self._record_outcomes(rewarded)
            # Decisions after the last one rewarded may be next in the caller's loop.
            latest = max(self._log.numbers[decision.id] for decision in rewarded)
            n_later = self._log.state["decided"] - latest
            self._only_clicks.check(len(self._log.entries) - n_later)
            self._tune_and_train(train)

    def _record_outcomes(self, decisions: list[Decision]) -> None:
        log = self._log
        texts = [decision.text for decision in decisions]
        embeddings = self._embed_missing(texts, [log.embedding(each.id) for each in decisions])
        self._recount_clicks_if_undone()
        are_new = [log.find(decision.id).decision.reward is None for decision in decisions]
        for decision, embedding, is_new in zip(decisions, embeddings, are_new, strict=True):
            self._only_clicks.count(decision, is_new)
            self._logged.record_outcome(decision, embedding)
        if not all(are_new):
            confidence.refit(log)

    def _recount_clicks_if_undone(self) -> None:
        self._log.undo.insert(0, partial(self._only_clicks.recount, self._log))  # so it runs last

    def _tune_and_train(self, train: bool, force: bool = False) -> Phase | None:
        """What follows new rewards: the head tunes itself, and the encoder trains if it is due."""
        if not train:
            return None
        self._logged.tune()
        if not (force or self._logged.due()):
            return None
        self._prefetched = {}
        return self._logged.train()

    def _embed_missing(self, texts: list[str], known: Iterable[Floats | None]) -> Floats:
        """The embeddings of texts. Those that are `known` already are not made again."""
        rows = list(known)
        missing = [row for row, embedding in enumerate(rows) if embedding is None]
        fresh = self.bandit.embed([texts[row] for row in missing])
        for row, embedding in zip(missing, fresh, strict=True):
            rows[row] = embedding
        return np.array(rows, dtype=float)

    def _storable_encoder(self) -> Any:
        """The encoder, unless it is the user's own code."""
        record = self.parts.get("encoder")
        is_built_in = record is None or "config" in record
        return self.encoder if is_built_in and hasattr(self.encoder, "save") else None

    def _set_part(self, role: str, part: Any) -> None:
        with self._log.locked():
            self._replace_part(role, part)
            if self._store and role == "encoder":
                self._store.tidy(self._log)

    @atomic
    def _replace_part(self, role: str, part: Any) -> None:
        if role == "encoder" and part is self.encoder:
            return
        parts.check(role, part)
        if role == "schedule":
            parts.check_can_train(part, self.config)
        present = {each: getattr(self.bandit, each) for each in parts.METHODS}
        parts.check_together(present | {role: part}, self.config)
        parts.warn_of_unread_keys(role, part, self.config)
        self._logged.set_part(role, part, records.record_of(role, part, self.config))
        if role != "encoder":
            return
        self._prefetched = {}
        self._look_alikes.clear()
        if not restore.embeds_as_logged(part, self._log, self.config):
            self._logged.change_embeddings()
        self._log.set(encoder=None, encoders=None)  # the folders that hold the old one
        if self._store and self._storable_encoder():
            self._log.set(**self._store.write_encoder(part, earlier=[]))
