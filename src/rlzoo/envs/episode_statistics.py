"""Computes episode returns and lengths from consecutive rollouts."""

import numpy as np

from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import NO_EPISODES, Array, Episodes


class EpisodeStatistics(Stateful):
    """Tracks the return and the start step of the current episode in each of `num_envs` envs."""

    state_keys = {"returns": "_returns", "start_steps": "_start_steps", "step": "_step"}

    def __init__(self, num_envs: int) -> None:
        self._returns, self._start_steps = np.zeros(num_envs), np.zeros(num_envs, np.int64)
        self._step = 0

    def add_rollout(self, reward: Array, terminated: Array, truncated: Array) -> Episodes:
        """Add a rollout of shape [T, N]. Return the episodes that end in it, by time, then env."""
        reward_sums = reward.cumsum(0, dtype=np.float64)
        done, episodes = terminated | truncated, NO_EPISODES
        t, env_indices = np.divmod(done.ravel().nonzero()[0], done.shape[1])
        if len(t):
            end_steps = self._step + t + 1
            episodes = self._finish_episodes(env_indices, end_steps, reward_sums[t, env_indices])
        self._returns += reward_sums[-1]
        self._step += len(reward)
        return episodes

    def clear(self) -> None:
        """Discard the current episodes."""
        self._returns.fill(0)
        self._start_steps.fill(self._step)

    def _finish_episodes(self, env_indices: Array, end_steps: Array, end_sums: Array) -> Episodes:
        """`end_sums` is the cumulative reward, within the rollout, at the end of each episode."""
        order = env_indices.argsort(kind="stable")
        env_indices, end_steps, end_sums = env_indices[order], end_steps[order], end_sums[order]
        start_steps, start_sums = self._start_steps[env_indices], -self._returns[env_indices]
        # Sorted by env, each episode but an env's first starts where the previous one ends.
        prev = (env_indices[1:] == env_indices[:-1]).nonzero()[0]
        start_steps[prev + 1], start_sums[prev + 1] = end_steps[prev], end_sums[prev]
        # For a repeated index, NumPy keeps the last value.
        self._start_steps[env_indices], self._returns[env_indices] = end_steps, -end_sums
        episodes = np.empty((len(order), 2))
        episodes[order, 0], episodes[order, 1] = end_sums - start_sums, end_steps - start_steps
        return episodes
