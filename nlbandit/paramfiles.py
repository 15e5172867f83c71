"""Find and read parameter files, the user's and the shipped ones."""

import os
from pathlib import Path
from typing import Any

import yaml

from nlbandit.errors import BanditError, suggest

STRATEGIES = ("no_initial", "with_initial", "once_network", "rare_network", "often_network")


def shipped(folder: str) -> Path:
    """`params` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_params(source: str | os.PathLike[str]) -> dict[str, Any]:
    """A file's keys and values. Without a `name` it is named after itself."""
    path = find_params(source)
    try:
        content = path.read_bytes()
        values = yaml.safe_load(content) or {}
    except (OSError, yaml.YAMLError) as error:
        raise BanditError(f"Cannot read {source}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise BanditError(f"{source} must hold lines of the form 'key: value'.")
    # YAML would quietly keep the last of two values.
    mapping = yaml.compose(content)
    keys = [key.value for key, _ in mapping.value] if mapping and values else []
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise BanditError(f"{source} sets '{twice[0]}' twice.")
    return {"name": path.stem} | {str(key): value for key, value in values.items()}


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
