"""Neural Linear bandits on text. The method is in `bandit.py`: start reading there."""

import sys

from nlbandit.plumbing.imports import MovedModules, on_first_use

# Each name is imported on first use, so that `import nlbandit` does not wait for torch.
_HOMES = {
    "Bandit": "bandit",
    "BanditError": "errors",
    "Config": "config",
    "NeuralLinear": "live.agent",
    "compare": "results.stats",
    "evaluate": "results.evaluation",
    "load_history": "live.restore",
    "load_runs": "results.runs",
    "load_stream": "data.stream",
    "simulate": "study.simulation",
    "summarize": "results.stats",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)

sys.meta_path.append(MovedModules())


def __dir__() -> list[str]:
    return __all__
