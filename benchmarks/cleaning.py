"""Cleaning a text must take time in proportion to its length, whatever it holds.

python -m benchmarks.cleaning
"""

from functools import partial

from benchmarks.measure import show, side_by_side
from nlbandit_service.text.mail import new_and_whole, without_html

REPEATED = ["-", "> a\n", "On a ", "From: a@b\n", "<div>a", "<li><ul>a", "<p>a</p>", "<!--", "<a "]


def clean(text: str) -> None:
    new_and_whole(without_html(text))


if __name__ == "__main__":
    for piece in REPEATED:
        long, short = (f"hi<br>\n> {piece * (size // len(piece))} x" for size in (500_000, 50_000))
        seconds = side_by_side(partial(clean, long), partial(clean, short), repeats=3)
        show(f"500 kB of {piece!r} against 50 kB", *seconds)
