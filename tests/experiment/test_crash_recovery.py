"""Resuming after a stop at any point of the training loop, a corrupt checkpoint or a full disk."""

import functools
import itertools
from pathlib import Path

import pytest
import safetensors.numpy
from resume_support import (
    FREQUENT_OUTPUT,
    assert_runs_equal,
    raise_kill,
    read_csv_rows,
    resume_run,
    send_sigint,
    stop_run,
)
from support import read_metric
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlzoo
from rlzoo.checkpoint.file import FORMAT_VERSION


@pytest.fixture
def start_run(train):
    return functools.partial(train, "dqn", **FREQUENT_OUTPUT)


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("reference") / "run"


@pytest.fixture
def reference_run(start_run, reference_directory):
    """The run without a stop. It is trained once, and tests must not modify it."""
    if not reference_directory.exists():
        start_run(run_dir=reference_directory)
    return rlzoo.Run(reference_directory)


def send_sigint_twice():
    send_sigint()
    send_sigint()


@pytest.mark.parametrize(
    ("step", "stop", "before"),
    [
        (0, raise_kill, "result"),
        (0, send_sigint, "result"),
        (300, send_sigint, "evaluation"),
        (300, send_sigint_twice, "iteration"),
        (900, send_sigint, "evaluation"),
        (900, raise_kill, "checkpoint"),
        (900, raise_kill, "result"),
    ],
)
@pytest.mark.sampled
def test_resume_is_exact_after_partial_writes_and_move(
    start_run, reference_run, step, stop, before
):
    run = stop_run(start_run, step, stop, before)
    for path in (*run.dir.glob("events*"), *run.dir.glob("*.csv")):
        with path.open("ab") as file:
            file.write(b"8,0.partial")
    (run.dir / "checkpoints" / ".latest.1.draft").touch()
    run = rlzoo.Run(run.dir.rename("moved é").absolute())

    assert_runs_equal(resume_run(run), reference_run)
    assert len(list((run.dir / "checkpoints").iterdir())) == 3
    events = EventAccumulator(str(run.dir)).Reload().Scalars("train/updates")
    assert [event.step for event in events] == list(read_metric(run, "train/updates"))


@pytest.mark.parametrize("bit_flip_position", [0.001, 0.05, 0.5, 0.999, None])
@pytest.mark.sampled
def test_corrupt_latest_checkpoint_falls_back_to_previous(
    start_run, reference_run, caplog, bit_flip_position
):
    """`bit_flip_position` is a fraction of the file's size. With None, the file is truncated."""
    run = stop_run(start_run, 450)
    content = bytearray(run.get_checkpoint_path("latest").read_bytes())
    if bit_flip_position is None:
        del content[-1]
    else:
        content[int(len(content) * bit_flip_position)] ^= 1
    run.get_checkpoint_path("latest").write_bytes(content)
    assert_runs_equal(resume_run(run), reference_run)
    assert "is corrupt" in caplog.text


def test_newer_format_or_no_valid_checkpoint_is_rejected_without_changes(start_run):
    run = stop_run(start_run, 450)
    rows = read_csv_rows(run)
    header = {"format": str(FORMAT_VERSION + 1)}
    safetensors.numpy.save_file({}, run.get_checkpoint_path("latest"), header)
    with pytest.raises(rlzoo.InputError, match="Upgrade rlzoo"):
        resume_run(run)
    for name in "latest", "previous":
        run.get_checkpoint_path(name).write_bytes(b"")
    with pytest.raises(rlzoo.InputError, match="No earlier checkpoint is valid"):
        resume_run(run)
    assert read_csv_rows(run) == rows != []


def test_finished_run_is_repaired_from_previous_but_never_restarted(start_run, reference_run):
    run = start_run()
    run.get_checkpoint_path("latest").write_bytes(b"")
    assert_runs_equal(resume_run(run), reference_run)
    for name in "latest", "previous":
        run.get_checkpoint_path(name).unlink()
    with pytest.raises(rlzoo.InputError, match="init_from="):
        resume_run(run, total_steps=2000)


def test_full_disk_leaves_valid_checkpoint(start_run, reference_run, monkeypatch):
    save_file, save_counter = safetensors.numpy.save_file, itertools.count()

    def save_until_disk_is_full(tensors, path, header):
        if next(save_counter) > 2:
            path.write_bytes(b"partial")
            raise safetensors.SafetensorError("I/O error: No space left on device")
        save_file(tensors, path, header)

    with monkeypatch.context() as patch, pytest.raises(rlzoo.RunError, match=r"No space.*resume="):
        patch.setattr(safetensors.numpy, "save_file", save_until_disk_is_full)
        start_run(run_dir="run")
    assert_runs_equal(resume_run(Path("run")), reference_run)
