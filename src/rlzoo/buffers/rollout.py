"""Rollouts of T steps in N envs: collecting them, and sampling minibatches from them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlzoo.buffers.storage import FLAG_FIELD, Field, allocate_batch, get_transition_fields
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import Array, Batch, Episodes, Task
from rlzoo.envs.batch import build_batch_env
from rlzoo.envs.episode_statistics import EpisodeStatistics
from rlzoo.errors import DivergenceError, EnvOutputError, RunError
from rlzoo.functional.noise import OrnsteinUhlenbeck
from rlzoo.networks.agent import Agent
from rlzoo.runtime import Runtime
from rlzoo.system import get_core_count

SIZE_KEYS = "env.num_envs or the steps in a rollout"


class RolloutCollector(Stateful):
    """Runs an agent in a batch env, for every deep method.

    A traceable env steps inside the compiled acting loop, and any other between calls to the agent.
    `noise`, if given, correlates the agent's exploration noise over time.
    """

    state_keys = {"steps": "steps", "episodes": "_statistics", "noise": "_noise", "envs": "envs"}
    transient = ("_tensors", "_arrays", "_get_outcomes")

    def __init__(
        self,
        task: Task,
        agent: Agent,
        runtime: Runtime,
        rng: np.random.Generator,
        rollout_steps: int,
        noise: OrnsteinUhlenbeck | None = None,
    ) -> None:
        self.steps, self.env_factory = 0, task.env
        self._agent, self._runtime, self._rng, self._noise = agent, runtime, rng, noise
        self._shape = rollout_steps, task.env.num_envs
        self._statistics = EpisodeStatistics(task.env.num_envs)
        fields = get_transition_fields(task.env.spaces)
        fields |= {"life_lost": FLAG_FIELD} if task.env.episodic_life else {}
        self._tensors = allocate_batch(fields, self._shape, torch.device("cpu"), SIZE_KEYS)
        self._arrays = arrays = self._tensors.map(Tensor.numpy)
        self._get_outcomes = lambda: [arrays["reward"], arrays["terminated"], arrays["truncated"]]
        self._select_actions = runtime.compile(self.select_actions)
        self._run_steps = runtime.loop(self.act_and_step)
        threads = task.threads or (get_core_count() if task.local_rank is None else 1)
        self.envs: Any = build_batch_env(task.env, task.seed, runtime.device, threads)
        if noise is not None:
            noise.allocate_state(agent.sample_noise(rng, self._shape[1:]).shape, self.envs.device)

    def collect_rollout(self) -> Batch[Tensor]:
        """Return the next transitions, shape [T, N, ...], which are valid until the next call."""
        noise = self._agent.sample_noise(self._rng, self._shape)
        if self.envs.traceable:
            rollout = self._run_steps(noise, self.envs.sample_noise(len(noise)))
            outcomes = rollout["reward"], rollout["terminated"], rollout["truncated"]
            self._get_outcomes = self._runtime.fetch_async(outcomes)
        else:
            rollout = self._collect_on_host(noise)
        self.steps += math.prod(self._shape)
        if self.env_factory.episodic_life:  # the episode statistics still count whole games
            rollout = Batch(rollout)
            rollout["terminated"] = rollout["terminated"] | rollout.pop("life_lost")
        if self.env_factory.clip_reward:
            return Batch(rollout, reward=rollout.reward.clamp(-1, 1))
        return rollout

    def get_finished_episodes(self) -> Episodes:
        """Return (return, length) of each episode that ended in the last rollout.

        Call it once for each rollout, after the update, so that the device-to-host copy overlaps
        the gradient steps.
        """
        return self._statistics.add_rollout(*self._get_outcomes())

    def restart_episodes(self) -> None:
        self.envs.restart()
        self._statistics.clear()
        if self._noise is not None:
            self._noise.reset()

    @torch.no_grad()
    def select_actions(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the actions to learn from, and the same scaled and clipped for the env."""
        action = self._agent.sample_action(obs, noise)
        return action, self._agent.decoder(action)

    def act_and_step(self, action_noise: Tensor, env_noise: Tensor) -> Batch[Tensor]:
        """Take one step in a traceable env."""
        obs = self.envs.observe()
        noise = action_noise if self._noise is None else self._noise.step(action_noise)
        action, env_action = self.select_actions(obs, noise)
        step = self.envs.step(env_action, env_noise)
        if self._noise is not None:
            self._noise.reset(step.terminated | step.truncated)
        return Batch(obs=obs, action=action, **step)

    def _collect_on_host(self, noise: Array) -> Batch[Tensor]:
        arrays, envs, process = self._arrays, self.envs, self._noise
        obs, action, select_actions = (
            arrays["obs"],
            arrays["action"],
            self._select_actions.call_on_host,
        )
        for t, step_noise in enumerate(noise):
            if process is not None:
                step_noise = process.step(torch.from_numpy(step_noise)).numpy()
            obs[t] = current_obs = envs.observe()
            action[t], env_action = select_actions(current_obs, step_noise)
            try:
                for name, value in envs.step(env_action).items():
                    arrays[name][t] = value
            except EnvOutputError as error:
                raise error.with_step(self.steps + t * self._shape[1] + 1) from None
            if process is not None:
                process.reset(torch.from_numpy(arrays["terminated"][t] | arrays["truncated"][t]))
        is_finite = self.env_factory.spaces.observations.is_finite
        if not (
            is_finite(obs) and is_finite(arrays["next_obs"]) and np.isfinite(arrays["reward"]).all()
        ):
            self._raise_on_first_non_finite()
        device = self._runtime.device
        return self._tensors if device.type == "cpu" else self._tensors.map(lambda x: x.to(device))

    def _raise_on_first_non_finite(self) -> None:
        is_finite = self.env_factory.spaces.observations.is_finite
        for step, index in enumerate(np.ndindex(self._shape), self.steps + 1):
            transition = self._arrays.map(lambda x: x[index])  # noqa: B023
            if not is_finite(transition.obs):
                name = "first observation"
            elif not np.isfinite(transition.action).all():
                message = f"the action is not finite at step {step:,}. Lower algo.lr."
                raise DivergenceError(f"Training diverged: {message}")
            elif not is_finite(transition.next_obs):
                name = "observation"
            elif not np.isfinite(transition.reward):
                name = "reward"
            else:
                continue
            problem = f"returned a NaN or infinite {name} at step {step:,}"
            raise RunError(f"{self.env_factory.name} {problem}. Fix the env.")


