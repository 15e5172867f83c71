"""Neural Linear bandits on text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nlbandit.agent import NeuralLinear
    from nlbandit.config import Config
    from nlbandit.errors import BanditError
    from nlbandit.evaluation import evaluate
    from nlbandit.results import load_runs
    from nlbandit.simulation import simulate
    from nlbandit.stats import compare, summarize
    from nlbandit.stream import load_stream

__all__ = [
    "BanditError",
    "Config",
    "NeuralLinear",
    "compare",
    "evaluate",
    "load_runs",
    "load_stream",
    "simulate",
    "summarize",
]

# Each name is imported on first use, so that `import nlbandit` does not wait for torch.
_HOMES = {
    "BanditError": "errors",
    "Config": "config",
    "NeuralLinear": "agent",
    "compare": "stats",
    "evaluate": "evaluation",
    "load_runs": "results",
    "load_stream": "stream",
    "simulate": "simulation",
    "summarize": "stats",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nlbandit' has no attribute '{name}'")
    return getattr(import_module(f"nlbandit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
