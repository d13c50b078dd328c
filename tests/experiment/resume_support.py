"""Helpers that stop a run at a chosen point, resume it, and compare two runs."""

import csv
import functools
import signal

import numpy as np
import pytest
from gymnasium import spaces
from support import load_parameters
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from toy_envs import AnySpaces

import rlzoo
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.loggers.csv import CsvLogger
from rlzoo.training.callbacks import PeriodicEvaluation
from rlzoo.training.trainer import Trainer

FREQUENT_OUTPUT = {"eval.every": 300, "log.every": 40, "checkpoint.every": 100, "total_steps": 900}
SMALL_CNN = {"network": "auto", "network.features": 8, "algo.batch_size": 8}
make_image_env = functools.partial(
    AnySpaces, spaces.Box(0, 255, (1, 6, 6), np.uint8), spaces.Discrete(2)
)


class SimulatedKill(BaseException):
    """Ends a run without a checkpoint, as SIGKILL does."""


def raise_kill():
    raise SimulatedKill


def send_sigint():
    signal.raise_signal(signal.SIGINT)


def stop_run(start_run, step, stop=raise_kill, before="iteration"):
    """Call `start_run()`, stop it with `stop()`, and return its run.

    Args:
        step: The run stops at its first opportunity with at least this many steps.
        before: What it is about to do: iteration, evaluation, log, checkpoint or result.
    """
    train, stopped_runs = Trainer.train, []

    def train_with_stop(trainer):
        cls, method_name = {
            "iteration": (type(trainer.algorithm), "run_iteration"),
            "evaluation": (PeriodicEvaluation, "on_iteration_end"),
            "log": (CsvLogger, "log"),
            "checkpoint": (Trainer, "save_checkpoint"),
            "result": (rlzoo.Run, "write_result"),
        }[before]
        method = getattr(cls, method_name)

        def stop_and_call(*args):
            if trainer.algorithm.steps >= step and not stopped_runs:
                stopped_runs.append(trainer.run)
                stop()
            return method(*args)

        patch.setattr(cls, method_name, stop_and_call)
        train(trainer)

    with pytest.MonkeyPatch.context() as patch, pytest.raises((SimulatedKill, KeyboardInterrupt)):
        patch.setattr(Trainer, "train", train_with_stop)
        start_run()
    return stopped_runs[0]


def resume_run(run, **options):
    return rlzoo.resume(run, quiet=True, **{"allow_code": True} | options)


def read_csv_rows(run):
    """Return the rows of metrics.csv, without timings."""
    with (run.dir / "metrics.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [{name: x for name, x in row.items() if not name.startswith("time/")} for row in rows]


def read_tensorboard_scalars(run):
    """Return every (step, tag, value) except timings, including those that a reader would purge."""
    return sorted(
        (event.step, value.tag, value.simple_value)
        for path in run.dir.glob("events*")
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if not value.tag.startswith("time/")
    )


def read_result(run):
    """Return result.json, without timings."""
    return {key: value for key, value in run.result.items() if "seconds" not in key}


def read_best_policy(run):
    return dict(CheckpointSection(run.get_checkpoint_path("best"), "policy"))


def assert_runs_equal(actual, expected):
    np.testing.assert_array_equal(load_parameters(actual), load_parameters(expected))
    assert read_csv_rows(actual) == read_csv_rows(expected)
    assert read_tensorboard_scalars(actual) == read_tensorboard_scalars(expected)
    assert read_result(actual) == read_result(expected)
    np.testing.assert_equal(read_best_policy(actual), read_best_policy(expected))
