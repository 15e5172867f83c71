"""What a reward or a correction teaches, and how it gets into the log."""

from collections.abc import Mapping
from typing import Any

from nlbandit.errors import BanditError
from nlbandit.protocols import Floats, Rewards
from nlbandit.support.inputs import as_rewards, known_arms
from nlbandit_service.agent.refit import Fit
from nlbandit_service.judging import silence
from nlbandit_service.store.database import Entry, Lesson
from nlbandit_service.store.ids import Id
from nlbandit_service.store.log import Log


def observe(fit: Fit, ids: list[Id], reported: list[Any], revise: bool) -> None:
    """Record the rewards that a caller has sent."""
    log = fit.log
    entries = [log.find(id) for id in ids]
    has_repeats = len(set(ids)) < len(ids)
    for found, value, embedding in zip(entries, reported, fit.embeddings_of(entries), strict=True):
        entry = log.find(found.id) if has_repeats else found
        if value is None and revise:
            log.withdraw(entry._replace(pending=entry.pending or bool(entry.samples)))
            continue
        rewards = _by_arm(fit, entry, value)
        if _is_news(log, entry, rewards, revise):
            _record_reward(fit, entry, embedding, rewards)


def assume(fit: Fit, entries: list[Entry], reward: float, reason: str) -> None:
    """Record a reward that nobody has sent. The `reason` is "silence" or "overdue"."""
    for entry, embedding in zip(entries, fit.embeddings_of(entries), strict=True):
        _record_reward(fit, entry, embedding, {entry.arm: reward}, assumed=reason)


def assume_silent_rewards(fit: Fit) -> None:
    """Every silent decision gets the reward, but only one in `stride` is learned from."""
    reward, silent, stride = silence.silent_decisions(fit.log)
    for entry in silent:
        if entry.key % stride:
            _record(fit.log, entry._replace(reward=reward), [], assumed="silence")
    assume(fit, [entry for entry in silent if entry.key % stride == 0], reward, "silence")
    fit.refit()


def correct(fit: Fit, entries: list[Entry]) -> None:
    """Record each one's `right_arm`.

    That teaches the chosen arm's sample, and a second one if that leaves out the right arm.
    """
    log = fit.log
    bad, good = log.state["scale"]
    for entry, embedding in zip(entries, fit.embeddings_of(entries), strict=True):
        right_arm = str(entry.right_arm)
        overruled = log.first_lesson(entry).heard if entry.samples else None
        own = implied(fit, entry.arm, good if entry.arm == right_arm else bad)
        lessons = [Lesson(0, entry.text, own, embedding, overruled, is_verdict=True)]
        if right_arm not in own:
            rewards = implied(fit, right_arm, good)
            others = {arm: rewards[arm] for arm in rewards if arm not in own}
            lessons.append(Lesson(0, entry.text, others, embedding, is_verdict=True))
        _record(log, entry._replace(reward=own[entry.arm]), lessons)


def implied(fit: Fit, arm: str, reward: float) -> Rewards:
    """What a reward teaches. A removed arm may have been the right one, but learns nothing."""
    present = fit.log.state["arms"]
    if arm not in present:
        return {arm: reward}
    rewards = fit.parts.implied_rewards(arm, reward, fit.log.every_arm())
    return {name: rewards[name] for name in rewards if name in present}


def _by_arm(fit: Fit, entry: Entry, reported: Any) -> Rewards:
    """A caller reports one number for the chosen arm, or a dict for several arms."""
    if not isinstance(reported, Mapping):
        return {entry.arm: as_rewards([reported], fit.parts.config)[0]}
    if not reported:
        raise BanditError(f"The rewards for decision {entry.id!r} name no arm.")
    arms = known_arms(list(reported), fit.log.every_arm())
    rewards = as_rewards(list(reported.values()), fit.parts.config)
    return dict(zip(arms, rewards, strict=True))


def _is_news(log: Log, entry: Entry, rewards: Rewards, revise: bool) -> bool:
    """False for a repeat, and for a reward that a correction overrules. Raises on a conflict."""
    if not (entry.pending or entry.samples):
        raise BanditError(f"Decision {entry.id!r} has expired, and takes no reward.")
    if entry.assumed or not entry.samples:
        return True
    known = log.first_lesson(entry).rewards
    if rewards.items() <= known.items():
        return False
    if revise or entry.right_arm is not None:
        return revise
    raise BanditError(
        f"Conflicting rewards for decision {entry.id!r}: first {known}, then {rewards}. "
        "To replace the first, pass revise=True."
    )


def _record_reward(
    fit: Fit, entry: Entry, embedding: Floats, rewards: Rewards, assumed: str | None = None
) -> None:
    reward = rewards.get(entry.arm)
    if reward is not None:
        rewards = implied(fit, entry.arm, reward) | rewards
    heard = None if assumed == "silence" else reward
    lesson = Lesson(0, entry.text, rewards, embedding, heard)
    _record(fit.log, entry._replace(reward=reward, right_arm=None), [lesson], assumed)


def _record(log: Log, entry: Entry, lessons: list[Lesson], assumed: str | None = None) -> None:
    """Store what came of a decision. These lessons replace any that it has taught before."""
    log.drop_lessons(entry.samples[len(lessons) :])
    keys = list(entry.samples[: len(lessons)])
    while len(keys) < len(lessons):
        keys.append(log.count("sampled"))
    for key, lesson in zip(keys, lessons, strict=True):
        log.put_lesson(lesson, key=key, turn=entry.key)
    if entry.assumed or not entry.samples:  # a revision keeps the first reward's delay
        entry = entry._replace(delay=log.state["decided"] - entry.key)
    is_waiting = assumed == "silence"
    log.put_entry(entry, samples=keys, embedding=None, pending=is_waiting, assumed=assumed)
