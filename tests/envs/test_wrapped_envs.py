"""Envs that are valid only under their wrappers, and envs that replace those of a stored run."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from fault_envs import (
    ArrayRewardEnv,
    RepeatBitEnv,
    RequiredOptionsEnv,
    ResetOptionsWrapper,
    ScalarRewardWrapper,
)

import rlzoo


class VectorRewardEnv(RepeatBitEnv):
    def compute_step_reward(self, action):
        return np.float32([action == self.bit, 7])


class DictRewardEnv(RepeatBitEnv):
    def compute_step_reward(self, action):
        return {0: action == self.bit}


class AttributeWrapper(gym.Wrapper):
    """Reads and writes attributes of the env directly below it."""

    def step(self, action):
        self.env.step_count += 0 * self.env.bit
        assert "step_count" not in vars(self.env) or self.env is self.unwrapped
        return self.env.step(action)


class InventoryEnv(RepeatBitEnv):
    def __init__(self, demand=1, price=1):
        self.reward = demand * price

    def compute_step_reward(self, action):
        return self.reward


@pytest.mark.parametrize(
    ("env", "wrapper", "is_factory"),
    [
        (RequiredOptionsEnv, ResetOptionsWrapper, False),
        (RequiredOptionsEnv, ResetOptionsWrapper, True),
        (ArrayRewardEnv, ScalarRewardWrapper, False),
        (ArrayRewardEnv, ScalarRewardWrapper, True),
        (VectorRewardEnv, ScalarRewardWrapper, False),
        (DictRewardEnv, ScalarRewardWrapper, False),
        (RepeatBitEnv, AttributeWrapper, False),
    ],
)
def test_env_is_validated_as_wrapped_and_scores_10(train, env, wrapper, is_factory):
    options = {"env": lambda: wrapper(env())} if is_factory else {"env": env}
    options["env__wrappers"] = [] if is_factory else [wrapper]
    assert train(algo__lr=0.02, **options).result["eval_return_mean"] == 10


def test_arguments_of_a_passed_env_override_the_stored_kwargs(train):
    run = train("linear_sarsa", InventoryEnv, env__kwargs={"demand": 5, "price": 2}, total_steps=20)
    gym.register("Demand12-v0", InventoryEnv, kwargs={"demand": 12})
    for env, expected in [
        (InventoryEnv, 5 * 2),
        (partial(InventoryEnv, demand=12), 12 * 2),
        (partial(InventoryEnv, 12), 12 * 2),
        ("Demand12-v0", 12 * 2),
        (lambda: InventoryEnv(demand=12), 12),
    ]:
        assert rlzoo.evaluate(run, env=env)["eval_return_mean"] == 10 * expected
    del gym.registry["Demand12-v0"]
