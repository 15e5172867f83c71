"""The errors and warnings that users are meant to read, and what keeps them readable."""

import difflib
import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BanditError(ValueError):
    """Something the user can put right. The message names the cause and needs no traceback."""

    def _render_traceback_(self) -> list[str]:  # what IPython shows in its place
        return [f"BanditError: {self}"]


class AgentFailed(BanditError):
    """The call was in order, but the agent's disk or one of its parts failed."""


def warn(message: str) -> None:
    """A warning that points at the caller's line, however deep in the module it arose."""
    frame = inspect.currentframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").startswith("nlbandit"):
        frame = frame.f_back
        depth += 1
    warnings.warn(message, stacklevel=depth)


def suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


@contextmanager
def quiet_hub() -> Iterator[None]:
    """Hide the two lines that each retry of a download logs, which would bury the error."""
    logger = logging.getLogger("huggingface_hub.utils._http")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
