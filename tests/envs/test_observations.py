"""Observations reach the networks without a silent loss, whatever their dtype and magnitude."""

import functools

import numpy as np
import pytest
import torch
from fault_envs import (
    FloatInUint8Env,
    LargeFeatureEnv,
    LargeOffsetEnv,
    RepeatBitEnv,
    ZeroSizeBoxEnv,
)
from gymnasium import spaces

import rlzoo
from rlzoo.core import SeedStream
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.gym_spaces import describe_observations
from rlzoo.errors import EnvOutputError
from rlzoo.networks.normalizers import LargeFeatureNormalizer
from rlzoo.runtime.onnx_session import run_model
from rlzoo.training.evaluation import evaluate_policy

IMAGE = spaces.Box(0, 255, (1, 6, 6), np.uint8)
FAST_DQN = {"algo.lr": 1e-2, "algo.gamma": 0.0, "compile": False}


class MappedBitEnv(RepeatBitEnv):
    """The observation is `encode(bit, total_steps)`."""

    total_steps = 0

    def __init__(self, space, encode):
        self.observation_space, self.encode = space, encode

    def get_observation(self):
        self.total_steps += 1
        return self.encode(self.bit, self.total_steps)


class BoxActionLargeFeatureEnv(LargeFeatureEnv):
    action_space = spaces.Box(-1, 1, (1,))

    def compute_step_reward(self, action):
        return float((action[0] > 0) == self.bit)


def build_env(space, encode):
    return functools.partial(MappedBitEnv, space, encode)


def test_floats_in_a_uint8_image_are_rejected_before_training():
    with pytest.raises(rlzoo.InputError, match=r"dtype float32 and the value 0.9.*uint8 Box"):
        build_env_factory("env", FloatInUint8Env)


@pytest.mark.parametrize(
    ("space", "valid", "invalid", "message"),
    [
        (IMAGE, np.zeros((1, 6, 6)), np.full((1, 6, 6), 0.5), "float64 and the value 0.5"),
        (IMAGE, np.zeros((1, 6, 6), int), np.full((1, 6, 6), 256), "int64 and the value 256"),
        (spaces.Discrete(3), 1.0, 1.5, "1.5 is not an integer in 0..2"),
        (spaces.MultiDiscrete([2, 2]), [0, 1], [0, 0.5], "0.5 is not an integer"),
    ],
)
def test_lossy_cast_is_rejected_at_any_step(train, space, valid, invalid, message):
    late_env = build_env(space, lambda _, steps: invalid if steps > 60 else valid)
    options = {"network": "auto", "total_steps": 8, "compile": False}
    with pytest.raises(EnvOutputError, match=message):
        train("dqn", late_env, **options | {"total_steps": 64})
    policy = rlzoo.load(train("dqn", late_env, **options))
    with pytest.raises(rlzoo.InputError, match=message):
        policy.act(invalid, deterministic=False)
    with pytest.raises(EnvOutputError, match=message):
        evaluate_policy(
            policy, build_env_factory("env", late_env), 200, 10, 0, SeedStream.FINAL_EVALUATION
        )


@pytest.mark.parametrize(
    ("algo", "env"),
    [
        ("dqn", LargeFeatureEnv),
        ("sac", BoxActionLargeFeatureEnv),
        ("dqn", build_env(spaces.Box(0, 1e-6, (1,)), lambda bit, _: [1e-6 * bit])),
        ("dqn", build_env(spaces.Discrete(2, start=10**9), lambda bit, _: 10**9 + bit)),
        ("dqn", build_env(spaces.Box(-np.inf, np.inf, (2,)), lambda x, t: [1e6 * (t > 150), x])),
        ("q_learning", ZeroSizeBoxEnv),
    ],
    ids=["large_feature", "sac", "narrow_box", "large_start", "grows_later", "zero_size_table"],
)
def test_badly_scaled_observations_are_learned(train, algo, env):
    assert (
        train(algo, env, **FAST_DQN if algo != "q_learning" else {}).result["eval_return_mean"]
        == 10
    )


