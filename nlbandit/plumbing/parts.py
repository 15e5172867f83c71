"""Build the parts that a config names, and tell a user's own from the built-in ones."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import numpy as np

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.plumbing.paramfiles import PARTS, own_part
from nlbandit.protocols import TrainableEncoder

# Sources by file, to use in place of the disk's: a worker has none of the caller's files.
CARRIED: ContextVar[Mapping[str, bytes]] = ContextVar("carried")

_BUILT_IN = {
    "bayesian": "head:BayesianHead",
    "adaptive": "variants.adaptive:AdaptiveHead",
    "thompson": "policy:Thompson",
    "greedy": "policy:Greedy",
    "ucb": "policy:UCB",
    "epsilon_greedy": "policy:EpsilonGreedy",
    "squarecb": "policy:SquareCB",
    "phases": "schedule:PhaseSchedule",
    "transformer": "encoder.transformer:TransformerEncoder",
}
_METHODS = {
    "encoder": ("embed",),
    "head": ("reset", "update", "mean"),
    "policy": ("chances",),
    "schedule": ("due",),
}
# The keys that each built-in part reads.
KEYS = {
    "encoder": "encoder tokenizer max_length tail_share chunk_length prefix pooling normalize "
    "start_weight end_weight dtype trainable_layers",
    "head": "eps noise_a0 noise_b0 prior_reward prior_scale prior_fade kernel_degree max_support "
    "half_life",
    "policy": "exploration_scale",
    "schedule": "initial_train_steps initial_train_every min_samples_required_for_training "
    "train_growth train_at",
}


def assemble(config: Config, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """An agent's parts, given or else built, and the record of those that are not stock."""
    timing = getattr(given["schedule"], "config", None)
    trains = given["schedule"] is not None and getattr(timing, "trains", True)
    if trains and not (config.max_steps or config.passes):
        raise BanditError("A schedule starts training phases, so set max_steps or passes.")
    made = {role: build(role, config) if part is None else part for role, part in given.items()}
    for role, part in made.items():
        check(role, part)
    if getattr(made["policy"], "needs_sd", True) and not hasattr(made["head"], "spread"):
        raise BanditError(f"The head {type(made['head']).__name__} lacks the method `spread`.")
    records = {role: record_of(role, part, config) for role, part in given.items()}
    stock_phases = config.trains and not records["schedule"]
    if stock_phases and not isinstance(made["encoder"], TrainableEncoder):
        raise BanditError("The config trains, but the encoder lacks `model` or `batches`.")
    return made, {role: record for role, record in records.items() if record}


def find(role: str, config: Config) -> Any:
    """The class of the part that the config names."""
    name = getattr(config, role) if role in PARTS else "transformer"
    own = own_part(name)
    if own:
        return getattr(_module(own[0]), own[1])
    return resolve_name(f"nlbandit.{_BUILT_IN[name]}")


def build(role: str, config: Config) -> Any:
    """The part that the config names. A built-in one that takes a `config` gets this one."""
    name = getattr(config, role) if role in PARTS else "transformer"
    options = getattr(config, f"{role}_options", {})
    try:
        if own := own_part(name):
            return getattr(_module(own[0]), own[1])(**options)
        kind = resolve_name(f"nlbandit.{_BUILT_IN[name]}")
        wanted = inspect.signature(kind).parameters
        return kind(**({"config": config} if "config" in wanted else {}), **options)
    except Exception as error:  # a user's code can raise anything
        if isinstance(error, BanditError) or role not in PARTS:
            raise
        raise BanditError(f"Cannot make {role} {name}: {type(error).__name__}: {error}") from error


def check(role: str, part: Any) -> None:
    if isinstance(part, type | str):
        raise BanditError(f"{role}= takes an object, not {part!r}. A name goes in the Config.")
    if missing := [name for name in _METHODS[role] if not callable(getattr(part, name, None))]:
        raise BanditError(f"The {role} {type(part).__name__} lacks the method `{missing[0]}`.")


def sources(config: Config) -> dict[str, bytes]:
    """The code of the config's own parts, by file or module, to set `CARRIED` to elsewhere."""
    return {own[0]: _source(own[0]) for role in PARTS if (own := own_part(getattr(config, role)))}


def identify(config: Config) -> dict[str, dict[str, Any]]:
    """What a run's record says of each own part that the config names."""
    return {role: record for role in PARTS if (record := record_of(role, None, config))}


def record_of(role: str, part: Any, config: Config) -> dict[str, Any] | None:
    """The record of an object, or with None of the config's part. A stock part has none.

    An own object's options are its plain attributes. A built-in one gets the `config` to remake it.
    """
    if part is None or getattr(part, "stands_for_config", False):
        own = role in PARTS and own_part(getattr(config, role))
        return _record(own[1], getattr(config, f"{role}_options"), _source(own[0])) if own else None
    kind = type(part)
    address = f"{kind.__module__}:{kind.__qualname__}"
    name = next((k for k, v in _BUILT_IN.items() if f"nlbandit.{v}" == address), None)
    if name is None:
        source = getattr(sys.modules.get(kind.__module__), "_nlbandit_source", None)
        with suppress(OSError, TypeError):  # a class from a notebook has no file
            source = source or Path(inspect.getfile(kind)).read_bytes()
        attributes = getattr(part, "__dict__", {}).items()
        plain = {k: v for k, v in attributes if isinstance(v, bool | int | float | str)}
        return _record(kind.__qualname__, plain, source)
    given = {k: getattr(part, k) for k in inspect.signature(kind).parameters if k != "config"}
    options = {key: np.asarray(value).tolist() for key, value in given.items()}
    made: Config = getattr(part, "config", config)
    if role in PARTS:
        made = made.model_copy(update={role: name, f"{role}_options": options})
    keys = {role, f"{role}_options", *KEYS[role].split()}
    values = made.model_dump(mode="json", include=keys)
    if values == config.model_dump(mode="json", include=keys):
        return None
    return _record(kind.__qualname__, options, None) | {"config": values}


def _record(name: str, options: Mapping[str, Any], source: bytes | None) -> dict[str, Any]:
    digest = source and hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
    return {"name": name, "options": dict(options), "sha256": digest or None}


def _source(where: str) -> bytes:
    if where in CARRIED.get({}):
        return CARRIED.get()[where]
    try:
        spec = None if where.endswith(".py") else importlib.util.find_spec(where)
        return Path(spec.origin if spec and spec.origin else where).expanduser().read_bytes()
    except (OSError, ImportError, ValueError):
        raise BanditError(f"There is no file or importable module '{where}'.") from None


def _module(where: str) -> ModuleType:
    """A file is run once per content, so that an edit takes effect in a running notebook."""
    if not where.endswith(".py"):
        return importlib.import_module(where)
    source = _source(where)
    name = f"_nlbandit_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)  # dataclasses look their module up
        vars(module).update(__file__=where, _nlbandit_source=source)
        try:
            exec(compile(source, where, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
