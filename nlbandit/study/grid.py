"""From the command's arguments to its configs: every file, at every point of the grid."""

import inspect
import math
import re
from collections import Counter
from collections.abc import Collection
from itertools import product
from pathlib import Path
from typing import Any

from nlbandit.config import Config
from nlbandit.config.experiments import BOOKKEEPING
from nlbandit.config.paramfiles import find_params, params_in, shipped
from nlbandit.errors import BanditError
from nlbandit.parts import building
from nlbandit.parts.unread import unread_in_a_run
from nlbandit.support.files import sha256

MOST_CONFIGS = 1000

# A comma in brackets belongs to its value, as in [400,1800].
_COMMA_BETWEEN_VALUES = re.compile(r",\s*(?![^\[{]*[\]}])")
# The keys in whose values a last space matters, as it does in the prefix "query: ".
_FREE_TEXT = {"prefix", "text_column", "label_column"}
_OPTION = "_options."  # in a key that reaches one option of a part, like `policy_options.epsilon`

Point = dict[str, str]  # a value for each key of the grid, as typed


def expand(sources: list[str], settings: dict[str, Any], grid: dict[str, str]) -> list[Config]:
    """A config for each parameter file and each combination of the grid's values.

    A strategy that does not read a key of the grid runs once, without that key.
    """
    files = [file for source in sources for file in _params_files(source)]
    axes = _axes(grid, settings)
    count = len(files) * math.prod(map(len, axes.values()))
    if count > MOST_CONFIGS:
        raise BanditError(f"The grid has {count:,} strategies, and the limit is {MOST_CONFIGS:,}.")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    # Finding a part's options runs its file, which may import torch. So check all values first.
    checked = [(file, at, _config_at(file, settings, at)) for file, at in product(files, points)]
    configs = {}
    unused = set(axes)
    for file, point, config in checked:
        usable = {key: value for key, value in point.items() if _takes(config, key)}
        configs[file, str(usable)] = _config_at(file, settings, usable)
        unused -= usable.keys()
    for key in unused:
        role, _, option = key.partition(_OPTION)
        if not option:
            raise BanditError(
                f"--grid cannot vary {key}: no strategy reads it, so all its runs would be the "
                "same. docs/parameters.md says which part reads each key."
            )
        raise BanditError(
            f"--grid cannot vary {key}: no strategy's {role} has the option '{option}'. "
            f"Check the spelling, or choose one that has it with --set {role}=NAME."
        )
    _check_names_and_folder(configs.values())
    return list(configs.values())


def _params_files(source: str) -> list[Path]:
    """The files that an argument of the command means: a folder's, or else just one."""
    # A result folder often bears its strategy's name. It has no such files, so it hides nothing.
    in_folder = params_in(Path(source)) or params_in(shipped("params") / source)
    return in_folder or [find_params(source)]


def _axes(grid: dict[str, str], settings: dict[str, Any]) -> dict[str, list[str]]:
    """Each key's values."""
    axes = {}
    for key in sorted(grid):  # so that the order of the flags renames no run
        if key in settings:
            raise BanditError(f"--grid cannot vary {key}: --set fixes it. Use only one of the two.")
        if key in {*BOOKKEEPING, "name", "preset"}:
            raise BanditError(f"--grid cannot vary {key}: it does not change what a strategy does.")
        values = _COMMA_BETWEEN_VALUES.split(grid[key])
        axes[key] = values if key in _FREE_TEXT else [value.rstrip() for value in values]
    return axes


def _takes(config: Config, key: str) -> bool:
    """False for a key that nothing reads, or an option that the config's part does not have."""
    role, is_option, option = key.partition(_OPTION)
    if key.partition(".")[0] in unread_in_a_run(config):
        return False
    if not is_option:
        return True
    try:
        parameters = inspect.signature(building.find(role, config)).parameters
    except Exception:  # the trial before the runs will say what is wrong with the user's code
        return True
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return takes_any or option in parameters


def _check_names_and_folder(configs: Collection[Config]) -> None:
    # Names become folders, and some file systems ignore letter case.
    names = Counter(config.name.lower() for config in configs)
    name, count = names.most_common(1)[0]
    if count > 1:
        raise BanditError(
            f"{count} strategies are named '{name}'. Rename one, or drop a repeated grid value."
        )
    folders = sorted({config.out for config in configs})
    if len(folders) > 1:
        raise BanditError(f"The files set different result folders: {folders}. Choose with --out.")


def _config_at(file: Path, settings: dict[str, Any], point: Point) -> Config:
    """One point's config, named like `router+eps-1+policy-ucb`."""
    changes = settings | point
    plain = {key: value for key, value in changes.items() if _OPTION not in key}
    config = Config.load(file, **plain)
    # The name shows the values as read, so that "1" and "1.0" give the same one.
    values = config.model_dump(mode="json")
    for key in sorted(changes.keys() - plain.keys()):
        group, option = key.split(".", 1)
        as_yaml = f"{{{option}: {changes[key]}}}"
        new_options = getattr(Config(**{group: as_yaml}), group)
        config = config.replace(**{group: getattr(config, group) | new_options})
        values[key] = new_options.get(option)
    endings = [f"+{key}-{_word(values[key])}" for key in point]
    return config.replace(name=config.name + "".join(endings))


def _word(value: Any) -> str:
    """A value as part of a folder's name. One that had to be changed gets a hash, to stay apart."""
    text = str(value)
    if isinstance(value, float):
        text = text.removesuffix(".0")
    telling = Path(text).name[:40] if len(text) > 30 else text  # of a long path, the end says most
    word = re.sub(r"[^\w.-]+", "_", telling).strip("_.")
    if word == text:
        return word
    return f"{word}.{sha256(text)[:6]}"
