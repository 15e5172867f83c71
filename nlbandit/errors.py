"""The one error that users are meant to read, and what keeps it readable."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BanditError(ValueError):
    """Something the user can put right. The message names the cause and needs no traceback."""

    def _render_traceback_(self) -> list[str]:  # what IPython shows in its place
        return [f"BanditError: {self}"]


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
