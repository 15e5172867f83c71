"""Neural Linear bandits on text."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each name is imported on first use, so that `import nlbandit` does not wait for torch.
_HOMES = {
    "BanditError": "errors",
    "Config": "config",
    "NeuralLinear": "agent",
    "compare": "results.stats",
    "evaluate": "results.evaluation",
    "load_runs": "results.runs",
    "load_stream": "data.stream",
    "simulate": "study.simulation",
    "summarize": "results.stats",
}
__all__ = list(_HOMES)

# Released module paths, and where each is now.
MOVED = {
    **{name: f"encoder.{name}" for name in ("bert", "cache", "pretrained", "tokens")},
    **{name: f"log.{name}" for name in ("files", "ledger", "storage")},
    **{name: f"data.{name}" for name in ("stream", "tables")},
    **{name: f"results.{name}" for name in ("evaluation", "plots", "report", "stats")},
    **{name: f"study.{name}" for name in ("cli", "simulation")},
    "kernels": "study.jobs",
    "labelled": "data.columns",
    "runner": "study.sweep",
    "seeds": "config",
    "workers": "study.jobs",
}


class _Moved:
    """Imports a released path as the very module that it has become."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        return ModuleSpec(name, self) if package == __name__ and old in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = import_module(f"{__name__}.{new}")


sys.meta_path.append(_Moved())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nlbandit' has no attribute '{name}'")
    return getattr(import_module(f"nlbandit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
