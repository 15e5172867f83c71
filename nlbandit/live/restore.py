"""From a folder to a working agent: which parts it takes, and whether they fit its log."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import torch

from nlbandit.checks import Arms, as_arms
from nlbandit.config import Config, ask, parts, records
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.encoder.views import saved_in
from nlbandit.errors import BanditError
from nlbandit.live import format1, storage
from nlbandit.live.database import read_log
from nlbandit.live.log import SMALL_ID, Log, as_array
from nlbandit.live.logged import LoggedBandit
from nlbandit.trainer import Trainer

Agent = TypeVar("Agent")
PROBED = 500  # the latest texts, among which the longest is embedded again to check an encoder


class Request(NamedTuple):
    """What the caller of `open` expects the stored agent to have."""

    arms: Arms | None = None
    config: Config | None = None
    seed: int | None = None


@dataclass
class Stored:
    """A folder's log, with the config and the parts to run it."""

    log: Log
    config: Config
    parts: dict[str, Any]  # by role
    folder_encoder: Any  # the one in the folder, if it was needed
    format: int

    def make(self, kind: Callable[..., Agent]) -> Agent:
        """An agent with these parts, which has yet to get the log."""
        given = dict(self.parts)
        # Format 1 let an own schedule go without max_steps, which a new agent would refuse.
        if not (self.config.max_steps or self.config.passes):
            del given["schedule"]
        with warnings.catch_warnings():  # these were given when the agent was first made
            warnings.filterwarnings("ignore", "The description of|Setting .* has no effect")
            return kind(self.log.state["arms"], self.config, self.log.state["seed"], **given)

    def restore(self, logged: LoggedBandit) -> None:
        """Give a new bandit the log, the trained weights and the schedule's memory."""
        log = self.log
        bandit = logged.bandit
        logged.log = log
        bandit.schedule = self.parts["schedule"]
        if "schedule" in log.state and hasattr(bandit.schedule, "restore"):
            bandit.schedule.restore(log.state["schedule"])
        logged.restore_trainer()
        if self.format == 1 and log.phases and self.folder_encoder:  # which has the trained weights
            weights = self.folder_encoder.model.state_dict()
            log.arrays |= {f"model/{key}": as_array(weights[key].clone()) for key in weights}

        with ExitStack() as on_error:  # a caller's encoder that does not fit is left as it was
            if bandit.trainer:
                on_error.callback(_load_weights(bandit.trainer, log))
            if self.format == 1:
                format1.embed(log, (self.folder_encoder or bandit.encoder).embed, self.config)
            is_callers = bandit.encoder is not self.folder_encoder
            if is_callers and not embeds_as_logged(bandit.encoder, log, self.config):
                raise BanditError(f"{format1.WRONG_ENCODER}: it embeds the same texts differently.")
            on_error.pop_all()
        logged.refit()
        log.mark_saved()


def read(folder: Path, own: Mapping[str, Any], device: str | None, request: Request) -> Stored:
    """`own` holds the parts that the caller has passed, and None for the others."""
    with storage.errors(folder, "read"):
        manifest = storage.manifest(folder)
        is_format_1 = manifest["format"] == 1
        log, encoder_folder = (
            format1.read(folder, manifest) if is_format_1 else storage.read(folder)
        )
    _check_request(folder, log, request)
    config = request.config or Config(**log.state["config"])
    config = config.filled_from(log.state["config"])  # so that it keeps its embeddings
    if device:
        config = config.replace(device=device)

    given = {role: part for role, part in own.items() if part is not None}
    for role in given.keys() - parts.METHODS.keys():
        raise TypeError(f"open() got an unexpected keyword argument '{role}'")
    built = {
        role: given[role] if role in given else _build_again(role, log, config, request)
        for role in PARTS
    }
    folder_encoder = None
    if encoder_folder and (is_format_1 or "encoder" not in given):
        its_config = _with_keys(config, _stored_keys(log, "encoder"))
        at_home = _with_keys(its_config, saved_in(encoder_folder, its_config))
        folder_encoder = parts.build("encoder", at_home)
    built["encoder"] = given.get("encoder", folder_encoder)
    if built["encoder"] is None:
        raise BanditError("This agent's encoder was your own. Pass it again, as encoder=...")

    # Own code may have been edited since, so its records are made anew.
    recorded = records.identify(config, given)
    for role in built.keys() - given.keys():
        if _stored_keys(log, role):
            recorded[role] = log.state["parts"][role]
    # An earlier release kept own parts' strings and forgotten ids in clear.
    if recorded != log.state["parts"] or any(id >= SMALL_ID for id in log.state["retired"]):
        log.set(scrub=True)
    log.set(parts=recorded)
    log.retire([])
    return Stored(log, config, built, folder_encoder, manifest["format"])


