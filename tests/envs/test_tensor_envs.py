"""Compares the tensor envs with Gymnasium's, step by step."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

from rlzoo.envs.batch import build_batch_env
from rlzoo.envs.factory import build_env_factory
from rlzoo.runtime import Runtime

CPU = torch.device("cpu")
# (low, high) bounds, which include boundary and goal states that random actions never reach.
STATE_RANGES = {
    "CartPole-v1": ([-2.45, -3, -0.22, -3], [2.45, 3, 0.22, 3]),
    "Pendulum-v1": ([-9, -8], [9, 8]),
    "Acrobot-v1": ([-3.14, -3.14, -7, -14], [3.14, 3.14, 7, 14]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
}
for_each_env_id = pytest.mark.parametrize("env_id", STATE_RANGES)


def build_tensor_env(env_id, num_envs, **options):
    return build_batch_env(build_env_factory(env_id, num_envs=num_envs, **options), 0, CPU)


@for_each_env_id
def test_step_from_random_state_matches_gymnasium(env_id, compiled):
    envs, env = build_tensor_env(env_id, 1000), gym.make(env_id).unwrapped
    low, high = STATE_RANGES[env_id]
    states = np.random.default_rng(0).uniform(low, high, (1000, len(low))).astype(np.float32)
    env.action_space.seed(0)
    actions = np.array([env.action_space.sample() for _ in states])
    if actions.dtype == np.float32:
        actions *= 1.5  # includes out-of-bounds actions
    envs.state.copy_(torch.tensor(states))
    runtime = Runtime(CPU, "compiled" if compiled else "eager", strict=True)
    batch = runtime.compile(envs.step)(actions, envs.sample_noise(1)[0])

    expected = []
    for state, action in zip(states, actions, strict=True):
        env.reset()
        env.state = state.astype(np.float64)
        expected.append(env.step(action)[:3])
    next_obs, reward, terminated = map(np.array, zip(*expected, strict=True))
    np.testing.assert_allclose(batch.next_obs, next_obs, atol=1e-4 if "Acro" in env_id else 1e-5)
    np.testing.assert_allclose(batch.reward, reward, atol=1e-4)
    np.testing.assert_array_equal(batch.terminated, terminated)
    assert terminated.any() == (env_id != "Pendulum-v1")


@for_each_env_id
def test_episode_boundaries_match_gymnasium(env_id):
    envs, env = build_tensor_env(env_id, 1), gym.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    episode_count = 0
    for _ in range(1100):
        env.unwrapped.state = envs.state[0].double().numpy()  # or rounding errors would grow
        action = env.action_space.sample()
        next_obs, _, terminated, truncated, _ = env.step(action)
        batch = envs.step(torch.tensor(np.array([action])))
        np.testing.assert_allclose(batch.next_obs[0], next_obs, atol=1e-4)
        assert (batch.terminated.item(), batch.truncated.item()) == (terminated, truncated)
        assert torch.equal(envs.observe(), batch.next_obs) != (terminated or truncated)
        if terminated or truncated:
            episode_count += 1
            env.reset()
    assert episode_count


@for_each_env_id
def test_initial_state_distribution_matches_gymnasium(env_id):
    env = gym.make(env_id)
    expected = np.array([env.reset(seed=seed)[0] for seed in range(3000)])
    actual, quantiles = build_tensor_env(env_id, 3000).observe().numpy(), [0, 0.25, 0.5, 0.75, 1]
    error = np.abs(np.quantile(actual, quantiles, 0) - np.quantile(expected, quantiles, 0))
    assert (error <= 0.06 * np.ptp(expected, axis=0)).all()


def test_max_episode_steps_overrides_registered_limit():
    envs = build_tensor_env("Pendulum-v1", 1, max_episode_steps=2)
    assert [envs.step(torch.zeros(1, 1)).truncated.item() for _ in range(4)] == [False, True] * 2


class SubclassedCartPole(CartPoleEnv):
    pass


gym.register("ToySubclassedCartPole-v0", SubclassedCartPole)
gym.register("ToyLowGravityPendulum-v0", gym.spec("Pendulum-v1").entry_point, kwargs={"g": 1.6})


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("Pendulum-v1", {"kwargs": {"g": 1.6}}),
        ("CartPole-v1", {"wrappers": ["gymnasium.wrappers.TimeAwareObservation"]}),
        ("CartPole-v1", {"native": False}),
        ("CartPole-v1", {"workers": 2}),
        ("CartPole-v1", {"factory": lambda: gym.make("CartPole-v1")}),
        ("ToySubclassedCartPole-v0", {}),
        ("ToyLowGravityPendulum-v0", {}),
    ],
)
def test_modified_env_gets_no_tensor_env(env_id, options):
    assert build_env_factory(env_id, **options).tensor_env is None
