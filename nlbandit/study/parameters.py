"""How the variables in `run.ipynb` become a Config."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from nlbandit.config import Config, keys_of
from nlbandit.config.paramfiles import shipped
from nlbandit.data import load_stream
from nlbandit.errors import BanditError
from nlbandit.support.files import sha256

KEYS = set(Config.model_fields)
AGENT_KEYS = KEYS - keys_of("run") - keys_of("stream") - {"dtype"}  # which define a strategy
PAPERMILL = "# Parameters\n"  # how the cell starts that papermill adds


def read_parameters(variables: dict[str, Any], not_parameters: Collection[str]) -> Config:
    """`variables` are the notebook's. `...` stands for a key that is not set."""
    by_papermill = any(cell.startswith(PAPERMILL) for cell in variables["In"])
    current, deleted = _assigned_names(variables["In"])
    for key in sorted(current & KEYS - variables.keys()):
        raise BanditError(f"The parameters cell did not set {key}. Correct it, and run it again.")
    given = {}
    for key in variables.keys() - deleted - set(not_parameters):
        value = variables[key]
        # A plain value under an unknown name is misspelt, and Config will refuse it.
        is_plain = isinstance(value, int | float | str | list | tuple | dict | None)
        if value is not ... and (key in KEYS or (is_plain and not key.startswith("_"))):
            given[key] = value
    config = Config(**_with_preset_of_name(given, by_papermill))
    if "out" in config.model_fields_set:
        return config
    return config.replace(out=os.environ.get("NLBANDIT_OUT") or _folder_for(config))


def _assigned_names(cells: list[str]) -> tuple[set[str], set[str]]:
    """The names that were set from the parameters cell's last run on, and those only set before.

    Python keeps a variable after its line has been deleted, so only the cells' text can tell.
    """
    current: set[str] = set()
    earlier: set[str] = set()
    for cell in cells:
        names = set(re.findall(r"(?m)^(\w+) *=(?!=)", cell))
        if names > {"preset"} and not cell.startswith(PAPERMILL):
            earlier |= current
            current = set()
        current |= names
    return current, earlier - current


def _with_preset_of_name(given: dict[str, Any], by_papermill: bool) -> dict[str, Any]:
    """A shipped name means that strategy, unless papermill has described another agent."""
    files = {file.stem: file for file in shipped("params").rglob("*.yaml")}
    file = files.get(str(given.get("name")))
    if file is None or given.get("preset"):
        return given
    if not (by_papermill and AGENT_KEYS.intersection(given)):
        return given | {"preset": file}
    lacking = Config.load(file).model_fields_set - given.keys() - {"tokenizer"}
    if lacking:
        print(f"Warning: without `preset` this is not {file.stem}. It lacks {sorted(lacking)}.")
    return given


def _folder_for(config: Config) -> Path:
    """A folder apart from the command's, for all runs on the same texts as this one."""
    in_notebooks_folder = Path("../notebooks/run.ipynb").exists() and Path("run.ipynb").exists()
    project = Path(".." if in_notebooks_folder else ".")
    stream = load_stream(config)
    texts = f"{stream.fingerprint} {stream.config.split}"
    data_name = re.sub(r"[^\w-]+", "_", Path(config.dataset).stem)[:40]
    folder = f"{data_name}-{len(stream)}-{sha256(texts)[:6]}"
    return project / config.out / "by_hand" / folder
