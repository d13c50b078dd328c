"""Builds a validated `EnvFactory` from an env id or a function that creates an env."""

import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from rlzoo.core import EnvFactory
from rlzoo.envs import atari
from rlzoo.envs.class_patches import get_class_attributes
from rlzoo.envs.coexistence import EnvValidation
from rlzoo.envs.definition_fingerprint import compute_definition_digest
from rlzoo.envs.instances import IndexedInstances, ManagedInstance, SingleInstance
from rlzoo.envs.interface import describe_interface
from rlzoo.envs.lookup import EnvCreator, Wrapper, WrapperConfig, find_env, resolve_wrapper
from rlzoo.envs.obs_scaling import replace_obs_scaling
from rlzoo.envs.references import has_user_code
from rlzoo.envs.shared_counters import find_shared_counters
from rlzoo.envs.wrappers import Env, RawReturn, find_renderer, find_wrappers, get_wrapper_stack
from rlzoo.errors import InputError
from rlzoo.imports import build_missing_extra_error

CLASSIC_CONTROL = "gymnasium.envs.classic_control"
# Gymnasium's entry points that have a tensor env, with its class in `tensor.classic_control`.
TENSOR_ENV_NAMES = {
    f"{CLASSIC_CONTROL}.acrobot:AcrobotEnv": "Acrobot",
    f"{CLASSIC_CONTROL}.cartpole:CartPoleEnv": "CartPole",
    f"{CLASSIC_CONTROL}.continuous_mountain_car:Continuous_MountainCarEnv": "MountainCarContinuous",
    f"{CLASSIC_CONTROL}.mountain_car:MountainCarEnv": "MountainCar",
    f"{CLASSIC_CONTROL}.pendulum:PendulumEnv": "Pendulum",
}


