"""A stored policy keeps the module attributes that training changed."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from support import get_env_id
from torch import nn

import rlzoo
from rlzoo.algorithms.ppo import PPO
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.policy.module_attributes import is_attribute_key


class ScaledTorso(nn.Module):
    def __init__(self, input_shape):
        super().__init__()
        self.linear = nn.Linear(input_shape[0], 4)
        self.gain, self.offset, self.options = 1.0, torch.zeros(4), {"power": 1}

    def forward(self, obs):
        return self.gain * self.linear(obs) ** self.options["power"] + self.offset


@dataclass
class ScalingPPO(PPO):
    def train(self, rollout, progress):
        super().train(rollout, progress)
        for torso in (x for x in self.agent.modules() if isinstance(x, ScaledTorso)):
            torso.gain, torso.options["power"] = 2 * torso.gain, 2
            torso.offset.add_(0.5)
            ScalingPPO.final_value = self.policy.value(np.ones(4))


def test_loaded_policy_has_the_changed_attributes(train):
    targets = {"algo___target_": f"{__name__}.ScalingPPO"}
    run = train(**targets, network___target_=f"{__name__}.ScaledTorso", algo__normalize_obs=False)
    policy = rlzoo.load(run.dir, allow_code=True)
    torso = next(x for x in policy.agent.modules() if isinstance(x, ScaledTorso))
    assert (torso.gain, torso.options, torso.offset.tolist()) == (16, {"power": 2}, [2] * 4)
    assert policy.value(np.ones(4)) == pytest.approx(ScalingPPO.final_value)


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_builtin_agent_stores_no_attribute(train, algo):
    run = train(algo, get_env_id(algo), total_steps=128, compile=False)
    with CheckpointSection(run.dir / "checkpoints/latest.safetensors", "policy") as section:
        assert not any(map(is_attribute_key, section))
