"""From a folder to a working learner and back: which parts it takes, and whether they fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from nlbandit import parts
from nlbandit.checks import as_arms
from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.log import format1, storage
from nlbandit.log.ledger import Log, as_array
from nlbandit.paramfiles import own_part

if TYPE_CHECKING:
    from nlbandit.learner import Learner

NOT_ITS_ENCODER = "This encoder is not the one that the saved agent learned with"


@dataclass
class Saved:
    log: Log
    config: Config
    parts: dict[str, Any]  # to make an agent with
    given: dict[str, Any]
    stored_encoder: Any


def read(
    folder: Path, given: dict[str, Any], device: str | None, asked: tuple[Any, ...] = ()
) -> Saved:
    """Never imports code that the files name: only the caller's config can name an own part."""
    if unknown := given.keys() - parts.ROLES:
        raise TypeError(f"Unexpected keyword argument {unknown.pop()!r}.")
    given = {role: part for role, part in given.items() if part is not None}
    with storage.errors(folder, "read"):
        if not (folder / storage.MANIFEST).exists():
            raise BanditError(f"There is no saved agent in {folder}: agent.json is missing.")
        manifest = storage.manifest(folder)
        old = manifest["format"] == 1
        log, encoder = format1.read(folder, manifest) if old else storage.read(folder)
    config = (asked and _agreed(folder, log, *asked)) or Config(**log.state["config"])
    config = config.replace(device=device) if device else config

    made, records = dict(given), log.state["parts"]
    for role in set(parts.ROLES) - given.keys():
        values = records.get(role, {}).get("config", {})
        named = role != "encoder" and own_part(values.get(role) or getattr(config, role))
        trusted = named and asked and asked[1] and not values
        lacks = encoder is None if role == "encoder" else named or (role in records and not values)
        if lacks and not trusted:
            raise BanditError(f"This agent's {role} was your own. Pass it again, as {role}=...")
        if values and role != "encoder":
            made[role] = parts.build(role, _changed(config, values))
    stored = None
    if encoder and (old or "encoder" not in given):
        values = records.get("encoder", {}).get("config", {}) | {"tokenizer": None}
        stored = parts.build(
            "encoder", config.model_copy(update=values | {"encoder": str(encoder)})
        )
        made.setdefault("encoder", stored)
    given |= {role: made[role] for role in {"schedule"} & made.keys()}
    if not own_part(config.schedule) and not config.trains:
        made.pop("schedule", None)  # put in afterwards: a release let it lack max_steps
    return Saved(log, config, made, given, stored)


def restore(saved: Saved, learner: "Learner") -> None:
    """Swap a new learner's empty log for the stored one."""
    log, trainer, fresh = saved.log, learner.trainer, learner.log.state["parts"]
    learner.schedule = schedule = saved.given.get("schedule", learner.schedule)
    if "schedule" in log.state and hasattr(schedule, "restore"):
        schedule.restore(log.state["schedule"])
    for role, part in saved.given.items():
        fresh[role] = parts.record_of(role, part, saved.config)
    if "encoder" not in saved.given:  # it differs from the config's in its folder alone
        record = log.state["parts"].get("encoder", {})
        fresh["encoder"] = record if "config" in record else None
    log.set(parts={role: record for role, record in fresh.items() if record})

    old = not log.under("description/")
    if old and log.phases and saved.stored_encoder:  # its trained weights were the folder's
        weights = saved.stored_encoder.model.state_dict()
        log.arrays |= {f"model/{key}": as_array(w.clone()) for key, w in weights.items()}
    before = trainer and log.under("model/") and trainer.weights()
    try:
        if trainer:
            trainer.restore(log.state.get("trainer") or trainer.state())
            trainer.pretrained = _tensors(log, "pretrained/") or trainer.pretrained
            if weights := _tensors(log, "model/"):
                _load_weights(trainer.encoder.model, weights)
        if old:
            reference = saved.stored_encoder or learner.encoder
            format1.embed(log, reference.embed, saved.config)
        if "encoder" in saved.given:
            _check_encoder(log, learner, saved.config)
    except BanditError:
        if trainer and before:
            trainer.encoder.model.load_state_dict(before, strict=False)
        raise
    learner.log, learner.stale = log, True
    if "head" in saved.given:  # the caller holds it, so it cannot wait until it is needed
        learner.catch_up()
    log.clean()


