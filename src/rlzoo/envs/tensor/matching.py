"""Checks that a tensor env behaves like the Gymnasium instance that it would replace."""

import contextlib
from typing import Any

import numpy as np
import torch

from rlzoo.core import EnvFactory
from rlzoo.envs.class_patches import find_patched_function
from rlzoo.envs.tensor import classic_control
from rlzoo.envs.tensor.batch import Dynamics
from rlzoo.runtime.torch_defaults import use_torch_defaults
from rlzoo.spaces import DiscreteActions

TRAJECTORY_STEPS = 4
NUM_RANDOM_STATES = 12


@use_torch_defaults()
def matches_tensor_env(factory: EnvFactory) -> bool:
    """Return whether `factory.tensor_env` gives the outputs of an instance from `factory`.

    A patched method is a mismatch, because it may differ only in a state that is not compared.
    """
    dynamics = getattr(classic_control, str(factory.tensor_env))(torch.device("cpu"))
    with contextlib.closing(factory.make()) as env:
        is_library_class = type(env.unwrapped).__module__.startswith("gymnasium.")
        if not is_library_class or find_patched_function(env, ignored=("render", "close")):
            return False
        with contextlib.suppress(Exception):  # an edited env may have another state or space
            return _compare_outputs(dynamics, env.unwrapped, factory)
    return False


def _compare_outputs(dynamics: Dynamics, env: Any, factory: EnvFactory) -> bool:
    """Compare a reset, a short trajectory, and one step from random and from boundary states."""
    rng, space = np.random.default_rng(0), factory.spaces.actions
    env.reset(seed=0)  # draws the same numbers as `rng`
    if not np.allclose(env.state, rng.uniform(dynamics.initial_low, dynamics.initial_high)):
        return False
    shape = NUM_RANDOM_STATES, len(env.state)
    states = [*rng.uniform(dynamics.state_low, dynamics.state_high, shape), *dynamics.edge_states]
    rows = []
    for index, state in enumerate([None] * TRAJECTORY_STEPS + states):
        if state is not None:
            env.reset()
            env.state = np.array(state, np.float32).astype(np.float64)
        is_discrete = isinstance(space, DiscreteActions)
        action = index % space.num_choices if is_discrete else rng.uniform(-3, 3, space.shape)
        rows.append((np.array(env.state, np.float64), action, *env.step(action)[:4]))
    state_batch, actions, *expected = map(np.array, zip(*rows, strict=True))
    next_state, reward, terminated = dynamics.step(*map(torch.from_numpy, (state_batch, actions)))
    actual: Any = dynamics.observe(next_state), reward, terminated, torch.zeros(len(rows))
    pairs = zip(actual, expected, strict=True)
    return all(np.allclose(x.numpy(), y, rtol=1e-5, atol=1e-6) for x, y in pairs)
