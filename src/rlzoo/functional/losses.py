"""Elementwise losses."""

from torch import Tensor


def huber(error: Tensor) -> Tensor:
    """Return the Huber loss: error^2 / 2 where |error| <= 1, else |error| - 1/2."""
    gradient = error.detach().clamp(-1, 1)
    return gradient * (error - 0.5 * gradient)
