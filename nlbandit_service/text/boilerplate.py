"""Leave out a notice or a footer that most texts share. It would crowd out what they say."""

from collections.abc import Sequence

FEWEST = 6  # different texts, below which a shared part may be chance
SHORTEST = 50  # characters. A shorter common part does little harm, and may be the topic.


def strip(texts: Sequence[str], recent: Sequence[str]) -> list[str]:
    """The texts without the start and the end that they share with most of the recent ones."""
    distinct = set(recent)
    if len(distinct) < FEWEST:
        return list(texts)
    start = _usual_start(sorted(distinct))
    end_backwards = _usual_start(sorted(text[::-1] for text in distinct))
    stripped = []
    for text in texts:
        rest = _without(text, start)
        rest = _without(rest[::-1], end_backwards)[::-1]
        stripped.append(rest.strip() if rest.strip() and rest != text else text)
    return stripped


def _usual_start(ordered: list[str]) -> str:
    """If three quarters of some sorted texts start alike, then so does their middle half."""
    quarter = len(ordered) // 4
    return _shared_start(ordered[quarter], ordered[-1 - quarter])


def _shared_start(text: str, other: str) -> str:
    length = 0
    for own_character, other_character in zip(text, other, strict=False):
        if own_character != other_character:
            break
        length += 1
    return text[:length]


def _without(text: str, start: str) -> str:
    length = len(_shared_start(text, start))
    while length and text[length - 1 : length + 1].isalnum():  # so that no word is cut in two
        length -= 1
    return text[length:] if length >= SHORTEST else text
