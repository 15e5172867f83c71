"""Every key and its default, in a section for the part that reads it.

The defaults are the original study's `no_initial`. `docs/parameters.md` explains each key.
"""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

Share = Annotated[float, Field(ge=0, le=1)]
Options = dict[str, JsonValue]


class Run(BaseModel):
    """Where the results go, and how many there are."""

    preset: str | None = None  # None again once its keys are filled in
    name: str = "no_initial"
    out: str = "figures/local"
    overwrite: bool = False
    seed: NonNegativeInt = 0
    n_seeds: int = Field(default=1, ge=1, le=10_000)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    cache_embeddings: bool = False
    live: bool = False


class Stream(BaseModel):
    """The texts that a simulated agent sees, and the feedback that it gets."""

    dataset: str = "imdb"
    text_column: str | tuple[str, ...] | None = None
    label_column: str | None = None
    reward_columns: tuple[str, ...] = ()
    n_samples: PositiveInt | None = None
    n_labelled: NonNegativeInt = 0
    split: Literal["tune", "report", "all"] | None = None
    shuffle: bool = True
    change_at: PositiveInt | None = None
    change: str | None = None
    feedback_delay: NonNegativeInt = 0
    feedback_batch: PositiveInt = 1
    click_if_right: Share = 1.0
    click_if_wrong: Share = 0.0
    corrections: Share = 0.0


class Arms(BaseModel):
    """What the agent is told of its arms."""

    descriptions: str = ""
    one_right_arm: bool = False


class Encoder(BaseModel):
    """From a text to its embedding."""

    encoder: str = "google/bert_uncased_L-2_H-128_A-2"
    tokenizer: str | None = None
    max_length: int = Field(default=256, ge=3)
    tail_share: Share = 0.0
    strip_boilerplate: bool = False
    strip_html: bool = False
    chunk_length: PositiveInt | None = None
    prefix: str | None = None
    pooling: Literal["cls", "mean", "own_or_mean"] | None = None
    start_weight: float = Field(default=0.0, ge=0, le=1000)
    end_weight: float = Field(default=0.0, ge=0, le=1000)
    normalize: bool | None = None
    dtype: Literal["float32", "bfloat16", "int8"] = "float32"
    trainable_layers: PositiveInt | None = None
    extra_encoders: dict[str, Options] = {}
    quote_readers: tuple[str, ...] = ()


class Head(BaseModel):
    """From an embedding to a belief about each arm's reward."""

    head: str = "bayesian"
    head_options: Options = {}
    eps: PositiveFloat = 1.0
    noise_a0: float = Field(default=6.0, gt=1)
    noise_b0: PositiveFloat = 6.0
    prior_reward: float | None = 0.0
    prior_scale: NonNegativeFloat = 0.0
    prior_fade: PositiveFloat | None = None
    kernel_degree: int = Field(default=1, ge=1, le=1000)
    max_support: PositiveInt = 256
    half_life: float | None = Field(default=None, ge=1)


class Policy(BaseModel):
    """From beliefs to a choice."""

    policy: str = "thompson"
    policy_options: Options = {}
    exploration_scale: NonNegativeFloat = 1.0


class Schedule(BaseModel):
    """When the encoder trains."""

    schedule: str = "phases"
    schedule_options: Options = {}
    initial_train_steps: NonNegativeInt = 0
    initial_train_every: PositiveInt = 100
    min_samples_required_for_training: PositiveInt | None = None
    train_growth: NonNegativeFloat = 0.0
    train_at: tuple[int, ...] = ()


class Trainer(BaseModel):
    """How the encoder trains."""

    trainer: str = "adam"
    trainer_options: Options = {}
    max_steps: PositiveInt | None = None
    passes: PositiveFloat | None = None
    window_size: PositiveInt | None = 1024
    rebuild_window: PositiveInt | None = None
    warm_start: bool = True
    batch_size: PositiveInt = 100
    learning_rate: PositiveFloat = 1e-4
    word_learning_rate: PositiveFloat | None = None
    learning_rate_decay: bool = False
    weight_decay: NonNegativeFloat = 1e-5
    gradient_clip: PositiveFloat | None = 20.0
    early_stop_loss: NonNegativeFloat | None = 1e-3
    loss: Literal["mse", "log"] = "mse"
    output_from_head: bool = False


class Keys(Trainer, Schedule, Policy, Head, Encoder, Arms, Stream, Run):
    """All sections. pydantic lists the last one's keys first."""


DEFAULTS = Keys().model_dump(mode="json")


def keys_of(role: str) -> set[str]:
    """The keys in one section, such as "head"."""
    sections = {section.__name__.lower(): section for section in Keys.__bases__}
    return set(sections[role].model_fields)  # type: ignore[attr-defined]
