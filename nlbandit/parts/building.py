"""Build the parts that a config names. A part's code is imported only when it is named."""

import inspect
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

from nlbandit.config import Config, generator
from nlbandit.config.paramfiles import PARTS, own_part
from nlbandit.errors import BanditError

ROLES = (*PARTS, "encoder")
CLASSES = {
    "bayesian": "head:BayesianHead",
    "thompson": "policy:Thompson",
    "phases": "schedule:PhaseSchedule",
    "adam": "trainer:Trainer",
    "transformer": "encoder.transformer:TransformerEncoder",
    # What the original study lacks.
    "fading": "variants.fading:FadingHead",
    "kernel": "variants.kernel:KernelHead",
    "greedy": "variants.policies:Greedy",
    "ucb": "variants.policies:UCB",
    "epsilon_greedy": "variants.policies:EpsilonGreedy",
    "squarecb": "variants.policies:SquareCB",
    "adaptive": "auto.adaptive:AdaptiveHead",
    "blend": "auto.blend:BlendHead",
    "int8": "encoder.int8:Int8Encoder",
    "views": "auto.views:ViewsEncoder",
}


def kind_of(role: str, config: Config) -> str:
    """A key of `CLASSES`, or else the `file.py:Class` of a user's own part."""
    if role == "encoder":
        alone = "int8" if config.dtype == "int8" else "transformer"
        return "views" if config.extra_encoders else alone
    name = getattr(config, role)
    if name == "bayesian" and config.kernel_degree > 1:
        return "kernel"
    if name == "bayesian" and (config.prior_fade or config.half_life):
        return "fading"
    return str(name)


def names_the_method_alone(config: Config) -> bool:
    kinds = [kind_of(role, config) for role in PARTS]
    cleans_texts = config.strip_boilerplate or config.strip_html
    return kinds == ["bayesian", "thompson", "phases", "adam"] and not cleans_texts


def find(role: str, config: Config) -> Any:
    """The class of the part that the config names."""
    kind = kind_of(role, config)
    own = own_part(kind)
    if own:
        from nlbandit.parts import own_code

        where, class_name = own
        return getattr(own_code.load_module(where), class_name)
    return resolve_name(f"nlbandit.{CLASSES[kind]}")


def build(role: str, config: Config, seed: int | None = 0, kind: Any = None) -> Any:
    """The part that the config names, or one of the class `kind`, with the config's options.

    A built-in part that takes a `config` gets this one. An own part that takes a `seed` gets a
    number drawn from the run's seed, unless its options give one or `seed` is None.
    """
    name = kind.__name__ if kind else kind_of(role, config)
    options = dict(getattr(config, f"{role}_options", {}))
    if name == "adam" and not options:
        return None  # it needs torch, so its wrapper makes it, and only for an encoder that trains
    try:
        kind = kind or find(role, config)
        if name in CLASSES and takes(kind, "config"):
            options["config"] = config
        if name not in CLASSES and seed is not None and takes(kind, "seed"):
            seeds = generator(seed, "parts").integers(2**31, size=len(PARTS))
            options.setdefault("seed", int(seeds[ROLES.index(role)]))
        return kind(**options)
    except Exception as error:  # a user's code can raise anything
        if isinstance(error, BanditError) or role not in PARTS:
            raise
        raise BanditError(f"Cannot make {role} {name}: {error!r}") from error


def build_others(config: Config, seed: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """A part for each role: the given one, or else the config's."""
    return {role: given[role] if role in given else build(role, config, seed) for role in ROLES}


def takes(method: Callable[..., Any], name: str) -> bool:
    """Whether a method has a parameter of this name."""
    return name in inspect.signature(method).parameters
