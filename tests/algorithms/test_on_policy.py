"""The on-policy base class, and the error for an algorithm that must be ported to it."""

import dataclasses
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import rlzoo
from rlzoo.algorithms.a2c import A2C
from rlzoo.algorithms.on_policy import RewardNormalizer

# The outline of a2c.py in release 0.1.0, which users copied.
LEGACY_A2C_SOURCE = """
from dataclasses import dataclass

from rlzoo.algorithms.advantages import AdvantageEstimator
from rlzoo.algorithms.deep import DeepAlgorithm


@dataclass
class A2C(DeepAlgorithm):
    def setup(self, task):
        self.estimator = AdvantageEstimator(self, self.agent, self.runtime, task.env.num_envs)

    def iterate(self, progress):
        self.estimator(*self.collector.collect())
"""


@dataclasses.dataclass
class A2CWithIterate(A2C):
    def iterate(self, progress):
        raise AssertionError("the trainer calls run_iteration")


def test_reward_scale_matches_naive_loop_across_rollouts(runtime):
    reward, done = torch.randn(3, 7, 2), torch.rand(3, 7, 2) < 0.2
    running_return, returns = torch.zeros(2), []
    for step_reward, step_done in zip(reward.flatten(0, 1), done.flatten(0, 1), strict=True):
        returns.append(0.9 * running_return + step_reward)
        running_return = returns[-1] * ~step_done
    scales = runtime.loop(RewardNormalizer(2).update_scale)(reward, done, torch.full((3,), 0.9))
    assert_close(scales[-1], torch.stack(returns).square().mean().sqrt())


def test_subclass_that_defines_iterate_is_rejected(train):
    with pytest.raises(rlzoo.InputError, match=r"A2CWithIterate defines `iterate`.*OnPolicy"):
        train("a2c", algo___target_=f"{__name__}.A2CWithIterate")
    assert not Path("runs").exists()


def test_algorithm_that_imports_advantages_module_is_rejected(train, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # the import adds the working directory
    Path("legacy_a2c.py").write_text(LEGACY_A2C_SOURCE)
    with pytest.raises(rlzoo.InputError, match=r"rlzoo\.algorithms\.advantages.*OnPolicy"):
        train("a2c", algo___target_="legacy_a2c.A2C")
    assert not Path("runs").exists()
