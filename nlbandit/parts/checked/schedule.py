"""Any schedule: it may watch the head's errors, and then has a memory."""

import json
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from nlbandit.parts.checked.answers import has, wrong_answer
from nlbandit.parts.wrappers import WrappedSchedule, reward_table
from nlbandit.protocols import Sample

BLIND_LOOKAHEAD = 64  # texts that a simulator embeds ahead if a phase may come at any time


class CheckedSchedule(WrappedSchedule):
    def __init__(self, part: Any) -> None:
        super().__init__(part)
        self.watches = has(part, "watch")

    def watch(self, samples: Sequence[Sample], head: Any) -> Iterator[Sequence[Sample]]:
        if not self.watches:
            yield samples
            return
        for sample in samples:  # it sees each error before the head learns from that sample
            errors = reward_table([sample], head.arms) - head.means([sample.embedding])
            if sample.rewards:
                self.part.watch(errors[np.isfinite(errors)])
            yield [sample]

    def due(self, n_samples: int, last_phase: int) -> bool:
        answer: Any = super().due(n_samples, last_phase)
        if isinstance(answer, str) or np.size(answer) > 1:
            raise wrong_answer("schedule", self.part, "due", "True or False", answer)
        return bool(np.any(answer))

    def horizon(self, n_samples: int, last_phase: int) -> int:
        return BLIND_LOOKAHEAD if self.watches else super().horizon(n_samples, last_phase)

    def checkpoint(self) -> Callable[[], None]:
        """A function that puts the schedule's attributes back as they are now."""
        attributes = getattr(self.part, "__dict__", {})
        return partial(attributes.update, {name: copy(attributes[name]) for name in attributes})

    def memory(self) -> Any:
        """What is to be stored of it, as JSON values, or None."""
        if not (self.watches and has(self.part, "state")):
            return None
        state = self.part.state()
        try:
            text = json.dumps(state, default=lambda array: np.array(array, float).tolist())
        except (TypeError, ValueError):
            raise wrong_answer("schedule", self.part, "state", "JSON values", state) from None
        return json.loads(text)

    def resume(self, memory: Any) -> None:
        if memory is not None and has(self.part, "restore"):
            self.part.restore(memory)
