"""Masks that are intermittent, late, part of the observation, or all false."""

import json
from functools import partial

import numpy as np
import pytest
from fault_envs import IntermittentMaskEnv, ObservationMaskEnv, RepeatBitEnv
from gymnasium import spaces

import rlzoo
from rlzoo.envs.factory import build_env_factory
from rlzoo.runtime.onnx_session import run_model


def build_info(is_masked):
    return dict(action_mask=[1, 0]) if is_masked else {}  # noqa: C408


class LateMaskEnv(RepeatBitEnv):
    """Action 1 is invalid from an instance's 50th step on."""

    total_steps = 0

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.get_info()

    def step(self, action):
        assert action == 0 or self.total_steps < 50, "invalid action"
        self.total_steps += 1
        return *super().step(action)[:4], self.get_info()

    def get_info(self):
        return build_info(self.total_steps >= 50)


class RemoteMaskEnv(RepeatBitEnv):
    """Its code does not name the mask, which arrives in a message at step 55."""

    total_steps = 0

    def step(self, action):
        self.total_steps += 1
        message = '{"action_mask": [1, 0]}' if self.total_steps == 55 else "{}"
        return *super().step(action)[:4], json.loads(message)


class DiscreteIntermittentEnv(IntermittentMaskEnv):
    observation_space = spaces.Discrete(2)

    def get_observation(self):
        return self.bit


class ChangingObservationMaskEnv(ObservationMaskEnv):
    def get_observation(self):
        mask = np.int8([1, 1, self.step_count != 5])
        return {"observation": np.float32([self.bit]), "action_mask": mask}

    def step(self, action):
        assert action != 2 or self.step_count != 5, "invalid action"
        return RepeatBitEnv.step(self, action)

    def compute_step_reward(self, action):
        return float(action == 2)


class DeadEndEnv(RepeatBitEnv):
    def __init__(self, step):
        self.dead_end_step = step

    def step(self, action):
        result = super().step(action)[:4]
        return *result, {"action_mask": np.full(2, self.step_count != self.dead_end_step)}


@pytest.mark.parametrize(
    ("algo", "env"),
    [
        ("ppo", IntermittentMaskEnv),
        ("dqn", IntermittentMaskEnv),
        ("linear_sarsa", IntermittentMaskEnv),
        ("q_learning", DiscreteIntermittentEnv),
        ("ppo", LateMaskEnv),
        ("linear_sarsa", LateMaskEnv),
        ("ppo", ObservationMaskEnv),
        ("dqn", ObservationMaskEnv),
    ],
)
def test_no_invalid_action_is_sent(train, algo, env):
    assert train(algo, env, total_steps=256).result["status"] == "finished"


@pytest.mark.parametrize("algo", ["ppo", "linear_q_learning"])
def test_policy_and_exported_file_read_the_mask_in_the_observation(train, algo):
    run = train(algo, ChangingObservationMaskEnv, algo__lr=0.05, algo__gamma=0.0)
    assert run.result["eval_return_mean"] == 9
    policy, masks = rlzoo.load(run), np.float32([[1, 1, 1], [1, 0, 0], [0, 1, 0]])
    observations = [{"observation": [0], "action_mask": mask} for mask in masks]
    assert [policy.act(obs) for obs in observations] == [2, 0, 1]
    assert policy.act_batch(observations[1:], deterministic=False).tolist() == [0, 1]
    if algo == "ppo":
        inputs = {"obs.observation": np.zeros((3, 1), np.float32), "obs.action_mask": masks}
        assert run_model(rlzoo.export(run).read_bytes(), inputs)[0].tolist() == [2, 0, 1]


@pytest.mark.parametrize("algo", ["dqn", "linear_sarsa"])
def test_all_false_mask_is_an_error_unless_the_episode_has_ended(train, algo):
    with pytest.raises(rlzoo.RunError, match="at step 7: the action mask allows no action"):
        train(algo, lambda: DeadEndEnv(7))
    assert train(algo, lambda: DeadEndEnv(10), total_steps=30).result["status"] == "finished"


@pytest.mark.parametrize("algo", ["dqn", "linear_sarsa"])
def test_unforeseeable_mask_stops_the_run_before_an_invalid_action(train, algo):
    with pytest.raises(rlzoo.RunError, match="at step 55: info has its first action_mask"):
        train(algo, RemoteMaskEnv)


def test_env_without_masks_has_no_mask_input():
    assert build_env_factory("env", RepeatBitEnv).spaces.observations.mask_size == 0


def test_run_that_was_trained_without_a_mask_input_evaluates_and_resumes(train, monkeypatch):
    env = partial(DeadEndEnv, -1)
    with monkeypatch.context() as patch:  # as if the mask were of a kind that was not recognized
        patch.setattr(DeadEndEnv, "step", RepeatBitEnv.step)
        run = train("dqn", env, total_steps=80)
    assert rlzoo.load(run).spaces.observations.mask_size == 0
    assert rlzoo.evaluate(run, env=env)["eval_return_mean"] == run.result["eval_return_mean"]
    assert rlzoo.resume(run, total_steps=100, env=env, quiet=True).result["steps"] == 100
