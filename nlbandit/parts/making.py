"""From a bandit's arguments to its parts. It loads only the wrappers that those need."""

from collections.abc import Mapping
from typing import Any

from nlbandit.parts import building
from nlbandit.parts.assembly import Parts
from nlbandit.support.inputs import as_config


def make_parts(config: Any, seed: int | None, own: Mapping[str, Any]) -> Parts:
    """The parts in `own`, and for the other roles those that the config names."""
    config = as_config(config)
    if seed is None:
        seed = config.seed
    seed = config.replace(seed=seed).seed  # which checks it
    is_stock = all(hasattr(part, "stands_for_config") for part in own.values())
    if is_stock and building.names_the_method_alone(config):
        return Parts(config, seed, building.build_others(config, seed, own))

    from nlbandit.parts.checked.assembly import CheckedParts

    return CheckedParts.new(config, seed, own)
