"""Give a working agent another config, or another head, policy, schedule or encoder."""

from collections.abc import Mapping
from typing import Any

from nlbandit.bandit import Bandit
from nlbandit.config import Config, keys_of, parts
from nlbandit.config.own_parts import METHODS
from nlbandit.config.paramfiles import PARTS
from nlbandit.live import edits, snapshot, storage
from nlbandit.live.log import Log


def replace_config(bandit: Bandit, log: Log, config: Config) -> None:
    """Build the parts whose keys have changed. An own part stays until the config names another."""
    old = bandit.config
    changed = {key for key, value in config if value != getattr(old, key)}
    built = {}
    for role in METHODS:
        is_own_object = is_own(log, role) and not parts.named_own_part(role, old)
        deciding_keys = {role} & PARTS.keys() if is_own_object else keys_of(role)
        if changed & deciding_keys:
            built[role] = parts.build(role, config, bandit.seed)
    log.set(config=config.model_dump(mode="json"), prior_reward=None)
    snapshot.assign(log, bandit, "config", config)
    if bandit.trainer and "encoder" not in built:
        trainer: Any = bandit.make_trainer()
        trainer.pretrained = bandit.trainer.pretrained or trainer.pretrained
        snapshot.assign(log, bandit, "trainer", trainer)
    replace_parts(bandit, log, built, are_the_configs=True)

    described = [arm for arm in bandit.arms if config.describe(arm) != old.describe(arm)]
    descriptions = bandit.descriptions | {arm: config.describe(arm) for arm in described}
    edits.set_arms(bandit, log, descriptions)


def replace_parts(
    bandit: Bandit, log: Log, new: Mapping[str, Any], are_the_configs: bool = False
) -> None:
    present = {role: getattr(bandit, role) for role in METHODS}
    parts.check_together(present | dict(new), bandit.config)
    records = dict(log.state["parts"])
    for role, part in new.items():
        records[role] = parts.record_of(role, None if are_the_configs else part, bandit.config)
        snapshot.assign(log, bandit, role, part)
    log.set(parts={role: record for role, record in records.items() if record})
    others = set(log.state.get("replaced", [])).difference(new)
    log.set(replaced=sorted(others if are_the_configs else others.union(new)))

    if "schedule" in new:
        log.set(schedule=None)
        snapshot.store_memory(bandit.schedule, log)
    if "encoder" in new:
        # The log's weights and outputs belong to the old encoder.
        log.set(trainer=None, encoder=storage.new_encoder_name())
        log.set_arrays("", {})
        snapshot.assign(log, bandit, "trainer", bandit.make_trainer())
        if bandit.phases:
            snapshot.store_weights(bandit, log)
        bandit.embed_again()
        snapshot.store_embeddings(bandit, log)
    log.is_stale |= "head" in new or "encoder" in new


def is_own(log: Log, role: str) -> bool:
    """Whether this part is the user's own code, which cannot be stored."""
    record = log.state["parts"].get(role)
    return record is not None and "config" not in record
