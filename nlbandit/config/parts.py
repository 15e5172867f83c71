"""Build the parts that a config names, and tell how given parts differ from those."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from nlbandit.config import own_parts
from nlbandit.config.keys import Config, generator, keys_of
from nlbandit.config.own_parts import Record, has, takes
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.errors import BanditError
from nlbandit.head import BayesianHead
from nlbandit.policy import Thompson
from nlbandit.protocols import TrainableEncoder
from nlbandit.schedule import PhaseSchedule
from nlbandit.variants.adaptive import AdaptiveHead
from nlbandit.variants.blend import BlendHead
from nlbandit.variants.policies import UCB, EpsilonGreedy, Greedy, SquareCB

BUILT_IN: dict[str, type] = {
    "bayesian": BayesianHead,
    "adaptive": AdaptiveHead,
    "blend": BlendHead,
    "thompson": Thompson,
    "greedy": Greedy,
    "ucb": UCB,
    "epsilon_greedy": EpsilonGreedy,
    "squarecb": SquareCB,
    "phases": PhaseSchedule,
}
NAMES = {kind: name for name, kind in BUILT_IN.items()}


def find(role: str, config: Config) -> Any:
    """The class of the part that the config names."""
    if role == "encoder":  # imported here, so that a parameter error does not wait for torch
        from nlbandit.encoder.transformer import TransformerEncoder
        from nlbandit.encoder.views import ViewsEncoder

        return ViewsEncoder if config.extra_encoders else TransformerEncoder
    own = named_own_part(role, config)
    if own:
        where, class_name = own
        return getattr(own_parts.load_module(where), class_name)
    return BUILT_IN[getattr(config, role)]


def build(role: str, config: Config, seed: int | None = 0) -> Any:
    """The part that the config names.

    A built-in part that takes a `config` gets this one. An own part that takes a `seed` gets a
    number drawn from the run's seed, unless its options give one or `seed` is None.
    """
    options = dict(getattr(config, f"{role}_options", {}))
    is_own = named_own_part(role, config)
    try:
        kind = find(role, config)
        if not is_own and takes(kind, "config"):
            options["config"] = config
        if is_own and seed is not None and takes(kind, "seed"):
            seeds = generator(seed, "parts").integers(2**31, size=len(PARTS))
            options.setdefault("seed", int(seeds[list(PARTS).index(role)]))
        return kind(**options)
    except Exception as error:  # a user's code can raise anything
        if isinstance(error, BanditError) or role not in PARTS:
            raise
        raise BanditError(f"Cannot make {role} {getattr(config, role)}: {error!r}") from error


def check_together(parts: Mapping[str, Any], config: Config) -> None:
    """Raise if one of a bandit's parts needs what another lacks."""
    for role, part in parts.items():
        own_parts.check(role, part)
    head = parts["head"]
    policy = parts["policy"]
    schedule = parts["schedule"]
    if not has(head, "draws"):
        if getattr(policy, "needs_sd", True) and not has(head, "spread"):
            raise BanditError(f"The head {type(head).__name__} lacks the method `spread`.")
        draws = inspect.signature(policy.chances).parameters.get("draws")
        if draws and draws.default is draws.empty:
            raise BanditError(
                f"The policy {type(policy).__name__} asks for draws, "
                f"but the head {type(head).__name__} lacks the method `draws`."
            )
    has_phases = getattr(getattr(schedule, "config", None), "trains", True)
    if has_phases and not (config.max_steps or config.passes):
        raise BanditError("A schedule starts training phases, so set max_steps or passes.")
    can_train = isinstance(parts["encoder"], TrainableEncoder)
    if has_phases and type(schedule) in NAMES and not can_train:
        raise BanditError("The config trains, but the encoder lacks `model` or `batches`.")


def named_own_part(role: str, config: Config) -> tuple[str, str] | None:
    """The file or module, and the class, if the config names a user's own part for this role."""
    return own_part(getattr(config, role)) if role in PARTS else None


def sources(config: Config) -> dict[str, bytes]:
    """The code of the config's own parts, by file or module, for a worker's `CARRIED`."""
    named = [named_own_part(role, config) for role in PARTS]
    return {where: own_parts.read_source(where) for where, _ in filter(None, named)}


def identify(config: Config, given: Mapping[str, Any] | None = None) -> dict[str, Record]:
    """A record by role of each part that is not the config's built-in one."""
    parts = dict.fromkeys(PARTS) | dict(given or {})
    records = {role: record_of(role, part, config) for role, part in parts.items()}
    return {role: record for role, record in records.items() if record}


def record_of(role: str, part: Any, config: Config) -> Record | None:
    """The record of an object, or with None of the part that the config names."""
    if part is None or getattr(part, "stands_for_config", False):
        own = named_own_part(role, config)
        if not own:
            return None
        where, class_name = own
        options = getattr(config, f"{role}_options")
        return own_parts.record(class_name, options, own_parts.read_source(where))
    if type(part).__module__.startswith("nlbandit."):
        return _record_built_in(role, part, config)
    return own_parts.record_object(part)


def _record_built_in(role: str, part: Any, config: Config) -> Record | None:
    """If it differs from the config's, its record holds the keys that make it again."""
    arguments = inspect.signature(type(part)).parameters.keys() - {"config"}
    options = {key: np.asarray(getattr(part, key)).tolist() for key in arguments}
    its_config: Config = getattr(part, "config", config)
    if role in PARTS:
        named = {role: NAMES[type(part)], f"{role}_options": options}
        its_config = its_config.model_copy(update=named)
    values = its_config.model_dump(mode="json", include=keys_of(role))
    if values == config.model_dump(mode="json", include=keys_of(role)):
        return None
    return own_parts.record(type(part).__qualname__, options, None) | {"config": values}
