"""The training loop, with a fake algorithm that takes 10 steps per iteration."""

import signal

import numpy as np
import pytest
from trainer_support import CallAtStep, RecordingCallback, build_trainer, get_checkpoint_steps

from rlzoo.errors import DivergenceError, Interrupted
from rlzoo.training.callbacks import PeriodicEvaluation


def raise_value_error(trainer):
    raise ValueError("in the callback")


def send_sigint(trainer):
    signal.raise_signal(signal.SIGINT)


def test_iterations_receive_progress_and_round_total_steps_up():
    trainer, logger = build_trainer(total_steps=25)
    trainer.train()
    assert trainer.algorithm.progress_values == [0, 0.4, 0.8]
    expected = {"status": "finished", "algo": "fake", "steps": 30, "updates": 3}
    assert expected.items() <= trainer.run.result.items()
    assert (logger.start_step, list(logger.rows), logger.is_closed) == (0, [30], True)
    assert get_checkpoint_steps(trainer.run) == {"latest": 30}


def test_finished_flag_ends_training_early():
    set_finished = CallAtStep(20, lambda trainer: setattr(trainer.algorithm, "finished", True))
    trainer, logger = build_trainer([set_finished])
    trainer.train()
    assert (trainer.run.finished_steps, list(logger.rows)) == (20, [20])


def test_callbacks_run_in_list_order_for_each_hook():
    calls = []
    first, second = (RecordingCallback(name, calls) for name in ("first", "second"))
    build_trainer([first, second, PeriodicEvaluation()], total_steps=20)[0].train()
    hooks = [("train_start", 0), ("iteration_end", 10), ("iteration_end", 20)]
    hooks += [("evaluation_end", 20), ("train_end", 20)]
    assert calls == [(name, *hook) for hook in hooks for name in ("first", "second")]


def test_log_and_checkpoint_intervals_need_not_be_multiples_of_iteration_size():
    trainer, logger = build_trainer(total_steps=90, log_every=25, checkpoint_every=35)
    trainer.train()
    assert list(logger.rows) == [30, 50, 80, 90]
    assert get_checkpoint_steps(trainer.run) == {"previous": 70, "latest": 90}


def test_log_row_averages_episodes_since_previous_row():
    trainer, logger = build_trainer(log_every=30)
    trainer.train()
    names = "train/return", "train/length", "train/episodes", "train/updates", "loss/value"
    actual = {step: [row[name] for name in names] for step, row in logger.rows.items()}
    assert actual == {30: [20, 10, 3, 3, 0.5], 50: [45, 10, 5, 5, 0.5]}


def test_callback_metric_is_logged_once_at_its_step():
    record_metric = CallAtStep(20, lambda trainer: trainer.metrics.update(custom=1.5))
    trainer, logger = build_trainer([record_metric])
    trainer.train()
    assert {step: row.get("custom") for step, row in logger.rows.items()} == {20: 1.5, 50: None}


def test_callback_exception_saves_checkpoint_and_fails_run():
    trainer, logger = build_trainer([CallAtStep(20, raise_value_error)])
    with pytest.raises(ValueError, match="in the callback"):
        trainer.train()
    expected = {"status": "failed", "error": "ValueError: in the callback", "steps": 20}
    assert expected.items() <= trainer.run.result.items()
    assert get_checkpoint_steps(trainer.run) == {"latest": 20}
    assert logger.is_closed


@pytest.mark.parametrize("step", [20, 50], ids=["middle", "last"])
def test_resume_repeats_callbacks_and_logging_of_pending_iteration(step):
    trainer, first_logger = build_trainer([CallAtStep(step, raise_value_error)], log_every=10)
    with pytest.raises(ValueError, match="in the callback"):
        trainer.train()

    calls = []
    trainer, logger = build_trainer([RecordingCallback("resumed", calls)], log_every=10)
    trainer.train()
    assert calls[:2] == [("resumed", "train_start", step), ("resumed", "iteration_end", step)]
    assert logger.start_step == step
    rows = [*first_logger.rows.items(), *logger.rows.items()]
    assert [(x, row["train/return"]) for x, row in rows] == [(x, x) for x in range(10, 60, 10)]
    assert trainer.algorithm.policy.weights == [5]


def test_signal_stops_after_logging_and_resume_does_not_repeat_iteration():
    trainer, logger = build_trainer([CallAtStep(20, send_sigint)], log_every=10)
    with pytest.raises(Interrupted):
        trainer.train()
    assert (trainer.run.result["status"], list(logger.rows)) == ("interrupted", [10, 20])
    assert get_checkpoint_steps(trainer.run) == {"latest": 20}

    trainer, logger = build_trainer([CallAtStep(20, raise_value_error)], log_every=10)
    trainer.train()
    assert (logger.start_step, list(logger.rows)) == (21, [30, 40, 50])


def test_second_signal_stops_without_checkpoint():
    trainer, _ = build_trainer([CallAtStep(20, send_sigint)] * 2, checkpoint_every=10)
    with pytest.raises(Interrupted):
        trainer.train()
    assert trainer.run.result["status"] == "interrupted"
    assert get_checkpoint_steps(trainer.run) == {"latest": 10}


def test_non_finite_parameters_are_never_saved():
    set_nan = CallAtStep(20, lambda trainer: trainer.algorithm.policy.weights.fill(np.nan))
    trainer, _ = build_trainer([set_nan], checkpoint_every=10)
    with pytest.raises(DivergenceError, match="weights is not finite at step 20"):
        trainer.train()
    assert trainer.run.result["status"] == "failed"
    assert get_checkpoint_steps(trainer.run) == {"latest": 10}