class RolloutBuffer:
    """Holds `fields` of the latest rollout, shape [T, N, ...], for several passes over it."""

    transient = ("data",)

    def __init__(
        self, fields: Mapping[str, Field], shape: tuple[int, int], device: torch.device
    ) -> None:
        self.size = math.prod(shape)
        self.data = allocate_batch(fields, shape, device, SIZE_KEYS)

    def store_rollout(self, rollout: Batch[Tensor]) -> None:
        for name, field in self.data.items():
            field.copy_(rollout[name])

    def sample_indices(self, rng: np.random.Generator, batch_size: int, epochs: int = 1) -> Array:
        """Return shuffled indices for `__getitem__`, shape [num_minibatches, batch_size]."""
        return sample_minibatch_indices(rng, self.size, min(batch_size, self.size), epochs)

    def __getitem__(self, indices: Tensor) -> Batch[Tensor]:
        """Return the transitions at `indices`, shape [B], into the flattened T * N."""
        return self.data.map(lambda x: x.flatten(0, 1).index_select(0, indices))


def sample_minibatch_indices(
    rng: np.random.Generator, size: int, batch_size: int, epochs: int
) -> Array:
    """Return `epochs` permutations of range(size), shape [num_minibatches, batch_size].

    If `batch_size` does not divide `size`, an epoch's last minibatch repeats its first indices.
    """
    permutations = rng.permuted(np.tile(np.arange(size), (epochs, 1)), axis=1)
    padded = permutations.take(np.arange(size + -size % batch_size), 1, mode="wrap")
    return padded.reshape(-1, batch_size)
