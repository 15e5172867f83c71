"""Between a bandit and its log. The log is the truth, and the bandit can be refitted to it."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from nlbandit.bandit import Bandit, Sample
from nlbandit.config.own_parts import wrong_answer
from nlbandit.live.database import Array, compact
from nlbandit.live.log import Log
from nlbandit.trainer import Checkpoint, Phase, copy_weights

DRIFT_PROBE = 32  # the latest texts, on which a phase's drift is measured
FEW_REVISIONS = 8  # in one call. For more, a rebuild is quicker.


def refit_if_stale(bandit: Bandit, log: Log) -> None:
    """Make the bandit a fit to the log again."""
    if not (log.is_stale or log.revisions):
        return
    needs_rebuild = log.is_stale or len(log.revisions) > FEW_REVISIONS
    log.is_stale = True  # in case this is cut short
    if needs_rebuild or not _revise(bandit, log):
        _rebuild(bandit, log)
    if bandit.tuned_at != log.state["tuned"]:  # it has fewer rewards now
        log.set(tuned=bandit.tuned_at)
    log.revisions = []
    log.is_stale = False


def _revise(bandit: Bandit, log: Log) -> bool:
    """Pass the revisions to the head one by one. Returns False if it cannot take them."""
    revise = getattr(bandit.head, "revise", None)
    if not revise or bandit.phases:
        return False
    dropped = {key for key, rewards in log.revisions if rewards is None}
    keys = sorted(dropped.union(key for (key,) in log.database.run("SELECT key FROM samples")))
    for key, rewards in log.revisions:
        place = keys.index(key)
        sample = bandit.samples[place]
        if rewards and rewards.keys() != sample.rewards.keys():
            return False
        first_time = sum(bisect_left(rows, place) for rows in bandit.rewarded)
        # From the last, so that taking one out does not move the others.
        for offset, (_, arm, _) in reversed(list(enumerate(bandit.known_rewards([sample])))):
            revise(first_time + offset, rewards[bandit.arms[arm]] if rewards else None)
        if rewards:
            bandit.samples[place] = sample._replace(rewards=rewards)
        else:
            del bandit.samples[place], keys[place]
            for rows in bandit.rewarded:  # the later samples move up by one
                rows[:] = [row - (row > place) for row in rows if row != place]
    bandit.last_phase = log.state["last_phase"]
    bandit.restore_settings()
    return bandit.tuned_at > 0  # a head cannot go back to its settings before any tuning


def _rebuild(bandit: Bandit, log: Log) -> None:
    state = log.state
    bandit.descriptions = state["arms"]
    bandit.removed = state["removed"]
    bandit.anchors = state["anchors"]
    bandit.description_embeddings = log.arrays("description/")
    bandit.width = len(bandit.description_embeddings[bandit.anchors[0]])
    turns = {key: entry.key for entry in log.entries() for key in entry.samples}
    bandit.samples = [
        Sample(each.text, each.rewards, each.embedding, turns.get(each.key or 0, 0))
        for each in log.lessons()
    ]
    bandit.phases = [Phase(**phase) for _, phase in log.database.select("phases")]
    bandit.last_phase = state["last_phase"]
    bandit.tuned_at = state["tuned"]
    if hasattr(bandit.head, "stored_offset"):  # format 1 fixed it by the arms that it began with
        bandit.head.stored_offset = state.get("prior_reward")
    if bandit.trainer and "trainer" in state:
        outputs = state["trainer"]["outputs"]
        bandit.trainer.outputs = {arm: np.array(row) for arm, row in outputs.items()}
        bandit.trainer.rng.bit_generator.state = state["trainer"]["rng"]
    bandit.rebuild()


def assign(log: Log, owner: Any, attribute: str, value: Any) -> None:
    """An assignment that is undone if the call fails."""
    log.undo.append(partial(setattr, owner, attribute, getattr(owner, attribute)))
    setattr(owner, attribute, value)


def tune(bandit: Bandit, log: Log) -> None:
    refit_if_stale(bandit, log)
    if bandit.tune():
        store_tuning(bandit, log)


def store_tuning(bandit: Bandit, log: Log) -> None:
    tuning = {"after": len(bandit.samples), **bandit.settings}
    log.set(tuned=bandit.tuned_at, tunings=[*log.state["tunings"], tuning])


def train(bandit: Bandit, log: Log) -> Phase | None:
    """Have the bandit run a phase, and store all that it changed."""
    if bandit.trainer:
        log.undo.append(Checkpoint(bandit.trainer).restore)
    log.set(last_phase=len(bandit.samples))
    before = np.array([sample.embedding for sample in bandit.samples[-DRIFT_PROBE:]], float)
    phase = bandit.train()
    if phase:
        after = np.array([sample.embedding for sample in bandit.samples[-DRIFT_PROBE:]])
        moved = np.linalg.norm(after - before, axis=1).sum()
        length = np.linalg.norm(before, axis=1).sum()
        phase.drift = float(moved / max(length, 1e-12))
        log.put_phase(len(bandit.phases) - 1, phase)
        store_weights(bandit, log)
        store_embeddings(bandit, log)
    return phase


def judge_last_phase(bandit: Bandit, log: Log, sample: Sample) -> None:
    """Add a new sample to the last phase's loss on samples that it did not train on."""
    if not (bandit.phases and bandit.trainer):
        return
    losses = bandit.trainer.loss(sample.embedding[None], bandit.targets([sample]), bandit.arms)
    if len(losses):
        phase = bandit.phases[-1]
        total = (phase.next_loss or 0) * phase.n_next + float(losses.sum())
        phase.n_next += len(losses)
        phase.next_loss = total / phase.n_next
        log.put_phase(len(bandit.phases) - 1, phase)


