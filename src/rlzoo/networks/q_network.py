"""The agent of the DQN family."""

import numpy as np
import torch
from torch import Tensor, nn

from rlzoo.core import Array, TorsoSpec
from rlzoo.functional.distributions import apply_action_mask
from rlzoo.networks.agent import Agent
from rlzoo.networks.torsos import build_torso
from rlzoo.spaces import Spaces


class QNetwork(Agent):
    """Action values for A discrete actions, with epsilon-greedy exploration."""

    def __init__(
        self, spaces: Spaces, torso: TorsoSpec, normalize_obs: bool, dueling: bool = False
    ) -> None:
        super().__init__(spaces, torso, normalize_obs, dueling=dueling)
        self.num_actions = spaces.actions.num_choices
        self.torso, num_features = build_torso(torso, self.encoder.output_shapes)
        self.head = (DuelingHead if dueling else nn.Linear)(num_features, self.num_actions)
        self.epsilon = nn.Buffer(torch.ones(()))

    def forward(self, obs: Tensor) -> Tensor:
        """Return Q(s, a), shape [B, A]. A masked action has a value that is never the maximum."""
        q_values = self.head(self.torso(self.encoder(obs)))
        return apply_action_mask(q_values, self.encoder.get_action_mask(obs))

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.random((*shape, 1 + self.num_actions), np.float32)

    def sample_action(self, obs: Tensor, noise: Tensor) -> Tensor:
        uniform, random_scores = noise.split([1, self.num_actions], dim=-1)
        random_scores = apply_action_mask(random_scores, self.encoder.get_action_mask(obs))
        return torch.where(uniform < self.epsilon, random_scores, self(obs)).argmax(-1)

    def get_deterministic_action(self, obs: Tensor) -> Tensor:
        return self(obs).argmax(-1)

    def value(self, obs: Tensor) -> Tensor:
        return self(obs).amax(-1)


class DuelingHead(nn.Module):
    """Q(s, a) = V(s) + A(s, a) - mean over a' of A(s, a') (Wang et al., 2016)."""

    def __init__(self, num_features: int, num_actions: int) -> None:
        super().__init__()
        self.value = nn.Linear(num_features, 1)
        self.advantage = nn.Linear(num_features, num_actions)

    def forward(self, features: Tensor) -> Tensor:
        advantage = self.advantage(features)
        return advantage + (self.value(features) - advantage.mean(1, keepdim=True))
