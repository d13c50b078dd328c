"""Feature bases for linear function approximation.

A basis has `size` features. Called with a point in the unit cube, shape [num_inputs], it returns
the indices and the values of the nonzero ones. Every feature vector has a norm of at most 1, so
that one step size suits all bases.
"""

import itertools
from typing import Literal

import numpy as np

from rlzoo.core import Array
from rlzoo.errors import InputError

FeatureKind = Literal["tiles", "fourier", "rbf"]
MAX_TILES = 2**20  # any more are hashed into this many features
MAX_DENSE_FEATURES = 2**14


class TileCoding:
    """Grids that are offset from each other by odd multiples (Sutton and Barto, 2018, 9.5.4)."""

    def __init__(self, num_inputs: int, resolution: int, tilings: int) -> None:
        self._resolution, self.size = resolution, tilings * (resolution + 1) ** num_inputs
        self._offsets = np.outer(np.arange(tilings), 2 * np.arange(num_inputs) + 1) / tilings % 1
        if self.size <= MAX_TILES:
            strides = (resolution + 1) ** np.arange(num_inputs + 1)
        else:  # saved weights depend on these strides, and RandomState's stream never changes
            self.size = MAX_TILES
            strides = np.random.RandomState(0).randint(MAX_TILES, size=num_inputs + 1) | 1
        self._strides, self._tiling_starts = strides[:-1], strides[-1] * np.arange(tilings)
        self._values = np.full(tilings, tilings**-0.5)

    def __call__(self, point: Array) -> tuple[Array, Array]:
        tiles = (point * self._resolution + self._offsets).astype(np.int64)
        return (tiles @ self._strides + self._tiling_starts) % self.size, self._values


class FourierBasis:
    """cos(pi c.x) for each integer vector c with elements up to `order` (Konidaris et al., 2011).

    Scaling a feature by |c| ** -0.5 is equivalent to the paper's step size of 1 / |c|.
    """

    def __init__(self, num_inputs: int, order: int) -> None:
        coefficients = _build_lattice(num_inputs, order + 1)
        self.size, self._indices = len(coefficients), np.arange(len(coefficients))
        self._frequencies = np.pi * coefficients
        self._scales = np.linalg.norm(coefficients, axis=1).clip(1) ** -0.5
        self._scales /= np.linalg.norm(self._scales)

    def __call__(self, point: Array) -> tuple[Array, Array]:
        return self._indices, self._scales * np.cos(self._frequencies @ point)


class RadialBasis:
    """Gaussians on a grid, each with a standard deviation of half the grid spacing."""

    def __init__(self, num_inputs: int, resolution: int) -> None:
        self._centers, self._resolution = _build_lattice(num_inputs, resolution + 1), resolution
        self.size, self._indices = len(self._centers), np.arange(len(self._centers))

    def __call__(self, point: Array) -> tuple[Array, Array]:
        differences = self._centers - point * self._resolution
        activations = np.exp(-2 * np.einsum("ij,ij->i", differences, differences))
        return self._indices, activations / np.sqrt(activations @ activations)


def build_features(
    kind: FeatureKind, num_inputs: int, resolution: int, tilings: int
) -> TileCoding | FourierBasis | RadialBasis:
    """Return a basis. `resolution` is the grid intervals per input, or the Fourier order."""
    if kind == "tiles":
        return TileCoding(num_inputs, resolution, tilings)
    return (FourierBasis if kind == "fourier" else RadialBasis)(num_inputs, resolution)


def _build_lattice(num_inputs: int, num_values: int) -> Array:
    """Return every vector of `num_inputs` elements from `range(num_values)`, one per row."""
    if num_values**num_inputs > MAX_DENSE_FEATURES:
        raise InputError(
            f"{num_inputs} inputs need {num_values}^{num_inputs} features, but the limit is "
            f"{MAX_DENSE_FEATURES:,}. Lower algo.resolution, or set algo.features=tiles."
        )
    return np.array(list(itertools.product(range(num_values), repeat=num_inputs)), float)
