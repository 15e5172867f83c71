"""Texts in, embeddings out."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that a study can take a digest without waiting for torch.
_HOMES = {"CachedEncoder": "cache", "TransformerEncoder": "transformer"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
