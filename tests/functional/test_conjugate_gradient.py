"""The conjugate gradient solver."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rlzoo.functional.conjugate_gradient import ConjugateGradientState, step_conjugate_gradient


@given(size=st.integers(1, 8), seed=st.integers(0, 1000))
def test_solution_matches_direct_solve(size, seed):
    rng = np.random.default_rng(seed)
    factor, b = torch.tensor(rng.normal(size=(size, size))), torch.tensor(rng.normal(size=size))
    matrix, state = factor @ factor.T + torch.eye(size), ConjugateGradientState(0 * b, b, b)
    for _ in range(size + 20):  # steps after convergence must not change the solution
        state = step_conjugate_gradient(matrix.mv, state)
    assert_close(state.solution, torch.linalg.solve(matrix, b))


@pytest.mark.parametrize("curvature", [0.0, -1.0])
def test_solution_is_unchanged_without_positive_curvature(call_function, curvature):
    def take_first_step(b):
        state = ConjugateGradientState(0 * b, b, b)
        return step_conjugate_gradient(lambda vector: curvature * vector, state)

    assert call_function(take_first_step, [1.0, 2.0]).solution.tolist() == [0, 0]
