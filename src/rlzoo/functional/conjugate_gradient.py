"""Solves A x = b for a positive definite A that is given only as a matrix-vector product."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class ConjugateGradientState(NamedTuple):
    """Three vectors of shape [n]. The initial state for A x = b is (0, b, b)."""

    solution: Tensor
    residual: Tensor
    direction: Tensor


def step_conjugate_gradient(
    matvec: Callable[[Tensor], Tensor], state: ConjugateGradientState
) -> ConjugateGradientState:
    """Return the state after one iteration (Hestenes and Stiefel, 1952). `matvec(v)` is A v.

    The solution does not change after convergence, or along a direction of non-positive curvature.
    """
    solution, residual, direction = state
    product = matvec(direction)
    squared_norm = (residual * residual).sum()
    alpha = divide_if_positive(squared_norm, (direction * product).sum())
    residual = residual - alpha * product
    beta = divide_if_positive((residual * residual).sum(), squared_norm)
    solution = solution + alpha * direction
    return ConjugateGradientState(solution, residual, residual + beta * direction)


def divide_if_positive(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Return the quotient, or 0 where `denominator` is at most 1e-20."""
    return torch.where(denominator > 1e-20, numerator / denominator, 0.0)
