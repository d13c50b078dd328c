"""The two loops that call an update rule after each step: on the env, and on its model.

An update rule is `rule(learner, memory, step)`. It changes the arrays of `learner` in place, and
keeps any other state in `memory`. `sampler(learner, state, uniform)` returns an action, given a
sample from U[0, 1). Both loops draw the random numbers for a whole iteration in advance.
"""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from rlzoo.checkpoint.stateful import Stateful
from rlzoo.classical.jit import Jit, mark_jitable
from rlzoo.core import Array, Episodes, SeedStream, Task, derive_seeds
from rlzoo.envs.action_log import ActionLog
from rlzoo.envs.finite.model import Model, get_start_cdf, sample_outcome
from rlzoo.envs.masks import read_action_mask
from rlzoo.envs.state.batch import LocalRestorableEnv
from rlzoo.envs.state.instances import InstanceState
from rlzoo.envs.sync import describe_invalid_step
from rlzoo.envs.wrappers import Env
from rlzoo.errors import EnvOutputError
from rlzoo.spaces import DiscreteActions

mark_jitable(sample_outcome)


class Step(NamedTuple):
    state: Any  # a table row index, or features
    action: int
    reward: float
    next_state: Any
    next_action: int
    discount: float  # 0 if the episode terminated, otherwise gamma, also if it was truncated
    done: bool  # terminated or truncated
    uniform: float  # a sample from U[0, 1), for a rule that needs one


UpdateRule = Callable[[Any, Any, Step], None]
Sampler = Callable[[Any, Any, float], int]


@mark_jitable
def learn_step(sampler: Sampler, rule: UpdateRule, learner: Any, memory: Any, data: Any) -> int:
    """Sample the next action, apply `rule` to the transition `data`, and return that action."""
    state, action, reward, next_state, terminated, done, action_uniform, rule_uniform = data
    next_action = sampler(learner, next_state, action_uniform)
    discount = 0.0 if terminated else learner.gamma
    step = Step(state, action, reward, next_state, next_action, discount, done, rule_uniform)
    rule(learner, memory, step)
    return next_action


class EnvLoop(LocalRestorableEnv):
    """Steps one Gymnasium env. `encode(obs, mask)` returns the state for `sampler` and the rule.

    Unlike a `SyncBatchEnv`, it passes on Python scalars and float64 rewards, and packs no arrays.
    """

    def __init__(self, env: Env, task: Task, encode: Callable[..., Any], sampler: Sampler) -> None:
        assert isinstance(task.env.spaces.actions, DiscreteActions)
        self._env, self.factory, self._encode, self._sampler = env, task.env, encode, sampler
        self._action_start = task.env.spaces.actions.start
        # The action is -1 until the first one of an episode has been sampled.
        self._action, self._return, self._length, self._num_steps = -1, 0.0, 0, 0
        self._instance_state = InstanceState(task.env, [env])
        self._logs = [ActionLog(derive_seeds(task.seed, SeedStream.TRAINING_ENVS)[0])]
        self.replay_logs()

    def compile_rule(self, jit: Jit, rule: UpdateRule, learner: Any, memory: Any) -> None:
        """Compile the sampler and `rule` for the types of `learner` and `memory`."""
        sampler = self._sampler

        def apply_rule(learner: Any, memory: Any, data: Any) -> int:
            return learn_step(sampler, rule, learner, memory, data)

        example_data = self._state, 0, 0.0, self._state, False, False, 0.0, 0.0
        self._sample_action = jit.compile(sampler, learner, self._state, 0.0)
        self._apply_rule = jit.compile(apply_rule, learner, memory, example_data)

    def run_steps(self, learner: Any, memory: Any, rng: Generator, num_steps: int) -> Episodes:
        """Step and learn `num_steps` times. Return the episodes that ended."""
        episodes = []
        for uniforms in rng.random((num_steps, 3)).tolist():
            state, action = self._state, self._action
            if action < 0:
                action = self._sample_action(learner, state, uniforms[0])
            reward, terminated, done = self._step_env(action + self._action_start)
            data = state, action, reward, self._state, terminated, done, uniforms[1], uniforms[2]
            self._action = self._apply_rule(learner, memory, data)
            if done:
                episodes.append((self._return, self._length))
                self.restart(self.factory.reseed_after)
        return np.reshape(episodes, (-1, 2))

    def restart(self, reseed_after: int = 0) -> None:
        """Start a new episode, with a new seed if the last one is `reseed_after` steps old."""
        self._set_observation(*self._logs[0].reset_env(self._env, reseed_after))
        self._action, self._return, self._length = -1, 0.0, 0

    def get_action_logs(self) -> list[ActionLog]:
        obs = self.factory.spaces.observations.pack(*self._obs_and_mask)
        return [self._logs[0].update_checksum(obs)]

    def get_observations(self) -> Any:
        return self._obs_and_mask

    def set_observations(self, observations: Any) -> None:
        self._obs_and_mask, self._state = observations, self._encode(*observations)

    def replay_logs(self) -> None:
        self._set_observation(*self._logs[0].replay_actions(self._env, self.factory.spaces.actions))

    def save_state(self) -> dict[str, Any]:
        position = [self._action, self._return, self._length, self._num_steps]
        return super().save_state() | {"position": position}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self._action, self._return, self._length, self._num_steps = state["position"]
        super().load_state(state)

    def _step_env(self, action: int) -> tuple[float, bool, bool]:
        """Return the reward to learn from, `terminated` and `done`."""
        self._num_steps += 1
        result = self._env.step(action)
        try:
            obs, raw_reward, terminated, truncated, info = result
            reward, done = float(raw_reward), bool(terminated or truncated)
        except (ValueError, TypeError):
            reason = describe_invalid_step(result)
            raise EnvOutputError(self.factory.name, reason, self._num_steps) from None
        if not math.isfinite(reward):
            raise EnvOutputError(self.factory.name, f"the reward is {reward}", self._num_steps)
        self._logs[0].append_action(action.to_bytes(8, sys.byteorder, signed=True), reward, done)
        self._set_observation(obs, info, done)
        self._return += reward
        self._length += 1
        return min(max(reward, -1.0), 1.0) if self.factory.clip_reward else reward, terminated, done

    def _set_observation(self, obs: Any, info: dict[str, Any], done: bool = False) -> None:
        try:
            self._obs_and_mask = obs, read_action_mask(self._env, self.factory, obs, info, done)
            self._state = self._encode(*self._obs_and_mask)
        except ValueError as error:
            raise EnvOutputError(self.factory.name, str(error), self._num_steps) from error


