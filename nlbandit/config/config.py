"""The parameters of a run, checked before any work starts."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

import numpy as np
import yaml
from pydantic import ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator

from nlbandit.config.keys import Keys
from nlbandit.config.paramfiles import PARTS, override, own_part, parse, read_params, with_preset
from nlbandit.errors import BanditError, suggest

Purpose = Literal["stream", "exploration", "training", "noise", "parts", "change"]


def generator(seed: int, purpose: Purpose) -> np.random.Generator:
    """One seed gives separate generators, so that training more never changes the stream."""
    key = (get_args(Purpose).index(purpose),)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Config(Keys):
    """A value for every key in `keys.py`. It cannot be changed: use `replace`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**with_preset(values))
        except ValidationError as error:
            raise BanditError(" ".join(_explain(problem) for problem in error.errors())) from None

    def __hash__(self) -> int:
        return hash((self.name, self.seed))  # pydantic's own would fail on the options

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation not in (bool, bool | None):
            raise ValueError("it is not a switch, so true or false means nothing")
        # papermill hands over `null` and `None` as strings.
        if value is None or (isinstance(value, str) and value.lower() in ("none", "null")):
            if type(None) in get_args(field.annotation):
                return None
            if field.default in ("", (), {}):
                return field.default
        if not isinstance(value, str):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        if info.field_name == "train_at":
            return value.strip("[]").replace(",", " ").split()
        try:
            if field.annotation == tuple[str, ...]:
                return parse(value if value[:1] == "[" else f"[{value}]")
            if info.field_name == "text_column" and re.fullmatch(r"\[.*]", value):
                return parse(value)
            if field.default == {}:
                return parse(value, typed=True)
        except yaml.YAMLError:
            raise ValueError("write a list as [a, b], and options as {key: value}") from None
        return value

    @field_validator("name")
    @classmethod
    def _safe_as_a_folder(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.+-]{0,199}", name):
            raise ValueError("it names a folder, so use letters, digits, and _ . + - after those")
        return name

    @field_validator(*PARTS)
    @classmethod
    def _names_a_part(cls, part: str, info: ValidationInfo) -> str:
        names = PARTS[str(info.field_name)]
        if part not in names and not own_part(part):
            listed = ", ".join(map(repr, names))
            raise ValueError(f"use {listed}, or your own as file.py:Class.{suggest(part, names)}")
        return part

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.trains and not (self.max_steps or self.passes):
            raise ValueError("the schedule has training phases, so set max_steps or passes")
        if self.trains and self.cache_embeddings:
            raise ValueError("cache_embeddings needs a frozen encoder, and this schedule trains")
        if self.trains and self.extra_encoders:
            raise ValueError("extra_encoders are frozen, and this schedule trains")
        if self.dtype == "int8" and self.trains:
            raise ValueError("dtype int8 needs a frozen encoder, and this schedule trains")
        if self.dtype == "int8" and self.device not in ("auto", "cpu"):
            raise ValueError("dtype int8 runs on the CPU, so device must be cpu or auto")
        if (self.start_weight or self.end_weight) and self.pooling in ("cls", None):
            raise ValueError("start_weight and end_weight need pooling: mean")
        if self.output_from_head and self.kernel_degree > 1:
            raise ValueError("output_from_head needs a linear head, so kernel_degree must be 1")
        if self.kernel_degree > 1 and not self.normalize:
            raise ValueError("a kernel_degree above 1 needs normalize: true")
        if any(":" not in line for line in self.descriptions.splitlines() if line.strip()):
            raise ValueError("each line of descriptions must have the form 'arm: description'")
        if min(self.train_at, default=1) < 1:
            raise ValueError("train_at counts samples from 1")
        if self.change and not (own_part(self.change) and self.change_at):
            raise ValueError("change must have the form file.py:function, and needs change_at")
        if self.rebuild_window and self.needs_live_agent:
            raise ValueError("this config needs a live agent, which takes no rebuild_window")
        return self

    @classmethod
    def load(cls, source: str | os.PathLike[str], /, **overrides: Any) -> Self:
        """Read a parameter file, given by its path or by a shipped name, then apply overrides."""
        return cls(**override(read_params(source), overrides))

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some values changed."""
        return type(self)(**override(self.model_dump(exclude_unset=True), changes))

    @property
    def trains(self) -> bool:
        """Whether the schedule has any training phase."""
        initial = self.initial_train_steps >= self.initial_train_every
        later = self.min_samples_required_for_training or self.train_at
        return bool(initial or later or own_part(self.schedule))

    @property
    def needs_live_agent(self) -> bool:
        """Whether a study runs it on a `NeuralLinear`, where a `Bandit` would not do."""
        return bool(self.live or self.corrections or self.n_labelled or self.head == "blend")

    @property
    def cleans_texts(self) -> bool:
        return self.strip_html or self.strip_boilerplate

    @property
    def needs_service(self) -> bool:
        """Whether a run uses any of the service's code."""
        has_its_parts = self.head == "adaptive" or self.dtype == "int8" or self.extra_encoders
        return bool(self.needs_live_agent or self.cleans_texts or has_its_parts)

    @property
    def text_columns(self) -> list[str]:
        given = self.text_column or ()
        return [given] if isinstance(given, str) else list(given)

    def describe(self, arm: str) -> str:
        """An arm's line in `descriptions`, or else its name read as words."""
        start = f"{arm}:"
        lines = [line.strip() for line in self.descriptions.splitlines()]
        rests = [
            line[len(start) :] for line in lines if line.casefold().startswith(start.casefold())
        ]
        # "llama3:70b: A large model" describes the arm llama3:70b, and not the arm llama3.
        own = [rest.strip() for rest in rests if rest.startswith(" ") or ": " not in rest]
        return min(own, key=lambda rest: rest.count(":"), default=arm.replace("_", " "))

    def filled_from(self, values: Mapping[str, Any]) -> Self:
        """A copy with these values for the keys that this config leaves to the encoder's model."""
        left_open = [
            key for key in ("pooling", "normalize", "prefix") if getattr(self, key) is None
        ]
        if self.pooling == "own_or_mean":
            left_open.append("pooling")
        return self.model_copy(update={key: values[key] for key in left_open if key in values})


def _explain(problem: Mapping[str, Any]) -> str:
    reason = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"Bad parameters: {reason}."
    key = str(problem["loc"][0])
    if key in ("epsilon", "gamma"):
        return f"Unknown parameter '{key}'. It is a policy's: set policy_options to {{{key}: ...}}."
    if problem["type"] == "extra_forbidden":
        return f"Unknown parameter '{key}'.{suggest(key, Config.model_fields)}"
    stop = "" if reason.endswith((".", "?")) else "."
    return f"Bad value {problem['input']!r} for {key}: {reason[0].lower()}{reason[1:]}{stop}"
