"""Experience replay with n-step returns."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlzoo.buffers.frames import FrameBuffer
from rlzoo.buffers.storage import FLAG_FIELD, allocate_batch, get_transition_fields
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import Array, Batch, EnvFactory
from rlzoo.functional.returns import compute_n_step_return

# A sample derives its reward, next_obs and discount from these, and gathers every other field.
N_STEP_FIELDS = ("reward", "next_obs", "terminated", "truncated", "is_newest")


class ReplayBuffer(Stateful):
    """A ring buffer of the latest transitions, sampled uniformly.

    It is filled in time order, one transition from each env in turn, so the successor of the
    transition at index i is at index i + num_envs.
    """

    state_keys = {
        "cursor": "cursor",
        "size": "size",
        "num_written": "num_written",
        "frames": "_frames",
    }

    def __init__(
        self, env: EnvFactory, capacity: int, n_step: int, gamma: float, device: torch.device
    ) -> None:
        self.num_envs = num_envs = env.num_envs
        self.capacity = -(-capacity // num_envs) * num_envs
        self.cursor = self.size = 0
        self.num_written = 0  # the number of indices that have ever been written
        self._gamma = torch.tensor(gamma, device=device)
        self._offsets = (
            None if n_step == 1 else torch.arange(n_step, device=device)[:, None] * num_envs
        )
        self._uniform_weights = np.ones(0, np.float32)

        fields, self._frames = get_transition_fields(env.spaces) | {"is_newest": FLAG_FIELD}, None
        if env.spaces.observations.image_parts:  # then observations are stored as frame ids
            self._frames = FrameBuffer(env, self.capacity, device)
            fields["obs"] = fields["next_obs"] = (env.frame_stack,), torch.int64
        self._data = allocate_batch(fields, (self.capacity,), device, "algo.buffer_size")
        # NumPy copies a few rows in a tenth of the time that torch takes.
        self._is_on_host = device.type == "cpu"
        self._to_numpy = functools.lru_cache(len(fields))(Tensor.numpy)  # rollouts reuse tensors
        self._views: Batch[Any] = self._data.map(Tensor.numpy) if self._is_on_host else self._data

    def add_rollout(self, rollout: Batch[Tensor]) -> None:
        """Store transitions of shape [T, N, ...], overwriting the oldest."""
        if self._frames is not None:
            rollout = self._frames.add_rollout(rollout)
        total, start = rollout["reward"].numel(), self.cursor
        count = min(total, self.capacity)
        until_wrap = min(count, self.capacity - start)
        for name, field in rollout.items():
            view = self._views[name]
            rows = self._to_numpy(field) if self._is_on_host else field
            rows = rows.reshape(total, *view.shape[1:])
            view[start : start + until_wrap] = rows[total - count : total - count + until_wrap]
            if until_wrap < count:
                view[: count - until_wrap] = rows[total - count + until_wrap :]
        self.cursor = (start + count) % self.capacity
        self.num_written = min(self.num_written + count, self.capacity)
        self.size = min(self.size + count, self.capacity)
        if self._frames is not None:
            self.size = min(self.size, self._frames.num_intact_steps * self.num_envs)
        if self._offsets is not None:  # n-step sums stop at the newest transitions
            self._views["is_newest"][self._get_step_before(start)] = False
            self._views["is_newest"][self._get_step_before(self.cursor)] = True

    def set_gamma(self, gamma: float) -> None:
        self._gamma.fill_(gamma)

    def truncate_episodes(self) -> None:
        """Mark the newest transitions as truncated, so that the next ones start new episodes."""
        self._data.truncated[self._get_step_before(self.cursor)] = self.size > 0
        if self._frames is not None:
            self._frames.truncate_episodes()

    def sample_indices(
        self, rng: np.random.Generator, shape: tuple[int, ...], progress: float
    ) -> tuple[Array, Array]:
        """Return indices of stored transitions and their importance weights, both of `shape`."""
        if self._uniform_weights.shape != shape:
            self._uniform_weights = np.ones(shape, np.float32)
        indices = rng.integers(self.size, size=shape)
        if self._frames is not None:  # the valid transitions need not start at index 0
            indices = (self.cursor - 1 - indices) % self.capacity
        return indices, self._uniform_weights

    def update_priorities(self, indices: Array, td_errors: Tensor) -> None:
        """Uniform replay has no priorities."""

    def __getitem__(self, indices: Tensor) -> Batch[Tensor]:
        """Return the transitions at `indices`, shape [B].

        `reward` is the discounted sum over up to n steps, `next_obs` follows the last of them, and
        `discount` is gamma to their number, or 0 after termination. The TD target is therefore
        `reward + discount * value(next_obs)`.
        """
        data, last, discount = self._data, indices, self._gamma
        if self._offsets is None:
            reward = data.reward.index_select(0, indices)
        else:
            window = (indices + self._offsets) % self.capacity
            is_last = data.terminated[window] | data.truncated[window] | data.is_newest[window]
            reward, steps = compute_n_step_return(data.reward[window], is_last, self._gamma)
            last, discount = window.gather(0, steps.long()[None] - 1)[0], self._gamma**steps
        batch = Batch(
            {k: x.index_select(0, indices) for k, x in data.items() if k not in N_STEP_FIELDS}
        )
        batch.update(reward=reward, next_obs=data.next_obs.index_select(0, last))
        if self._frames is not None:
            batch.update(obs=self._frames[batch.obs], next_obs=self._frames[batch.next_obs])
        return Batch(batch, discount=discount * (~data.terminated.index_select(0, last)).float())

    def save_state(self) -> dict[str, Any]:
        fields = {f"fields/{name}": x[: self.num_written] for name, x in self._data.items()}
        return super().save_state() | fields

    def load_state(self, state: Mapping[str, Any]) -> None:
        super().load_state(state)
        for name, field in self._data.items():
            field[: self.num_written] = torch.as_tensor(state[f"fields/{name}"])

    def _get_step_before(self, index: int) -> slice:
        return slice((index or self.capacity) - self.num_envs, index or self.capacity)
