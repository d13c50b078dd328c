"""Returns and advantages. Time is the first axis, T; N is the number of envs."""

import math

import torch
from torch import Tensor


def compute_discounted_sums(values: Tensor, discounts: Tensor) -> Tensor:
    """Return y[t] = values[t] + discounts[t] * y[t + 1], with y[T] = 0. All have shape [T, ...].

    This is a parallel scan (Hillis and Steele, 1986): log2(T) passes, each doubling the horizon.
    """
    horizon = 1
    while horizon < len(values):
        padding = torch.zeros_like(values[:horizon])
        values = values + discounts * torch.cat([values[horizon:], padding])
        discounts = discounts * torch.cat([discounts[horizon:], padding])
        horizon *= 2
    return values


def compute_td_target(
    reward: Tensor, next_value: Tensor, terminated: Tensor, gamma: Tensor
) -> Tensor:
    """Return r + gamma V(s'), elementwise. V(s') is dropped at termination, not at truncation."""
    return reward + gamma * next_value * (~terminated).float()


def compute_gae(td_errors: Tensor, done: Tensor, gamma_lambda: Tensor) -> Tensor:
    """Return A[t] = delta[t] + gamma lambda A[t + 1] within each episode (Schulman et al., 2016).

    Args:
        td_errors: delta[t] = r[t] + gamma V(s[t + 1]) - V(s[t]), shape [T, N].
        done: Whether step t terminated or truncated its episode, shape [T, N].
        gamma_lambda: The product of gamma and lambda, a scalar.
    """
    return compute_discounted_sums(td_errors, gamma_lambda * (~done).float())


def compute_n_step_return(reward: Tensor, is_last: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sum of gamma^k reward[k], and its number of terms, each of shape [B].

    Args:
        reward: The rewards of n consecutive steps, shape [n, B].
        is_last: Shape [n, B]. A sum ends with the first step where this is true.
    """
    flags = is_last.float()
    included = (flags.cumsum(0) == flags).float()  # no earlier step was the last
    powers = gamma ** torch.arange(len(reward), dtype=torch.float32, device=reward.device)
    return (powers.unsqueeze(1) * included * reward).sum(0), included.sum(0)


def standardize_values(values: Tensor) -> Tensor:
    """Return `values` with zero mean and unit variance. A single value is returned unchanged."""
    if values.numel() == 1:
        return values
    mean = values.mean()
    centered = values - mean
    std = (centered * centered).mean().sqrt()
    # Values that differ only by rounding error become 0, instead of being amplified.
    return centered / torch.where(std > 1e-5 * mean.abs(), std + 1e-8, math.inf)


def compute_explained_variance(prediction: Tensor, target: Tensor) -> Tensor:
    """Return 1 - Var(target - prediction) / Var(target): 1 is perfect, 0 is a constant's score."""
    return 1 - (target - prediction).var(correction=0) / (target.var(correction=0) + 1e-8)
