"""Build the parts that a config names. A part's code is imported only when it is named."""

import inspect
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from nlbandit import service
from nlbandit.config import Config, generator
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.errors import BanditError
from nlbandit.parts import own_code

ROLES = (*PARTS, "encoder")
CLASSES = {
    "bayesian": "head:BayesianHead",
    "thompson": "policy:Thompson",
    "phases": "schedule:PhaseSchedule",
    "adam": "trainer:Trainer",
    "transformer": "encoder.transformer:TransformerEncoder",
    "cached": "encoder.cache:CachedEncoder",
    # What the original study lacks.
    "fading": "variants.fading:FadingHead",
    "kernel": "variants.kernel:KernelHead",
    "softmax": "variants.softmax:Softmax",
    "greedy": "variants.policies:Greedy",
    "ucb": "variants.policies:UCB",
    "epsilon_greedy": "variants.policies:EpsilonGreedy",
    "squarecb": "variants.policies:SquareCB",
}
BUILT_IN = CLASSES | service.PARTS


def kind_of(role: str, config: Config) -> str:
    """A key of `BUILT_IN`, or else the `file.py:Class` of a user's own part."""
    if role == "encoder":
        alone = "int8" if config.dtype == "int8" else "transformer"
        return "extra_encoders" if config.extra_encoders else alone
    name = getattr(config, role)
    if name == "bayesian" and config.kernel_degree > 1:
        return "kernel"
    if name == "bayesian" and (config.prior_fade or config.half_life):
        return "fading"
    return str(name)


def find(role: str, config: Config) -> Any:
    """The class of the part that the config names."""
    kind = kind_of(role, config)
    own = own_part(kind)
    if own:
        where, class_name = own
        return getattr(own_code.load_module(where), class_name)
    if kind in service.PARTS:
        return service.find(kind)
    return resolve_name(f"nlbandit.{CLASSES[kind]}")


def build(role: str, config: Config, seed: int | None = 0, kind: Any = None) -> Any:
    """The part that the config names, or one of the class `kind`, with the config's options.

    A built-in part that takes a `config` gets this one. An own part that takes a `seed` gets a
    number drawn from the run's seed, unless its options give one or `seed` is None.
    """
    name = kind.__name__ if kind else kind_of(role, config)
    options = dict(getattr(config, f"{role}_options", {}))
    try:
        kind = kind or find(role, config)
        if name in BUILT_IN and takes(kind, "config"):
            options["config"] = config
        if name not in BUILT_IN and seed is not None and takes(kind, "seed"):
            seeds = generator(seed, "parts").integers(2**31, size=len(PARTS))
            options.setdefault("seed", int(seeds[ROLES.index(role)]))
        return kind(**options)
    except Exception as error:  # a user's code can raise anything
        if isinstance(error, BanditError) or role not in PARTS:
            raise
        raise BanditError(f"Cannot make {role} {name}: {error!r}") from error


def built_in_name(kind: type) -> str | None:
    """A class's key in `BUILT_IN`, or None if it is a user's own."""
    package, _, module = kind.__module__.partition(".")
    places = {"nlbandit": CLASSES, service.PACKAGE: service.PARTS}.get(package, {})
    return next((name for name in places if places[name] == f"{module}:{kind.__name__}"), None)


def takes(method: Callable[..., Any], name: str) -> bool:
    """Whether a method has a parameter of this name."""
    return name in inspect.signature(method).parameters
