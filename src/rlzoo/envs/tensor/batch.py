"""Adds time limits and automatic resets to an env's tensor dynamics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import Array, Batch


class Dynamics:
    """An env as pure functions of a batch of states, shape [N, state_size]."""

    # The bounds of the uniform distribution of initial states.
    initial_low: tuple[float, ...]
    initial_high: tuple[float, ...]
    # For the comparison with Gymnasium: the bounds of random states, and states from which one
    # step ends just on either side of a limit.
    state_low: tuple[float, ...]
    state_high: tuple[float, ...]
    edge_states: tuple[tuple[float, ...], ...] = ()

    def __init__(self, device: torch.device) -> None:
        """Create any constant tensors on `device`."""

    def observe(self, state: Tensor) -> Tensor:
        """Return the observations, shape [N, obs_size]."""
        return state

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next state, [N, state_size], the reward, [N], and terminated, [N]."""
        raise NotImplementedError


class TensorBatchEnv(Stateful):
    """A traceable `BatchEnv` with one instance per seed, truncated after `max_steps`."""

    state_keys = {"state": "state", "elapsed_steps": "_elapsed_steps", "rng": "_rng"}
    transient = ("_dynamics", "_low", "_range")
    traceable = True

    def __init__(
        self, dynamics: Dynamics, max_steps: int | None, seeds: Sequence[int], device: torch.device
    ) -> None:
        self.device, self._dynamics = device, dynamics
        self._max_steps = max_steps or torch.iinfo(torch.int64).max
        self._rng = np.random.default_rng(seeds)
        self._low = np.array([dynamics.initial_low] * len(seeds), np.float32)
        self._range = np.array(dynamics.initial_high, np.float32) - self._low
        self.state = torch.tensor(self.sample_noise(1)[0], device=device)
        self._elapsed_steps = torch.zeros(len(seeds), dtype=torch.int64, device=device)

    def sample_noise(self, num_steps: int) -> Array:
        """Return the initial state to use if an episode ends, shape [num_steps, N, state_size]."""
        return self._low + self._range * self._rng.random((num_steps, *self._low.shape), np.float32)

    def observe(self) -> Tensor:
        return self._dynamics.observe(self.state.clone())

    def step(self, actions: Tensor, noise: Tensor | None = None) -> Batch[Tensor]:
        """Step all instances. A compiled function must pass `noise`, one row of `sample_noise`."""
        if noise is None:
            noise = torch.as_tensor(self.sample_noise(1)[0], device=self.device)
        next_state, reward, terminated = self._dynamics.step(self.state, actions)
        elapsed_steps = self._elapsed_steps + 1
        truncated = elapsed_steps >= self._max_steps
        done = terminated | truncated
        self.state.copy_(torch.where(done.unsqueeze(-1), noise, next_state))
        self._elapsed_steps.copy_(torch.where(done, 0, elapsed_steps))
        next_obs = self._dynamics.observe(next_state)
        return Batch(next_obs=next_obs, reward=reward, terminated=terminated, truncated=truncated)

    def restart(self) -> None:
        self.state.copy_(torch.as_tensor(self.sample_noise(1)[0]))
        self._elapsed_steps.zero_()

    def close(self) -> None:
        """There are no resources to release."""
