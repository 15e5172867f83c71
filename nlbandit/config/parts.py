"""Build the parts that a config names, and check that they can work together."""

import inspect
from collections.abc import Collection, Mapping
from pkgutil import resolve_name
from typing import Any

from nlbandit.config.ask import has_draws, takes
from nlbandit.config.keys import Config, generator, keys_of
from nlbandit.config.paramfiles import PARTS, own_part, shipped
from nlbandit.config.sources import load_module
from nlbandit.errors import BanditError, suggest, warn
from nlbandit.protocols import TrainableEncoder

BUILT_IN = {
    "bayesian": "nlbandit.head:BayesianHead",
    "adaptive": "nlbandit.variants.adaptive:AdaptiveHead",
    "blend": "nlbandit.variants.blend:BlendHead",
    "thompson": "nlbandit.policy:Thompson",
    "greedy": "nlbandit.variants.policies:Greedy",
    "ucb": "nlbandit.variants.policies:UCB",
    "epsilon_greedy": "nlbandit.variants.policies:EpsilonGreedy",
    "squarecb": "nlbandit.variants.policies:SquareCB",
    "phases": "nlbandit.schedule:PhaseSchedule",
    "transformer": "nlbandit.encoder.transformer:TransformerEncoder",
    "views": "nlbandit.encoder.views:ViewsEncoder",
}
METHODS = {
    "encoder": ("embed",),
    "head": ("reset", "update", "mean"),
    "policy": ("chances",),
    "schedule": ("due",),
}


def assemble(
    config: Config, seed: int, given: Mapping[str, Any], arms: Collection[str]
) -> dict[str, Any]:
    """A bandit's parts by role: those given, and the config's wherever that is None."""
    if given["schedule"] is not None:  # before the encoder, which takes seconds to load
        check_can_train(given["schedule"], config)
    built = {}
    for role, part in given.items():
        built[role] = build(role, config, seed) if part is None else part
        check(role, built[role])
    check_together(built, config)
    _warn_of_unused_descriptions(config, arms)
    takes_zeros = getattr(built["head"], "takes_implied_zeros", True)
    if config.one_right_arm and len(arms) > 2 and not takes_zeros:
        warn("Setting one_right_arm has no effect on this head with more than two arms.")
    for role, part in built.items():
        warn_of_unread_keys(role, part, config)
    return built


def find(role: str, config: Config) -> Any:
    """The class of the part that the config names."""
    encoder = "views" if config.extra_encoders else "transformer"
    name = getattr(config, role) if role in PARTS else encoder
    own = own_part(name)
    if own:
        where, class_name = own
        return getattr(load_module(where), class_name)
    return resolve_name(BUILT_IN[name])


def build(role: str, config: Config, seed: int | None = 0) -> Any:
    """The part that the config names.

    A built-in one that takes a `config` gets this one. Any that takes a `seed` gets a number
    drawn from the run's seed, unless the options give one or `seed` is None.
    """
    name = getattr(config, role)
    options = dict(getattr(config, f"{role}_options", {}))
    try:
        kind = find(role, config)
        is_own = role in PARTS and own_part(name)
        if not is_own and takes(kind, "config"):
            options["config"] = config
        if is_own and seed is not None and takes(kind, "seed"):
            seeds = generator(seed, "parts").integers(2**31, size=len(PARTS))
            options.setdefault("seed", int(seeds[list(PARTS).index(role)]))
        return kind(**options)
    except Exception as error:  # a user's code can raise anything
        if isinstance(error, BanditError) or role not in PARTS:
            raise
        raise BanditError(f"Cannot make {role} {name}: {type(error).__name__}: {error}") from error


def built_in_name(part: Any) -> str | None:
    """What a config calls this part, or None if it is a user's own. A subclass is one."""
    address = f"{type(part).__module__}:{type(part).__qualname__}"
    return next((name for name, known in BUILT_IN.items() if known == address), None)


def check(role: str, part: Any) -> None:
    if isinstance(part, type | str):
        raise BanditError(f"{role}= takes an object, not {part!r}. A name goes in the Config.")
    needed = list(METHODS[role])
    if role == "head" and hasattr(part, "tuning_point"):
        needed.append("tune")
    for method in needed:
        if not callable(getattr(part, method, None)):
            raise BanditError(f"The {role} {type(part).__name__} lacks the method `{method}`.")


def check_can_train(schedule: Any, config: Config) -> None:
    has_phases = getattr(getattr(schedule, "config", None), "trains", True)
    if has_phases and not (config.max_steps or config.passes):
        raise BanditError("A schedule starts training phases, so set max_steps or passes.")


def check_together(built: Mapping[str, Any], config: Config) -> None:
    head = built["head"]
    policy = built["policy"]
    knows_its_doubt = hasattr(head, "spread") or has_draws(head)
    if getattr(policy, "needs_sd", True) and not knows_its_doubt:
        raise BanditError(f"The head {type(head).__name__} lacks the method `spread`.")
    if takes(policy.chances, "draws") and not has_draws(head):
        draws = inspect.signature(policy.chances).parameters["draws"]
        if draws.default is draws.empty:
            raise BanditError(
                f"The policy {type(policy).__name__} asks for draws, "
                f"but the head {type(head).__name__} lacks the method `draws`."
            )
    schedule = built["schedule"]
    has_stock_phases = built_in_name(schedule) and schedule.config.trains
    if has_stock_phases and not isinstance(built["encoder"], TrainableEncoder):
        raise BanditError("The config trains, but the encoder lacks `model` or `batches`.")


def warn_of_unread_keys(role: str, part: Any, config: Config) -> None:
    """A key does nothing if an own part has replaced the built-in one that reads it."""
    if built_in_name(part) or _holds_a_config(part):
        return
    still_read = {"prior_scale"}  # it scales the priors that any head gets
    if role in PARTS:
        still_read.add(role)
        if own_part(getattr(config, role)):
            still_read.add(f"{role}_options")
    if config.kernel_degree > 1:
        still_read.add("normalize")
    unread = (keys_of(role) - still_read) & _changed_keys(config, Config())
    if unread:  # a preset's own values are no change of the user's
        presets = [Config.load(path) for path in sorted(shipped("params").glob("*.yaml"))]
        unread &= min((_changed_keys(config, base) for base in [Config(), *presets]), key=len)
    if unread:
        warn(
            f"Setting {', '.join(sorted(unread))} has no effect: only the built-in {role} reads "
            f"that, and {type(part).__name__} replaces it."
        )


def _changed_keys(config: Config, base: Config) -> set[str]:
    return {key for key, value in config if value != getattr(base, key)}


def _holds_a_config(part: Any) -> bool:
    """Whether it, or a part that it wraps, was given a config, and so may read any key."""
    held = list(getattr(part, "__dict__", {}).values())
    held += [getattr(value, "__dict__", {}).get("config") for value in held]
    return any(isinstance(value, Config) for value in held)


def _warn_of_unused_descriptions(config: Config, arms: Collection[str]) -> None:
    """A misspelt name in `descriptions` would leave its arm with no description."""
    starts = tuple(f"{arm}:".casefold() for arm in arms)
    for line in map(str.strip, config.descriptions.splitlines()):
        if line and not line.casefold().startswith(starts):
            name = line.partition(":")[0]
            warn(f"The description of {name!r} matches no arm.{suggest(name, arms)}")
