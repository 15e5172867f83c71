"""Keep the answer to a notebook's exercise out of sight until the reader asks for it."""

import html
import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from IPython.display import display


@contextmanager
def folded() -> Iterator[None]:
    """What is printed within shows as one line to click on.

    Folding the cell's output would not do: JupyterLab opens it again whenever the cell runs.
    """
    printed = io.StringIO()
    with redirect_stdout(printed):
        yield
    answer = printed.getvalue().rstrip("\n")
    page = f"<details><summary>Show the answer</summary><pre>{html.escape(answer)}</pre></details>"
    display({"text/html": page, "text/plain": answer}, raw=True)
