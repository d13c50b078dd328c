"""The sum tree against a cumulative sum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlzoo.buffers import sum_tree


@given(size=st.integers(1, 40), seed=st.integers(0, 1000))
def test_sums_do_not_drift_and_zero_leaves_are_never_found(size, seed):
    rng, tree, leaves = np.random.default_rng(seed), sum_tree.create_tree(size), np.zeros(size)
    for scale in [1e18, 1e-6, 1e9, 1.0, 1.0]:  # incremental sums would lose the small values
        indices = rng.integers(size, size=size)
        values = scale * rng.random(size) * (rng.random(size) < 0.7)
        sum_tree.set_leaves(tree, indices, values)
        leaves[indices] = values
    leaves[leaves > 1], leaves[-1] = 0, 0.5
    sum_tree.set_leaves(tree, np.arange(size), leaves)
    assert tree[1] == pytest.approx(leaves.sum())

    quantiles = rng.random(50)
    expected = leaves.cumsum().searchsorted(quantiles * leaves.sum())
    np.testing.assert_array_equal(sum_tree.find_leaves(tree, quantiles)[0], expected)
    first_index, last_index = sum_tree.find_leaves(tree, np.array([0.0, 1.0]))[0]
    assert (first_index, last_index) == (leaves.nonzero()[0][0], size - 1)
