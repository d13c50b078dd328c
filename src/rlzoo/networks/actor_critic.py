"""The agent of the policy gradient methods, and its policy heads."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rlzoo.core import Array, TorsoSpec
from rlzoo.errors import InputError
from rlzoo.functional.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    MixedDistribution,
    apply_action_mask,
)
from rlzoo.networks.agent import Agent
from rlzoo.networks.torsos import CNN, MLP, build_torso
from rlzoo.spaces import Actions, BoxActions, DiscreteActions, MixedActions, Spaces


class ActorCritic(Agent):
    """A stochastic policy and a state value function, each with its own torso.

    Args:
        initial_std: The initial standard deviation of continuous actions.
        share_image_torso: Whether actor and critic share a torso for observations with images.
        has_value: Whether the critic is trained. If not, it gets no torso.
    """

    def __init__(
        self,
        spaces: Spaces,
        torso: TorsoSpec,
        normalize_obs: bool,
        initial_std: float = 1.0,
        share_image_torso: bool = True,
        has_value: bool = True,
    ) -> None:
        options = {"initial_std": initial_std, "share_image_torso": share_image_torso}
        super().__init__(spaces, torso, normalize_obs, has_value=has_value, **options)
        self.has_value, shapes = has_value, self.encoder.output_shapes
        self.actor_torso, num_features = build_torso(torso, shapes)
        is_shared = (share_image_torso and spaces.observations.image_parts) or not has_value
        self.critic_torso = None if is_shared else build_torso(torso, shapes)[0]
        self.actor = build_policy_head(num_features, spaces.actions, initial_std)
        self.critic = nn.Linear(num_features, 1)
        self.reward_scale = nn.Buffer(torch.ones(()))  # the env reward per unit of critic output
        # A near-uniform initial policy learns more reliably (Andrychowicz et al., 2021).
        # A user's torso keeps its own initialization, which may be pretrained.
        gains = dict.fromkeys(self.actor.modules(), 0.01) | {self.critic: 1.0}
        for layer in self.modules() if torso.build in (MLP, CNN) else gains:
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.orthogonal_(layer.weight, gains.get(layer, math.sqrt(2)))
                nn.init.zeros_(layer.bias)

    def get_actor_parameters(self) -> list[Tensor]:
        parameters = (*self.actor_torso.parameters(), *self.actor.parameters())
        return [parameter for parameter in parameters if parameter.requires_grad]

    def get_critic_parameters(self) -> list[Tensor]:
        torso = () if self.critic_torso is None else self.critic_torso.parameters()
        return [*torso, *self.critic.parameters()]

    def forward(self, obs: Tensor) -> tuple[Distribution, Tensor]:
        """Return the action distribution, and the values in the critic's units, shape [B]."""
        encoded = self.encoder(obs)
        features = self.actor_torso(encoded)
        policy = self.actor.get_distribution(features, self.encoder.get_action_mask(obs))
        critic_features = features if self.critic_torso is None else self.critic_torso(encoded)
        return policy, self.critic(critic_features).squeeze(-1)

    def get_distribution(self, obs: Tensor) -> Distribution:
        features = self.actor_torso(self.encoder(obs))
        return self.actor.get_distribution(features, self.encoder.get_action_mask(obs))

    def get_critic_value(self, obs: Tensor) -> Tensor:
        """Return the values in the critic's units, shape [B]."""
        torso = self.actor_torso if self.critic_torso is None else self.critic_torso
        return self.critic(torso(self.encoder(obs))).squeeze(-1)

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.actor.sample_noise(rng, shape)

    def sample_action(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.get_distribution(obs).sample(noise)

    def get_deterministic_action(self, obs: Tensor) -> Tensor:
        return self.get_distribution(obs).mode()

    def value(self, obs: Tensor) -> Tensor:
        if not self.has_value:
            raise InputError(
                "This policy has no value function. Train it with algo.baseline=value."
            )
        return self.get_critic_value(obs) * self.reward_scale


class CategoricalHead(nn.Linear):
    def get_distribution(self, features: Tensor, mask: Tensor | None) -> Categorical:
        return Categorical(apply_action_mask(self(features), mask))

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return Categorical.sample_noise(rng, (*shape, self.out_features))


class GaussianHead(nn.Linear):
    """The standard deviation is learned, and independent of the state."""

    def __init__(self, num_features: int, action_size: int, initial_std: float) -> None:
        super().__init__(num_features, action_size)
        self.log_std = nn.Parameter(torch.full((action_size,), math.log(initial_std)))

    def get_distribution(self, features: Tensor, mask: Tensor | None = None) -> Gaussian:
        return Gaussian(self(features), self.log_std)

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return Gaussian.sample_noise(rng, (*shape, self.out_features))


class MixedHead(nn.Module):
    """Discrete components are padded to the largest, so that one softmax computes all of them."""

    transient = ("is_action", "mask_columns")

    def __init__(self, num_features: int, space: MixedActions, initial_std: float) -> None:
        super().__init__()
        counts, size = [component.count for component in space.discrete], space.continuous.size
        is_action = torch.arange(max(counts, default=0)) < torch.tensor(counts).unsqueeze(1)
        self.is_action = nn.Buffer(is_action, persistent=False)  # false for padding
        self.mask_columns = nn.Buffer(is_action.flatten().cumsum(0) - 1, persistent=False)
        self.discrete = CategoricalHead(num_features, is_action.numel()) if counts else None
        self.continuous = GaussianHead(num_features, size, initial_std) if size else None

    def get_distribution(self, features: Tensor, mask: Tensor | None) -> MixedDistribution:
        discrete = None
        if self.discrete is not None:
            is_valid: Tensor = self.is_action
            logits = self.discrete(features).view(-1, *is_valid.shape)
            if mask is not None:
                mask = mask.index_select(1, self.mask_columns).view_as(logits) & is_valid
                # A component with no valid action must still not select padding.
                is_valid = mask | (is_valid & (mask.float().sum(-1, keepdim=True) == 0))
            discrete = Categorical(apply_action_mask(logits, is_valid))
        continuous = None if self.continuous is None else self.continuous.get_distribution(features)
        return MixedDistribution(discrete, continuous)

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        heads = (head for head in (self.discrete, self.continuous) if head is not None)
        return np.concatenate([head.sample_noise(rng, shape) for head in heads], axis=-1)


def build_policy_head(
    num_features: int, space: Actions, initial_std: float
) -> CategoricalHead | GaussianHead | MixedHead:
    if isinstance(space, DiscreteActions):
        return CategoricalHead(num_features, space.count)
    if isinstance(space, BoxActions):
        return GaussianHead(num_features, space.size, initial_std)
    return MixedHead(num_features, space, initial_std)
