"""The schedule's adapter. A schedule may watch the head's errors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nlbandit.parts.answers import has, wrong_answer
from nlbandit.parts.head_adapter import HeadAdapter
from nlbandit.protocols import Sample, reward_table


class ScheduleAdapter:
    def __init__(self, part: Any) -> None:
        self.part = part
        self.watches = has(part, "watch")

    def watch(self, samples: Sequence[Sample], head: HeadAdapter) -> Iterator[Sequence[Sample]]:
        """New samples, in the groups in which the head may learn them."""
        if not self.watches:
            yield samples
            return
        for sample in samples:  # it sees each error before the head learns from that sample
            errors = reward_table([sample], head.arms) - head.means([sample.embedding])
            if sample.rewards:
                self.part.watch(errors[np.isfinite(errors)])
            yield [sample]

    def due(self, n_samples: int, last_phase: int) -> bool:
        answer = n_samples > last_phase and self.part.due(n_samples, last_phase)
        if isinstance(answer, bool):
            return answer
        if isinstance(answer, str) or np.size(answer) > 1:
            raise wrong_answer("schedule", self.part, "due", "True or False", answer)
        return bool(np.any(answer))
