"""From a folder to a working agent and back: which parts it takes, and whether they fit."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from nlbandit.checks import as_arms
from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.live import format1, storage
from nlbandit.live.log import Log, as_array
from nlbandit.plumbing import parts
from nlbandit.plumbing.paramfiles import PARTS, own_part

if TYPE_CHECKING:
    from nlbandit.live.agent import NeuralLinear
    from nlbandit.live.logged import Learner

Agent = TypeVar("Agent", bound="NeuralLinear")


def read(
    make: Callable[..., Agent],
    folder: Path,
    given: dict[str, Any],
    device: str | None,
    asked: tuple[Any, Config | None, int | None] = (None, None, None),
) -> Agent:
    """The folder's agent, in memory. `asked` is the arms, config and seed that it must have."""
    with storage.errors(folder, "read"):
        if not (folder / storage.MANIFEST).exists():
            raise BanditError(f"There is no saved agent in {folder}: agent.json is missing.")
        manifest = storage.manifest(folder)
        old = manifest["format"] == 1
        log, encoder_folder = format1.read(folder, manifest) if old else storage.read(folder)
    _check_request(folder, log, *asked)
    config = asked[1] or Config(**log.state["config"])
    config = config.replace(device=device) if device else config
    given = {role: part for role, part in given.items() if part is not None}

    # Only the caller's own config may name code to import, never the stored one.
    made, records = dict(given), log.state["parts"]
    for role in sorted(PARTS.keys() - given.keys()):
        named = own_part(getattr(config, role))
        values = records.get(role, {}).get("config", {})
        if values.get(role) in PARTS[role]:
            made[role] = parts.build(role, _changed(config, values))
        elif (named or role in records) and not (named and asked[1]):
            raise BanditError(f"This agent's {role} was your own. Pass it again, as {role}=...")
    stored, values = None, records.get("encoder", {}).get("config", {})
    if encoder_folder and (old or "encoder" not in given):
        at_home = {"encoder": str(encoder_folder), "tokenizer": None}
        stored = parts.build("encoder", _changed(config, values | at_home))
    if made.setdefault("encoder", stored) is None:
        raise BanditError("This agent's encoder was your own. Pass it again, as encoder=...")

    # Format 1 let an own schedule go without max_steps, which a new agent would refuse.
    schedule = None if config.max_steps or config.passes else made.pop("schedule", None)
    with warnings.catch_warnings():  # the arms may have changed since the config was written
        warnings.filterwarnings("ignore", "The description of")
        agent = make(log.state["arms"], config, log.state["seed"], **made)
    learner, fresh = agent.learner, dict[str, Any](agent.parts)
    if schedule is not None:
        learner.schedule = schedule
        fresh["schedule"] = parts.record_of("schedule", schedule, config)
    if "encoder" not in given:  # it differs from the stored record in its folder alone
        fresh["encoder"] = values and records["encoder"]
    log.set(parts={role: record for role, record in fresh.items() if record})
    if "schedule" in log.state and hasattr(learner.schedule, "restore"):
        learner.schedule.restore(log.state["schedule"])

    _restore_encoder(log, learner, stored, old)
    learner.log, learner.stale = log, True
    if "head" in given:  # the caller holds it, so it cannot wait until it is needed
        learner.catch_up()
    log.clean()
    return agent


def save(folder: Path, learner: "Learner") -> None:
    with storage.turn(folder, writing=True), closing(storage.Store(folder)) as store:
        _write(store, learner)


def open_or_create(
    make: Callable[..., Agent],
    folder: Path,
    given: dict[str, Any],
    device: str | None,
    arms: Any,
    config: Config | None,
    seed: int | None,
) -> tuple[Agent, storage.Store]:
    """An agent whose log commits to the folder, and its hold on that folder."""
    if arms is None and not storage.holds_agent(folder):
        raise BanditError(f"There is no saved agent in {folder}. Pass `arms` to create one.")
    with storage.turn(folder, writing=True), ExitStack() as on_error:
        store = on_error.enter_context(closing(storage.Store(folder)))
        if exists := storage.holds_agent(folder):
            agent = read(make, folder, given, device, (arms, config, seed))
        else:
            config = config or Config()
            agent = make(arms, config.replace(device=device) if device else config, seed, **given)
        if not exists or storage.manifest(folder)["format"] == 1:
            _write(store, agent.learner)
        log = agent.learner.log
        log.disk = store.connect()
        log.set(parts=agent.parts)
        log.transact(agent.learner.catch_up)
        store.tidy(log)
        on_error.pop_all()
    return agent, store


def _write(store: storage.Store, learner: "Learner") -> None:
    record = learner.log.state["parts"].get("encoder")
    stock = (record is None or "config" in record) and hasattr(learner.encoder, "save")
    store.save(learner.log, learner.encoder if stock else None)


def _restore_encoder(log: Log, learner: "Learner", stored: Any, old: bool) -> None:
    """Give it the trained weights. One of the caller's that does not fit is left as it was."""
    if old and log.phases and stored:  # format 1 had them in the encoder's folder
        weights = stored.model.state_dict()
        log.arrays |= {f"model/{key}": as_array(w.clone()) for key, w in weights.items()}
    with ExitStack() as on_error:
        if trainer := learner.trainer:
            trainer.restore(log.state.get("trainer") or trainer.state())
            trainer.pretrained = _tensors(log, "pretrained/") or trainer.pretrained
            if weights := _tensors(log, "model/"):
                model, own = trainer.encoder.model, trainer.encoder.model.state_dict()
                if any(key not in own or own[key].shape != w.shape for key, w in weights.items()):
                    raise BanditError(f"{format1.WRONG_ENCODER}: the weights do not fit it.")
                before = {key: own[key].clone() for key in weights}
                on_error.callback(model.load_state_dict, before, strict=False)
                model.load_state_dict(weights, strict=False)
        if old:
            format1.embed(log, (stored or learner.encoder).embed, learner.config)
        if learner.encoder is not stored:
            _check_encoder(log, learner)
        on_error.pop_all()


def _check_request(
    folder: Path, log: Log, arms: Any, config: Config | None, seed: int | None
) -> None:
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


def _changed(config: Config, values: dict[str, Any]) -> Config:
    """Unchecked: a part reads its own keys alone, and they need not suit the agent's others."""
    lists = {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
    return config.model_copy(update=values | lists)


def _tensors(log: Log, prefix: str) -> dict[str, torch.Tensor]:
    return {key: torch.tensor(array) for key, array in log.under(prefix).items()}


def _check_encoder(log: Log, learner: "Learner") -> None:
    """Embed a few of the log's texts again. The longest shows a change in `max_length`."""
    probes = dict(list(log.under("description/").items())[:3])
    held = [(e.decision.text, e.embedding) for e in log.entries.values() if e.embedding is not None]
    if known := held[-500:] + [(s.text, s.embedding) for s in list(log.samples.values())[-500:]]:
        probes.update([max(known, key=lambda item: len(item[0])), known[-1]])
    found, stored = learner.embed(list(probes)), np.array(list(probes.values()))
    rounding = 2e-3 if learner.config.dtype == "float32" else 0.1  # between machines
    if (
        found.shape != stored.shape
        or (
            np.linalg.norm(found - stored, axis=1) > rounding * np.linalg.norm(stored, axis=1)
        ).any()
    ):
        raise BanditError(f"{format1.WRONG_ENCODER}: it embeds the same texts differently.")
