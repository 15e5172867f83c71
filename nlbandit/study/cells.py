"""The parameters of `run.ipynb`, read from its cells, whether a person or papermill typed them."""

import ast
import os
import re
from collections.abc import Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlbandit.config import Config
from nlbandit.config.paramfiles import read_params, shipped
from nlbandit.data import load_stream
from nlbandit.errors import BanditError, suggest
from nlbandit.files import sha256

KEYS = list(Config.model_fields)
# The keys that make another strategy. The run's and the stream's come before them, and `dtype`
# only says how precisely the same one computes.
AGENT_KEYS = set(KEYS[KEYS.index("descriptions") :]) - {"dtype"}


@dataclass
class Cell:
    """A cell that has been run."""

    source: str
    failed: bool

    def keys(self) -> set[str]:
        """The parameters that it sets. A pattern finds them even in code that does not parse."""
        return set(re.findall(r"^(\w+) *=", self.source, re.MULTILINE)).intersection(KEYS)

    def tree(self) -> ast.Module:
        return ast.parse("" if self.failed else self.source)


class Parameters:
    """Follows the cells that a kernel runs, so that none of their parameters is passed over.

    A kernel keeps its variables after an error, and JupyterLab may go on to the next cell. Without
    `check`, that cell would show the last good run as if it were the new one.
    """

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cells: dict[object, Cell] = {}
        self._last_read: str | None = None  # as text, since a list or dict may be edited in place
        shell.events.register("post_run_cell", self._note)

    def read(self) -> Config:
        """The config that the cells ask for."""
        self._last_read = None
        given = self._given()
        config = Config(**self._with_preset_of_name(given))
        if "out" not in config.model_fields_set:
            config = config.replace(out=os.environ.get("NLBANDIT_OUT") or _own_folder(config))
        self._last_read = repr(given)
        return config

    def check(self, runs: Sized | None = None) -> None:
        """Refuse to go on with the config, or the runs, of other parameters than the cells'."""
        given = self._given()
        if self._last_read is None:
            raise BanditError("The parameters were not read. See the error further up.")
        if repr(given) != self._last_read:
            Config(**given)  # names a misspelt key
            raise BanditError(
                "The parameters have changed since they were read. "
                "Set them above the cell with `parameters.read()`, and run that cell again."
            )
        if runs is not None and not len(runs):
            raise BanditError("These parameters have no runs to show. See the cell that runs them.")

    def _note(self, result: Any) -> None:
        if result is None:  # IPython itself failed, before the cell ran
            return
        source = result.info.raw_cell
        # Magics such as %time are no Python, so they are rewritten as IPython ran them.
        if result.success:
            source = self._shell.transform_cell(source)
        cell = Cell(source, failed=not result.success)
        if len(cell.keys()) > len(KEYS) / 2:  # the parameters cell, which starts afresh
            self._cells.clear()
        # JupyterLab says which cell this is, so one that was put right replaces its old self.
        self._cells[result.info.cell_id or object()] = cell

    def _given(self) -> dict[str, Any]:
        """The values that the cells set, with those of misspelt keys for Config to refuse."""
        if any(cell.failed and cell.keys() for cell in self._cells.values()):
            raise BanditError("A cell that sets parameters failed. Put it right, and run it again.")
        variables = self._shell.user_ns
        values = {key: variables.get(key, ...) for key in [*KEYS, *self._stray_names()]}
        return {key: value for key, value in values.items() if value is not ...}

    def _stray_names(self) -> list[str]:
        """Variables that seem meant as parameters: no code uses them, and they look like one."""
        trees = [cell.tree() for cell in self._cells.values()]
        used = set().union(*map(_names_read, trees))
        statements = [statement for tree in trees for statement in tree.body]
        stray = []
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    if name in used or name.startswith("_"):
                        continue
                    if _is_constant(value) or suggest(name, KEYS):
                        stray.append(name)
        return stray

    def _with_preset_of_name(self, given: dict[str, Any]) -> dict[str, Any]:
        """A shipped name means that strategy, unless papermill was told of another agent."""
        files = {file.stem: file for file in shipped("params").rglob("*.yaml")}
        file = files.get(str(given.get("name")))
        if file is None or given.get("preset"):
            return given
        papermills = [c for c in self._cells.values() if c.source.startswith("# Parameters")]
        if not any(cell.keys().intersection(AGENT_KEYS) for cell in papermills):
            return given | {"preset": file}
        lacking = ", ".join(sorted(read_params(file).keys() - given.keys() - {"tokenizer"}))
        if lacking:
            print(f"Warning: without `preset` this is not {file.stem}. It lacks {lacking}.")
        return given


def _names_read(code: ast.AST) -> set[str]:
    names = [node for node in ast.walk(code) if isinstance(node, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _is_constant(value: ast.expr) -> bool:
    """An empty list is none: it is there to be filled."""
    return not _names_read(value) and ast.unparse(value) not in ("[]", "{}")


def _own_folder(config: Config) -> Path:
    """A folder apart from the command's, for the runs on the same texts as this one."""
    in_notebooks_folder = Path("../notebooks/run.ipynb").exists() and Path("run.ipynb").exists()
    project = Path(".." if in_notebooks_folder else ".")
    stream = load_stream(config)
    texts = f"{stream.fingerprint} {stream.config.split}"
    data_name = re.sub(r"[^\w-]+", "_", Path(config.dataset).stem)[:40]
    folder = f"{data_name}-{len(stream)}-{sha256(texts.encode())[:6]}"
    return project / config.out / "by_hand" / folder
