"""The simulator, and the command that runs it over strategies and seeds."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command's help does not wait for them.
_HOMES = {
    "MEMORY_PER_JOB": "strategies",
    "run_study": "strategies",
    "run_seeds": "sweep",
    "simulate": "simulation",
    "step_table": "simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
