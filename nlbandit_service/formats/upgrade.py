"""Copy a log of formats 1 to 4 into today's, and fill in what it lacks as far as the rest tells."""

from nlbandit.config import Config, keys_of
from nlbandit.config.paramfiles import own_part
from nlbandit_service.judging import confidence, scale
from nlbandit_service.store import storage
from nlbandit_service.store.log import Log


def upgraded(old: Log, has_evidence: bool) -> Log:
    log = Log()
    log.set(**old.state)
    # An int8 encoder was kept in float32. Under a new name, it is written again as converted.
    if "encoder" not in old.state or "int8" in str(old.state["config"]):
        log.set(encoder=storage.new_encoder_name())
    for table in ("arrays", "phases", "offers"):
        for row in old.database.select(table):
            log.database.put(table, row)
    entries = old.entries()
    turns = {key: entry.key for entry in entries for key in entry.samples}
    for lesson in old.lessons():
        log.put_lesson(lesson, turn=turns.get(lesson.key, 0))

    # Formats 1 and 2 did not record which samples a decision knew. None counts that came later.
    last_known = log.state["sampled"]
    for entry in reversed(entries):
        last_known = min([last_known, *(key - 1 for key in entry.samples)])
        log.put_entry(entry, sampled=last_known if entry.sampled is None else entry.sampled)

    if not has_evidence:
        _add_evidence(log)
    _upgrade_records(log)
    log.retire([])  # large forgotten ids were kept in clear
    return log


def _add_evidence(log: Log) -> None:
    """The columns that came with format 4."""
    log.set(calibration=None, calibration_due=None, calibrated_at=None, encoders=None)
    entries = log.entries()
    corrected = {key for entry in entries if entry.right_arm is not None for key in entry.samples}
    for lesson in log.lessons():
        # Labels and corrections were always 1 and 0, so they say nothing of the rewards' scale.
        if lesson.key not in corrected and len(lesson.rewards) == 1:
            log.put_lesson(lesson, heard=max(lesson.rewards.values()))
    scale.follow_rewards(log)
    for entry in entries:
        evidence = None
        if entry.mean is not None and entry.lead is not None:
            evidence = confidence.evidence(log, entry.mean, entry.lead, familiarity=0)
        log.put_entry(entry, evidence=evidence)


def _upgrade_records(log: Log) -> None:
    """What format 1 left in the state, which the formats after it carried along."""
    config = Config(**log.state["config"])
    records = log.state["parts"]
    for role, record in records.items():
        named = role != "encoder" and own_part(getattr(config, role))
        if named and record["name"] == role:  # it recorded no class's name
            record["name"] = named[1]

    # Its head fixed an unset `prior_reward` by the arms that it began with, and not by today's.
    prior_reward = log.state.get("prior_reward")
    is_stock = config.head == "bayesian" and "head" not in records
    if is_stock and prior_reward not in (None, 1 / len(log.state["arms"])):
        keys = config.model_dump(mode="json", include=keys_of("head"))
        keys["prior_reward"] = prior_reward
        records["head"] = {"name": "BayesianHead", "options": {}, "sha256": None, "config": keys}
    log.set(parts=records, prior_reward=None)