def store_embeddings(bandit: Bandit, log: Log) -> None:
    described = {text: compact(z) for text, z in bandit.description_embeddings.items()}
    log.set_arrays("description/", described)
    bandit.samples = [each._replace(embedding=compact(each.embedding)) for each in bandit.samples]
    for lesson, sample in zip(log.lessons(), bandit.samples, strict=True):
        log.put_lesson(lesson, embedding=sample.embedding)
    # A reward that is still to come must meet the new embedding, so the old one goes.
    for entry in log.entries("embedding IS NOT NULL"):
        log.put_entry(entry, embedding=None)


def store_weights(bandit: Bandit, log: Log) -> None:
    trainer = bandit.trainer
    if trainer:
        log.set_arrays("pretrained/", as_arrays(trainer.pretrained))
        log.set_arrays("model/", as_arrays(copy_weights(trainer.encoder.model)))
        outputs = {arm: row.tolist() for arm, row in trainer.outputs.items()}
        log.set(trainer={"rng": trainer.rng.bit_generator.state, "outputs": outputs})


def as_arrays(tensors: dict[str, Any]) -> dict[str, Array]:
    arrays = {}
    for key, tensor in tensors.items():
        is_half = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
        arrays[key] = (tensor.float() if is_half else tensor).cpu().numpy()
    return arrays


@contextmanager
def storing_memory(schedule: Any, log: Log) -> Iterator[None]:
    """A schedule that watches has a memory, which is stored, and undone with the call."""
    if hasattr(schedule, "watch"):
        memory = getattr(schedule, "__dict__", {})
        before = {name: copy(value) for name, value in memory.items()}
        log.undo.append(partial(memory.update, before))
    yield
    store_memory(schedule, log)


def store_memory(schedule: Any, log: Log) -> None:
    if hasattr(schedule, "watch") and hasattr(schedule, "state"):
        state = schedule.state()
        try:
            text = json.dumps(state, default=lambda array: np.array(array, float).tolist())
        except (TypeError, ValueError):
            raise wrong_answer("schedule", schedule, "state", "JSON values", state) from None
        log.set(schedule=json.loads(text))
