"""Neural Linear bandits on text. The method is in `bandit.py`: start reading there."""

from importlib import import_module
from typing import Any

from nlbandit import service

# Each name is imported on first use, so that `import nlbandit` does not wait for torch.
_HOMES = {
    "AgentFailed": "errors",
    "Bandit": "bandit",
    "BanditError": "errors",
    "Config": "config",
    "compare": "results.comparison",
    "load_runs": "results.runs",
    "load_stream": "data.stream",
    "simulate": "study.simulation",
    "summarize": "results.stats",
}
__all__ = [*_HOMES, *(service.FOR_USERS if service.is_installed() else [])]


def __getattr__(name: str) -> Any:
    if name in service.FOR_USERS:
        return service.find(name)
    if name not in _HOMES:
        raise AttributeError(f"module 'nlbandit' has no attribute '{name}'")
    return getattr(import_module(f"nlbandit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