def write(store: storage.Store, learner: "Learner") -> None:
    record = learner.log.state["parts"].get("encoder")
    stock = (record is None or "config" in record) and hasattr(learner.encoder, "save")
    store.save(learner.log, learner.encoder if stock else None)


def attach(store: storage.Store, learner: "Learner") -> None:
    """From now on, each commit of the learner's log goes to the folder."""
    log, folder = learner.log, store.folder
    if not (folder / storage.MANIFEST).exists() or storage.manifest(folder)["format"] == 1:
        write(store, learner)
    log.disk = store.connect()
    learner.catch_up()
    log.set(parts=log.state["parts"])
    log.commit()
    store.tidy(log)


def _agreed(
    folder: Path, log: Log, arms: Any, config: Config | None, seed: int | None
) -> Config | None:
    """The caller's config, if all that they ask for is what is stored."""
    stored, changes = log.state, []
    if config:
        changes += config.differences(stored["config"] | {"device": config.device})
        if seed is None and config.seed not in (stored["config"]["seed"], stored["seed"]):
            seed = config.seed
    if seed not in (None, stored["seed"]):
        changes.append(f"seed was {stored['seed']}, is {seed}")
    if arms is not None:
        asked = as_arms(arms, config or Config())
        changes += [f"the arm {arm!r} is new" for arm in asked if arm not in stored["arms"]]
        changes += [f"the arm {arm!r} is missing" for arm in stored["arms"] if arm not in asked]
        described = {str(a) for a in arms if arms[a]} if isinstance(arms, Mapping) else set()
        changes += [
            f"the description of {arm!r} was {text!r}, is {asked[arm]!r}"
            for arm, text in stored["arms"].items()
            if arm in described and asked[arm] != text
        ]
    if changes:
        raise BanditError(
            f"The agent in {folder} is another one: {'; '.join(changes)}. "
            "To open it as it is, leave out the arms and the config."
        )
    return config


def _changed(config: Config, values: dict[str, Any]) -> Config:
    """Unchecked: a part reads its own keys alone, and they need not suit the agent's others."""
    lists = {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
    return config.model_copy(update=values | lists)


def _tensors(log: Log, prefix: str) -> dict[str, torch.Tensor]:
    return {key: torch.tensor(array) for key, array in log.under(prefix).items()}


def _load_weights(model: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    own = model.state_dict()
    if any(key not in own or own[key].shape != value.shape for key, value in weights.items()):
        raise BanditError(f"{NOT_ITS_ENCODER}: the trained weights do not fit it.")
    model.load_state_dict(weights, strict=False)


def _check_encoder(log: Log, learner: "Learner", config: Config) -> None:
    """Embed a few of the log's texts again. The longest shows a change in `max_length`."""
    probes = dict(list(log.under("description/").items())[:3])
    held = [(e.decision.text, e.embedding) for e in log.entries.values() if e.embedding is not None]
    if known := held[-500:] + [(s.text, s.embedding) for s in list(log.samples.values())[-500:]]:
        probes.update([max(known, key=lambda item: len(item[0])), known[-1]])
    found, stored = learner.embed(list(probes)), np.array(list(probes.values()))
    rounding = 2e-3 if config.dtype == "float32" else 0.1  # between machines
    if (
        found.shape != stored.shape
        or (
            np.linalg.norm(found - stored, axis=1) > rounding * np.linalg.norm(stored, axis=1)
        ).any()
    ):
        raise BanditError(f"{NOT_ITS_ENCODER}: it embeds the same texts differently.")
