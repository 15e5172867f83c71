"""Warnings of uses that raise no error, and that spoil what an agent learns. Each comes once."""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from nlbandit.errors import warn
from nlbandit.live.log import Decision, Log
from nlbandit.protocols import Floats

UNREWARDED = 500  # decisions without a reward, from which on equal rewards look like bare clicks
RECENT_TEXTS = 100  # distinct ones, among which look-alikes are counted
LOOK_ALIKES = 7  # texts with the embedding of an earlier one. Fewer may be coincidences.
ROUNDING = 1e-5  # a text's embedding differs by less than this share from one batch to another
RECENT_SAMPLES = 200  # whose rewards show their scale


class OnlyClicks:
    """Notices a caller who reports hits, and never a miss."""

    def __init__(self) -> None:
        self.warned = False
        self.rewards: set[float] = set()  # two at most: more would tell nothing more
        self.n_rewarded = 0

    def recount(self, log: Log) -> None:
        self.rewards = set()
        self.n_rewarded = 0
        for entry in log.entries.values():
            self.count(entry.decision, is_new=True)

    def count(self, decision: Decision, is_new: bool) -> None:
        """A reward is not new if it overrules an earlier one."""
        if decision.reward is None:
            return
        self.n_rewarded += is_new
        if len(self.rewards) < 2:
            self.rewards.add(decision.reward)

    def check(self, n_decisions: int) -> None:
        """`n_decisions` leaves out the latest, whose rewards cannot be expected yet."""
        n_unrewarded = n_decisions - self.n_rewarded
        if self.warned or len(self.rewards) != 1 or n_unrewarded < UNREWARDED:
            return
        self.warned = True
        warn(
            f"{n_unrewarded} decisions have got no reward, and every reward that came was "
            f"{min(self.rewards):g}. An agent that never hears of a miss can do worse than chance. "
            "If no news means 0, call agent.observe_overdue(older_than=SECONDS) now and then: "
            "it gives 0 to the decisions that have waited that long."
        )


class LookAlikes:
    """Notices different texts that get one embedding."""

    def __init__(self) -> None:
        self.warned = False
        self.clear()

    def clear(self) -> None:
        self.hashes: deque[int] = deque(maxlen=RECENT_TEXTS)  # so that no text is held here
        self.was_alike: deque[bool] = deque(maxlen=RECENT_TEXTS)
        self.embeddings: Floats | None = None  # a ring, of which `n_seen` gives the next row
        self.n_seen = 0

    def check(self, texts: Sequence[str], embeddings: Floats, encoder: Any) -> None:
        views = getattr(encoder, "views", None)
        columns: Any = slice(None)
        if views:  # the words always differ, and would hide that the transformers are blind
            columns = np.repeat([name != "words" for name in views], list(views.values()))
        for text, embedding in zip(texts, embeddings, strict=True):
            if not self.warned and self._add(text, embedding[columns]) >= LOOK_ALIKES:
                self.warned = True
                warn(f"Different texts get the same embedding. {_cause(text, encoder)}")

    def _add(self, text: str, embedding: Floats) -> int:
        """Returns how many recent texts looked like an earlier one, or 0 if this one does not."""
        words = hash(tuple(text.casefold().split()))  # letter case and spacing may well be ignored
        if words in self.hashes:
            return 0
        if self.embeddings is None:
            self.embeddings = np.empty((RECENT_TEXTS, len(embedding)))
        tolerance = ROUNDING * np.abs(embedding).max()
        earlier = self.embeddings[: self.n_seen]
        # Comparing the largest coordinate first rules out nearly all, at little cost.
        largest = np.abs(embedding).argmax()
        close = earlier[np.abs(earlier[:, largest] - embedding[largest]) <= tolerance]
        is_alike = bool((np.abs(close - embedding) <= tolerance).all(axis=1).any())

        self.embeddings[self.n_seen % RECENT_TEXTS] = embedding
        self.n_seen += 1
        self.hashes.append(words)
        self.was_alike.append(is_alike)
        return sum(self.was_alike) if is_alike else 0


class OtherScale:
    """Notices 1 and 0 being written among rewards on another scale."""

    def __init__(self) -> None:
        self.warned = False
        self.call: str | None = None  # that last wrote a 1 or a 0

    def check(self, log: Log, call: str) -> None:
        self.call = call
        recent = islice(reversed(log.samples.values()), RECENT_SAMPLES)
        rewards = [reward for sample in recent for reward in sample.rewards.values()]
        if len(rewards) >= 20 and 0 < max(rewards) < 0.1:
            self._warn(rewards)
        self.check_new(rewards)

    def check_new(self, rewards: list[float]) -> None:
        """The rewards may also come after the correction."""
        if self.call and any(not 0 <= reward <= 1 for reward in rewards):
            self._warn(rewards)

    def _warn(self, rewards: list[float]) -> None:
        if self.warned:
            return
        self.warned = True
        warn(
            f"`{self.call}` gives the right arm 1 and a wrong one 0, but this agent's rewards are "
            f"on another scale, from {min(rewards):g} to {max(rewards):g}. To teach it on that "
            "scale, use `learn(texts, arms, rewards)`."
        )


class OutOfReach:
    """Notices a precision that no reward has reached, such as 95 in place of 0.95."""

    def __init__(self) -> None:
        self.warned = False

    def check(self, precision: float, highest_reward: float) -> None:
        if not self.warned and precision > max(highest_reward, 1):
            self.warned = True
            warn(
                f"No decision can be sure at precision={precision:g}. It is a mean reward, and the "
                f"highest of the latest rewards is {highest_reward:g}."
            )


def _cause(text: str, encoder: Any) -> str:
    encoder = getattr(encoder, "transformers", {}).get("main", encoder)
    config = getattr(encoder, "config", None)
    if not (config and hasattr(encoder, "tokens")):
        return f"Check the encoder, {type(encoder).__name__}."
    if len(encoder.tokens([text])[0]) >= config.max_length:
        return (
            f"They agree in all that it reads, which is max_length = {config.max_length} tokens. "
            "Leave out their common part, raise max_length, or set tail_share to read their ends."
        )
    return (
        f"The vocabulary of '{config.encoder}' seems to lack their script or their words. "
        "Choose an encoder for their language."
    )
