"""Reads the transition model of an env, and checks whether it describes the env completely."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from rlzoo.core import Array, EnvFactory
from rlzoo.envs.class_patches import find_patched_function
from rlzoo.envs.finite.mdp import ModelEnv
from rlzoo.envs.finite.model import Model, parse_table
from rlzoo.envs.instances import ManagedInstance
from rlzoo.envs.wrappers import Env, RawReturn, get_wrapper_stack
from rlzoo.errors import InputError
from rlzoo.spaces import DiscreteActions

# Wrappers that change neither transitions nor rewards.
PASSIVE_WRAPPERS = TimeLimit, OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, RawReturn
# Packages whose envs only sample `P` in `step`. A subclass defined elsewhere may do anything.
MODEL_ENV_PACKAGES = ("gymnasium.envs.toy_text.", "rlzoo.envs.finite.")
TRANSITION_PARTS = "action", "observation", "reward", "termination"
NUM_WRAPPER_CHECK_STEPS = 2000
NUM_START_SAMPLES = 1000  # resets, to estimate a start distribution that the env does not expose


def read_model(env: Env, factory: EnvFactory) -> Model:
    """Return the model of `env`. Raise InputError if it has none, or a malformed one."""
    base_env: Any = env.unwrapped
    name, space, actions = factory.name, env.observation_space, factory.spaces.actions
    remedy = "Use a model-free method, such as algo=q_learning."
    if not isinstance(base_env, ModelEnv) and not hasattr(base_env, "P"):
        expected = "env.unwrapped.P, set in __init__"
        raise InputError(f"{name} has no model to plan on ({expected}). {remedy}")
    is_unchanged = (space, env.action_space) == (base_env.observation_space, base_env.action_space)
    if not (is_unchanged and isinstance(space, gym.spaces.Discrete)):
        expected = "Discrete observations that no wrapper changes"
        raise InputError(f"A model requires {expected}, but {name} has {space}. {remedy}")
    if isinstance(base_env, ModelEnv):
        return base_env.model
    assert isinstance(actions, DiscreteActions)
    states = range(int(space.start), int(space.start + space.n))
    try:
        model = parse_table(base_env.P, states, actions, _get_start_probs(base_env, states))
    except ValueError as error:
        raise InputError(f"The model of {name} (env.unwrapped.P) is malformed: {error}.") from error
    if factory.spaces.observations.mask_size and callable(getattr(base_env, "action_mask", None)):
        mask = model.action_mask & np.array([base_env.action_mask(state) for state in states], bool)
        model = model._replace(action_mask=np.where(mask.any(1)[:, None], mask, model.action_mask))
    return model


def find_unmodeled_dynamics(env: Env) -> str | None:
    """Return the name of a wrapper or option that may be missing from the model."""
    for wrapper in get_wrapper_stack(env)[:-1]:
        if type(wrapper) not in (*PASSIVE_WRAPPERS, ManagedInstance):
            return f"the wrapper {type(wrapper).__name__}"
    return find_unmodeled_option(env)


def find_unmodeled_option(env: Env) -> str | None:
    """Return the name of an option or a patch that makes the unwrapped env depart from `P`."""
    is_model_env = type(env.unwrapped).__module__.startswith(MODEL_ENV_PACKAGES)
    if is_model_env and (name := find_patched_function(env, ("__init__", "render", "close"))):
        return f"the patched function {name}"
    return "fickle_passenger" if getattr(env.unwrapped, "fickle_passenger", False) else None


def find_wrapper_effect(env: Env, plan: Array, action_mask: Array) -> str | None:
    """Return the part of a transition that the wrappers of `env` change, if a rollout shows one.

    The rollout mixes the action indices `plan` [num_states] with random ones from `action_mask`,
    so that it reaches the goal and the states around its path.
    """
    if not find_unmodeled_dynamics(env):
        return None
    base_env: Any = env.unwrapped
    base_step, rng = base_env.step, np.random.default_rng(0)
    base_transitions: list[tuple[Any, ...]] = []

    def record_step(action: Any) -> Any:
        result = base_step(action)
        base_transitions.append((action, *result[:3]))
        return result

    base_env.step = record_step
    try:
        obs, _ = env.reset(seed=0)
        for _ in range(NUM_WRAPPER_CHECK_STEPS):
            state = obs - base_env.observation_space.start
            is_random = rng.random() < 0.2
            index = rng.choice(action_mask[state].nonzero()[0]) if is_random else plan[state]
            action = int(index + base_env.action_space.start)
            base_transitions.clear()
            obs, reward, terminated, truncated, _ = env.step(action)
            if len(base_transitions) != 1:
                return "the number of steps"
            transition: tuple[Any, ...] = action, obs, reward, terminated
            for name, outer, inner in zip(
                TRANSITION_PARTS, transition, *base_transitions, strict=True
            ):
                if not np.allclose(outer, inner):
                    return f"the {name}"
            if terminated or truncated:
                obs, _ = env.reset()
    finally:
        del base_env.step
    return None


def is_model_complete(env: Env) -> bool:
    """Return whether sampling the model is known to be equivalent to stepping `env`."""
    is_model_env = type(env.unwrapped).__module__.startswith(MODEL_ENV_PACKAGES)
    return is_model_env and not find_unmodeled_dynamics(env)


def _get_start_probs(env: Any, states: range) -> Array:
    if getattr(env, "initial_state_distrib", None) is not None:
        return np.asarray(env.initial_state_distrib, float)
    starts = [env.reset(seed=None if n else 0)[0] - states.start for n in range(NUM_START_SAMPLES)]
    return np.bincount(starts, minlength=len(states)) / NUM_START_SAMPLES