def load_history(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """A stored agent's `history()`, even while it is open. It needs none of the agent's parts."""
    path = Path(folder)
    with storage.errors(path, "read"):
        manifest = storage.manifest(path)
        log = format1.read(path, manifest)[0] if manifest["format"] == 1 else read_log(path)
    return log.table()


def embeds_as_logged(encoder: Any, log: Log, config: Config) -> bool:
    """Embed a few of the log's texts again. The longest shows a change in `max_length`."""
    probes = dict(list(log.arrays_under("description/").items())[:3])
    pending = [entry for entry in log.entries.values() if entry.embedding is not None]
    known: list[Any] = [(entry.decision.text, entry.embedding) for entry in pending[-PROBED:]]
    known += [(sample.text, sample.embedding) for sample in list(log.samples.values())[-PROBED:]]
    if known:
        longest = max(known, key=lambda pair: len(pair[0]))
        probes.update([longest, known[-1]])
    found = ask.embeddings(encoder, list(probes), width=None)
    logged = np.array(list(probes.values()))
    if found.shape != logged.shape:
        return False
    rounding = 2e-3 if config.dtype == "float32" else 0.1  # between machines
    distances = np.linalg.norm(found - logged, axis=1)
    return bool((distances <= rounding * np.linalg.norm(logged, axis=1)).all())


def _build_again(role: str, log: Log, config: Config, request: Request) -> Any:
    """A head, policy or schedule that the caller has not passed."""
    keys = _stored_keys(log, role)
    if keys.get(role) in PARTS[role]:  # a built-in one, with a config of its own
        return parts.build(role, _with_keys(config, keys))
    named = own_part(getattr(config, role))
    record = log.state["parts"].get(role)
    if not (named or record):
        return parts.build(role, config)
    # A record of format 1 has the role in place of the name.
    is_the_named = named and (not record or record["name"] in (named[1], role))
    was_replaced = role in log.state.get("replaced", [])
    # Only the caller's own config may name code to import, never the stored one.
    if request.config and is_the_named and not was_replaced:
        seed = log.state["seed"] if log.state.get("parts_get_seeds") else None
        return parts.build(role, config, seed)
    raise BanditError(f"This agent's {role} was your own. Pass it again, as {role}=...")


def _stored_keys(log: Log, role: str) -> dict[str, Any]:
    """The keys of a built-in part that had a config of its own."""
    return dict(log.state["parts"].get(role, {}).get("config", {}))


def _with_keys(config: Config, keys: dict[str, Any]) -> Config:
    """Unchecked: a part reads its own keys alone, and they need not suit the agent's others."""
    tuples = {key: tuple(value) for key, value in keys.items() if isinstance(value, list)}
    return config.model_copy(update=keys | tuples)


def _load_weights(trainer: Trainer, log: Log) -> Callable[[], object]:
    """Give the encoder the log's trained weights. Returns a function that takes them back."""
    model = trainer.encoder.model
    present = model.state_dict()
    weights = _tensors(log, "model/")
    if any(key not in present or present[key].shape != weights[key].shape for key in weights):
        raise BanditError(f"{format1.WRONG_ENCODER}: the weights do not fit it.")
    before = {key: present[key].clone() for key in weights}
    model.load_state_dict(weights, strict=False)
    trainer.pretrained = _tensors(log, "pretrained/") or trainer.pretrained
    return lambda: model.load_state_dict(before, strict=False)


def _tensors(log: Log, prefix: str) -> dict[str, torch.Tensor]:
    return {key: torch.tensor(array) for key, array in log.arrays_under(prefix).items()}


def _check_request(folder: Path, log: Log, request: Request) -> None:
    stored = log.state
    arms, config, seed = request
    changes = []
    if config:
        changes += config.differences(stored["config"] | {"device": config.device})
        if seed is None and config.seed not in (stored["config"]["seed"], stored["seed"]):
            seed = config.seed
    if seed not in (None, stored["seed"]):
        changes.append(f"seed was {stored['seed']}, is {seed}")
    if arms is not None:
        changes += _changes_of_arms(stored["arms"], arms, config or Config())
    if changes:
        raise BanditError(
            f"The agent in {folder} is another one: {'; '.join(changes)}. "
            "To open it as it is, leave out the arms and the config."
        )


def _changes_of_arms(stored: dict[str, str], arms: Arms, config: Config) -> list[str]:
    asked = as_arms(arms, config)
    changes = [f"the arm {arm!r} is new" for arm in asked if arm not in stored]
    changes += [f"the arm {arm!r} is missing" for arm in stored if arm not in asked]
    described = [str(arm) for arm in arms if arms[arm]] if isinstance(arms, Mapping) else []
    for arm in described:
        if arm in stored and asked[arm] != stored[arm]:
            changes.append(f"the description of {arm!r} was {stored[arm]!r}, is {asked[arm]!r}")
    return changes
