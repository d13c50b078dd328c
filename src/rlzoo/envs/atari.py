"""Atari games through ale-py's vector env, which implements the standard preprocessing."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.core import Array, Batch, EnvFactory
from rlzoo.envs.action_log import ActionLog
from rlzoo.envs.atari_lives import MAX_IDLE_STEPS, AutoFire, detect_life_loss
from rlzoo.envs.state.batch import LocalRestorableEnv
from rlzoo.envs.state.instances import InstanceState
from rlzoo.envs.sync import HostBatchEnv
from rlzoo.envs.wrappers import ResetResult
from rlzoo.errors import InputError

ENTRY_POINT = "ale_py.env:AtariEnv"
RESEED_AFTER = 10_000  # steps; higher than the default, because seeding reloads the ROM
# Taken from the registered id. Its frame skip is not: the vector env's also max-pools frames.
ID_KEYS = ("game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode")
# Other values would change the meaning of a score.
FIXED_OPTIONS = {
    "autoreset_mode": "SameStep",
    "reward_clipping": False,
    "episodic_life": False,
    "life_loss_info": False,
}
SIZE_OPTIONS = ("img_height", "img_width", "stack_num", "frameskip", "max_num_frames_per_episode")
Kwargs = Mapping[str, Any]


def build_atari_options(
    id_kwargs: Kwargs, kwargs: Kwargs, max_steps: int | None, episodic_life: bool
) -> dict[str, Any]:
    """Return the options of `AleAdapter`, from the id's `id_kwargs` and the user's `kwargs`."""
    if fixed := sorted(FIXED_OPTIONS.keys() & kwargs.keys()):
        remedy = " To end training episodes at each lost life, set env.episodic_life=true."
        raise InputError(
            f"Remove env.kwargs.{fixed[0]}: Atari scores are raw, whole-game returns."
            + remedy * ("life" in fixed[0])
        )
    if kwargs.get("batch_size", 0) not in (0, 1):
        raise InputError(
            "Remove env.kwargs.batch_size: it selects ALE's asynchronous mode, but rlzoo steps all "
            "games together. Set env.num_envs or algo.batch_size instead."
        )
    for key in (key for key in SIZE_OPTIONS if key in kwargs):
        if type(kwargs[key]) is not int or kwargs[key] < 1:
            raise InputError(
                f"env.kwargs.{key} is {kwargs[key]!r}, but must be a positive integer."
            )
    options = {"frameskip": 4, **{key: id_kwargs[key] for key in ID_KEYS}, **kwargs}
    if max_steps is not None:
        options["max_num_frames_per_episode"] = max_steps * options["frameskip"]
    return options | ({"auto_fire": True} if episodic_life else {})


class AleAdapter(HostBatchEnv):
    """Adapts ale-py's vector env to the stepping methods of `BatchEnv`.

    Args:
        options: those of `AtariVectorEnv`, and `auto_fire`, which enables `AutoFire`.
        threads: the maximum number of threads that step the games.

    Attributes:
        lives: the remaining lives in each game, shape [num_envs].
    """

    lives: Array

    def __init__(self, options: Kwargs, num_envs: int, threads: int = 1) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self.options = options
        # A `batch_size` below `num_envs` would select the asynchronous mode.
        options = {"num_threads": min(threads, num_envs), **options, "batch_size": 0}
        has_auto_fire = options.pop("auto_fire", False)
        self.vector_env: Any = AtariVectorEnv(num_envs=num_envs, **options, **FIXED_OPTIONS)  # type: ignore[arg-type]
        self.auto_fire = AutoFire(self.vector_env) if has_auto_fire else None

    def step(self, actions: Array) -> Batch[Array]:
        actions = self.auto_fire.override_actions(actions) if self.auto_fire else actions
        self._obs, reward, terminated, truncated, info = self.vector_env.step(actions)
        next_obs, reward, done = self._obs, reward.astype(np.float32), terminated | truncated
        if done.any():  # `final_obs` is valid only where the episode ended
            next_obs = next_obs.copy()
            next_obs[done] = info["final_obs"][done]
        previous_lives, self.lives = self.lives, info["lives"].copy()
        batch = Batch(next_obs=next_obs, reward=reward, terminated=terminated, truncated=truncated)
        if self.auto_fire:
            batch["life_lost"] = detect_life_loss(previous_lives, self.lives, done)
            self.auto_fire.record_step(batch["life_lost"], has_progress=done | (reward != 0))
        return batch

    def reset(self, seeds: Sequence[int] | None, mask: Array | None = None) -> None:
        """Reset the instances where `mask` is true (default: all), with one seed for each."""
        options = None if mask is None or mask.all() else {"reset_mask": mask}
        int32_seeds = None if seeds is None else np.array(seeds) % 2**31
        self._obs, info = self.vector_env.reset(seed=int32_seeds, options=options)
        self.lives = info["lives"].copy()
        if self.auto_fire:
            self.auto_fire.reset(slice(None) if mask is None else mask)

    def close(self) -> None:
        self.vector_env.close()


class AtariBatchEnv(AleAdapter, LocalRestorableEnv):
    """A `BatchEnv` with one game per seed, restored from action logs."""

    def __init__(self, factory: EnvFactory, seeds: Sequence[int], threads: int = 1) -> None:
        assert factory.atari_options is not None
        super().__init__(factory.atari_options, len(seeds), threads)
        self.factory, self._logs = factory, [ActionLog(seed) for seed in seeds]
        self._instance_state = InstanceState(factory, envs=[])
        self._seed_instances(np.ones(len(seeds), bool))

    def step(self, actions: Array) -> Batch[Array]:
        batch = self._step_and_log(actions, range(len(actions)))
        if (done := batch.terminated | batch.truncated).any():
            self.restart(done & [log.num_steps >= self.factory.reseed_after for log in self._logs])
        return batch

    def restart(self, mask: Array | None = None) -> None:
        """Reset the instances where `mask` is true (default: all) with their next seeds."""
        mask = np.ones(len(self._logs), bool) if mask is None else mask
        for log in itertools.compress(self._logs, mask):
            log.advance_seed()
        self._seed_instances(mask)

    def get_action_logs(self) -> list[ActionLog]:
        return list(map(ActionLog.update_checksum, self._logs, self._obs))

    def get_observations(self) -> Array:
        return self._obs

    def replay_logs(self) -> None:
        """Replay the logs, left-padded to equal length because the games can only step together."""
        logs, space = self._logs, self.factory.spaces.actions
        lengths = np.array([log.num_steps for log in logs])
        start_steps = lengths.max() - lengths
        actions = np.zeros((lengths.max(), len(logs), *space.shape), space.packed_dtype)
        for index, log in enumerate(logs):
            actions[start_steps[index] :, index] = log.pop_actions(space)
        for t, step_actions in enumerate(actions):
            self._seed_instances(start_steps == t)
            self._step_and_log(step_actions, np.flatnonzero(start_steps <= t))
        self._seed_instances(lengths == 0)

    def _step_and_log(self, actions: Array, indices: Iterable[Any]) -> Batch[Array]:
        batch = super().step(actions := actions.astype(self.factory.spaces.actions.packed_dtype))
        rewards, done = batch.reward.tolist(), (batch.terminated | batch.truncated).tolist()
        for index in indices:
            self._logs[index].append_action(actions[index].tobytes(), rewards[index], done[index])
        return batch

    def _seed_instances(self, mask: Array) -> None:
        if mask.any():
            self.reset([log.seed for log in itertools.compress(self._logs, mask)], mask)


class AtariGame(gym.Env[Array, Any]):
    """One game as a Gymnasium env, for evaluation, wrappers and workers.

    The class name and instance attribute names are inputs of `compute_env_fingerprint`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}
    is_training = False

    def __init__(self, **options: Any) -> None:
        self._batch = AleAdapter(options, num_envs=1)
        self._restarted = False  # whether the last step already reset the game
        self.observation_space = self._batch.vector_env.single_observation_space
        self.action_space = self._batch.vector_env.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> ResetResult:
        if seed is not None or not self._restarted:
            self._batch.reset(None if seed is None else [seed])
        self._restarted = False
        return self._batch.observe()[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        batch = self._batch.step(np.array([action]))
        terminated, truncated = bool(batch["terminated"][0]), bool(batch["truncated"][0])
        self._restarted = terminated or truncated
        auto_fire = self._batch.auto_fire
        if auto_fire and not self.is_training and auto_fire.idle_steps[0] >= MAX_IDLE_STEPS:
            truncated = True
        return batch["next_obs"][0], float(batch["reward"][0]), terminated, truncated, {}

    def get_lives(self) -> int:
        return int(self._batch.lives[0])

    def describe_preprocessing(self) -> str:
        options = {key: value for key, value in self._batch.options.items() if key != "auto_fire"}
        arguments = ", ".join(f"{key}={value!r}" for key, value in options.items())
        fire = f", with {AutoFire.DESCRIPTION}" if self._batch.auto_fire else ""
        return f"ale_py.vector_env.AtariVectorEnv({arguments}){fire}"

    def render(self) -> Any:
        """Return the newest preprocessed frame, upscaled by 3."""
        return self._batch.observe()[0, -1].repeat(3, 0).repeat(3, 1)

    def close(self) -> None:
        self._batch.close()
