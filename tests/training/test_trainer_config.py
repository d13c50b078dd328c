"""Step intervals and the checkpoint timer."""

from types import SimpleNamespace

import pytest

from rlzoo.training import trainer_config
from rlzoo.training.trainer_config import CheckpointTimer, TrainerConfig, is_interval_reached


@pytest.mark.parametrize(
    ("every", "previous_step", "step", "expected"),
    [(5, 0, 4, False), (5, 4, 5, True), (5, 5, 9, False), (5, 3, 21, True), (0, 0, 9, False)],
)
def test_interval_is_reached_when_a_multiple_is_passed(every, previous_step, step, expected):
    assert is_interval_reached(every, previous_step, step) == expected


@pytest.mark.parametrize(
    ("save_seconds", "every", "throttle", "expected_count"),
    [
        pytest.param(0.125, 10**9, True, 20, id="by_time"),
        pytest.param(10, 10**9, True, 3, id="by_time_throttled"),
        pytest.param(10, 5, True, 3, id="by_steps_throttled"),
        pytest.param(10, 5, False, 240, id="by_steps_unthrottled"),
        pytest.param(1, 0, True, 0, id="disabled"),
    ],
)
def test_checkpoint_count_in_1200_seconds(
    monkeypatch, save_seconds, every, throttle, expected_count
):
    clock = SimpleNamespace(seconds=0.0, perf_counter=lambda: clock.seconds)
    monkeypatch.setattr(trainer_config, "time", clock)
    config = TrainerConfig(
        checkpoint_every=every, throttle_checkpoints=throttle, checkpoint_seconds=60
    )
    timer, save_count = CheckpointTimer(config, 0), 0
    for step in range(1, 1201):
        clock.seconds += 1
        if timer.should_save(step):
            with timer.time_save(step):
                clock.seconds += save_seconds
            save_count += 1
    assert save_count == expected_count
    assert timer.total_seconds == expected_count * save_seconds
