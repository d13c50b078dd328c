"""Envs whose instances interfere, cannot coexist, or need distinct indices."""

import csv
import random
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from fault_envs import (
    CurriculumEnv,
    RepeatBitEnv,
    SharedSimulatorEnv,
    SingleClientEnv,
    UniqueRankEnv,
    make_shared_property,
)
from gymnasium import spaces

import rlzoo
from rlzoo.config.compose import compose_config
from rlzoo.envs import coexistence
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.instances import SingleInstance
from rlzoo.experiment.job import build_job

SMALL_PPO = {"total_steps": 640, "algo.lr": 0.01, "algo.rollout_steps": 32, "algo.epochs": 4}
SMALL_PPO |= {"eval.every": 200, "eval.episodes": 3, "compile": False, "log.video": False}
MODULE_RNG, LOCK = random.Random(), threading.Lock()
CARTPOLE = gym.make("CartPole-v1").unwrapped


class SharedCounterEnv(RepeatBitEnv):
    """Only the end of an episode shows the shared state."""

    step_count = make_shared_property("step_count")


class NoisySharedEnv(gym.Env):
    """Drives one CartPole, ignores the seed, and adds sensor noise."""

    observation_space, action_space = spaces.Box(-9, 9, (4,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return CARTPOLE.reset()[0], {}

    def step(self, action):
        obs, *result = CARTPOLE.step(action)
        return obs + np.random.default_rng().normal(0, 1e-3, 4).astype(np.float32), *result


class SharedFileEnv(RepeatBitEnv):
    bit = property(
        lambda _: int(Path("bit").read_text()), lambda _, x: Path("bit").write_text(str(x))
    )


class GlobalCloseEnv(RepeatBitEnv):
    """Closing any instance disconnects all of them."""

    def __init__(self):
        GlobalCloseEnv.is_connected = True

    def step(self, action):
        assert self.is_connected
        return super().step(action)

    def close(self):
        GlobalCloseEnv.is_connected = False


class BlockingEnv(RepeatBitEnv):
    def __init__(self):
        LOCK.acquire()

    def close(self):
        LOCK.release()


class ReleasedOnDeleteEnv(RepeatBitEnv):
    def __init__(self):
        self.has_lock = LOCK.acquire(blocking=False)
        assert self.has_lock

    def __del__(self):
        if self.has_lock:
            LOCK.release()


class GlobalRngEnv(RepeatBitEnv):
    def reset(self, *, seed=None, options=None):
        for seed_generator in np.random.seed, random.seed, torch.manual_seed, MODULE_RNG.seed:
            seed_generator(seed)
        self.observation_space.seed(seed)
        return super().reset(seed=seed)

    def get_observation(self):
        noise = np.random.rand() + random.random() + torch.rand(()).item() + MODULE_RNG.random()
        return self.observation_space.sample() * noise / 4


class UnseededEnv(RepeatBitEnv):
    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng()
        return super().reset()


class AlternatingEnv(CurriculumEnv):
    def compute_step_reward(self, action):
        return float(self.episode_count // 4 % 2)


class ClassCounterEnv(RepeatBitEnv):
    total_steps = 0

    def compute_step_reward(self, action):
        ClassCounterEnv.total_steps += 1
        return float(self.total_steps)


def allows_one_instance(env):
    return isinstance(build_env_factory("env", env).make, SingleInstance)


class LateRewardEnv(gym.Env):
    """Shares a list between instances, which affects only the last reward of 40."""

    observation_space = action_space = spaces.Discrete(2)
    basket = []

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        self.basket.clear()
        return 0, {}

    def step(self, action):
        self.step_count += 1
        self.basket.append(1)
        return 0, len(self.basket) * (self.step_count == 40), self.step_count == 40, False, {}


class LateFileRewardEnv(LateRewardEnv):
    def reset(self, *, seed=None, options=None):
        self.step_count = Path("basket").write_text("")
        return 0, {}

    def step(self, action):
        self.step_count += 1
        size = Path("basket").write_text(Path("basket").read_text() + "x")
        return 0, size * (self.step_count == 40), self.step_count == 40, False, {}


class SharedCurriculumEnv(RepeatBitEnv):
    episode_count = 0

    def reset(self, *, seed=None, options=None):
        SharedCurriculumEnv.episode_count += 1
        return super().reset(seed=seed)

    def compute_step_reward(self, action):
        return (action == self.bit) + (self.episode_count > 60)


def train_ppo(env, overrides=None):
    """Unlike the `train` fixture, this keeps PPO's default `env.num_envs`."""
    return rlzoo.train("ppo", env, SMALL_PPO | (overrides or {}), quiet=True)


def read_column(run, name):
    with (run.dir / "metrics.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file) if row[name]]


@pytest.mark.parametrize(
    "env",
    [
        SharedCounterEnv,
        NoisySharedEnv,
        SharedFileEnv,
        LateRewardEnv,
        LateFileRewardEnv,
        GlobalCloseEnv,
        BlockingEnv,
        ReleasedOnDeleteEnv,
    ],
)
@pytest.mark.filterwarnings("ignore:.*already returned terminated")
def test_conflicting_instances_are_detected(env, monkeypatch):
    monkeypatch.setattr(coexistence, "MIN_TIMEOUT_SECONDS", 0.2)
    assert allows_one_instance(env)


@pytest.mark.parametrize(
    "env", [RepeatBitEnv, GlobalRngEnv, UnseededEnv, AlternatingEnv, ClassCounterEnv]
)
def test_randomness_and_curricula_are_not_interference(env):
    assert not allows_one_instance(env)


@pytest.mark.parametrize("env", [SharedSimulatorEnv, SingleClientEnv, UniqueRankEnv])
def test_single_instance_env_scores_10_and_keeps_its_rollout_size(env):
    run = train_ppo(lambda: env())
    assert run.result["eval_return_mean"] == 10
    assert rlzoo.evaluate(run, env=env)["eval_return_mean"] == 10
    assert (run.config["env"]["num_envs"], run.config["algo"]["rollout_steps"]) == (1, 4 * 32)
    assert len(read_column(run, "eval/return_mean")) == 2
    assert set(read_column(run, "train/length")) == {10}
    assert run.result["steps"] // 10 == read_column(run, "train/episodes")[-1]


@pytest.mark.parametrize("algo", ["dqn", "pg", "linear_sarsa"])
def test_evaluation_interval_does_not_change_single_instance_training(train, algo):
    options = {"total_steps": 160, "env__num_envs": 1, "logger": "none"}
    runs = [train(algo, SharedSimulatorEnv, eval__every=x, **options) for x in (0, 33)]
    assert len(read_column(runs[1], "eval/return_mean")) > 1
    np.testing.assert_equal(*(rlzoo.load(run).state_dict() for run in runs))
    assert read_column(runs[0], "train/episodes")[-1] == read_column(runs[1], "train/episodes")[-1]


def test_evaluation_does_not_advance_a_counter_that_instances_share(train, monkeypatch):
    counts = []
    for eval_every in 0, 128:
        monkeypatch.setattr(SharedCurriculumEnv, "episode_count", 0)
        train("ppo", SharedCurriculumEnv, eval__every=eval_every, compile=False)
        counts.append(SharedCurriculumEnv.episode_count)
    assert counts[0] == counts[1] > 512 / 10


def test_single_instance_curriculum_is_unaffected_by_evaluation_and_extension(train):
    class SingleCurriculumEnv(SingleClientEnv, CurriculumEnv):
        def compute_step_reward(self, action):
            return self.episode_count * (action == self.bit)

    options = {"env__num_envs": 1, "compile": False}
    expected = train("ppo", SingleCurriculumEnv, total_steps=128, **options)
    run = train("ppo", SingleCurriculumEnv, total_steps=96, eval__every=32, **options)
    run = rlzoo.resume(run, total_steps=128, env=SingleCurriculumEnv, quiet=True)
    np.testing.assert_equal(*(rlzoo.load(x).state_dict() for x in (run, expected)))


def test_resume_with_a_simulator_in_a_file_is_not_reported_as_exact(train):
    run = train("linear_sarsa", SharedFileEnv, total_steps=15)
    assert not rlzoo.resume(run, total_steps=30, env=SharedFileEnv).result["exact_resume"]


@pytest.mark.parametrize(
    ("overrides", "local_rank", "remedy"),
    [
        ({"env.num_envs": 4}, None, "Set env.num_envs=1"),
        ({"env": {"num_envs": 2}}, None, "Set env.num_envs=1"),
        ({"env.workers": 2}, None, "Set env.workers=1"),
        ({}, 1, "Run one job of the sweep at a time"),
    ],
)
def test_several_shared_instances_are_rejected_with_the_remedy(overrides, local_rank, remedy):
    composed = compose_config({"env": "fault_envs:SharedSimulatorEnv"}, overrides)
    with pytest.raises(rlzoo.InputError, match=f"change each other's results. {remedy}"):
        build_job(composed, local_rank=local_rank)


def test_env_that_close_does_not_release_is_rejected():
    class LeakingEnv(UniqueRankEnv):
        ranks_in_use = set()

        def close(self):
            pass

    with pytest.raises(rlzoo.InputError, match=r"after it was closed \(OSError: rank 0 is in use"):
        build_env_factory("env", LeakingEnv)


def test_index_kwarg_scores_10_in_training_resume_and_evaluate():
    run = train_ppo("fault_envs:UniqueRankEnv", {"env.index_kwarg": "rank"})
    assert (run.result["eval_return_mean"], run.config["env"]["num_envs"]) == (10, 4)
    assert rlzoo.resume(run, total_steps=768, allow_code=True).result["eval_return_mean"] == 10
    assert rlzoo.evaluate(run, allow_code=True)["eval_return_mean"] == 10
    assert not UniqueRankEnv.ranks_in_use


@pytest.mark.parametrize("overrides", [{}, {"env.index_kwarg": "rank", "env.workers": 2}])
def test_workers_evaluation_and_video_never_share_an_index(monkeypatch, overrides):
    class LocalPortEnv(RepeatBitEnv):  # pickled by value, so that a worker does not import torch
        metadata = {"render_modes": ["rgb_array"]}

        def __init__(self, rank=0):
            self.path = f"port{rank}"
            Path(self.path).touch(exist_ok=False)

        def render(self):
            return np.zeros((4, 4, 3), np.uint8)

        def close(self):
            Path(self.path).unlink()

    images = []
    monkeypatch.setattr("rlzoo.training.trainer.Trainer.log_image", lambda *x: images.append(x[1]))
    train_ppo(LocalPortEnv, {"log.video": True, "total_steps": 384, **overrides})
    assert images == ["video"]
    assert not list(Path().glob("port*"))
