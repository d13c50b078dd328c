"""A native implementation replaces an env only if it matches the actual Gymnasium instance."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from fault_envs import RepeatBitEnv
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, PendulumEnv, pendulum
from gymnasium.envs.toy_text import FrozenLakeEnv

import rlzoo
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.subproc import SubprocBatchEnv
from rlzoo.envs.tensor import matching
from rlzoo.envs.training_batch import SyncBatchEnv
from rlzoo.experiment.env_setup import verify_tensor_env

TENSOR_ENV_IDS = [
    "Acrobot-v1",
    "CartPole-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
    "Pendulum-v1",
]


def is_native(env_id):
    return verify_tensor_env(build_env_factory(env_id)).tensor_env is not None


def patch_reward(monkeypatch, cls, reward):
    step = cls.step

    @functools.wraps(step)
    def patched_step(self, action):
        obs, _, *result = step(self, action)
        return obs, reward, *result

    monkeypatch.setattr(cls, "step", patched_step)


@pytest.mark.parametrize("env_id", TENSOR_ENV_IDS)
def test_stock_env_is_native(env_id):
    assert is_native(env_id)


def test_changed_link_mass_trains_on_gymnasium(train, monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "LINK_MASS_2", 5)
    assert (
        train(env="Acrobot-v1", total_steps=64, env__max_episode_steps=5).result["native"] is False
    )


@pytest.mark.parametrize(
    ("env_id", "owner", "name", "value"),
    [
        ("Acrobot-v1", AcrobotEnv, "LINK_MASS_2", 1.01),
        ("Acrobot-v1", AcrobotEnv, "MAX_VEL_1", 5 * np.pi),
        ("Acrobot-v1", AcrobotEnv, "MAX_VEL_2", 10 * np.pi),
        ("Acrobot-v1", AcrobotEnv, "torque_noise_max", 0.1),
        ("Acrobot-v1", AcrobotEnv, "_terminal", lambda _: False),
        ("Pendulum-v1", pendulum, "DEFAULT_X", 0.1),
        ("Pendulum-v1", pendulum, "angle_normalize", abs),
        ("Pendulum-v1", pendulum, "PendulumEnv", type("Subclass", (PendulumEnv,), {})),
    ],
)
def test_patched_env_is_not_native(monkeypatch, env_id, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert not is_native(env_id)


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [
        ("CartPole-v1", "x_threshold", 2.41),
        ("CartPole-v1", "theta_threshold_radians", 0.2),
        ("CartPole-v1", "_sutton_barto_reward", True),
        ("MountainCar-v0", "goal_position", 0.49),
        ("MountainCarContinuous-v0", "goal_position", 0.46),
        ("Pendulum-v1", "max_speed", 9),
    ],
)
def test_changed_threshold_is_found_by_the_outputs(env_id, name, value):
    factory, env = build_env_factory(env_id), gym.make(env_id)
    setattr(env.unwrapped, name, value)
    assert not matching.matches_tensor_env(type(factory)(**vars(factory) | {"make": lambda: env}))


def test_patched_step_and_reregistered_id_are_not_native(monkeypatch):
    spec = gym.envs.registration.EnvSpec("CartPole-v1", lambda: CartPoleEnv(True))
    with monkeypatch.context() as patch:
        patch.setitem(gym.registry, "CartPole-v1", spec)
        assert not is_native("CartPole-v1")
    patch_reward(monkeypatch, CartPoleEnv, 1.0)
    assert not is_native("CartPole-v1")


def test_workers_get_the_patched_class(monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "LINK_MASS_2", 5)
    patch_reward(monkeypatch, AcrobotEnv, 3.0)
    factory = build_env_factory("Acrobot-v1")
    batches = [cls(factory, [1]) for cls in (SubprocBatchEnv, SyncBatchEnv)]
    np.testing.assert_equal(*(envs.step(np.array([0])) for envs in batches))
    batches[0].close()


def test_workers_get_the_patched_constants_of_a_user_env(monkeypatch):
    monkeypatch.setattr(RepeatBitEnv, "GRAVITY", 3, raising=False)
    assert (RepeatBitEnv, {"GRAVITY": 3}) in build_env_factory("", RepeatBitEnv).class_attributes


def test_tabular_method_steps_a_patched_env(train, monkeypatch):
    patch_reward(monkeypatch, FrozenLakeEnv, -1.0)
    run = train("q_learning", "FrozenLake-v1", total_steps=50, algo__initial_value=0)
    assert not run.result["native"]
    assert rlzoo.load(run).state_dict()["q"].min() < 0
