"""Steps instances of a Gymnasium env sequentially, in this process."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlzoo.core import Array, Batch, EnvFactory
from rlzoo.envs.masks import read_action_mask
from rlzoo.envs.wrappers import Env
from rlzoo.errors import EnvOutputError
from rlzoo.spaces.observations import MASK_KEY


class HostBatchEnv:
    """The base class of every `BatchEnv` that steps outside the graph and returns NumPy arrays."""

    device = None
    traceable = False
    _obs: Array

    def observe(self) -> Array:
        return self._obs


class SyncEnvBase(HostBatchEnv):
    """Steps instances, validates their outputs, and packs them into preallocated arrays.

    Subclasses create, reset and restore the instances. Each observation is copied immediately,
    because an env may reuse its array.
    """

    def __init__(self, factory: EnvFactory, obs_dtype: str) -> None:
        space = factory.spaces.observations
        self.factory, self._obs_space, self._obs_dtype = factory, space, obs_dtype
        # An array of this shape, or an int in this range, needs no packing.
        self._plain_shape = space.shape if space.is_plain_array else None
        self._plain_range, self._is_uint8 = space.plain_range, space.dtype == "uint8"
        self._unpack_actions = factory.spaces.actions.unpack

    def _set_instances(self, envs: list[Env]) -> None:
        """Make `envs` the instances to step, and allocate arrays with one row for each."""
        self._envs, size, self._has_done_flags = envs, len(envs), True
        self._obs = np.empty((size, *self._obs_space.shape), self._obs_dtype)
        self._batch = Batch(next_obs=np.empty_like(self._obs), reward=np.empty(size, np.float32))
        self._batch.update(terminated=np.empty(size, bool), truncated=np.empty(size, bool))

    def _step_instances(self, actions: Array) -> Iterator[tuple[int, float, bool]]:
        """Step each instance and fill its row of `_batch`, then yield (index, reward, done).

        The yielded reward is not rounded to float32. No instance is reset.
        """
        next_obs, rewards, terminations, truncations = self._batch.values()
        envs, shape, int_range = self._envs, self._plain_shape, self._plain_range
        if self._has_done_flags:  # clearing them on every step is measurably slower
            terminations[:] = truncations[:] = self._has_done_flags = False
        for index, action in enumerate(self._unpack_actions(actions)):
            result = envs[index].step(action)
            try:
                obs, reward, terminated, truncated, info = result
                rewards[index] = reward = float(reward)
                if done := terminated or truncated:
                    terminations[index], truncations[index] = terminated, truncated
                    self._has_done_flags = True
            except (ValueError, TypeError):
                raise self._build_error(index, describe_invalid_step(result)) from None
            is_array = type(obs) is np.ndarray and (not self._is_uint8 or obs.dtype.char == "B")
            is_packed = obs.shape == shape if is_array else type(obs) is int and obs in int_range
            is_packed = is_packed and not (info and MASK_KEY in info)
            next_obs[index] = obs if is_packed else self._pack_obs(index, obs, info, done)
            yield index, reward, done

    def _pack_obs(self, index: int, obs: Any, info: dict[str, Any], done: bool = False) -> Array:
        try:
            mask = read_action_mask(self._envs[index], self.factory, obs, info, done)
            return self._obs_space.pack(obs, mask, self._obs_dtype)
        except ValueError as error:
            raise self._build_error(index, str(error)) from error

    def _build_error(self, index: int, problem: str) -> EnvOutputError:
        return EnvOutputError(self.factory.name, problem)


def describe_invalid_step(result: Any) -> str:
    """Return why `result`, the return value of `env.step`, cannot be unpacked into scalars."""
    if not isinstance(result, tuple | list) or len(result) != 5:
        return "step did not return (obs, reward, terminated, truncated, info)"
    for index, name in enumerate(("reward", "terminated flag", "truncated flag"), start=1):
        if shape := np.shape(result[index]):
            return f"the {name} has shape {shape}, not ()"
    return f"the reward {result[1]!r} is not a number"
