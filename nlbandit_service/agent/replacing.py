"""Give a working agent another config, or another part."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nlbandit.config import Config, keys_of
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.errors import BanditError
from nlbandit.parts import building, records
from nlbandit.parts.assembly import as_given
from nlbandit.parts.unread import unread_by_parts
from nlbandit.support.inputs import as_rewards
from nlbandit_service.agent import edits
from nlbandit_service.agent.refit import Fit
from nlbandit_service.store import storage, weights
from nlbandit_service.text.extras import MAIN, saved_in, transformer_configs


def replace_config(fit: Fit, config: Config) -> None:
    """Build the parts whose keys have changed. An own part stays until the config names another."""
    log = fit.log
    old = fit.parts.config
    changed = {key for key, value in config if value != getattr(old, key)}
    if "seed" not in config.model_fields_set:
        config = config.replace(seed=old.seed)
    _check_applies(fit, config)
    changed -= unread_by_parts(config)
    if "device" in changed:
        changed.add("dtype")  # or any other key of the encoder, which is made anew
    built = {}
    for role in building.ROLES:
        is_own_object = log.is_own(role) and not own_part(building.kind_of(role, old))
        deciding_keys = {role} & PARTS.keys() if is_own_object else keys_of(role)
        if changed & deciding_keys:
            built[role] = _build(fit, role, config)
    new_records = {role: records.record_of(role, None, config) for role in built}
    is_same_model = config.encoder == log.config_of("encoder", old).encoder
    _replace(fit, config, built, new_records, is_same_model)
    log.set(replaced=[role for role in log.state["replaced"] if role not in built])

    arms = log.state["arms"]
    described = [arm for arm in arms if config.describe(arm) != old.describe(arm)]
    edits.set_arms(fit.parts, log, arms | {arm: config.describe(arm) for arm in described})


def replace_part(fit: Fit, role: str, part: Any) -> None:
    config = fit.parts.config
    new = {role: part} | as_given({role: part}, config, fit.parts.seed)
    _replace(fit, config, new, {role: records.record_of(role, new[role], config)})
    fit.log.set(replaced=sorted({role, *fit.log.state["replaced"]}))


def _check_applies(fit: Fit, config: Config) -> None:
    """Refuse a change that could not hold for all that the agent has learned."""
    log = fit.log
    old = fit.parts.config
    is_trained = old.warm_start and "trainer" in log.state
    impossible = {
        "seed": config.seed not in (old.seed, fit.parts.seed),
        "one_right_arm": config.one_right_arm != old.one_right_arm and fit.bandit.samples,
        "warm_start": is_trained
        and not (config.warm_start or getattr(fit.bandit.trainer, "pretrained", None)),
    }
    for key in filter(impossible.get, impossible):
        raise BanditError(
            f"This agent's {key} can no longer be changed. Make a new agent with the value that "
            "you want, and give it this one's history through `learn`."
        )
    if config.loss != old.loss or config.trainer != old.trainer:
        as_rewards([r for lesson in log.lessons() for r in lesson.rewards.values()], config)
    if config.device not in (old.device, "auto", "cpu"):
        from nlbandit.encoder.pretrained import pick_device  # which needs torch

        pick_device(config.device)


def _build(fit: Fit, role: str, config: Config) -> Any:
    """A new encoder starts from the present one's weights, wherever its model stays the same."""
    if role == "trainer":
        return None  # the parts make the config's, if the encoder can be trained
    if role != "encoder":
        return building.build(role, config, fit.parts.seed)
    old = transformer_configs(fit.log.config_of("encoder", fit.parts.config))
    new = transformer_configs(config)
    kept = [view for view in new if view in old and _can_serve(old[view], new[view])]
    is_trained = config.encoder == old[MAIN].encoder and fit.log.arrays("model/")
    if is_trained and MAIN not in kept and config.dtype == "int8":
        raise BanditError("This would lose the encoder's training. First set dtype to float32.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if kept:
            fit.parts.encoder.part.save(Path(scratch))
        return building.build(role, saved_in(Path(scratch), config, kept))


def _can_serve(old: Config, new: Config) -> bool:
    """An int8 model has lost its exact weights, and is made for one pooling."""
    keys = {"encoder", "dtype", "pooling"} if old.dtype == "int8" else {"encoder"}
    return old.model_dump(include=keys) == new.model_dump(include=keys)


def _replace(
    fit: Fit,
    config: Config,
    new: Mapping[str, Any],
    new_records: Mapping[str, Any],
    is_same_model: bool = False,
) -> None:
    log = fit.log
    parts = fit.parts.replaced(config, new)
    every_record = {**fit.parts.records, **new_records}
    parts.records = {role: record for role, record in every_record.items() if record}
    fit.use(parts)
    if "schedule" in new:
        log.set(schedule=parts.schedule_memory())
    if "encoder" in new:
        log.set(encoder=storage.new_encoder_name())
        if is_same_model:
            weights.load(parts.trainer, log)
        else:  # the log's weights and outputs belong to the old model
            log.set(trainer=None)
            log.set_arrays("", {})
        texts = [sample.text for sample in fit.bandit.samples]
        weights.store_embeddings(parts, log, fit.embed(texts))
