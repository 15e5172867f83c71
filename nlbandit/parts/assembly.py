"""A bandit's five parts, wrapped, with the config and the seed that they were made for."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from nlbandit.config import Config
from nlbandit.parts.training import WrappedTrainer
from nlbandit.parts.wrappers import WrappedEncoder, WrappedHead, WrappedPolicy, WrappedSchedule
from nlbandit.protocols import Rewards


class Parts:
    """Each wrapper's `part` is the object itself."""

    def __init__(self, config: Config, seed: int, objects: Mapping[str, Any]) -> None:
        self.config = config
        self.seed = seed
        self.records: dict[str, Any] = {}  # of the parts that are not the config's built-in ones
        self.wrap(objects)

    def wrap(self, objects: Mapping[str, Any]) -> None:
        self.encoder = WrappedEncoder(objects["encoder"])
        self.head = WrappedHead(objects["head"])
        self.policy = WrappedPolicy(objects["policy"])
        self.schedule = WrappedSchedule(objects["schedule"])
        self.trainer = WrappedTrainer(objects["trainer"], self.encoder, self.config, self.seed)

    def implied_rewards(self, arm: str, reward: float, arms: Sequence[str]) -> Rewards:
        """The reward, and with `one_right_arm` what follows from it for the other arms."""
        others_were_wrong = reward == 1 and self.head.takes_implied_zeros
        if self.config.one_right_arm and (len(arms) == 2 or others_were_wrong):
            return dict.fromkeys(arms, 1 - reward) | {arm: reward}
        return {arm: reward}


class HasParts:
    """Shows a bandit's config, and its parts without their wrappers."""

    config: Any = property(attrgetter("parts.config"))
    seed: Any = property(attrgetter("parts.seed"))
    encoder: Any = property(attrgetter("parts.encoder.part"))
    head: Any = property(attrgetter("parts.head.part"))
    policy: Any = property(attrgetter("parts.policy.part"))
    schedule: Any = property(attrgetter("parts.schedule.part"))
    trainer: Any = property(attrgetter("parts.trainer.part"))
