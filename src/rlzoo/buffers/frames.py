"""Image storage for a replay buffer, in which each frame is stored once."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlzoo.buffers.storage import allocate_batch
from rlzoo.checkpoint.serialization import PrefixedState
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import Array, Batch, EnvFactory

RESERVE_FRACTION, MAX_RESERVE_BYTES = 1 / 16, 2**27
CHUNK_BYTES = 2**27


class FrameBuffer(Stateful):
    """A ring buffer of frames. The id of a frame is the number of frames added before it.

    A step adds one frame, and the start of an episode adds a full stack from a reserve. If episodes
    are too short for the reserve, the oldest transitions lose their frames early, and
    `num_intact_steps` tells the replay buffer to drop them.
    """

    state_keys = {"stack_ids": "_stack_ids", "is_episode_start": "_is_episode_start"}

    def __init__(self, env: EnvFactory, capacity: int, device: torch.device) -> None:
        self._obs_shape, self._stack_size = env.spaces.observations.shape, env.frame_stack
        frame_size = math.prod(self._obs_shape) // self._stack_size
        dtype = getattr(torch, env.spaces.observations.dtype)
        max_reserve = MAX_RESERVE_BYTES // (frame_size * dtype.itemsize)
        size = capacity + min(int(capacity * RESERVE_FRACTION), max_reserve)
        size += env.num_envs * (self._stack_size + 1) ** 2
        fields = {"frames": ((frame_size,), dtype)}
        self._frames = allocate_batch(fields, (size,), device, "algo.buffer_size").frames
        self._next_id = 0
        self._stack_ids = np.zeros((env.num_envs, self._stack_size), np.int64)  # of each env's obs
        self._is_episode_start = np.ones(env.num_envs, bool)
        self._oldest_ids: deque[int] = deque(maxlen=capacity // env.num_envs)  # used by each step

    @property
    def num_intact_steps(self) -> int:
        return len(self._oldest_ids)

    def add_rollout(self, rollout: Batch[Tensor]) -> Batch[Tensor]:
        """Store the new frames. Return `rollout` with frame ids, [T, N, stack], as observations."""
        done = (rollout.terminated | rollout.truncated).cpu().numpy()
        shape = *done.shape, self._stack_size
        stacks = rollout.obs.reshape(*shape, -1), rollout.next_obs.reshape(*shape, -1)
        ids = np.empty((2, *shape), np.int64)
        for t, (obs, next_obs) in enumerate(zip(*stacks, strict=True)):
            for env_index in self._is_episode_start.nonzero()[0]:
                self._stack_ids[env_index] = self._append_frames(obs[env_index])
            ids[0, t], ids[1, t, :, :-1] = self._stack_ids, self._stack_ids[:, 1:]
            ids[1, t, :, -1] = self._append_frames(next_obs[:, -1])
            self._oldest_ids.append(int(self._stack_ids.min()))
            self._stack_ids[:], self._is_episode_start[:] = ids[1, t], done[t]
        while self._oldest_ids[0] < self._next_id - len(self._frames):
            self._oldest_ids.popleft()
        obs_ids, next_obs_ids = torch.as_tensor(ids, device=self._frames.device)
        return Batch(rollout, obs=obs_ids, next_obs=next_obs_ids)

    def __getitem__(self, ids: Tensor) -> Tensor:
        """Return the observations for frame `ids` of shape [B, stack]."""
        frames = self._frames.index_select(0, ids.flatten() % len(self._frames))
        return frames.view(len(ids), *self._obs_shape)

    def truncate_episodes(self) -> None:
        self._is_episode_start[:] = True

    def save_state(self) -> dict[str, Any]:
        """Frames are saved in chunks, keyed by first id, so that loading needs no second copy."""
        size, chunk_size = len(self._frames), max(1, CHUNK_BYTES // self._frames[0].nbytes)
        state = super().save_state() | {"oldest_ids": np.array(self._oldest_ids, np.int64)}
        first_id = max(self._next_id - size, 0)
        while first_id < self._next_id:
            chunk = self._frames[first_id % size :][: min(chunk_size, self._next_id - first_id)]
            state[f"chunks/{first_id}"] = chunk
            first_id += len(chunk)
        return state

    def load_state(self, state: Mapping[str, Any]) -> None:
        super().load_state(state)
        first_ids = sorted(map(int, PrefixedState(state, "chunks/")))
        self._next_id = min(first_ids, default=0)
        for first_id in first_ids:
            self._append_frames(
                torch.as_tensor(state[f"chunks/{first_id}"]).to(self._frames.device)
            )
        self._oldest_ids.extend(state["oldest_ids"].tolist())

    def _append_frames(self, frames: Tensor) -> Array:
        """Store `frames` and return their ids."""
        ids = np.arange(self._next_id, self._next_id + len(frames))
        self._frames[torch.as_tensor(ids % len(self._frames), device=self._frames.device)] = frames
        self._next_id += len(frames)
        return ids
