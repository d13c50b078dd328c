"""Action distributions over a batch of size B. `log_prob`, `entropy` and `kl` have shape [B].

Unlike `torch.distributions`, they take their noise as an argument and validate nothing on the host,
so they can be compiled.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from rlzoo.core import Array

MASKED_SCORE = -1e30
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    """A distribution over A actions, from `logits` of shape [B, A]."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits
        self.log_probs = logits.log_softmax(-1)

    @staticmethod
    def sample_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return Gumbel noise, for which argmax(logits + noise) is an exact sample."""
        return -np.log(rng.standard_exponential(shape, dtype=np.float32) + np.float32(1e-30))

    def sample(self, noise: Tensor) -> Tensor:
        return (self.logits + noise).argmax(-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return pick(self.log_probs, action)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: Self) -> Tensor:
        """Return KL(self || other)."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class Gaussian(NamedTuple):
    """A diagonal Gaussian. `mean` has shape [B, A], and `log_std` [B, A] or [A]."""

    mean: Tensor
    log_std: Tensor

    @staticmethod
    def sample_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape, dtype=np.float32)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.mean) * (-self.log_std).exp()
        return -0.5 * (z * z).sum(-1) - (self.log_std + LOG_SQRT_2PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + LOG_SQRT_2PI)).sum(-1)

    def kl(self, other: Self) -> Tensor:
        """Return KL(self || other)."""
        log_ratio = self.log_std - other.log_std
        z = (self.mean - other.mean) * (-other.log_std).exp()
        return (0.5 * ((2 * log_ratio).exp() + z * z - 1) - log_ratio).sum(-1)

    def sample_squashed(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return tanh(u) for a sample u, [B, A], and its log density (Haarnoja et al., 2018).

        The log Jacobian, log(1 - tanh(u)^2), is in a form that is finite where tanh rounds to 1.
        """
        u = self.sample(noise)
        log_jacobian = 2 * (math.log(2) - u - softplus(-2 * u))
        return u.tanh(), -(0.5 * noise * noise + LOG_SQRT_2PI + self.log_std + log_jacobian).sum(-1)


class MixedDistribution(NamedTuple):
    """Independent discrete components, with logits [B, components, A], then continuous ones."""

    discrete: Categorical | None
    continuous: Gaussian | None

    def sample(self, noise: Tensor) -> Tensor:
        parts = []
        if self.discrete is not None:
            gumbel = noise[:, : self.discrete.logits[0].numel()].view_as(self.discrete.logits)
            parts.append(self.discrete.sample(gumbel).float())
        if self.continuous is not None:
            parts.append(self.continuous.sample(noise[:, -self.continuous.mean.shape[1] :]))
        return torch.cat(parts, dim=1)

    def mode(self) -> Tensor:
        return torch.cat([part.mode().float() for part in self if part is not None], dim=1)

    def log_prob(self, action: Tensor) -> Tensor:
        num_discrete = 0 if self.discrete is None else self.discrete.logits.shape[1]
        return self._sum_components(
            lambda discrete: discrete.log_prob(action[:, :num_discrete].long()),
            lambda continuous: continuous.log_prob(action[:, num_discrete:]),
        )

    def entropy(self) -> Tensor:
        return self._sum_components(Categorical.entropy, Gaussian.entropy)

    def kl(self, other: Any) -> Tensor:
        """Return KL(self || other)."""
        return self._sum_components(
            lambda x: x.kl(other.discrete), lambda x: x.kl(other.continuous)
        )

    def _sum_components(
        self, discrete_term: Callable[..., Tensor], continuous_term: Callable[..., Tensor]
    ) -> Tensor:
        terms = [] if self.discrete is None else [discrete_term(self.discrete).sum(-1)]
        terms += [] if self.continuous is None else [continuous_term(self.continuous)]
        return sum(terms[1:], terms[0])


Distribution = Categorical | Gaussian | MixedDistribution


def apply_action_mask(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Return logits or action values, [B, A], with MASKED_SCORE where `mask` is false.

    That is finite because entropy and KL multiply it by a zero probability.
    """
    return scores if mask is None else torch.where(mask, scores, MASKED_SCORE)


def pick(values: Tensor, action: Tensor) -> Tensor:
    """Return values[i, action[i]] for each i. `values` has shape [B, A] and `action` [B]."""
    return values.gather(-1, action.unsqueeze(-1)).squeeze(-1)
