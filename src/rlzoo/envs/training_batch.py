"""The batch of Gymnasium instances that training steps in this process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlzoo.core import Array, Batch, EnvFactory
from rlzoo.envs.action_log import ActionLog
from rlzoo.envs.atari_lives import detect_life_loss
from rlzoo.envs.state.batch import LocalRestorableEnv
from rlzoo.envs.state.instances import InstanceState
from rlzoo.envs.sync import SyncEnvBase


class SyncBatchEnv(SyncEnvBase, LocalRestorableEnv):
    """A `BatchEnv` for training, with one instance per seed."""

    def __init__(self, factory: EnvFactory, seeds: Sequence[int]) -> None:
        super().__init__(factory, factory.spaces.observations.dtype)
        self._action_dtype = factory.spaces.actions.packed_dtype
        nbytes = np.empty(factory.spaces.actions.shape, self._action_dtype).nbytes
        self._action_slices = [slice(i * nbytes, (i + 1) * nbytes) for i in range(len(seeds))]
        self._set_instances([factory.make() for _ in seeds])
        self._games: list[Any] = [env.unwrapped for env in self._envs if factory.episodic_life]
        game: Any
        for game in self._games:
            game.is_training = True
        self._instance_state = InstanceState(factory, self._envs)
        self._logs = [ActionLog(seed) for seed in seeds]
        self.replay_logs()

    def step(self, actions: Array) -> Batch[Array]:
        logs, slices, done_indices = self._logs, self._action_slices, []
        previous_lives = self._get_lives() if self._games else None
        action_bytes = actions.astype(self._action_dtype, copy=False).tobytes()
        for index, reward, done in self._step_instances(actions):
            logs[index].append_action(action_bytes[slices[index]], reward, done)
            if done:
                done_indices.append(index)
        batch = self._batch
        self._obs[...] = batch["next_obs"]
        if previous_lives is not None:
            done_mask = batch.terminated | batch.truncated
            life_lost = detect_life_loss(previous_lives, self._get_lives(), done_mask)
            batch = Batch(batch, life_lost=life_lost)
        for index in done_indices:
            self._reset_instance(index, self.factory.reseed_after)
        return batch

    def restart(self) -> None:
        for index in range(len(self._envs)):
            self._reset_instance(index, reseed_after=0)

    def get_action_logs(self) -> list[ActionLog]:
        return list(map(ActionLog.update_checksum, self._logs, self._obs))

    def get_observations(self) -> Array:
        return self._obs

    def set_observations(self, observations: Array) -> None:
        self._obs[...] = observations

    def replay_logs(self) -> None:
        for index, (env, log) in enumerate(zip(self._envs, self._logs, strict=True)):
            self._obs[index] = self._pack_obs(
                index, *log.replay_actions(env, self.factory.spaces.actions)
            )

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _get_lives(self) -> Array:
        return np.array([game.get_lives() for game in self._games])

    def _reset_instance(self, index: int, reseed_after: int) -> None:
        obs, info = self._logs[index].reset_env(self._envs[index], reseed_after)
        self._obs[index] = self._pack_obs(index, obs, info)
