"""The types and interfaces that every layer shares. This module does not import torch."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, Literal, Protocol, TypeVar

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from rlzoo.errors import InputError
from rlzoo.spaces import Spaces

Array = NDArray[Any]
ArrayT = TypeVar("ArrayT")  # a NumPy array or a tensor
Mode = Literal["eager", "compiled", "cuda_graph"]
Episodes = Array  # [num_episodes, 2]: the return and the length of each
NO_EPISODES = np.zeros((0, 2))

# Types for hyperparameters. The config is validated against them before a run starts.
Count = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Schedule = Literal["constant", "linear", "cosine"]


def apply_schedule(initial_value: float, schedule: Schedule, progress: float) -> float:
    """Return `initial_value`, held or decayed to 0 as `progress` goes from 0 to 1."""
    if schedule == "cosine":
        return initial_value * (1 + math.cos(math.pi * progress)) / 2
    return initial_value * (1 - progress) if schedule == "linear" else initial_value


def interpolate_linear(start: float, end: float, duration: float, progress: float) -> float:
    """Return a value that goes linearly from `start` to `end` until `progress` is `duration`."""
    return end if progress >= duration else start + (end - start) * progress / duration


class SeedStream(IntEnum):
    """The independent random streams of a run."""

    PARAMETERS = 0
    ALGORITHM = 1
    TRAINING_ENVS = 2
    PERIODIC_EVALUATION = 3
    FINAL_EVALUATION = 4
    GLOBAL = 5


def derive_seeds(seed: int, stream: SeedStream, count: int = 1) -> list[int]:
    """Return `count` seeds that, unlike `seed + i`, no other stream or run shares."""
    return np.random.SeedSequence(seed, spawn_key=(stream,)).generate_state(count).tolist()


class Batch(dict[str, ArrayT]):
    """Named arrays with the same leading axes, also readable as attributes: `batch.obs`.

    The leading axes are [T, N] (time, env) in a rollout, [N] in one env step, and [B] in a sampled
    minibatch. A rollout has at least obs, action, next_obs, reward, terminated and truncated.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> ArrayT:
        if name not in self:
            raise AttributeError(f"the batch has no field {name!r}, only {', '.join(self)}")
        return self[name]

    def map(self, function: Callable[[ArrayT], Any]) -> "Batch[Any]":
        """Return a batch with `function` applied to each field."""
        return Batch({name: function(field) for name, field in self.items()})


class BatchEnv(Protocol[ArrayT]):
    """N instances of an env that step together. An instance resets when its episode ends."""

    device: Any  # of its arrays: None for NumPy arrays, else a torch device
    # Whether `observe` and `step` are pure tensor code, which compiles into the rollout. `step`
    # then takes, as a second argument, one row of its `sample_noise(num_steps)`.
    traceable: bool

    def observe(self) -> ArrayT:
        """Return the packed observations to act on, shape [N, ...], valid until the next step."""

    def step(self, actions: ArrayT) -> Batch[ArrayT]:
        """Return next_obs, reward, terminated and truncated, valid until the next step.

        `next_obs` is the true successor, also where the episode ended.
        """

    def restart(self) -> None:
        """Abandon the current episodes and start new ones."""

    def save_state(self) -> dict[str, Any]: ...

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Raise EnvRestoreError if the current episodes cannot be restored."""

    def close(self) -> None: ...


class EnvData(Struct, frozen=True):
    """What an env that reads a dataset returns from its optional `describe_data()` hook.

    Such an env also has `enter_evaluation_mode() -> int`, which switches it to one deterministic
    evaluation episode and returns the length of that episode.
    """

    name: str
    hash: str  # of the content; the config stores it as `data_hash`
    summary: str  # printed when a run starts
    commands: tuple[str, ...] = ()  # further `rlzoo` commands for a finished run


@dataclass(frozen=True)
class EnvFactory:
    """A validated env: how to build one instance, and how to step a batch of them."""

    name: str
    make: Callable[..., Any]  # its keyword arguments are added to `env.kwargs`
    spaces: Spaces
    num_envs: int = 1
    workers: int = 1
    max_episode_steps: int | None = None
    nondeterministic: bool = False  # as registered with Gymnasium
    has_random_model: bool = False  # whether each instance is built with different transitions
    data: EnvData | None = None
    definition_digest: str | None = None  # of the code, if the env or a wrapper is the user's
    masks: bool = True  # whether the env's action masks apply
    class_attributes: tuple[Any, ...] = ()  # (class, values) pairs that worker processes set
    shared_counters: tuple[Any, ...] = ()  # (class or module, name) pairs that evaluation restores
    output_files: frozenset[str] = frozenset()  # the real paths that the env only writes
    can_render: bool = False  # in rgb_array mode
    reseed_after: int = 500  # steps, at the next reset; a resume replays the steps since then
    resume: Literal["auto", "replay", "reset"] = "auto"  # how a resume restores the instances
    native: bool = True  # whether training may use a faster implementation of the env
    tensor_env: str | None = None  # the name of the tensor env that training uses
    atari_options: Mapping[str, Any] | None = None  # for the vector env that training uses
    episodic_life: bool = False  # whether steps report `life_lost`, a termination for the learner
    interface: Mapping[str, Any] | None = None  # its spaces and wrappers, as text
    frame_stack: int = 1  # frames along the first axis of an image, which shift by one each step
    clip_reward: bool = False  # whether the agent learns from rewards clipped to [-1, 1]


class TorsoSpec(Struct, frozen=True):
    """A torso, built as `build(input_shape, **options)`. Checkpoints store `name`."""

    name: str
    build: Any
    options: dict[str, Any]


class PolicySpec(Struct, frozen=True):
    """Rebuilds a policy as `cls(spaces, torso, **options)`, or with its arrays for `torso`."""

    cls: Any
    spaces: Spaces
    options: dict[str, Any]
    torso: TorsoSpec | None = None


class Policy(Protocol):
    """A trained agent that maps raw observations to actions for `env.step`."""

    spaces: Spaces
    spec: PolicySpec

    def act(self, obs: Any, deterministic: bool = True, *, mask: Any = None) -> Any:
        """Return the action for one observation. `mask` flags the valid discrete actions."""

    def act_batch(
        self, observations: Iterable[Any], deterministic: bool = True, *, masks: Any = None
    ) -> Any:
        """Return an array of actions, or a list if they are Dicts or Tuples."""

    def act_packed(self, obs: Array) -> Array:
        """Return the deterministic actions for `BatchEnv.step`, given `BatchEnv.observe()`."""

    def value(self, obs: Any, *, mask: Any = None) -> float:
        """Return the learned V(s), or Q of the chosen action, in the env's reward units."""

    def state_dict(self) -> dict[str, Array]: ...


