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
    "head": ("bayesian", "adaptive", "blend"),
    "policy": ("thompson", "greedy", "ucb", "epsilon_greedy", "squarecb"),
    "schedule": ("phases",),
    "trainer": ("adam", "softmax"),
}
CODE_KEYS = (*PARTS, "change")  # these may name the user's own code


def shipped(folder: str) -> Path:
    """`params` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    if (package / folder).is_dir():
        return package / folder
    return package.parent / folder


def read_params(source: str | os.PathLike[str], within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's keys and values, over its preset's. Without a `name` it is named after itself.

    `within` holds the files whose presets led here. `source` is relative to the last of them.
    """
    path = find_params(source, within[-1].parent if within else Path())
    if any(path.samefile(file) for file in within):
        raise BanditError(f"{source} is its own preset, directly or through other files.")
    try:
        values = parse(path.read_bytes()) or {}
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise BanditError(f"Cannot read {source}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise BanditError(f"{source} must hold lines of the form 'key: value'.")
    if not path.is_relative_to(shipped("params")):  # shipped files name no local paths
        _anchor_paths(values, path.parent)
    values = {"name": path.stem} | values
    return with_preset(values, (*within, path))


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    """The files that a parameter file names lie relative to it, not to the working directory."""
    for role in CODE_KEYS:
        own = own_part(str(values.get(role)))
        if own is None:
            continue
        where, class_name = own
        if where.endswith(".py"):
            values[role] = f"{folder.absolute() / Path(where).expanduser()}:{class_name}"
    for key in ("dataset", "encoder", "tokenizer"):
        name = values.get(key)
        if not isinstance(name, str) or name in ("", "imdb", "banking77"):
            continue
        # A name that exists in neither place is one on the hub. One that is only in the working
        # directory is anchored too, so that it is reported as missing and never read from there.
        if (folder / name).exists() or Path(name).exists():
            values[key] = name if folder == Path() else str(folder / name)
    extras = values.get("extra_encoders")
    for keys in extras.values() if isinstance(extras, dict) else ():
        if isinstance(keys, dict):
            _anchor_paths(keys, folder)


def with_preset(values: dict[str, Any], within: tuple[Path, ...] = ()) -> dict[str, Any]:
    values = dict(values)
    preset = values.pop("preset", None)
    if str(preset).lower() in ("none", "null", ""):
        return values
    return override(read_params(str(preset), within), values)


def override(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A part that is replaced takes its options along."""
    kept = dict(values)
    for role in PARTS:
        if role in changes and changes[role] != values.get(role):
            kept.pop(f"{role}_options", None)
    return kept | changes


def own_part(part: str) -> tuple[str, str] | None:
    """The file or module and the class of `rules.py:Biased`, or None for a built-in name."""
    where, _, name = part.rpartition(":")
    return (where, name) if where and name.isidentifier() else None


def parse(content: str | bytes, typed: bool = False) -> Any:
    """YAML whose values stay text, so that `name: 1.10` is not read as the number 1.1.

    Config converts each key to its type. It cannot know the types of a part's options, so there,
    and everywhere if `typed`, numbers and booleans are recognised here.
    """
    return _value(yaml.compose(content), typed)


def _value(node: yaml.Node | None, typed: bool) -> Any:
    if isinstance(node, yaml.MappingNode):
        values = {}
        for key_node, value_node in node.value:
            key = str(key_node.value)
            if key in values:  # YAML would keep the last, without a word
                raise yaml.YAMLError(f"it sets '{key}' twice.")
            values[key] = _value(value_node, typed or key.endswith("_options"))
        return values
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, typed) for item in node.value]
    if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
        return None
    if typed and node.style is None:  # it has no quotes
        return _number_or_boolean(node.value)
    return node.value


def _number_or_boolean(text: str) -> Any:
    """What the text spells, or the text itself if it is neither."""
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def find_params(source: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """The file that `source` means: the user's, relative to `folder`, or else a shipped one."""
    params = shipped("params")
    for candidate in (folder / source, params / f"{source}.yaml", params / source):
        if candidate.is_file():
            return candidate
    in_folder = params_in(folder / source) or params_in(params / source)
    if in_folder:
        files = ", ".join(str(Path(source, file.name)) for file in in_folder)
        raise BanditError(f"'{source}' is a folder of parameter files. Name one of them: {files}.")
    presets = [file.stem for file in params_in(params)]
    folders = sorted(entry.name for entry in params.iterdir() if params_in(entry))
    suggestion = suggest(str(source), presets + folders)
    raise BanditError(
        f"No parameter file or strategy named '{source}'.{suggestion} "
        f"Presets: {', '.join(presets)}. Folders of presets, for a study: {', '.join(folders)}."
    )


def params_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
