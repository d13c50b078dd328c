"""A sum tree in one array: node i holds the sum of nodes 2i and 2i + 1, and node 1 is the root.

The second half of the array holds the leaves. Each operation takes O(log n) per leaf.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlzoo.core import Array
from rlzoo.numba_cache import compile_with_cache

_SOURCE_HASH = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:32]


def create_tree(num_leaves: int) -> Array:
    return np.full(2 << (num_leaves - 1).bit_length(), 0.0)


def set_leaves(tree: Array, indices: Array, values: Array) -> None:
    """Sums are recomputed from their children, so they do not drift and `indices` may repeat."""
    indices, values = np.ascontiguousarray(indices, np.int64), np.ascontiguousarray(values, float)
    _compile_kernel(_set_leaves, "f8[::1], i8[::1], f8[::1]")(tree, indices, values)


def find_leaves(tree: Array, quantiles: Array) -> tuple[Array, Array]:
    """Return the indices and values of the non-zero leaves at `quantiles` of the cumulative sum."""
    kernel = _compile_kernel(_find_leaves, "f8[::1], f8[::1]")
    return kernel(tree, np.ascontiguousarray(quantiles, float))


@functools.cache
def _compile_kernel(function: Callable[..., Any], signature: str) -> Any:
    return compile_with_cache(function, signature, _SOURCE_HASH + function.__name__)


def _set_leaves(tree: Array, indices: Array, values: Array) -> None:
    nodes = indices + len(tree) // 2
    tree[nodes] = values
    while len(nodes) and nodes[0] > 1:  # level by level, so that the memory reads overlap
        for i in range(len(nodes)):
            nodes[i] //= 2
            tree[nodes[i]] = tree[2 * nodes[i]] + tree[2 * nodes[i] + 1]


def _find_leaves(tree: Array, quantiles: Array) -> tuple[Array, Array]:
    remainders, nodes = quantiles * tree[1], np.ones(len(quantiles), np.int64)
    while nodes[0] < len(tree) // 2:
        for i in range(len(nodes)):
            left = 2 * nodes[i]
            # Rounding error in the remainder must not lead into a subtree whose sum is zero.
            is_right = (remainders[i] >= tree[left]) & (tree[left + 1] > 0)
            remainders[i] -= is_right * tree[left]
            nodes[i] = left + is_right
    return nodes - len(tree) // 2, tree[nodes]
