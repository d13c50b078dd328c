"""Training on Gymnasium envs: workers, seeds, time limits, images and masks."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import load_parameters
from toy_envs import AnySpaces, OneReward, make_obs

import rlzoo
from rlzoo.core import SeedStream, derive_seeds
from rlzoo.envs.factory import build_env_factory


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_workers_give_identical_parameters_and_exit(train, env, list_new_children):
    expected, actual = (train(env=env, env__native=False, env__workers=n) for n in (1, 3))
    np.testing.assert_array_equal(load_parameters(actual), load_parameters(expected))
    assert not list_new_children()


def test_derived_seeds_are_distinct_across_runs_and_streams():
    seeds = [derive_seeds(seed, stream, 20) for seed in range(20) for stream in SeedStream]
    assert len(np.unique(seeds)) == np.size(seeds)


def test_max_episode_steps_extends_time_limit_of_env_function(train):
    run = train(env=lambda: gym.make("MountainCar-v0"), env__max_episode_steps=210, algo__lr=1e-9)
    assert run.result["eval_return_mean"] == -210


def test_raw_return_attribute_of_env_does_not_affect_score(train):
    class HasRawReturn(OneReward):
        raw_return = 123.0

    assert train(env=HasRawReturn).result["eval_return_mean"] == 3


@pytest.mark.parametrize(
    ("space", "num_channels"),
    [
        (spaces.Box(0, 1, (12, 12, 3)), 3),
        (spaces.Box(0, 1, (12, 8, 8), np.int8), 12),
        (spaces.Box(0, 1, (7, 7, 20), np.uint8), 20),
        (spaces.Box(0, 255, (4, 12, 12, 3), np.uint8), 12),
    ],
)
def test_channel_axis_is_inferred_from_image_shape(train, space, num_channels):
    run = train("dqn", lambda: AnySpaces(space, spaces.Discrete(2)), network="auto", total_steps=80)
    assert rlzoo.load(run).state_dict()["torso.0.weight"].shape[1] == num_channels


@pytest.mark.parametrize(("algo", "env"), [("ppo", "LunarLander-v3"), ("sac", "Hopper-v5")])
def test_physics_env_trains_and_evaluates_reproducibly(train, algo, env):
    run = train(algo, env, compile=True)
    assert rlzoo.evaluate(run)["eval_return_mean"] == run.result["eval_return_mean"]


def test_mask_from_wrapper_applies_from_first_step(train):
    class RequiresLastAction(OneReward):
        action_space = spaces.Discrete(50)

        def step(self, action):
            assert action == 49
            return make_obs(0), 1.0, True, False, {}

    class MaskWrapper(gym.Wrapper):
        def action_masks(self):
            return torch.arange(50) == 49

    assert train(env=lambda: MaskWrapper(RequiresLastAction())).result["eval_return_mean"] == 1


def test_masks_false_ignores_invalid_mask(train):
    class InvalidMask(OneReward):
        def action_masks(self):
            return "invalid"

    assert train(env=InvalidMask, env__masks=False).result["eval_return_mean"] == 3


def test_frame_stack_is_detected_inside_time_limit():
    def make_env():
        env = AnySpaces(spaces.Box(0, 255, (6, 6), np.uint8), spaces.Discrete(2))
        return gym.wrappers.FrameStackObservation(env, 3)

    assert build_env_factory("", make_env, max_episode_steps=4).frame_stack == 3
