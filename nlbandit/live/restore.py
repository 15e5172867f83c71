"""From a folder to a working bandit: which parts it takes, and whether they fit its log."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from nlbandit.bandit import Bandit
from nlbandit.checks import Arms, as_arms, as_config
from nlbandit.config import Config, parts
from nlbandit.config.paramfiles import PARTS
from nlbandit.encoder.views import saved_in
from nlbandit.errors import BanditError
from nlbandit.live import format1, formats, storage
from nlbandit.live.log import Log
from nlbandit.live.replacing import is_own
from nlbandit.live.snapshot import as_arrays, refit_if_stale
from nlbandit.trainer import Checkpoint, Trainer

PROBED = 500  # the latest texts, among which the longest is embedded again to check an encoder


class Request(NamedTuple):
    """What the caller of `open` expects the stored agent to have."""

    arms: Arms | None = None
    config: Config | str | None = None
    seed: int | None = None


def restore(
    folder: Path, own: Mapping[str, Any], device: str | None, request: Request
) -> tuple[Bandit, Log]:
    """`own` holds the parts that the caller has passed, by role."""
    log, encoder_folder = formats.read(folder)
    is_format_1 = storage.manifest(folder)["format"] == 1
    config = Config(**log.state["config"])
    # "auto" improves from release to release, and an agent keeps the settings that it has stored.
    is_its_auto = request.config == config.name == "auto"
    if is_its_auto:
        request = request._replace(config=None)
    if request.config is not None:
        config = as_config(request.config)
    _check_request(folder, log, request, config)
    config = config.filled_from(log.state["config"])  # so that it keeps its embeddings
    if device:
        config = config.replace(device=device)

    given = {role: part for role, part in own.items() if part is not None}
    built = {role: _build_again(role, log, config, request) for role in PARTS.keys() - given.keys()}
    has_encoder = encoder_folder and (encoder_folder.exists() or not is_own(log, "encoder"))
    if encoder_folder and has_encoder and (is_format_1 or "encoder" not in given):
        if not is_format_1:  # whose hashes have been checked with its other files
            with storage.errors(folder, "read"):
                storage.verify(encoder_folder)
        its_config = _with_keys(config, _stored_keys(log, "encoder"))
        at_home = _with_keys(its_config, saved_in(encoder_folder, its_config))
        built["encoder"] = parts.build("encoder", at_home)
    elif "encoder" not in given:
        raise BanditError("This agent's encoder was your own. Pass it again, as encoder=...")

    _record_parts(log, config, given)
    bandit = _bandit_without_samples(config, log.state["seed"], built | given)
    if "schedule" in log.state and hasattr(bandit.schedule, "restore"):
        bandit.schedule.restore(log.state["schedule"])
    if is_format_1 and "encoder" in built and log.database.select("phases"):
        weights = built["encoder"].model.state_dict()  # format 1 kept the trained weights there
        log.set_arrays("model/", as_arrays(weights))

    with ExitStack() as on_error:  # a caller's encoder that does not fit is left as it was
        if bandit.trainer:
            on_error.callback(Checkpoint(bandit.trainer).restore)
            _load_weights(bandit.trainer, log)
        if is_format_1:
            format1.embed(log, built.get("encoder", bandit.encoder).embed)
        if "encoder" in given and not _embeds_as_logged(bandit, log):
            raise BanditError(f"{format1.WRONG_ENCODER}: it embeds the same texts differently.")
        on_error.pop_all()
    log.is_stale = True
    refit_if_stale(bandit, log)
    return bandit, log


def _bandit_without_samples(config: Config, seed: int, built: dict[str, Any]) -> Bandit:
    """Its arms are still to come from the log, which may hold some that a new bandit refuses."""
    # Format 1 let an own schedule go without max_steps, which a new bandit would refuse too.
    checked = built if config.max_steps or config.passes else built | {"schedule": None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The description of")
        bandit = Bandit(["any"], config, seed, **checked)
    bandit.schedule = built["schedule"]
    return bandit


def _record_parts(log: Log, config: Config, given: Mapping[str, Any]) -> None:
    """Own code may have been edited since it was stored, so its records are made anew."""
    stored = log.state["parts"]
    kept = {role: stored[role] for role in stored.keys() - given.keys() if _stored_keys(log, role)}
    records = parts.identify(config, given) | kept
    log.set(parts=records, encoder=log.state.get("encoder", storage.new_encoder_name()))
    log.retire([])  # earlier releases kept large forgotten ids in clear


def _build_again(role: str, log: Log, config: Config, request: Request) -> Any:
    """A head, policy or schedule that the caller has not passed."""
    keys = _stored_keys(log, role)
    if keys.get(role) in PARTS[role]:  # a built-in one, with a config of its own
        return parts.build(role, _with_keys(config, keys))
    named = parts.named_own_part(role, config)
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


def _load_weights(trainer: Trainer, log: Log) -> None:
    def tensors(prefix: str) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(array) for key, array in log.arrays(prefix).items()}

    model = trainer.encoder.model
    present = model.state_dict()
    weights = tensors("model/")
    if any(key not in present or present[key].shape != weights[key].shape for key in weights):
        raise BanditError(f"{format1.WRONG_ENCODER}: the weights do not fit it.")
    model.load_state_dict(weights, strict=False)
    trainer.pretrained = tensors("pretrained/") or trainer.pretrained


def _embeds_as_logged(bandit: Bandit, log: Log) -> bool:
    """Embed a few of the log's texts again. The longest shows a change in `max_length`."""
    probes = dict(list(log.arrays("description/").items())[:3])
    lessons = log.lessons("key > ?", log.state["sampled"] - PROBED)
    if lessons and not bandit.config.strip_boilerplate:  # the log does not say what was left out
        longest = max(lessons, key=lambda lesson: len(lesson.text))
        probes |= {lesson.text: lesson.embedding for lesson in (longest, lessons[-1])}
    found = bandit.embed(list(probes))
    logged = np.array(list(probes.values()))
    if found.shape != logged.shape:
        return False
    rounding = 2e-3 if bandit.config.dtype == "float32" else 0.1  # between machines
    distances = np.linalg.norm(found - logged, axis=1)
    return bool((distances <= rounding * np.linalg.norm(logged, axis=1)).all())


def _check_request(folder: Path, log: Log, request: Request, config: Config) -> None:
    stored = log.state
    seed = request.seed
    changes = []
    if request.config is not None:
        changes += config.differences(stored["config"] | {"device": config.device})
        if seed is None and config.seed not in (stored["config"]["seed"], stored["seed"]):
            seed = config.seed
    if seed not in (None, stored["seed"]):
        changes.append(f"seed was {stored['seed']}, is {seed}")
    if request.arms is not None:
        changes += _changes_of_arms(stored["arms"], request.arms, config)
    if changes:
        raise BanditError(
            f"The agent in {folder} differs from the one you asked for: {'; '.join(changes)}. "
            "Open it without arms and config. You can then assign `agent.arms` or `agent.config`."
        )


def _changes_of_arms(stored: dict[str, str], arms: Arms, config: Config) -> list[str]:
    asked = as_arms(arms, config, known=stored)
    changes = [f"the arm {arm!r} is missing" for arm in stored if arm not in asked]
    for arm, description in asked.items():
        if arm not in stored:
            changes.append(f"the arm {arm!r} is new")
        elif description != stored[arm]:
            changes.append(f"the description of {arm!r} was {stored[arm]!r}, is {description!r}")
    return changes
