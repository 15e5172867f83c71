"""From a folder to its log, and to parts that are checked against it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from nlbandit.config import Config, experiments
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.errors import BanditError
from nlbandit.parts import building, records
from nlbandit.parts.answers import has
from nlbandit.parts.assembly import as_given
from nlbandit.support.inputs import Arms, as_arms, as_config
from nlbandit_service import formats
from nlbandit_service.store import storage, weights
from nlbandit_service.store.live_parts import LiveParts
from nlbandit_service.store.log import Log
from nlbandit_service.text.extras import saved_in, transformer_configs

PROBED = 500  # the latest texts, among which the longest is embedded again to check an encoder


def check_request(
    folder: Path, log: Log, arms: Arms | None, config: Config | str | None, seed: int | None
) -> Config | None:
    """Raise if `open` was asked for another agent than the stored one. Returns the asked config."""
    stored = log.state
    its_config = Config(**stored["config"])
    # "auto" improves from release to release, and an agent keeps the settings that it has stored.
    is_its_auto = config == its_config.name == "auto"
    asked = None if config is None or is_its_auto else as_config(config)
    changes = []
    if asked:
        changes += _changes_of_config(stored["config"], asked)
        if seed is None and asked.seed not in (its_config.seed, stored["seed"]):
            seed = asked.seed
    if seed not in (None, stored["seed"]):
        changes.append(f"seed was {stored['seed']}, is {seed}")
    if arms is not None:
        changes += _changes_of_arms(stored["arms"], arms, asked or its_config)
    if changes:
        raise BanditError(
            f"The agent in {folder} differs from the one you asked for: {'; '.join(changes)}. "
            "Open it without arms and config. You can then assign `agent.arms` or `agent.config`."
        )
    return asked


def restore(
    stored: formats.Stored, own: Mapping[str, Any], device: str | None, asked: Config | None = None
) -> LiveParts:
    """`own` holds the parts that the caller has passed, by role, and `asked` the config."""
    log = stored.log
    seed = log.state["seed"]
    config = asked or Config(**log.state["config"])
    config = config.filled_from(log.state["config"])  # so that it keeps its embeddings
    if device:
        config = config.replace(device=device)

    given = as_given(own, config, seed)
    recorded = [
        role for role in PARTS if role in log.state["parts"] or own_part(getattr(config, role))
    ]
    built = {role: _build_again(role, log, config, asked) for role in recorded if role not in given}
    if "encoder" not in given:
        built["encoder"] = _stored_encoder(stored, config)
    # Own code may have been edited since it was stored, so its records are made anew.
    kept = {role: log.state["parts"][role] for role in built if log.keys_of(role)}
    log.set(parts=records.identify(config, given) | kept)
    parts = LiveParts(config, seed, built | given)
    parts.records = log.state["parts"]
    if "schedule" in log.state and has(parts.schedule.part, "restore"):
        parts.schedule.part.restore(log.state["schedule"])

    with ExitStack() as on_error:  # a caller's encoder that does not fit is left as it was
        if parts.trainer.can_train:
            on_error.callback(parts.trainer.checkpoint())
        stored.complete(parts)
        weights.load(parts.trainer, log)
        if "encoder" in given and not _embeds_as_logged(parts, log):
            raise BanditError(f"{weights.WRONG_ENCODER}: it embeds the same texts differently.")
        on_error.pop_all()
    return parts


def _stored_encoder(stored: formats.Stored, config: Config) -> Any:
    folder = stored.encoder_folder
    if not folder or (stored.log.is_own("encoder") and not folder.exists()):
        raise BanditError("This agent's encoder was your own. Pass it again, as encoder=...")
    with storage.errors(folder.parent, "read"):
        stored.verify_encoder(folder)
    its_config = stored.log.config_of("encoder", config)
    return building.build("encoder", saved_in(folder, its_config, transformer_configs(its_config)))


def _build_again(role: str, log: Log, config: Config, asked: Config | None) -> Any:
    """A part, other than the encoder, that is not the config's built-in one, and was not passed."""
    if log.keys_of(role).get(role) in PARTS[role]:  # a built-in one, with a config of its own
        return building.build(role, log.config_of(role, config))
    named = own_part(getattr(config, role))
    record = log.state["parts"].get(role)
    is_the_named = named and (not record or record["name"] == named[1])
    was_replaced = role in log.state["replaced"]
    # Only the caller's own config may name code to import, never the stored one.
    if asked and is_the_named and not was_replaced:
        seed = log.state["seed"] if log.state.get("parts_get_seeds") else None
        return building.build(role, config, seed)
    raise BanditError(f"This agent's {role} was your own. Pass it again, as {role}=...")


def _embeds_as_logged(parts: LiveParts, log: Log) -> bool:
    """Embed a few of the log's texts again. The longest shows a change in `max_length`."""
    probes = dict(list(log.arrays("description/").items())[:3])
    lessons = log.lessons("key > ?", log.state["sampled"] - PROBED)
    if lessons and not parts.config.strip_boilerplate:  # the log does not say what was left out
        longest = max(lessons, key=lambda lesson: len(lesson.text))
        probes |= {lesson.text: lesson.embedding for lesson in (longest, lessons[-1])}
    found = parts.encoder.embed(list(probes))
    logged = np.array(list(probes.values()))
    if found.shape != logged.shape:
        return False
    rounding = 2e-3 if parts.config.dtype == "float32" else 0.1  # between machines
    distances = np.linalg.norm(found - logged, axis=1)
    return bool((distances <= rounding * np.linalg.norm(logged, axis=1)).all())


def _changes_of_config(stored: dict[str, Any], config: Config) -> list[str]:
    was = experiments.experiment(stored | {"device": config.device}, parts={})
    now = experiments.experiment(config.filled_from(stored).model_dump(mode="json"), parts={})
    return list(experiments.differences(was, now).values())


def _changes_of_arms(stored: dict[str, str], arms: Arms, config: Config) -> list[str]:
    asked = as_arms(arms, config, known=stored)
    changes = [f"the arm {arm!r} is missing" for arm in stored if arm not in asked]
    for arm, description in asked.items():
        if arm not in stored:
            changes.append(f"the arm {arm!r} is new")
        elif description != stored[arm]:
            changes.append(f"the description of {arm!r} was {stored[arm]!r}, is {description!r}")
    return changes
