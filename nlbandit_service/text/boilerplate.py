"""Leave out a notice or a footer, which would crowd out what the texts say.

A part that many texts share may also be what they are about, as in a burst of one alert. So it
counts as boilerplate only once texts that have it have been right for different arms.
"""

from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix

from nlbandit.protocols import Rewards

RECENT = 300  # the latest rewarded texts, among which examples are looked for
PER_ARM = 3  # examples. One arm can then never have three quarters of them.
FEWEST = 6  # examples, below which a shared part may be chance
MOST = 24
SHORTEST = 50  # characters. A shorter common part does little harm.
LONGEST = 10_000


def examples(rewarded: Sequence[tuple[str, Rewards]]) -> list[str]:
    """The latest few texts on which each arm has earned a good reward."""
    rewards = [reward for _, by_arm in rewarded for reward in by_arm.values()] or [0]
    bar = sum(rewards) / len(rewards) if min(rewards) < max(rewards) else 0
    taken: Counter[str] = Counter()
    found: dict[str, None] = {}
    for text, by_arm in reversed(rewarded):
        arm = max(by_arm, key=by_arm.__getitem__)
        if by_arm[arm] > bar and taken[arm] < PER_ARM and text not in found:
            taken[arm] += 1
            found[text] = None
    return list(found)[:MOST]


def strip(texts: Sequence[str], examples: Sequence[str]) -> list[str]:
    """The texts without the start and the end that they share with most of the examples."""
    if len(examples) < FEWEST:
        return list(texts)
    start = _usual_start(sorted(text[:LONGEST] for text in examples))
    end_backwards = _usual_start(sorted(text[-LONGEST:][::-1] for text in examples))
    stripped = []
    for text in texts:
        rest = _without(text, start)
        rest = _without(rest[::-1], end_backwards)[::-1]
        has_words = any(map(str.isalpha, rest))
        stripped.append(rest.strip() if has_words and rest != text else text)
    return stripped


def _usual_start(ordered: list[str]) -> str:
    """If three quarters of some sorted texts start alike, then so does their middle half."""
    quarter = len(ordered) // 4
    return commonprefix([ordered[quarter], ordered[-1 - quarter]])  # noqa: RUF071 (these are no paths)


def _without(text: str, start: str) -> str:
    length = len(commonprefix([text, start]))  # noqa: RUF071
    while length and text[length - 1 : length + 1].isalnum():  # so that no word is cut in two
        length -= 1
    return text[length:] if length >= SHORTEST else text
