"""Names that are imported on first use, and the module paths of earlier releases."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Each released module path, and the modules that now hold what it held.
MOVED = {
    "adaptive": ["variants.adaptive"],
    "agent": ["live.agent"],
    "bert": ["encoder.bert"],
    "cache": ["encoder.cache"],
    "cli": ["study.cli"],
    "evaluation": ["results.evaluation"],
    "files": ["plumbing.files"],
    "kernels": ["study.jobs"],
    "labelled": ["data.columns"],
    "learner": ["bandit"],
    "ledger": ["live.log"],
    "log": ["plumbing.files", "live.log"],
    "log.database": ["live.database"],
    "log.files": ["plumbing.files"],
    "log.format1": ["live.format1"],
    "log.journal": ["live.transactions"],
    "log.ledger": ["live.log"],
    "log.saved": ["live.restore"],
    "log.storage": ["live.storage"],
    "paramfiles": ["plumbing.paramfiles"],
    "parts": ["plumbing.sources", "plumbing.records", "plumbing.parts"],
    "plots": ["results.plots"],
    "pretrained": ["encoder.pretrained"],
    "report": ["results.report"],
    "runner": ["study.sweep"],
    "seeds": ["config"],
    "simulation": ["study.simulation"],
    "stats": ["results.stats"],
    "storage": ["live.storage"],
    "stream": ["data.stream"],
    "tables": ["data.tables"],
    "tokens": ["encoder.tokens"],
    "workers": ["study.jobs"],
}
# Released names that have left a module which is still there.
MOVED_NAMES = {
    "head": {"KernelArm": "variants.kernel"},
    "policy": {
        "EpsilonGreedy": "variants.policies",
        "Greedy": "variants.policies",
        "Scores": "variants.quadrature",
        "SquareCB": "variants.policies",
        "UCB": "variants.policies",
    },
}


def on_first_use(module: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `module`, which imports each name from its home within nlbandit."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        return getattr(import_module(f"nlbandit.{homes[name]}"), name)

    return find


@cache
def variant(address: str) -> Any:
    """`file:name` in `variants/`, so that only a config which asks for it imports that folder."""
    return resolve_name(f"nlbandit.variants.{address}")


def moved_names(module: str) -> Callable[[str], Any]:
    return on_first_use(module, MOVED_NAMES[module.removeprefix("nlbandit.")])


class MovedModules:
    """An entry of `sys.meta_path` that imports the paths in `MOVED`."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "nlbandit" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("nlbandit.")
        homes = [import_module(f"nlbandit.{new}") for new in MOVED[old]]
        if len(homes) == 1:  # the very module, so that a patch through either path reaches both
            sys.modules[module.__name__] = homes[0]
            return
        for home in homes:
            public = {name: value for name, value in vars(home).items() if name[0] != "_"}
            vars(module).update(public)
