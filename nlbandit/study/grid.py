"""From the command's arguments to its configs: every file, at every point of the grid."""

import math
import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from nlbandit.config import BOOKKEEPING, Config
from nlbandit.errors import BanditError
from nlbandit.plumbing.files import sha256
from nlbandit.plumbing.paramfiles import find_params, params_in

MOST_CONFIGS = 1000


def expand(sources: list[str], settings: dict[str, Any], grid: dict[str, str]) -> list[Config]:
    found = [find_params(source) for source in sources]
    files = [file for path in found for file in (params_in(path) if path.is_dir() else [path])]
    for key in grid:
        if key in {*BOOKKEEPING, "name", "preset", *settings}:
            why = "--set fixes it" if key in settings else "it is no setting of an experiment"
            raise BanditError(f"--grid cannot vary {key}: {why}.")
    # A comma in brackets belongs to its value. Keys are sorted, so that their order renames no run.
    axes = {key: re.split(r"\s*,\s*(?![^\[{]*[\]}])", grid[key]) for key in sorted(grid)}
    if (count := len(files) * math.prod(map(len, axes.values()))) > MOST_CONFIGS:
        raise BanditError(f"That makes {count:,} strategies, and the limit is {MOST_CONFIGS:,}.")
    configs = [
        _at(file, settings, dict(zip(axes, point, strict=True)))
        for file in dict.fromkeys(files)
        for point in product(*axes.values())
    ]
    # Some file systems ignore letter case.
    name, count = Counter(config.name.lower() for config in configs).most_common(1)[0]
    if count > 1:
        raise BanditError(
            f"{count} strategies are named '{name}'. Give each its own name or value."
        )
    if len(folders := sorted({config.out for config in configs})) > 1:
        raise BanditError(f"The strategies name several folders ({', '.join(folders)}). Use --out.")
    return configs


def _at(file: Path, settings: dict[str, Any], point: dict[str, str]) -> Config:
    """One point's config, named like `router+eps-1+policy-ucb`."""
    changes = settings | point
    options = [key for key in changes if "_options." in key]  # as in policy_options.epsilon
    config = Config.load(file, **{key: changes[key] for key in changes if key not in options})
    values = config.model_dump(mode="json")
    for key in options:
        group, option = key.split(".", 1)
        typed = Config(**{group: f"{{{option}: {changes[key]}}}"})
        config = config.replace(**{group: getattr(config, group) | getattr(typed, group)})
        values[key] = getattr(typed, group).get(option)
    return config.replace(name="+".join([config.name, *(f"{k}-{_word(values[k])}" for k in point)]))


def _word(value: Any) -> str:
    """A value as part of a folder's name. One that had to be changed gets a hash, to stay apart."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    word = re.sub(r"[^\w.-]+", "_", text)[-30:].strip("_.")
    return word if word == text else f"{word}.{sha256(text.encode())[:6]}"
