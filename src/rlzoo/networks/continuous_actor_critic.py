"""The agents of DDPG, TD3 and SAC: an actor with actions in [-1, 1], and critics Q(s, a)."""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlzoo.core import Array, TorsoSpec
from rlzoo.functional.distributions import Gaussian
from rlzoo.networks.agent import Agent
from rlzoo.networks.torsos import MLP, build_torso
from rlzoo.spaces import BoxActions, Spaces

LOG_STD_RANGE = (-20.0, 2.0)


class Critic(nn.Module):
    """Q(s, a). The modules `before` and `after` run before and after the action is concatenated."""

    def __init__(self, before: nn.Module, after: nn.Module, num_features: int) -> None:
        super().__init__()
        self.before, self.after, self.head = before, after, nn.Linear(num_features, 1)

    def forward(self, encoded_obs: Any, action: Tensor) -> Tensor:
        inputs = torch.cat([self.before(encoded_obs), action], dim=1)
        return self.head(self.after(inputs)).squeeze(-1)


class ContinuousActorCritic(Agent):
    """An actor and `critics` critics. While `warming_up` is true, it samples uniform actions."""

    def __init__(self, spaces: Spaces, torso: TorsoSpec, normalize_obs: bool, critics: int) -> None:
        super().__init__(spaces, torso, normalize_obs, critics=critics)
        assert isinstance(spaces.actions, BoxActions)
        self.action_size = spaces.actions.size
        actor_torso, self.num_features = build_torso(torso, self.encoder.output_shapes)
        mean_head = nn.Linear(self.num_features, self.action_size)
        self.actor = nn.ModuleDict({"torso": actor_torso, "mean": mean_head})
        self.critics = nn.ModuleList(self._build_critic(torso) for _ in range(critics))
        self.warming_up = nn.Buffer(torch.tensor(False))

    def compute_q_values(self, obs: Tensor, action: Tensor) -> list[Tensor]:
        """Return the Q(s, a) of each critic, shape [B]."""
        encoded = self.encoder(obs)
        return [critic(encoded, action) for critic in self.critics]

    def compute_min_q(self, obs: Tensor, action: Tensor) -> Tensor:
        """Return the minimum over the critics, against overestimation (Fujimoto et al., 2018)."""
        q_values = self.compute_q_values(obs, action)
        return functools.reduce(lambda a, b: torch.where(a < b, a, b), q_values)

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return Gaussian.sample_noise(rng, (*shape, self.action_size))

    def sample_action(self, obs: Tensor, noise: Tensor) -> Tensor:
        uniform = torch.erf(noise / math.sqrt(2))
        return torch.where(self.warming_up, uniform, self._sample_from_actor(obs, noise))

    def get_deterministic_action(self, obs: Tensor) -> Tensor:
        return self.actor["mean"](self.actor["torso"](self.encoder(obs))).tanh()

    def value(self, obs: Tensor) -> Tensor:
        return self.compute_min_q(obs, self.get_deterministic_action(obs))

    def _sample_from_actor(self, obs: Tensor, noise: Tensor) -> Tensor:
        raise NotImplementedError

    def _build_critic(self, spec: TorsoSpec) -> Critic:
        """The action is concatenated to a vector observation, or to the features of any other."""
        shapes = self.encoder.output_shapes
        if len(shapes) == 1 and (len(shapes[0]) == 1 or isinstance(self.actor["torso"], MLP)):
            input_size = math.prod(shapes[0]) + self.action_size
            return Critic(nn.Flatten(), *build_torso(spec, [(input_size,)]))
        torso, num_features = build_torso(spec, shapes)
        return Critic(torso, MLP((num_features + self.action_size,), [256], "relu"), 256)


class DeterministicActorCritic(ContinuousActorCritic):
    """Explores by adding noise, scaled by `noise_std`, to the deterministic action."""

    def __init__(self, spaces: Spaces, torso: TorsoSpec, normalize_obs: bool, critics: int) -> None:
        super().__init__(spaces, torso, normalize_obs, critics)
        self.noise_std = nn.Buffer(torch.zeros(()))

    def _sample_from_actor(self, obs: Tensor, noise: Tensor) -> Tensor:
        return (self.get_deterministic_action(obs) + self.noise_std * noise).clamp(-1, 1)


class SquashedGaussianActorCritic(ContinuousActorCritic):
    """Samples tanh(u), where u is Gaussian with a state-dependent standard deviation."""

    def __init__(self, spaces: Spaces, torso: TorsoSpec, normalize_obs: bool, critics: int) -> None:
        super().__init__(spaces, torso, normalize_obs, critics)
        self.actor["log_std"] = nn.Linear(self.num_features, self.action_size)

    def sample_with_log_prob(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return a reparameterized action, [B, action_size], and its log density, [B]."""
        features = self.actor["torso"](self.encoder(obs))
        log_std = self.actor["log_std"](features).clamp(*LOG_STD_RANGE)
        return Gaussian(self.actor["mean"](features), log_std).sample_squashed(noise)

    def _sample_from_actor(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.sample_with_log_prob(obs, noise)[0]
