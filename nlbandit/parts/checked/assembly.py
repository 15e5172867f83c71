"""Parts of any kind, checked against their roles and against each other."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

from nlbandit.config import Config
from nlbandit.errors import BanditError, suggest
from nlbandit.parts import building
from nlbandit.parts.assembly import Parts
from nlbandit.parts.checked import records
from nlbandit.parts.checked.answers import has
from nlbandit.parts.checked.encoder import CheckedEncoder
from nlbandit.parts.checked.head import CheckedHead
from nlbandit.parts.checked.policy import CheckedPolicy
from nlbandit.parts.checked.schedule import CheckedSchedule
from nlbandit.parts.checked.trainer import CheckedTrainer
from nlbandit.schedule import PhaseSchedule

METHODS = {
    "policy": ["chances"],
    "schedule": ["due"],
    "head": ["reset", "update", "mean"],
    "encoder": ["embed"],
}


class CheckedParts(Parts):
    encoder: CheckedEncoder
    head: CheckedHead
    policy: CheckedPolicy
    schedule: CheckedSchedule
    trainer: CheckedTrainer

    @classmethod
    def new(cls, config: Config, seed: int, own: Mapping[str, Any]) -> Self:
        """The parts in `own`, and for the other roles those that the config names."""
        given = as_given(own, config, seed)
        found = records.identify(config, given)  # as they were given, before any use
        parts = cls(config, seed, building.build_others(config, seed, given))
        parts.records = found
        parts.check_training()
        return parts

    def wrap(self, objects: Mapping[str, Any]) -> None:
        for role, part in objects.items():
            check(role, part)
        self.objects = dict(objects)
        self.encoder = CheckedEncoder(objects["encoder"], self.config)
        self.head = CheckedHead(objects["head"], self.config, self.encoder.views)
        self.policy = CheckedPolicy(objects["policy"])
        self.schedule = CheckedSchedule(objects["schedule"])
        self.trainer = CheckedTrainer(objects["trainer"], self.encoder, self.config, self.seed)
        self._check_beliefs()

    def replaced(self, config: Config, new: Mapping[str, Any]) -> Self:
        """Other parts, made of these and some new objects. A head that stays keeps its fit."""
        other = type(self)(config, self.seed, self.objects | dict(new))
        other.check_training()
        if "encoder" not in new:
            other.trainer.pretrained = self.trainer.pretrained or other.trainer.pretrained
            if "head" not in new:
                other.head = self.head
        return other

    def check_training(self) -> None:
        """Raise if the schedule starts phases that cannot run."""
        schedule = self.schedule.part
        if not getattr(getattr(schedule, "config", None), "trains", True):
            return
        if not (self.config.max_steps or self.config.passes):
            raise BanditError("A schedule starts training phases, so set max_steps or passes.")
        if type(schedule) is PhaseSchedule and not self.trainer.can_train:
            raise BanditError("The config trains, but the encoder lacks `model` or `batches`.")

    def _check_beliefs(self) -> None:
        """Raise if the policy needs what the head cannot tell."""
        if self.head.has_draws:
            return
        head = type(self.head.part).__name__
        if self.policy.needs_sd and not self.head.has_spread:
            raise BanditError(f"The head {head} lacks the method `spread`.")
        draws = inspect.signature(self.policy.part.chances).parameters.get("draws")
        if draws and draws.default is draws.empty:
            raise BanditError(
                f"The policy {type(self.policy.part).__name__} asks for draws, "
                f"but the head {head} lacks the method `draws`."
            )


def as_given(own: Mapping[str, Any], config: Config, seed: int) -> dict[str, Any]:
    """The parts that a caller has passed, by role. A trainer may be passed as its class."""
    for role in own.keys() - building.ROLES:
        raise BanditError(
            f"Unknown part '{role}'.{suggest(role, building.ROLES)} A parameter goes in the Config."
        )
    given = {role: part for role, part in own.items() if part is not None}
    if isinstance(given.get("trainer"), type):
        given["trainer"] = building.build("trainer", config, seed, kind=given["trainer"])
    return given


def check(role: str, part: Any) -> None:
    """Raise if the part lacks a method that its role needs."""
    if isinstance(part, type | str):
        raise BanditError(f"{role}= takes an object, not {part!r}. A name goes in the Config.")
    name = type(part).__name__
    if role == "trainer":
        if part is not None and not has(part, "attach"):
            raise BanditError(f"The trainer {name} must be a subclass of nlbandit.trainer.Trainer.")
        return
    for method in METHODS[role] + (["tune"] if hasattr(part, "tuning_point") else []):
        if not has(part, method):
            raise BanditError(f"The {role} {name} lacks the method `{method}`.")
