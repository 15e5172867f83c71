"""The schedule: when the encoder trains. The study's five strategies differ in this."""

from dataclasses import dataclass

from nlbandit.config import Config
from nlbandit.protocols import Schedule


@dataclass(frozen=True)
class PhaseSchedule:
    """Frequent phases in an initial stage, then phases at fixed or growing gaps."""

    config: Config

    def due(self, n_samples: int, last_phase: int) -> bool:
        """Whether to train after `n_samples` samples, the last phase having run at `last_phase`."""
        config = self.config
        if any(last_phase < count <= n_samples for count in config.train_at):
            return True

        # The initial stage. Despite its name, `initial_train_steps` counts samples.
        next_initial = (last_phase // config.initial_train_every + 1) * config.initial_train_every
        if next_initial <= min(n_samples, config.initial_train_steps):
            return True

        # Afterwards, a phase comes whenever enough samples are new.
        gap = config.min_samples_required_for_training
        if gap is None or n_samples <= config.initial_train_steps:
            return False
        return n_samples - last_phase >= max(gap, config.train_growth * last_phase)


def phases(schedule: Schedule, n_samples: int) -> list[int]:
    """The samples after which a phase runs, when rewards come one at a time."""
    found = [0]
    for count in range(1, n_samples + 1):
        if schedule.due(count, found[-1]):
            found.append(count)
    return found[1:]
