"""Jobs that exceed a limit or the available memory are rejected before they allocate."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlzoo


@pytest.fixture(autouse=True)
def four_gigabytes(monkeypatch):
    monkeypatch.setattr("rlzoo.runtime.memory.get_available_memory", lambda: 4 * 10**9)


class LargeSimulator(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))
        self.state = np.ones(5 * 10**6)


@pytest.mark.parametrize(
    ("algo", "overrides", "message"),
    [
        (
            "ppo",
            {"env.num_envs": 1e9},
            "env.num_envs is 1,000,000,000, but the limit is 10,000,000",
        ),
        ("ppo", {"algo.epochs": 1e9}, "algo.epochs is .* limit is 100,000"),
        ("dqn", {"algo.batch_size": 1e10}, "algo.batch_size is .* limit is 1,000,000,000"),
        ("ppo", {"eval.episodes": 1e10}, "eval.episodes is .* limit is 1,000,000"),
        ("fitted_q", {"algo.rollout_steps": 1e10}, "algo.rollout_steps is .* limit"),
        ("ppo", {"threads": 1e6}, "threads is .* limit is 1,024"),
        ("ppo", {"network.hidden": [10**6, 10**6]}, r"network would take .* 4\.0 GB available"),
        ("dqn", {"algo.batch_size": 1e8}, r"batch of 100,000,000 .* Lower algo\.batch_size"),
        ("pg", {"algo.batch_size": 1e8}, r"batch of 100,000,000 .* Lower algo\.batch_size"),
        ("ppo", {"algo.epochs": 1e5, "algo.rollout_steps": 1e4}, r"indices .* algo\.epochs"),
        (
            "ppo",
            {"env.num_envs": 4e6, "algo.epochs": 1},
            r"transitions would take .* env\.num_envs",
        ),
        ("ppo", {"env.num_envs": 1e7, "env.native": False}, "instances of CartPole-v1"),
        ("ppo", {"env.num_envs": 200, "env.workers": 200}, r"env\.workers"),
    ],
)
def test_oversized_job_is_rejected_with_its_limit(train, algo, overrides, message):
    with pytest.raises(rlzoo.InputError, match=message):
        train(algo, **overrides)
    assert not Path("runs").exists()


def test_env_instances_are_measured(train):
    with pytest.raises(rlzoo.InputError, match=r"would take [34]\d\.\d GB"):
        train(env=LargeSimulator, env__num_envs=1000)


def test_evaluate_has_the_limit_of_eval_episodes(train):
    with pytest.raises(rlzoo.InputError, match="limit is 1,000,000"):
        rlzoo.evaluate(train(), episodes=10**10)
