"""Returns and advantages against hand-computed values and naive loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor
from torch.testing import assert_close

from rlzoo.functional import returns


@given(num_steps=st.integers(1, 70), seed=st.integers(0, 1000))
def test_discounted_sums_match_naive_loop(num_steps, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(num_steps, 3))
    discounts = rng.random((num_steps, 3)) * (rng.random((num_steps, 3)) > 0.2)
    expected = np.zeros((num_steps + 1, 3))
    for t in reversed(range(num_steps)):
        expected[t] = values[t] + discounts[t] * expected[t + 1]
    actual = returns.compute_discounted_sums(tensor(values), tensor(discounts))
    assert_close(actual, tensor(expected[:-1]))


def test_gae_stops_at_episode_boundary(call_function):
    td_errors, done = [1.0, 2.0, 4.0, 8.0], [False, True, False, False]
    actual = call_function(returns.compute_gae, td_errors, done, 0.5)
    assert_close(actual, tensor([2.0, 2.0, 8.0, 8.0]))


def test_td_target_bootstraps_unless_terminated(call_function):
    actual = call_function(returns.compute_td_target, [1.0, 1.0], [10.0, 10.0], [False, True], 0.9)
    assert_close(actual, tensor([10.0, 1.0]))


def test_n_step_return_stops_at_first_boundary(call_function):
    reward = [[1.0] * 3, [2.0] * 3, [4.0] * 3]
    is_last = [[False, True, False], [False, True, True], [False, False, True]]
    n_step_return, num_steps = call_function(returns.compute_n_step_return, reward, is_last, 0.5)
    assert (n_step_return.tolist(), num_steps.tolist()) == ([3, 1, 2], [3, 1, 2])


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1.0, 5.0], [-1.0, 1.0]), ([2.0, 2.0000002], [0.0, 0.0]), ([3.0], [3.0])],
    ids=["distinct", "rounding_error", "single"],
)
def test_standardize_values_handles_zero_variance(call_function, values, expected):
    assert_close(call_function(returns.standardize_values, values), tensor(expected))


def test_explained_variance_matches_hand_computed_value(call_function):
    actual = call_function(returns.compute_explained_variance, [0.0, 3.0], [0.0, 4.0])
    assert_close(actual, tensor(1 - 0.25 / 4))
