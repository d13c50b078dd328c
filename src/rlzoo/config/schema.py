"""The typed config. `configs/config.yaml` holds the defaults, and docs/configuration.md explains
each key. Values set from Python may be objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from rlzoo.core import Count, NonNegativeInt, Positive

Auto = Literal["auto"]
Device = Annotated[str, msgspec.Meta(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
EnvId = str | Callable[..., Any]


@dataclass(frozen=True)
class EnvConfig:
    id: EnvId
    num_envs: Count
    workers: NonNegativeInt
    native: bool
    masks: bool
    rescale_obs: bool
    episodic_life: bool
    clip_reward: bool | Auto
    max_episode_steps: Count | None
    index_kwarg: str | None
    resume: Literal["auto", "replay", "reset"]
    kwargs: dict[str, Any]
    wrappers: list[Any]


@dataclass(frozen=True)
class EvalConfig:
    every: NonNegativeInt | Auto
    episodes: Count
    max_steps: Count


@dataclass(frozen=True)
class LogConfig:
    every: NonNegativeInt | Auto
    histograms: bool
    video: bool


@dataclass(frozen=True)
class CheckpointConfig:
    every: NonNegativeInt | Auto
    seconds: Positive


@dataclass(frozen=True)
class Config:
    seed: NonNegativeInt
    total_steps: Count
    run_dir: str | None
    resume: str | None
    init_from: str | None
    allow_code: bool
    device: Device
    threads: Count | Auto
    compile: bool | Auto
    env: EnvConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig
    # Each of these is validated against the signature of the class that its `_target_` names.
    algo: dict[str, Any]
    network: dict[str, Any]
    logger: dict[str, dict[str, Any]]


def resolve_auto(value: Any, default: Any = None) -> Any:
    return default if value == "auto" else value
