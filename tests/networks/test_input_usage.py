"""A user's torso that depends on the units of its input gets the raw observations."""

import gymnasium as gym
import numpy as np
import pytest
from torch import nn

import rlzoo


class ItemIdEnv(gym.Env):
    observation_space = gym.spaces.Box(0, 999, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([500, self.np_random.integers(1000)], np.float32), {}

    def step(self, action):
        return self.reset()[0], float(action), True, False, {}


class FunctionTorso(nn.Module):
    def __init__(self, input_shape, usage):
        super().__init__()
        self.linear, self.embedding, self.usage = nn.Linear(2, 4), nn.Embedding(1000, 2), usage

    def forward(self, obs):
        if self.usage == "lookup":
            return self.linear(self.embedding(obs[:, 0].long()))
        if self.usage == "divide":
            return self.linear(obs / 1000)
        return self.linear(obs.reshape(obs.shape[0], -1)).relu()


@pytest.mark.parametrize(("usage", "is_raw"), [("lookup", True), ("divide", True), ("", False)])
def test_observations_are_rescaled_only_for_affine_layers(train, usage, is_raw):
    torso = {"network___target_": f"{__name__}.FunctionTorso", "network__usage": usage}
    run = train("dqn", ItemIdEnv, total_steps=128, compile=False, **torso)
    policy, inputs = rlzoo.load(run.dir, allow_code=True), []
    for module in (x for x in policy.agent.modules() if isinstance(x, FunctionTorso)):
        module.register_forward_pre_hook(lambda _, args: inputs.append(args[0].tolist()))
    policy.value([500, 700])
    assert (inputs[0] == [[500, 700]]) == is_raw