@dataclass(frozen=True)
class Task:
    """What an algorithm receives besides its hyperparameters. None means `auto`."""

    env: EnvFactory
    torso: TorsoSpec
    total_steps: int
    seed: int = 0
    device: str | None = None
    threads: int | None = None
    compile: bool | None = None
    load_policy: Callable[[str], Policy] | None = None  # from the directory of another run
    local_rank: int | None = None  # among the concurrent jobs of a sweep on this machine
    initial_policy: Policy | None = None  # from `init_from`


def get_initial_parameters(task: Task, expected: Mapping[str, Any]) -> dict[str, Array]:
    """Return the arrays of `task.initial_policy`, if any, for the names and shapes `expected`."""
    if (policy := task.initial_policy) is None:
        return {}
    arrays, spaces, other = policy.state_dict(), task.env.spaces, policy.spaces
    if (spaces.observations.parts, spaces.actions) != (other.observations.parts, other.actions):
        raise InputError(f"init_from was trained on other spaces than those of {task.env.name}.")
    if expected and not expected.keys() & arrays.keys() - {"epsilon"}:
        raise InputError(
            f"init_from contains a {policy.spec.cls.__name__}, which this algorithm cannot use. "
            "Use a run of the same algorithm family."
        )
    remedy = "Use the same algorithm family, network and normalization."
    for name, array in expected.items():
        if name not in arrays or arrays[name].shape != tuple(array.shape):
            raise InputError(f"init_from has no {name} of shape {tuple(array.shape)}. {remedy}")
    if extra := [x for x in arrays if x not in expected and x.endswith(("weight", "mean"))]:
        raise InputError(f"init_from has the unexpected parameter {extra[0]}. {remedy}")
    return {name: arrays[name] for name in expected}


class RuntimeInfo(Protocol):
    """How an algorithm is executed."""

    mode: Mode
    device: Any
    threads: int
    compile_seconds: float
    eager_functions: list[str]  # those that could not be compiled


class Algorithm(Protocol):
    """What the trainer runs: a `Stateful` dataclass whose fields are its hyperparameters."""

    steps: int  # env transitions so far
    updates: int  # gradient steps or table updates so far
    finished: bool  # True ends the run before `total_steps`
    native: bool  # whether it trains on a faster implementation of the env
    uses_network: bool

    @property
    def policy(self) -> Policy: ...

    @property
    def runtime(self) -> RuntimeInfo: ...

    @staticmethod
    def accepts(spaces: Spaces) -> bool: ...

    def setup(self, task: Task) -> None:
        """Build all components. Raise InputError if the algorithm does not support `task`."""

    def run_iteration(self, progress: float) -> Episodes:
        """Collect and learn once, at `progress = steps / total_steps`. Return ended episodes."""

    def restart_episodes(self) -> None:
        """Abandon the current episodes, as if they were truncated."""

    def get_metrics(self) -> dict[str, float]:
        """Return the metrics of the last iteration, without changing any state."""

    def get_eval_artifacts(self) -> dict[str, float | bytes]:
        """Return expensive metrics, and images as PNG, to log with an evaluation."""

    def close(self) -> None:
        """Release what `setup` acquired, even if it failed."""


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of a nested config with their dotted keys."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
