"""Runs a fixed list of seeded episodes, for evaluation and video."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from rlzoo.core import Array, Batch, EnvFactory
from rlzoo.envs.sync import SyncEnvBase
from rlzoo.envs.wrappers import RawReturn, extend_time_limits, find_wrappers, reset_with_seed
from rlzoo.errors import EnvOutputError, EnvRestoreError


class EpisodicBatchEnv(SyncEnvBase):
    """A `BatchEnv` that runs one episode per seed, on up to `factory.num_envs` instances.

    An instance whose episode ends takes the next unused seed, or is dropped from the batch if there
    is none. `observe()` is therefore empty once all episodes have ended. Observations without
    images are packed as float64, the precision in which classical policies read them.

    Args:
        max_steps: the length at which an episode is truncated, unless the env's limit is higher.

    Attributes:
        returns, lengths: per seed. The returns exclude the reward shaping of `env.wrappers`.
        num_capped: the number of episodes that this class truncated.
    """

    def __init__(self, factory: EnvFactory, seeds: Sequence[int], max_steps: float) -> None:
        space = factory.spaces.observations
        super().__init__(factory, space.dtype if space.image_parts else "float64")
        self.returns, self.lengths, self.num_capped = [0.0] * len(seeds), [0] * len(seeds), 0
        # The env's own limit is enforced too, because a wrapper may suppress `truncated`.
        self._seeds, self._max_steps = seeds, max(max_steps, factory.max_episode_steps or 0)
        # For each instance, the index of its episode in `seeds`, or -1 if it has finished.
        self._episodes = list(range(len(seeds)))[: factory.num_envs]
        self._pending_episodes = iter(range(factory.num_envs, len(seeds)))
        self._envs, first_obs = [], []
        with contextlib.ExitStack() as stack:
            for index in self._episodes:
                self._envs.append(env := stack.enter_context(contextlib.closing(factory.make())))
                if factory.data:
                    extend_time_limits(env, length := env.unwrapped.enter_evaluation_mode())
                    self._max_steps = max(self._max_steps, length)
                first_obs.append(self._start_episode(index))
            self._set_instances(self._envs)
            self._obs[...] = first_obs
            self._check_observations()
            self._exit_stack = stack.pop_all()

    def step(self, actions: Array) -> Batch[Array]:
        batch, episodes, first_obs = self._batch, self._episodes, {}
        for index, reward, done in self._step_instances(actions):
            if not math.isfinite(reward):
                raise self._build_error(index, f"the reward is {reward}")
            episode = episodes[index]
            self.returns[episode] += reward
            self.lengths[episode] += 1
            if not done and self.lengths[episode] == self._max_steps:
                done = batch.truncated[index] = self._has_done_flags = True
                self.num_capped += 1
            if done:
                wrappers = find_wrappers(self._envs[index], RawReturn)
                if wrappers and wrappers[0].raw_return is not None:
                    self.returns[episode] = wrappers[0].raw_return
                # Resetting before the next instance steps fixes the order of global random draws.
                episodes[index] = next(self._pending_episodes, -1)
                if episodes[index] >= 0:
                    first_obs[index] = self._start_episode(index)
        self._obs[...] = batch["next_obs"]
        for index, obs in first_obs.items():
            self._obs[index] = obs
        if -1 in episodes:
            self._drop_finished_instances()
        self._check_observations()
        return batch

    def restart(self) -> None:
        """Start the current episodes again from their seeds."""
        for index in range(len(self._envs)):
            self._obs[index] = self._start_episode(index)

    def save_state(self) -> dict[str, Any]:
        return {}

    def load_state(self, state: Mapping[str, Any]) -> None:
        raise EnvRestoreError(f"{self.factory.name} does not save evaluation episodes")

    def close(self) -> None:
        self._exit_stack.close()

    def _start_episode(self, index: int) -> Array:
        episode = self._episodes[index]
        self.returns[episode], self.lengths[episode] = 0.0, 0
        return self._pack_obs(index, *reset_with_seed(self._envs[index], self._seeds[episode]))

    def _drop_finished_instances(self) -> None:
        active = [index for index, episode in enumerate(self._episodes) if episode >= 0]
        obs, self._episodes = self._obs[active], [self._episodes[index] for index in active]
        self._set_instances([self._envs[index] for index in active])
        self._obs[...] = obs

    def _check_observations(self) -> None:
        if self._obs_space.num_states is None and not self._obs_space.is_finite(self._obs):
            step = max(self.lengths[episode] for episode in self._episodes)
            raise EnvOutputError(self.factory.name, "the observation is NaN or infinite", step)

    def _build_error(self, index: int, problem: str) -> EnvOutputError:
        return EnvOutputError(self.factory.name, problem, self.lengths[self._episodes[index]] + 1)
