"""A hash of the code that a run depends on, so that seeds of two versions are never pooled.

The version number would miss an edit in a checkout. No program can tell whether an edit changes
behaviour, so each one counts, unless it is to a comment, a docstring or the layout.
"""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nlbandit import service
from nlbandit.config import Config
from nlbandit.support.files import sha256

# These only start runs or draw them. What the file readers give has a hash of its own.
_NO_PART_OF_A_RUN = re.compile(r"results/|plots|data/(readers/|cells)|study/(?!simulation|player)")


def code_of_run(config: Config, records: Mapping[str, Any], is_live: bool = False) -> str:
    """The service counts only if the run uses it. `records` are those of the run's parts."""
    own_configs = [config.model_copy(update=part.get("config")) for part in records.values()]
    if is_live or any(each.needs_service for each in [config, *own_configs]):
        return sha256(f"{CODE} {service.find('this config')}")[:16]
    return CODE


def code_hash(package: Path) -> str:
    outlines = []
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        if not _NO_PART_OF_A_RUN.match(name):
            outlines.append(_outline(ast.parse((package / name).read_bytes())))
    return sha256(repr(outlines))[:16]


def _outline(node: Any) -> Any:
    """A syntax tree without docstrings. `ast.dump` would differ between versions of Python."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _outline(value) for name, value in ast.iter_fields(node)}
    return type(node).__name__, {
        name: each for name, each in fields.items() if each not in (None, [])
    }


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


# Taken once, since a long-lived worker goes on with the code that it has imported.
CODE = code_hash(Path(__file__).parent.parent)
