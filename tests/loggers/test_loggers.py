"""The built-in loggers, and the isolation of failures in optional ones."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import RLZOO_COMMAND, load_parameters, read_metric, run_command
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout

import rlzoo
from rlzoo.loggers.base import Logger
from rlzoo.loggers.csv import CsvLogger
from rlzoo.loggers.fault_tolerant import FaultTolerantLogger
from rlzoo.loggers.tensorboard import TensorBoardLogger


def test_tensorboard_receives_layout_video_and_histograms(train):
    run = train(log__video=True, log__histograms=True)
    events = EventAccumulator(str(run.dir)).Reload()
    assert Image.open(io.BytesIO(events.Images("video")[0].encoded_image_string)).n_frames > 1

    (event,) = events.Histograms("weights/actor.weight")
    histogram, weight = event.histogram_value, rlzoo.load(run).state_dict()["actor.weight"]
    assert (sum(histogram.bucket), histogram.max) == (32, weight.max())

    layout_tensor = events.Tensors("custom_scalars__config__")[0].tensor_proto
    (series,) = Layout.FromString(layout_tensor.string_val[0]).category[0].chart[0].margin.series
    assert {series.value, series.lower, series.upper} <= set(events.Tags()["scalars"])
    np.testing.assert_array_equal(load_parameters(run), load_parameters(train()))


def test_tensorboard_resume_truncates_partial_record_and_later_steps(tmp_path, caplog):
    def resume_at(step):
        logger = TensorBoardLogger(tmp_path, {"seed": 0})
        logger.start(step)
        logger.close()

    logger = TensorBoardLogger(tmp_path, {"seed": 0})
    logger.start(0)
    (path,) = tmp_path.glob("events*")
    contents = {}
    for step in 10, 20, 30:
        logger.log(step, {"loss": 1.0})
        contents[step] = path.read_bytes()
    logger.close()

    for size in range(len(contents[20]), len(contents[30])):
        path.write_bytes(contents[30][:size])
        resume_at(40)
        assert path.read_bytes() == contents[20]
    resume_at(20)
    assert path.read_bytes() == contents[10]
    assert not caplog.messages


def test_csv_resume_drops_partial_line_and_later_steps(tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("step,loss\n10,1\n20,2\n3")
    logger = CsvLogger(tmp_path)
    logger.start(20)
    logger.log(20, {"entropy": 5})
    assert path.read_text() == "step,entropy,loss\n10,,1\n20,5,\n"


def test_csv_resume_rejects_file_without_step_column(tmp_path):
    (tmp_path / "metrics.csv").write_text("step;loss\n10;1\n")
    with pytest.raises(rlzoo.InputError, match="no valid step column"):
        CsvLogger(tmp_path).start(20)


def test_wandb_offline_runs_together_with_tensorboard(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    overrides = ["algo=sarsa", "env=FrozenLake-v1", "compile=false", "total_steps=100"]
    overrides += ["run_dir=run", "logger=[tensorboard,wandb]", "log.histograms=true"]
    process = run_command(RLZOO_COMMAND, "train", *overrides)
    assert (process.returncode, process.stderr) == (0, "")
    (log_path,) = Path("run/wandb").glob("offline-run-*/*.wandb")
    for expected in b"exact/regret", b"weights/q", b"video", b"sarsa":
        assert expected in log_path.read_bytes()
    assert list(Path("run").glob("events*"))


class DuckTypedLogger:
    """Has the documented signature and no base class. Raises in each of `failing_methods`."""

    def __init__(self, directory, config, failing_methods=()):
        self.failing_methods = failing_methods
        self.calls = []
        self.record_call("init")

    def record_call(self, method):
        self.calls.append(method)
        if method in self.failing_methods:
            raise ConnectionError("no route")

    def log(self, step, metrics):
        self.record_call("log")

    def close(self):
        self.record_call("close")


class DuckTypedLoggerWithStart(DuckTypedLogger):
    def start(self, step):
        self.record_call("start")


@pytest.mark.parametrize("method", ["init", "log", "close"])
def test_logger_exception_does_not_terminate_run(train, caplog, method):
    options = {"_target_": f"{__name__}.DuckTypedLogger", "failing_methods": [method]}
    run = train(logger__custom=options)
    assert (run.result["status"], len(read_metric(run, "loss/value"))) == ("finished", 4)
    assert caplog.messages == ["The custom logger failed and is disabled: no route"]


@pytest.mark.parametrize(
    ("logger_class", "failing_methods", "expected_calls"),
    [
        (DuckTypedLogger, [], ["init", "log", "log", "close"]),
        (DuckTypedLoggerWithStart, [], ["init", "start", "log", "log", "close"]),
        (DuckTypedLoggerWithStart, ["start"], ["init", "start", "close"]),
        (DuckTypedLogger, ["log", "close"], ["init", "log", "close"]),
    ],
)
def test_duck_typed_logger_is_called_until_it_fails_and_is_always_closed(
    caplog, logger_class, failing_methods, expected_calls
):
    wrapped = logger_class(None, {}, failing_methods)
    logger = FaultTolerantLogger("custom", lambda: wrapped)
    assert not logger.supports_images
    logger.start(0)
    logger.log(1, {})
    logger.log_image(1, "video", b"")
    logger.log_histograms(1, {})
    logger.log(2, {})
    logger.close()
    assert wrapped.calls == expected_calls
    assert len(caplog.messages) == bool(failing_methods)


def test_failed_logger_stops_supporting_images():
    class ExitingLogger(Logger):
        def log_image(self, step, name, image):
            raise SystemExit

    logger = FaultTolerantLogger("custom", ExitingLogger)
    assert logger.supports_images
    logger.log_image(0, "video", b"")
    assert not logger.supports_images
