"""From the command's arguments to its configs: every file, at every point of the grid."""

import inspect
import math
import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from nlbandit.config import Config, parts
from nlbandit.config.experiments import BOOKKEEPING
from nlbandit.config.paramfiles import find_params, params_in
from nlbandit.errors import BanditError, suggest
from nlbandit.files import sha256

MOST_CONFIGS = 1000

# A comma in brackets belongs to its value, as in [400,1800].
_COMMA_BETWEEN_VALUES = re.compile(r",\s*(?![^\[{]*[\]}])")
# The keys in whose values a last space matters, as it does in the prefix "query: ".
_FREE_TEXT = {"prefix", "text_column", "label_column"}

Point = dict[str, str]  # a value for each key of the grid, as typed


def expand(sources: list[str], settings: dict[str, Any], grid: dict[str, str]) -> list[Config]:
    """A config for each parameter file and each combination of the grid's values.

    A strategy whose part lacks an option that the grid varies runs once, without that option.
    """
    files = _files(sources)
    axes = _axes(grid, settings)
    count = len(files) * math.prod(len(values) for values in axes.values())
    if count > MOST_CONFIGS:
        raise BanditError(f"That makes {count:,} strategies, and the limit is {MOST_CONFIGS:,}.")

    # Finding a part's options runs its file, which may import torch. So check the values first.
    for file, point in product(files, _points(axes)):
        _config_at(file, settings, point)

    option_axes = {key: values for key, values in axes.items() if _is_option(key)}
    other_axes = {key: values for key, values in axes.items() if not _is_option(key)}
    configs = []
    for file, point in product(files, _points(other_axes)):
        # The other keys come first, since one of them may choose the part.
        strategy = _config_at(file, settings, point)
        usable = {key: values for key, values in option_axes.items() if _takes(strategy, key)}
        for options in _points(usable):
            configs.append(_config_at(file, settings, point | options))
    for key in option_axes:
        _check_that_one_takes(key, configs)
    _check_names_and_folder(configs)
    return configs


def _files(sources: list[str]) -> list[Path]:
    files = []
    for source in sources:
        path = find_params(source)
        files += params_in(path) if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def _axes(grid: dict[str, str], settings: dict[str, Any]) -> dict[str, list[str]]:
    """Each key's values."""
    axes = {}
    for key in sorted(grid):
        if key in settings:
            raise BanditError(f"--grid cannot vary {key}: --set fixes it.")
        if key in {*BOOKKEEPING, "name", "preset"}:
            raise BanditError(f"--grid cannot vary {key}: it is no setting of an experiment.")
        values = _COMMA_BETWEEN_VALUES.split(grid[key])
        axes[key] = values if key in _FREE_TEXT else [value.rstrip() for value in values]
    return axes


def _points(axes: dict[str, list[str]]) -> list[Point]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _is_option(key: str) -> bool:
    """Whether the key reaches into a part's options, as `policy_options.epsilon` does."""
    return "_options." in key


def _role_and_option(key: str) -> tuple[str, str]:
    role, _, option = key.partition("_options.")
    return role, option


def _takes(config: Config, key: str) -> bool:
    role, option = _role_and_option(key)
    known = _options_of(config, role)
    return known is None or option in known


def _options_of(config: Config, role: str) -> set[str] | None:
    """The options that the config's part takes. None if it takes any, or if that is not known."""
    try:
        parameters = inspect.signature(parts.find(role, config)).parameters
    except Exception:  # the trial before the runs will say what is wrong with the user's code
        return None
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    return set(parameters)


def _check_that_one_takes(key: str, configs: list[Config]) -> None:
    if any(_takes(config, key) for config in configs):
        return
    role, option = _role_and_option(key)
    known: set[str] = set()
    for config in configs:
        known |= _options_of(config, role) or set()
    advice = suggest(option, known) or f" Choose one that has it with --set {role}=NAME."
    raise BanditError(
        f"--grid cannot vary {key}: no strategy's {role} has the option '{option}'.{advice}"
    )


def _check_names_and_folder(configs: list[Config]) -> None:
    # Names become folders, and some file systems ignore letter case.
    names = Counter(config.name.lower() for config in configs)
    name, count = names.most_common(1)[0]
    if count > 1:
        raise BanditError(
            f"{count} strategies are named '{name}'. Give each its own name or value."
        )
    folders = sorted({config.out for config in configs})
    if len(folders) > 1:
        raise BanditError(f"The strategies name several folders ({', '.join(folders)}). Use --out.")


def _config_at(file: Path, settings: dict[str, Any], point: Point) -> Config:
    """One point's config, named like `router+eps-1+policy-ucb`."""
    changes = settings | point
    plain = {key: value for key, value in changes.items() if not _is_option(key)}
    config = Config.load(file, **plain)
    # The name shows the values as read, so that "1" and "1.0" give the same one.
    values = config.model_dump(mode="json")
    for key in filter(_is_option, changes):
        group, option = key.split(".", 1)
        as_yaml = f"{{{option}: {changes[key]}}}"
        new_options = getattr(Config(**{group: as_yaml}), group)
        config = config.replace(**{group: getattr(config, group) | new_options})
        values[key] = new_options.get(option)
    # Sorted, so that the order of the flags renames no run.
    endings = [f"+{key}-{_word(values[key])}" for key in sorted(point)]
    return config.replace(name=config.name + "".join(endings))


def _word(value: Any) -> str:
    """A value as part of a folder's name. One that had to be changed gets a hash, to stay apart."""
    text = str(value)
    if isinstance(value, float):
        text = text.removesuffix(".0")
    safe = re.sub(r"[^\w.-]+", "_", text)
    word = safe[-30:].strip("_.")  # of a long path, the end says most
    if word == text:
        return word
    return f"{word}.{sha256(text.encode())[:6]}"
