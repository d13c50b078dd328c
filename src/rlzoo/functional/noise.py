"""Exploration noise that is correlated in time."""

import math

import torch
from torch import Tensor

from rlzoo.checkpoint.stateful import Stateful


class OrnsteinUhlenbeck(Stateful):
    """x <- (1 - theta) x + c z for each env, where c makes the stationary variance of x 1."""

    state_keys = {"state": "_state"}

    def __init__(self, theta: float) -> None:
        self._decay = 1 - theta
        self._noise_scale = math.sqrt(1 - self._decay**2)

    def allocate_state(self, shape: tuple[int, ...], device: torch.device | None) -> None:
        """Set x to zeros of `shape`, [num_envs, action_size]."""
        self._state = torch.zeros(shape, device=device)

    def step(self, white_noise: Tensor) -> Tensor:
        """Advance with standard normal `white_noise`, [num_envs, action_size], and return x."""
        return self._state.mul_(self._decay).add_(self._noise_scale * white_noise).clone()

    def reset(self, done: Tensor | None = None) -> None:
        """Set x to zero where `done`, shape [num_envs], is true, or by default everywhere."""
        self._state.mul_(0 if done is None else (~done).float().unsqueeze(-1))
