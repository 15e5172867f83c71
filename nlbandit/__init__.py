"""Neural Linear bandits on text. The method is in `bandit.py`: start reading there."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that `import nlbandit` does not wait for torch.
_HOMES = {
    "AgentFailed": "errors",
    "Bandit": "bandit",
    "BanditError": "errors",
    "Config": "config",
    "NeuralLinear": "live.agent",
    "compare": "results.comparison",
    "evaluate": "live.evaluation",
    "health": "live.health",
    "load_history": "live.formats",
    "load_runs": "results.runs",
    "load_stream": "data.stream",
    "simulate": "study.simulation",
    "summarize": "results.stats",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nlbandit' has no attribute '{name}'")
    return getattr(import_module(f"nlbandit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
