"""Extending a finished run keeps each finished length, and a resume never overwrites work."""

import contextlib
import operator
import shutil
from pathlib import Path

import numpy as np
import pytest
from resume_support import raise_kill, read_csv_rows, resume_run, send_sigint, stop_run
from support import load_parameters

import rlzoo
from rlzoo.analysis.runs import FinishedRun, iterate_runs
from rlzoo.checkpoint.file import CheckpointSection, CorruptCheckpointError
from rlzoo.config.compose import compose_config
from rlzoo.experiment import job_process
from rlzoo.experiment.sweep import run_jobs
from rlzoo.training.trainer import Trainer


def read_files(run):
    paths = [path for path in run.dir.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def raise_divergence():
    raise rlzoo.errors.DivergenceError("loss/value is not finite")


@pytest.mark.parametrize("stop", [send_sigint, raise_kill, raise_divergence])
def test_finished_length_stays_available_after_extension_stops(train, stop, caplog):
    run = train("dqn", total_steps=256, checkpoint__every=64)
    expected = run.config, run.result, read_csv_rows(run), rlzoo.evaluate(run)
    expected_parameters = load_parameters(run)
    with pytest.raises(rlzoo.RunError) if stop is raise_divergence else contextlib.nullcontext():
        stop_run(lambda: resume_run(run, total_steps=4e9), 400, stop)

    copy = rlzoo.Run(run.dir / "finished" / "256")
    assert (copy.config, copy.result, read_csv_rows(copy), rlzoo.evaluate(copy)) == expected
    np.testing.assert_array_equal(load_parameters(copy), expected_parameters)
    with pytest.raises(CorruptCheckpointError, match="no state section"):
        CheckpointSection(copy.get_checkpoint_path("latest"), "state")
    assert run.result["extended_from"] == [256]
    assert not np.array_equal(load_parameters(run), expected_parameters)
    assert f"The last finished policy is in {copy.dir}" in caplog.text
    with pytest.raises(rlzoo.InputError, match="holds no training state"):
        resume_run(copy, total_steps=1024)


def test_report_lists_each_finished_length(train):
    run = train("q_learning", "FrozenLake-v1", total_steps=256)
    assert "extended_from" not in run.result
    first_steps = run.result["steps"]
    second_steps = resume_run(run, total_steps=2 * first_steps).result["steps"]
    stop_run(lambda: resume_run(run, total_steps=4e9), second_steps + 1, send_sigint)
    assert run.result["extended_from"] == [first_steps, second_steps]
    runs = [x for x in iterate_runs([run.dir]) if isinstance(x, FinishedRun)]
    assert [x.steps for x in runs] == [first_steps, second_steps]


def test_total_steps_change_of_unfinished_run_is_recorded(train):
    run = stop_run(train, 128, send_sigint)
    steps = run.result["steps"]
    assert resume_run(run, total_steps=640).result["extended_from"] == [steps]
    assert run.list_finished_lengths() == []


@pytest.mark.parametrize("name", ["metrics.csv", "result.json", None])
def test_rejected_extension_changes_no_file(train, name):
    run = train(total_steps=128)
    if name:
        (run.dir / name).write_text("[1, 2]\n3\n")
    files = read_files(run)
    with pytest.raises(rlzoo.InputError, match=name or "eval.episodes"):
        resume_run(run, total_steps=256, overrides={} if name else {"eval.episodes": 1e10})
    assert read_files(run) == files


@pytest.mark.parametrize("stop", [send_sigint, raise_kill])
@pytest.mark.parametrize("deleted", ["checkpoints/[lp]*", "checkpoints", "**/[lpr]*.[sj]*"])
def test_run_with_deleted_checkpoints_is_rejected(train, stop, deleted):
    options = {"total_steps": 4096, "checkpoint.every": 1, "eval.every": 1}
    run = stop_run(lambda: train("q_learning", "FrozenLake-v1", **options), 1, stop)
    for path in list(run.dir.glob(deleted)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    files = read_files(run)
    with pytest.raises(rlzoo.InputError, match="no latest or previous checkpoint"):
        resume_run(run)
    assert read_files(run) == files


def test_run_killed_before_its_first_checkpoint_restarts(train):
    run = stop_run(lambda: train(checkpoint__every=0, eval__every=128), 256)
    assert run.get_checkpoint_path("best").exists()
    assert resume_run(run).finished_steps == 512


def test_sweep_rejects_job_with_deleted_checkpoints(monkeypatch):
    monkeypatch.setattr(job_process, "call_in_job_process", operator.call)
    groups = {"algo": "q_learning", "env": "FrozenLake-v1"}
    composed = compose_config(groups, {"total_steps": 4096, "compile": False})

    def run_sweep():
        return run_jobs(Path("sweep"), lambda sweep: sweep.run_job(0, "job", {}, lambda: composed))

    run = stop_run(run_sweep, 1, send_sigint)
    shutil.rmtree(run.dir / "checkpoints")
    files = read_files(run)
    (outcome,) = run_sweep()
    assert (outcome.status, read_files(run)) == ("rejected", files)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="requires procfs")
def test_resumed_run_and_loaded_policy_map_no_checkpoint(train, monkeypatch):
    run, train_method, maps = train("dqn", total_steps=128), Trainer.train, []

    def record_maps_and_train(trainer):
        maps.append(Path("/proc/self/maps").read_text())
        train_method(trainer)

    monkeypatch.setattr(Trainer, "train", record_maps_and_train)
    resume_run(run, total_steps=192)
    policies = [rlzoo.load(x) for x in (run, train("q_learning", "FrozenLake-v1"))]
    maps.append(Path("/proc/self/maps").read_text())
    assert len(policies) == 2
    assert not any(str(run.dir.parent) in text for text in maps)