class ModelLoop(Stateful):
    """Samples a model that is equivalent to the env, in one compiled call per iteration."""

    state_keys = {"position": "position", "episode_return": "episode_return"}
    transient = ("_context",)

    def __init__(self, model: Model, max_episode_steps: int | None, sampler: Sampler) -> None:
        self.position = np.array([0, -1, 0])  # state, action (-1 before a reset), episode length
        self.episode_return, self._sampler = np.zeros(1), sampler
        max_length = max_episode_steps or 2**62
        self._context = model, *get_start_cdf(model), max_length, self.position, self.episode_return

    def compile_rule(self, jit: Jit, rule: UpdateRule, learner: Any, memory: Any) -> None:
        """Compile the whole loop for the types of `learner` and `memory`."""
        example_args = learner, memory, self._context, np.zeros((1, 5)), np.zeros((1, 2))
        self._run_loop = jit.compile(_build_model_loop(self._sampler, rule), *example_args)

    def run_steps(self, learner: Any, memory: Any, rng: Generator, num_steps: int) -> Episodes:
        """Step and learn `num_steps` times. Return the episodes that ended."""
        noise, episodes = rng.random((num_steps, 5)), np.empty((num_steps, 2))
        return episodes[: self._run_loop(learner, memory, self._context, noise, episodes)]


def _build_model_loop(sampler: Sampler, rule: UpdateRule) -> Callable[..., int]:
    def run_loop(learner: Any, memory: Any, context: Any, noise: Array, episodes: Array) -> int:
        """Take a step for each row of uniform `noise`. Return the number of `episodes` written."""
        model, start_states, start_cdf, max_length, position, episode_return = context
        state, action, length = position[0], position[1], position[2]
        total, num_episodes, num_actions = episode_return[0], 0, model.action_mask.shape[1]
        for t in range(len(noise)):
            if action < 0:
                state = start_states[np.searchsorted(start_cdf, noise[t, 0], "right")]
                action, length, total = sampler(learner, state, noise[t, 1]), 0, 0.0
            outcome = sample_outcome(model, state * num_actions + action, noise[t, 2])
            next_state, reward = model.next_state[outcome], model.reward[outcome]
            length, total, terminated = length + 1, total + reward, model.terminated[outcome]
            done = terminated or length >= max_length
            data = state, action, reward, next_state, terminated, done, noise[t, 3], noise[t, 4]
            next_action = learn_step(sampler, rule, learner, memory, data)
            state, action = next_state, -1 if done else next_action
            if done:
                episodes[num_episodes, 0], episodes[num_episodes, 1] = total, length
                num_episodes += 1
        position[0], position[1], position[2], episode_return[0] = state, action, length, total
        return num_episodes

    return run_loop
