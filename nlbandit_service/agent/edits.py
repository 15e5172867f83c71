"""Changes to what a log already holds: erasing, and arms that come, go or get a new name."""

from collections.abc import Collection
from dataclasses import replace

from nlbandit.errors import BanditError
from nlbandit_service.store import weights
from nlbandit_service.store.ids import Id
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Log


def forget(log: Log, ids: Collection[Id], texts: Collection[str]) -> set[str]:
    """Drop these decisions, and all that has one of these texts. Returns the texts dropped."""
    entries = [log.find(id) for id in ids]
    keys = set()
    for text in texts:
        entries_of_text = log.entries("text = ?", text)
        lessons = log.lessons("text = ?", text)
        if not (entries_of_text or lessons):
            raise BanditError(f"The agent holds no such text: {text!r:.60}.")
        entries += entries_of_text
        keys |= {lesson.key for lesson in lessons}
    for entry in entries:
        keys.update(entry.samples)
        log.database.run("DELETE FROM entries WHERE key = ?", entry.key)
    if keys:
        _drop_figures_from(log, keys)
        log.drop_lessons(keys)
    dropped = {*texts, *(entry.text for entry in entries)}
    if dropped:
        log.retire(entry.id for entry in entries)
        # The flag is stored with the deletions, so that reopening finishes what a kill cut short.
        log.set(scrub=True)
    return dropped


def set_arms(parts: LiveParts, log: Log, descriptions: dict[str, str]) -> None:
    """Make these the arms."""
    state = log.state
    # After how many decisions an arm came tells whether a request that is sent again has changed.
    added = dict.fromkeys(descriptions.keys() - state["arms"].keys(), state["decided"])
    log.set(added=state["added"] | added)
    every_arm = log.every_arm()
    log.set(arms=descriptions, removed=[arm for arm in every_arm if arm not in descriptions])
    weights.describe(parts, log)


def rename(parts: LiveParts, log: Log, old: str, new: str) -> None:
    """If `new` is an arm already, it keeps its own description, and takes over the rest."""

    def name(arm: str | None) -> str | None:
        return new if arm == old else arm

    arms = log.state["arms"]
    kept = [arm for arm in arms if arm != old or new not in arms]
    set_arms(parts, log, {new if arm == old else arm: arms[arm] for arm in kept})
    removed = dict.fromkeys(map(name, log.state["removed"]))
    log.set(removed=[arm for arm in removed if arm not in log.state["arms"]])
    log.set(added=log.state["added"] | {new: log.state["decided"]})

    for key, offer in log.database.select("offers"):
        log.database.put("offers", [key, list(map(name, offer))])
    for entry in log.entries("? IN (arm, right_arm)", old):
        log.put_entry(entry, arm=name(entry.arm), right_arm=name(entry.right_arm))
    for lesson in log.lessons():
        if old in lesson.rewards:
            # Where both were judged, the merged arm is right if either was.
            rising = sorted(lesson.rewards.items(), key=lambda item: item[1])
            log.put_lesson(lesson, rewards={name(arm): reward for arm, reward in rising})
    trainer = log.state.get("trainer")
    if trainer and old in trainer["outputs"]:
        trainer["outputs"].setdefault(new, trainer["outputs"].pop(old))
        log.set(trainer=trainer)


def _drop_figures_from(log: Log, keys: Collection[int]) -> None:
    """A reward can be worked out from a tuning that read it, or from a loss on it."""
    ((first_place,),) = log.database.run("SELECT count(*) FROM samples WHERE key < ?", min(keys))
    log.set(tunings=[each for each in log.state["tunings"] if each["after"] <= first_place])
    phases = log.phases()
    n_earlier = sum(phase.after <= first_place for phase in phases)
    for number in range(max(n_earlier - 1, 0), len(phases)):
        log.put_phase(number, replace(phases[number], next_loss=None, n_next=0))
