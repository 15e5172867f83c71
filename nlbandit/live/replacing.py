"""Give a working agent another config, or another part."""

from collections.abc import Mapping
from typing import Any

from nlbandit.config import Config, keys_of
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.live import edits, storage, weights
from nlbandit.live.log import Log
from nlbandit.live.refit import Fit
from nlbandit.parts import building
from nlbandit.parts.checked import records
from nlbandit.parts.checked.assembly import as_given
from nlbandit.parts.unread import unread_by_parts


def replace_config(fit: Fit, config: Config) -> None:
    """Build the parts whose keys have changed. An own part stays until the config names another."""
    log = fit.log
    old = fit.parts.config
    changed = {key for key, value in config if value != getattr(old, key)}
    changed -= unread_by_parts(config)
    built = {}
    for role in building.ROLES:
        is_own_object = is_own(log, role) and not own_part(building.kind_of(role, old))
        deciding_keys = {role} & PARTS.keys() if is_own_object else keys_of(role)
        if changed & deciding_keys:
            built[role] = building.build(role, config, fit.parts.seed)
    _replace(fit, config, built, {role: records.record_of(role, None, config) for role in built})
    log.set(replaced=[role for role in log.state.get("replaced", []) if role not in built])

    arms = log.state["arms"]
    described = [arm for arm in arms if config.describe(arm) != old.describe(arm)]
    edits.set_arms(fit.parts, log, arms | {arm: config.describe(arm) for arm in described})


def replace_part(fit: Fit, role: str, part: Any) -> None:
    config = fit.parts.config
    new = {role: part} | as_given({role: part}, config, fit.parts.seed)
    _replace(fit, config, new, {role: records.record_of(role, new[role], config)})
    fit.log.set(replaced=sorted({role, *fit.log.state.get("replaced", [])}))


def is_own(log: Log, role: str) -> bool:
    """Whether this part is the user's own code, which cannot be stored."""
    record = log.state["parts"].get(role)
    return record is not None and "config" not in record


def _replace(
    fit: Fit, config: Config, new: Mapping[str, Any], new_records: Mapping[str, Any]
) -> None:
    log = fit.log
    parts = fit.parts.replaced(config, new)
    every_record = {**fit.parts.records, **new_records}
    parts.records = {role: record for role, record in every_record.items() if record}
    fit.use(parts)
    if "schedule" in new:
        log.set(schedule=parts.schedule.memory())
    if "encoder" in new:
        # The log's weights and outputs belong to the old encoder.
        log.set(trainer=None, encoder=storage.new_encoder_name())
        log.set_arrays("", {})
        if log.phases() and parts.trainer.can_train:
            weights.store(parts.trainer, log)
        samples = fit.bandit.samples
        embeddings = fit.embed([sample.text for sample in samples])
        pairs = zip(samples, embeddings, strict=True)
        weights.store_embeddings(parts, log, [each._replace(embedding=z) for each, z in pairs])
