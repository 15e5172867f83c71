"""Find and read parameter files, the user's and the shipped ones."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from nlbandit.errors import BanditError, suggest

STRATEGIES = ("no_initial", "with_initial", "once_network", "rare_network", "often_network")
# The built-in parts. Any other is the user's own.
PARTS = {
    "head": ("bayesian", "adaptive"),
    "policy": ("thompson", "greedy", "ucb", "epsilon_greedy", "squarecb"),
    "schedule": ("phases",),
}


def shipped(folder: str) -> Path:
    """`params` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_params(source: str | os.PathLike[str], within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's keys and values, over its preset's. Without a `name` it is named after itself."""
    path = find_params(source).absolute()
    if path.resolve() in within:
        raise BanditError(f"{source} is its own preset.")
    try:
        values = parse(path.read_bytes()) or {}
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise BanditError(f"Cannot read {source}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise BanditError(f"{source} must hold lines of the form 'key: value'.")
    # Files that it names lie relative to it.
    for role in PARTS:
        if (own := own_part(str(values.get(role)))) and own[0].endswith(".py"):
            values[role] = f"{path.parent / Path(own[0]).expanduser()}:{own[1]}"
    if (preset := path.parent / str(values.get("preset"))).is_file():
        values["preset"] = preset
    return with_preset({"name": path.stem} | values, (*within, path.resolve()))


def with_preset(values: dict[str, Any], within: tuple[Path, ...] = ()) -> dict[str, Any]:
    values = dict(values)
    preset = values.pop("preset", None)
    if str(preset).lower() in ("none", "null", ""):
        return values
    return override(read_params(str(preset), within), values)


def override(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A part that is replaced takes its options along."""
    gone = [
        f"{role}_options" for role in PARTS if role in changes and changes[role] != values.get(role)
    ]
    return {key: value for key, value in values.items() if key not in gone} | changes


def own_part(part: str) -> tuple[str, str] | None:
    """The file or module and the class of `rules.py:Biased`, or None for a built-in name."""
    where, _, name = part.rpartition(":")
    return (where, name) if where and name.isidentifier() else None


def parse(content: str | bytes, typed: bool = False) -> Any:
    """YAML in which `name: 1.10` stays as typed. Config knows each key's type, but for options."""
    return _value(yaml.compose(content), typed)


def _value(node: yaml.Node | None, typed: bool) -> Any:
    if isinstance(node, yaml.MappingNode):
        keys = [str(key.value) for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:  # YAML would keep the last
            raise yaml.YAMLError(f"it sets '{twice[0]}' twice.")
        pairs = zip(keys, node.value, strict=True)
        return {key: _value(value, typed or key.endswith("_options")) for key, (_, value) in pairs}
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, typed) for item in node.value]
    if node is None or node.tag.endswith(":null"):
        return None
    if typed and isinstance(node, yaml.ScalarNode) and node.style is None:
        for number in (int, float):
            with suppress(ValueError):
                return number(node.value)
        return {"true": True, "false": False}.get(node.value.lower(), node.value)
    return node.value


def find_params(source: str | os.PathLike[str]) -> Path:
    """The file or folder that `source` means: one of the user's, or else a shipped one."""
    path, params = Path(source), shipped("params")
    # A result folder often bears its strategy's name, and must not hide the strategy.
    if path.is_file() or params_in(path):
        return path
    for candidate in (params / f"{source}.yaml", params / source):
        if candidate.exists():
            return candidate
    names = sorted(entry.stem for entry in params.iterdir())
    raise BanditError(
        f"No parameter file or strategy named '{source}'.{suggest(str(source), names)} "
        f"Shipped: {', '.join(names)}."
    )


def params_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