@pytest.mark.parametrize(
    ("env", "observations", "inputs"),
    [
        (LargeFeatureEnv, [[1e6, 0], [1e6, 1]], {"obs": np.float32([[1e6, 0], [1e6, 1]])}),
        (LargeOffsetEnv, [[1.7e9], [1.7e9 + 1]], {"obs": np.float64([[1.7e9], [1.7e9 + 1]])}),
        (
            build_env(
                spaces.Dict(time=spaces.Box(-np.inf, np.inf, ()), level=spaces.Discrete(2)),
                lambda bit, _: {"time": 1.7e9 + bit, "level": 0},
            ),
            [{"time": 1.7e9 + bit, "level": 0} for bit in (0, 1)],
            {"obs.time": np.float64([1.7e9, 1.7e9 + 1]), "obs.level": np.int64([0, 0])},
        ),
        (
            ZeroSizeBoxEnv,
            [{"bit": bit, "neighbors": []} for bit in (0, 1)],
            {"obs.bit": np.arange(2)},
        ),
    ],
    ids=["float32_offset", "bounded_offset", "unbounded_offset", "zero_size"],
)
def test_policy_and_exported_model_see_the_whole_signal(train, env, observations, inputs):
    run = train("ppo", env, algo__lr=2e-2, algo__gamma=0.0, compile=False)
    assert rlzoo.evaluate(run, env=env)["eval_return_mean"] == 10
    assert rlzoo.load(run).act_batch(observations).tolist() == [0, 1]
    assert run_model(rlzoo.export(run).read_bytes(), inputs)[0].tolist() == [0, 1]


def test_resume_and_init_from_keep_the_stored_offset(train):
    def build_clock_env(start):
        return build_env(spaces.Box(0, np.inf, (1,), np.float64), lambda bit, _: [start + bit])

    run = train("dqn", build_clock_env(1e9), total_steps=8)
    scaling = rlzoo.load(run).spaces.observations.scaling
    rlzoo.resume(run, env=build_clock_env(2e9), total_steps=16, quiet=True)
    new_run = train("dqn", build_clock_env(3e9), total_steps=8, init_from=str(run.dir))
    assert [rlzoo.load(x).spaces.observations.scaling for x in (run, new_run)] == [scaling] * 2


def test_well_scaled_env_trains_as_without_rescaling(train):
    env = build_env(spaces.Box(-np.inf, np.inf, (1,)), lambda bit, _: [99 * bit])
    rescaled, raw = (
        rlzoo.load(train("dqn", env, total_steps=100, env__rescale_obs=flag)).state_dict()
        for flag in (True, False)
    )
    np.testing.assert_equal({name: rescaled[name] for name in raw}, raw)


def test_only_large_features_are_standardized():
    normalizer, batch = LargeFeatureNormalizer((3,)), torch.tensor([[99, 2e3, 500], [-7, 4e3, 500]])
    normalizer.update_statistics(batch.repeat(10, 1))
    np.testing.assert_allclose(normalizer(batch), [[99, -1, 0], [-7, 1, 0]], rtol=1e-6)


@pytest.mark.parametrize("num_outliers", [1, 10, 80])
def test_outliers_do_not_shrink_the_small_values_of_a_feature(num_outliers):
    normalizer, batch = LargeFeatureNormalizer((1,)), torch.full((100, 1), 0.5)
    batch[:num_outliers] = -3200
    normalizer.update_statistics(batch)
    np.testing.assert_allclose(normalizer(torch.tensor([[0.5], [-3200]])), [[0.5], [-200]])


def test_space_without_elements_is_rejected():
    with pytest.raises(rlzoo.InputError, match="no elements"):
        describe_observations(spaces.Box(0, 1, (0, 3)))
