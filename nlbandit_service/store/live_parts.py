"""What a live agent needs of its parts beyond a study: to revise, to replace and to resume them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.parts.answers import has, wrong_answer
from nlbandit.parts.assembly import Parts
from nlbandit.parts.head_adapter import HeadAdapter
from nlbandit.protocols import Belief, Floats, Mask

FEW_REVISIONS = 8  # for more, a rebuild is quicker

Changed = Mapping[int, Any] | None  # some samples' new values by their old places. None if gone.


class RevisingHead(HeadAdapter):
    """Its samples are the log's lessons, which know when they were decided."""

    def reset(self, priors: Floats, arms: Sequence[str]) -> None:
        super().reset(priors, arms)
        self.by_arm: dict[str, list[Any]] = {arm: [] for arm in arms}

    def update(self, samples: Sequence[Any]) -> None:
        super().update(samples)
        self._index(samples)

    def refit(
        self,
        priors: Floats,
        arms: Sequence[str],
        samples: list[Any],
        tuned_at: int,
        changed: Changed,
    ) -> None:
        """Fit these samples. If they differ only in a few from its own, `changed` saves a reset."""
        is_revised = changed is not None and self._revise(changed)
        if is_revised:
            self.samples = list(samples)
            self.n_rewards = sum(len(sample.rewards) for sample in samples)
            self.by_arm = {arm: [] for arm in arms}
            self._index(samples)
        else:
            self.reset(priors, arms)
            self.update(samples)
        if changed != {}:
            # It gets back the settings that it had, if it still has rewards enough.
            self._tune_at(min(tuned_at, self._tuning_point()))
        if changed and is_revised and not self.tuned_at:
            self.reset(priors, arms)  # only a reset brings back its first settings
            self.update(samples)

    def _index(self, samples: Sequence[Any]) -> None:
        for sample in samples:
            for arm in sample.rewards:
                self.by_arm[arm].append(sample)

    def _turns(self, samples: Sequence[Any]) -> Sequence[int]:
        return [sample.turn for sample in samples]

    def _revise(self, changed: Mapping[int, Any]) -> bool:
        """Pass the changes to the head one by one. Returns False if it cannot take them."""
        if changed and not (has(self.part, "revise") and len(changed) <= FEW_REVISIONS):
            return False
        # From the last, so that taking a reward out does not move the others.
        for place, new in sorted(changed.items(), reverse=True):
            old = self.samples[place]
            if new and new.rewards.keys() != old.rewards.keys():
                return False
            n_before = sum(len(sample.rewards) for sample in self.samples[:place])
            rewarded = [arm for arm in self.arms if arm in old.rewards]
            for time, arm in reversed(list(enumerate(rewarded, start=n_before))):
                self.part.revise(time, new.rewards[arm] if new else None)
        return True


class LiveParts(Parts):
    head_adapter = RevisingHead

    def check_training(self) -> None:
        if self.config.rebuild_window:
            raise BanditError("A live agent learns from its whole log, so unset rebuild_window.")
        super().check_training()

    def replaced(self, config: Config, new: Mapping[str, Any]) -> Self:
        """Other parts, made of these and some new objects. A head that stays keeps its fit."""
        objects = {role: part for role, part in {**self.objects, **new}.items() if part is not None}
        other = type(self)(config, self.seed, objects)
        other.check_training()
        if "encoder" not in new:
            if self.trainer.can_train and self.trainer.part.pretrained:
                other.trainer.part.pretrained = self.trainer.part.pretrained
            if "head" not in new:
                other.head = self.head
        return other

    def chance_table(self, beliefs: Sequence[Belief], masks: Sequence[Mask]) -> Floats:
        """The policy's chance of picking each arm, (texts, arms)."""
        table = np.zeros(np.shape(masks))
        for row, belief, mask in zip(table, beliefs, masks, strict=True):
            row[mask] = self.policy.chances(belief.among(mask), len(self.head.samples))
        return table

    def schedule_memory(self) -> Any:
        """What is to be stored of the schedule, as JSON values, or None."""
        schedule = self.schedule.part
        if not (self.schedule.watches and has(schedule, "state")):
            return None
        state = schedule.state()
        try:
            text = json.dumps(state, default=lambda array: np.array(array, float).tolist())
        except (TypeError, ValueError):
            raise wrong_answer("schedule", schedule, "state", "JSON values", state) from None
        return json.loads(text)