def build_env_factory(
    name: str,
    factory: Callable[..., Env] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[WrapperConfig] = (),
    max_episode_steps: int | None = None,
    num_envs: int = 1,
    workers: int = 1,
    native: bool = True,
    masks: bool = True,
    clip_reward: bool | None = None,
    index_kwarg: str | None = None,
    resume: Literal["auto", "replay", "reset"] = "auto",
    rescale_obs: bool = True,
    episodic_life: bool = False,
    first_index: int = 0,
) -> EnvFactory:
    """Create and validate the env. Raise InputError if it cannot be trained on.

    Args:
        name: an env id, or only a label if `factory` is given.
        factory: returns a new env, given `kwargs`.
        first_index: the lowest value of `index_kwarg`.

    The other keyword arguments are the config keys under `env`.
    """
    creator, kwargs, atari_options = factory or find_env(name), dict(kwargs or {}), None
    entry_point = str(creator.entry_point) if isinstance(creator, EnvSpec) else ""
    if isinstance(creator, EnvSpec) and entry_point == atari.ENTRY_POINT:
        atari_options = atari.build_atari_options(
            creator.kwargs, kwargs, max_episode_steps, episodic_life
        )
        creator, kwargs, max_episode_steps = atari.AtariGame, atari_options, None
    wrapper_functions = list(map(resolve_wrapper, wrappers))
    make: Callable[..., Env]
    make = functools.partial(_make_env, creator, kwargs, wrapper_functions, max_episode_steps)
    if index_kwarg in kwargs:
        raise InputError(f"env.index_kwarg sets {index_kwarg}. Remove env.kwargs.{index_kwarg}.")
    if index_kwarg is not None:
        make = IndexedInstances(make, index_kwarg, range(first_index, sys.maxsize))
    make_first = functools.partial(_make_first_instance, name, make, entry_point)
    validation = EnvValidation(name, make_first, make, masks)
    env, spaces, conflict = validation.env, validation.spaces, validation.conflict
    if conflict and hasattr(env.unwrapped, "describe_data"):
        raise InputError(
            f"{name} reads a dataset, so evaluation needs its own instance, but {conflict.reason}. "
            "Make its instances independent."
        )

    time_limits = [wrapper._max_episode_steps for wrapper in find_wrappers(env, TimeLimit)]
    if atari_options is not None:
        time_limits.append(kwargs["max_num_frames_per_episode"] // kwargs["frameskip"])
    can_be_native, tensor_env = workers == 1 and not wrappers, None
    if isinstance(creator, EnvSpec) and native and can_be_native:
        is_modified = kwargs or creator.kwargs or creator.additional_wrappers
        tensor_env = None if is_modified else TENSOR_ENV_NAMES.get(entry_point)
    unwrapped: Any = env.unwrapped
    outermost = next(
        x for x in get_wrapper_stack(env) if not isinstance(x, TimeLimit | ManagedInstance)
    )
    is_stacked = isinstance(outermost, FrameStackObservation | atari.AtariGame)
    reseed_after = EnvFactory.reseed_after if atari_options is None else atari.RESEED_AFTER
    return EnvFactory(
        name,
        SingleInstance(make, conflict) if conflict else make,
        spaces if rescale_obs else replace_obs_scaling(spaces, None),
        num_envs,
        workers,
        max_episode_steps=min(time_limits, default=None),
        nondeterministic=isinstance(creator, EnvSpec) and creator.nondeterministic,
        # Evaluation reseeds a single instance, so each training episode must do so too.
        reseed_after=0 if conflict else reseed_after,
        has_random_model=validation.has_random_model,
        can_render=find_renderer(env) is not None,
        masks=masks and spaces.actions.num_choices > 0,
        class_attributes=get_class_attributes(env),
        shared_counters=find_shared_counters(env) if has_user_code(env) else (),
        output_files=validation.output_files,
        data=unwrapped.describe_data() if hasattr(unwrapped, "describe_data") else None,
        definition_digest=compute_definition_digest([creator, *map(type, get_wrapper_stack(env))]),
        resume=resume,
        episodic_life=episodic_life and atari_options is not None,
        interface=describe_interface(env),
        native=native,
        tensor_env=tensor_env,
        atari_options=atari_options if can_be_native else None,
        frame_stack=spaces.observations.shape[0]
        if is_stacked and spaces.observations.is_plain_array
        else 1,
        clip_reward=atari_options is not None if clip_reward is None else clip_reward,
    )


def _make_first_instance(name: str, make: Callable[[], Env], entry_point: str) -> Env:
    """Return `make()`, reporting a missing package or an invalid argument as an InputError."""
    try:
        return make()
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        for extra in ("box2d", "mujoco"):
            if entry_point.startswith(f"gymnasium.envs.{extra}"):
                raise build_missing_extra_error(name, extra) from error
        raise InputError(f"{name} needs a package that is not installed: {error}") from error
    except TypeError as error:
        if "argument" not in str(error):
            raise
        message = f"Cannot build {name}: {str(error).partition(' was raised from')[0]}."
        raise InputError(
            f"{message} Check env.kwargs, env.wrappers and env.index_kwarg."
        ) from error


def _make_env(
    creator: EnvCreator,
    kwargs: dict[str, Any],
    wrappers: list[Wrapper],
    max_steps: int | None,
    /,
    **extra_kwargs: Any,
) -> Env:
    kwargs = kwargs | extra_kwargs
    if isinstance(creator, EnvSpec):
        # A batch env always resets before it steps, so the OrderEnforcing wrapper is only overhead.
        spec = dataclasses.replace(creator, order_enforce=False)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            env = gym.make(spec, max_steps, disable_env_checker=True, **kwargs)
    else:
        env = creator(**kwargs)
        if not isinstance(env, gym.Env):
            raise InputError(f"The env must be a gymnasium.Env, not a {type(env).__name__}.")
        if max_steps is not None:
            for time_limit in find_wrappers(env, TimeLimit):
                time_limit._max_episode_steps = max_steps
            env = TimeLimit(env, max_steps)
    if wrappers:
        env = RawReturn(env)
    for wrapper in wrappers:
        env = wrapper(env)
    return env
