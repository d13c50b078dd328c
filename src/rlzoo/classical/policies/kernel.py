"""Action values as a weighted sum of Gaussian kernels, the model of both fitted Q regressors."""

from typing import Any

import numpy as np

from rlzoo.classical.policies.policy import ValuePolicy, mask_action_values
from rlzoo.core import Array


class KernelQ(ValuePolicy):
    """Q(x) = kernel(x, centers) @ weights + offsets.

    Arrays: `centres` [num_centers, obs_size], `weights` [num_centers, num_actions], `offsets`
    [num_actions], and the kernel's `widths` [obs_size].
    """

    def compute_action_values(self, states: Any, masks: Array | None) -> Array:
        points = np.reshape(states, (-1, len(self.arrays["widths"])))
        return mask_action_values(self.predict_values(points), masks)

    def predict_values(self, points: Array) -> Array:
        """Return the action values, [B, num_actions], of `points`, [B, obs_size]."""
        kernel = compute_gaussian_kernel(points, self.arrays["centres"], self.arrays["widths"])
        return kernel @ self.arrays["weights"] + self.arrays["offsets"]


def compute_gaussian_kernel(points: Array, centers: Array, widths: Array) -> Array:
    """Return exp(-|(x - c) / widths|^2 / 2), [B, M], for `points` [B, D] and `centers` [M, D]."""
    points, centers = (points - centers[0]) / widths, (centers - centers[0]) / widths
    exponents = points @ centers.T
    exponents -= np.einsum("ij,ij->i", points, points)[:, None] / 2
    exponents -= np.einsum("ij,ij->i", centers, centers) / 2
    return np.exp(exponents, out=exponents)
