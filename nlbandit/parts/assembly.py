"""A bandit's five parts in their adapters, checked against their roles and each other."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

from nlbandit import service
from nlbandit.config import Config
from nlbandit.errors import BanditError, suggest
from nlbandit.parts import building, records
from nlbandit.parts.answers import has
from nlbandit.parts.encoder_adapter import EncoderAdapter
from nlbandit.parts.head_adapter import HeadAdapter
from nlbandit.parts.policy_adapter import PolicyAdapter
from nlbandit.parts.schedule_adapter import ScheduleAdapter
from nlbandit.parts.trainer_adapter import TrainerAdapter
from nlbandit.protocols import Rewards, TrainableEncoder
from nlbandit.schedule import PhaseSchedule
from nlbandit.support.inputs import as_config

METHODS = {
    "policy": ["chances"],
    "schedule": ["due"],
    "head": ["reset", "update", "mean"],
    "encoder": ["embed"],
}


class Parts:
    """Each adapter's `part` is the object itself."""

    head_adapter: Any = HeadAdapter

    def __init__(self, config: Config, seed: int, given: Mapping[str, Any]) -> None:
        """The `given` objects by role, and for the other roles those that the config names."""
        self.config = config
        self.seed = seed
        self.records: dict[str, Any] = {}  # of the parts that are not the config's built-in ones
        self.objects = objects = dict(given)
        for role in METHODS:
            if role not in objects:
                objects[role] = building.build(role, config, seed)
        # An encoder that cannot train needs no trainer, whose torch may not even be installed.
        if "trainer" not in objects and isinstance(objects["encoder"], TrainableEncoder):
            objects["trainer"] = building.build("trainer", config, seed)
        for role, part in objects.items():
            check(role, part)

        views = getattr(objects["encoder"], "views", None)
        self.head = self.head_adapter(objects["head"], config, views)
        self.encoder = EncoderAdapter(objects["encoder"])
        if config.cleans_texts:
            self.encoder = service.find("text cleaning")(objects["encoder"], self)
        self.policy = PolicyAdapter(objects["policy"])
        self.schedule = ScheduleAdapter(objects["schedule"])
        self.trainer = TrainerAdapter(objects.get("trainer"), self.encoder, config, seed)
        self._check_beliefs()

    @classmethod
    def new(cls, config: Any, seed: int | None, own: Mapping[str, Any]) -> Self:
        """The parts for a bandit's arguments."""
        config = as_config(config)
        seed = config.seed if seed is None else config.replace(seed=seed).seed  # which checks it
        given = as_given(own, config, seed)
        found = records.identify(config, given)  # as they were given, before any use
        parts = cls(config, seed, given)
        parts.records = found
        parts.check_training()
        return parts

    def implied_rewards(self, arm: str, reward: float, arms: Sequence[str]) -> Rewards:
        """The reward, and with `one_right_arm` what follows from it for the other arms."""
        others_were_wrong = reward == 1 and self.head.takes_implied_zeros
        if self.config.one_right_arm and (len(arms) == 2 or others_were_wrong):
            return dict.fromkeys(arms, 1 - reward) | {arm: reward}
        return {arm: reward}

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
        if not has(part, "attach"):
            raise BanditError(f"The trainer {name} must be a subclass of nlbandit.trainer.Trainer.")
        return
    for method in METHODS[role] + (["tune"] if hasattr(part, "tuning_point") else []):
        if not has(part, method):
            raise BanditError(f"The {role} {name} lacks the method `{method}`.")
