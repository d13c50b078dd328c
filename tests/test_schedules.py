"""The schedule functions of `rlzoo.core`."""

import pytest

from rlzoo.core import apply_schedule, interpolate_linear


@pytest.mark.parametrize(
    ("schedule", "expected"), [("constant", 6), ("linear", 4), ("cosine", 4.5)]
)
def test_schedule_value_at_one_third_of_progress(schedule, expected):
    assert apply_schedule(6, schedule, 1 / 3) == pytest.approx(expected)


def test_linear_interpolation_holds_end_value_after_duration():
    values = [interpolate_linear(1, 0.2, 0.5, progress) for progress in (0, 0.25, 0.9)]
    assert values == pytest.approx([1, 0.6, 0.2])
    assert interpolate_linear(1, 0.2, 0, 0) == 0.2
