"""The log is the truth, and the bandit is a fit to it. This file alone keeps it so.

All other code changes only the log. Undoing, revising, erasing and reopening are then one thing:
see what has been written, and refit what that touches.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from nlbandit.bandit import Bandit
from nlbandit.config import generator
from nlbandit.head import prior_weights
from nlbandit.parts.answers import has
from nlbandit.protocols import Floats, Phase, Rewards
from nlbandit_service.store import weights
from nlbandit_service.store.database import Entry, Lesson
from nlbandit_service.store.live_parts import Changed, LiveParts
from nlbandit_service.store.log import Log
from nlbandit_service.text.cleaning import CleaningEncoder

# What the bandit depends on in the log, besides its samples.
BASIS = {"arms", "arrays", "phases", "last_phase", "tuned", "trainer", "parts"}


class LoggedBandit(Bandit):
    """A bandit that starts empty. `Fit` gives it its arms and samples from a log."""

    samples: list[Any]  # the log's lessons

    def __init__(self, parts: LiveParts) -> None:
        self.parts = parts
        self.rng = generator(parts.seed, "exploration")


class Fit:
    def __init__(self, parts: LiveParts, log: Log) -> None:
        self.parts = parts
        self.log = log
        self.bandit = LoggedBandit(parts)
        self._sampled = log.state["sampled"]  # samples with a higher key are new to the bandit
        self.is_whole = False  # if not, the next refit starts afresh
        self.refit()

    def refit(self) -> bool:
        """Make the bandit fit the log. Returns whether anything that it had learned has changed."""
        log = self.log
        written = {key for key in log.written if isinstance(key, int)}
        earlier = {key for key in written if key <= self._sampled}
        was_whole = self.is_whole
        self.is_whole = False  # in case this is cut short
        has_changed = False
        if not was_whole or earlier or log.written & BASIS:
            has_changed = self._restore(earlier, was_whole)
        if written - earlier:
            self._learn(written - earlier)
        log.written.clear()
        self._sampled = log.state["sampled"]
        self.is_whole = True
        return has_changed

    def use(self, parts: LiveParts) -> None:
        """Go on with other parts, unless the call fails."""
        self.log.undo.append(partial(setattr, self, "parts", self.parts))
        self.parts = parts
        self.log.set(parts=parts.records, config=parts.config.model_dump(mode="json"))

    def embed(self, texts: Sequence[str], coming: Sequence[tuple[str, Rewards]] = ()) -> Floats:
        """`coming` are about to be learned from, and already help to find boilerplate."""
        encoder: Any = self.parts.encoder
        encoder.coming = coming
        try:
            return encoder.embed(texts)
        finally:
            encoder.coming = ()

    def embeddings_of(self, entries: list[Entry]) -> list[Floats]:
        """Those that the log holds are not made again."""
        stored = [self.log.embedding(entry) for entry in entries]
        missing = [entry.text for entry, row in zip(entries, stored, strict=True) if row is None]
        fresh = iter(self.embed(missing))
        return [next(fresh) if row is None else row for row in stored]

    def forget(self, texts: Sequence[str]) -> None:
        """Have the encoder drop all that it has kept of these texts."""
        encoder = self.parts.encoder
        encoder.held.clear()
        if isinstance(encoder, CleaningEncoder):  # a text may have been cleaned in several ways
            texts = [*texts, *encoder.release()]
        if has(encoder.part, "forget"):
            encoder.part.forget(texts)

    def settle(self) -> None:
        """Let a self-tuning head choose its settings, if it is time."""
        self.refit()
        self.parts.head.tune()
        if self.parts.head.tuned_at != self.log.state["tuned"]:
            self.store_tuning()

    def store_tuning(self) -> None:
        head = self.parts.head
        tuning = {"after": len(self.bandit.samples), **head.settings}
        self.log.set(tuned=head.tuned_at, tunings=[*self.log.state["tunings"], tuning])

    def due(self) -> bool:
        with self._storing_the_schedule():
            return self.bandit.due()

    def train(self) -> Phase | None:
        """Have the bandit run a phase, and store all that it changed. Call `settle` first."""
        log = self.log
        log.undo.append(self.parts.trainer.checkpoint())
        log.set(last_phase=len(self.bandit.samples))
        self.is_whole = False  # until the log has caught up with the bandit
        try:
            phase = self.bandit.train()
        except Exception:  # the phase has undone itself, and the rewards that came before it stay
            log.commit()
            raise
        if phase:
            log.put_phase(len(self.bandit.phases) - 1, phase)
            weights.store(self.parts.trainer, log)
            embeddings = [sample.embedding for sample in self.bandit.samples]
            weights.store_embeddings(self.parts, log, embeddings)
        self.is_whole = True
        self.refit()
        return phase and self.bandit.phases[-1]

    def _learn(self, keys: Collection[int]) -> None:
        new: dict[int, Any] = self._read(keys)
        with self._storing_the_schedule():
            self.bandit.learn(list(new.values()))
        phases = self.bandit.phases
        if phases and new:  # the last one's loss on later samples has moved
            self.log.put_phase(len(phases) - 1, phases[-1])

    def _restore(self, written: set[int], was_whole: bool) -> bool:
        log = self.log
        bandit = self.bandit
        priors = self._priors()
        if was_whole and self._is_same_model(priors):
            known = {sample.key: sample for sample in bandit.samples}
            samples, changed = _revised(known, written, self._read(written))
        else:
            samples = self._read(range(1, self._sampled + 1))
            changed = None
        bandit.parts = self.parts
        bandit.descriptions = log.state["arms"]
        bandit.priors = priors
        bandit.samples = list(samples.values())
        bandit.phases = log.phases()
        bandit.last_phase = log.state["last_phase"]
        weights.resume(self.parts.trainer, log)
        head = self.parts.head
        head.refit(priors, bandit.arms, bandit.samples, log.state["tuned"], changed)
        if head.tuned_at != log.state["tuned"]:  # it has fewer rewards now
            log.set(tuned=head.tuned_at)
        return changed != {}

    def _is_same_model(self, priors: Floats) -> bool:
        """Whether the head that the bandit has can differ from the log only in some samples."""
        head = self.parts.head
        is_same_head = head is self.bandit.parts.head and head.tuned_at == self.log.state["tuned"]
        are_same_arms = self.bandit.arms == list(self.log.state["arms"])
        return is_same_head and are_same_arms and np.array_equal(priors, self.bandit.priors)

    def _priors(self) -> Floats:
        """They are centred on the agent's first arms, so that adding an arm moves no other's."""
        embedded = self.log.arrays("description/")
        described = np.array([embedded[text] for text in self.log.state["arms"].values()], float)
        anchors = np.array([embedded[text] for text in self.log.state["anchors"]], float)
        return prior_weights(described, anchors, self.parts.config)

    def _read(self, keys: Collection[int]) -> dict[int, Lesson]:
        """Those of these samples that the log holds, without the rewards of removed arms."""
        arms = self.log.state["arms"]
        among = "key IN (SELECT value FROM json_each(?))"
        samples = {}
        for lesson in self.log.lessons(among, json.dumps(list(keys))):
            rewards = {arm: reward for arm, reward in lesson.rewards.items() if arm in arms}
            samples[lesson.key] = lesson._replace(rewards=rewards)
        return samples

    @contextmanager
    def _storing_the_schedule(self) -> Iterator[None]:
        """A schedule that watches has a memory, which is stored, and undone with the call."""
        schedule = self.parts.schedule
        if schedule.watches:
            attributes = getattr(schedule.part, "__dict__", {})
            before = {name: copy(attributes[name]) for name in attributes}
            self.log.undo.append(partial(attributes.update, before))
        yield
        if schedule.watches:
            self.log.set(schedule=self.parts.schedule_memory())


def _revised(
    known: dict[int, Lesson], written: set[int], reread: dict[int, Lesson]
) -> tuple[dict[int, Lesson], Changed]:
    """All samples by key, and how they differ from the known ones, as the head takes it."""
    kept = {key: sample for key, sample in known.items() if key not in written}
    samples = dict(sorted((kept | reread).items()))
    for key, sample in reread.items():
        if key not in known or not np.array_equal(sample.embedding, known[key].embedding):
            return samples, None
    changed = {}
    for place, (key, old) in enumerate(known.items()):
        new = samples.get(key)
        if new is None or new.rewards != old.rewards:
            changed[place] = new
    return samples, changed
