"""Multiruns, mostly through the command line."""

import contextlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import ROOT, TRAIN_COMMAND, load_parameters, run_command

import rlzoo
from rlzoo.config.compose import compose_from_arguments
from rlzoo.core import EnvFactory, Task
from rlzoo.experiment.sweep import count_parallel_jobs, run_jobs
from rlzoo.experiment.sweep_directory import SweepDirectory
from rlzoo.runtime import Workload, cache, choose_runtime

LOW_OVERHEAD = ["compile=false", "eval.every=0", "eval.episodes=2", "log.video=false"]
SHORT_RUN = [*LOW_OVERHEAD, "total_steps=2000"]
SARSA = ["algo=sarsa", "env=FrozenLake-v1", "preset=none"]
SHORT_SWEEP = ["-m", *SARSA, *SHORT_RUN, "hydra.sweep.dir=sweep"]
LONG_SWEEP = ["-m", *SARSA, *LOW_OVERHEAD, "total_steps=8e4", "checkpoint.every=1000"]
LONG_SWEEP += ["hydra.sweep.dir=sweep"]


def list_run_names(directory="sweep"):
    return sorted(path.parent.name for path in Path(directory).glob("*/result.json"))


def wait_for_files(pattern, process, count=1):
    while len(list(Path().glob(pattern))) < count:
        assert process.poll() is None
        time.sleep(0.02)


def test_sequential_and_parallel_sweeps_give_identical_results():
    job = ["-m", "algo=dqn,ppo", "seed=0,1", "preset=none", "network.hidden=[8]", *SHORT_RUN]
    sequential = run_command(TRAIN_COMMAND, *job, "run_dir=sequential")
    parallel = run_command(TRAIN_COMMAND, *job, "hydra/launcher=joblib", "hydra.sweep.dir=my é")
    assert (sequential.returncode, parallel.returncode, parallel.stderr) == (0, 0, "")
    names = [f"{algo}_CartPole-v1_seed{seed}" for algo in ("dqn", "ppo") for seed in (0, 1)]
    assert list_run_names("sequential") == list_run_names("my é") == names
    for name in names:
        expected = load_parameters(Path("sequential", name))
        np.testing.assert_array_equal(load_parameters(Path("my é", name)), expected)
    parallel_table, sequential_table = (x.stdout.split("\n\n")[1] for x in (parallel, sequential))
    assert parallel_table == sequential_table
    assert parallel.stdout.count(": finished, score") == 4
    assert "\x1b" not in parallel.stdout


def test_repeated_sweep_skips_only_jobs_with_the_same_config():
    def run_sweep(*overrides):
        process = run_command(TRAIN_COMMAND, *SHORT_SWEEP, *overrides)
        assert process.returncode == 0
        return process.stdout

    run_sweep("algo.lr=0.1,0.2")
    assert list_run_names() == [f"sarsa_FrozenLake-v1_lr={lr}_seed0" for lr in (0.1, 0.2)]
    output = run_sweep("algo.lr=0.2", "seed=0,1")
    assert "seed=0: skipped" in output
    assert "seed=1: finished" in output
    assert run_sweep("algo.lr=0.1,0.2", "algo.gamma=0.5").count("finished") == 2
    assert run_sweep("algo.lr=0.1,0.2", "algo.gamma=0.5").count("skipped") == 2
    assert len(list_run_names()) == 5


def test_sweep_accepts_a_key_that_the_default_algorithm_lacks():
    job = ["-m", "algo=sarsa,q_learning", "env=FrozenLake-v1", "algo.epsilon_end=0.5", *SHORT_RUN]
    process = run_command(TRAIN_COMMAND, *job, "run_dir=sweep")
    assert "(presets: q_learning/FrozenLake-v1)" in process.stdout, process.stderr
    runs = [rlzoo.Run(Path("sweep", name)) for name in list_run_names()]
    assert [run.config["algo"]["epsilon_end"] for run in runs] == [0.5, 0.5]


def test_experiment_file_with_a_byte_order_mark_defines_a_joblib_sweep():
    Path("conf/experiment").mkdir(parents=True)
    text = "\ufeff# @package _global_\nalgo: {gamma: 0.5}\n"
    text += "hydra: {mode: MULTIRUN, sweeper: {params: {seed: 'range(2)'}}}\n"
    Path("conf/experiment/grid.yaml").write_bytes(text.encode())
    arguments = ["experiment=grid", "--config-dir=conf", "hydra/launcher=joblib", *SARSA]
    process = run_command(TRAIN_COMMAND, *arguments, *SHORT_RUN, "hydra.launcher.n_jobs=2")
    assert "[2/2]" in process.stdout, process.stderr
    (directory,) = Path("runs").iterdir()
    runs = [rlzoo.Run(directory / name) for name in list_run_names(directory)]
    assert [run.config["algo"]["gamma"] for run in runs] == [0.5, 0.5]


def test_failed_jobs_are_all_listed_and_do_not_stop_other_jobs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    faults = "env.kwargs.fault=raise,nan_obs,quit,none,none"
    job = ["-m", "algo=linear_sarsa", "env=toy_envs:Faulty", faults, *SHORT_RUN, "run_dir=sweep"]
    process = run_command(TRAIN_COMMAND, *job)
    assert process.returncode == 1
    assert "fault=none: finished" in process.stdout
    assert all(text in process.stderr for text in ("ZeroDivisionError", "NaN", "SystemExit: 3"))
    assert run_command(TRAIN_COMMAND, *SHORT_SWEEP, "algo.lr=5,6").returncode == 2
    reasons = [excluded.reason for excluded in rlzoo.report("sweep").excluded_runs]
    assert (len(reasons), sum("algo.lr is" in reason for reason in reasons)) == (5, 2)


def test_successful_job_removes_its_failure_record():
    # Format 1 names the record of this job's ImportError by a hash that includes class paths.
    format_1_hash = "658efb0e81f0987619cca94fd94a881385c4c1cd76c5520e8ed337f51d19cd05"
    format_1_record = Path(f"sweep/.sweep/{format_1_hash}.failed")
    format_1_record.parent.mkdir(parents=True)
    Path("sweep/notes.txt").touch()  # keeps the directory of a sweep without runs
    arguments = ["algo=sarsa", "env=late_env:Late-v0", "preset=none", *SHORT_RUN]

    def launch_job(sweep):
        sweep.run_job(0, "label", {}, lambda: compose_from_arguments(arguments, {}))

    assert [outcome.status for outcome in run_jobs(Path("sweep"), launch_job)] == ["rejected"]
    (record,) = Path("sweep/.sweep").glob("*.failed")
    assert record.read_text().startswith("label rejected: ")
    format_1_record.write_text("label refused: No module named 'late_env'")
    Path("late_env.py").write_text(
        "import gymnasium as gym\ngym.register('Late-v0', gym.spec('Taxi-v4').entry_point)\n"
    )
    assert run_command(TRAIN_COMMAND, "-m", *arguments, "run_dir=sweep").returncode == 0
    assert not list(Path("sweep/.sweep").glob("*.failed"))


def test_sweep_that_cannot_start_removes_only_the_directories_it_created():
    Path("file").touch()
    Path("existing").mkdir()
    for directory in "file", "existing", "existing/new/nested":
        process = run_command(TRAIN_COMMAND, "-m", "algo.lr=-1", f"hydra.sweep.dir={directory}")
        assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert sorted(map(str, Path().rglob("*"))) == ["existing", "file"]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.sampled
def test_interrupted_sweep_leaves_no_workers_and_resumes(signal_number):
    job = [*LONG_SWEEP, "seed=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    with subprocess.Popen(
        [*TRAIN_COMMAND, *job], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        wait_for_files("sweep/*/checkpoints/previous.safetensors", process, count=2)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal_number)
    _, remaining = psutil.wait_procs(workers, timeout=20)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining)
    assert run_command(TRAIN_COMMAND, *job).stdout.count(": finished") == 2
    assert len(list(Path("sweep").glob("*/events*"))) == 4


def test_job_preempted_by_submitit_resumes(train):
    command = [*TRAIN_COMMAND, *LONG_SWEEP, "hydra/launcher=submitit_local"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_for_files("sweep/*/checkpoints/previous.safetensors", process)
        for child in psutil.Process(process.pid).children(recursive=True):
            if "submitit.core._submit" in child.cmdline():
                child.send_signal(signal.SIGTERM)  # as Slurm does
                time.sleep(0.3)
                child.send_signal(signal.SIGUSR2)
        assert b": finished" in process.stdout.read()
    (run,) = Path("sweep").glob("sarsa*")
    assert len(list(run.glob("events*"))) >= 2
    expected = load_parameters(train("sarsa", "FrozenLake-v1", total_steps=8e4))
    np.testing.assert_array_equal(load_parameters(run), expected)


def test_slurm_launcher_config_composes():
    process = run_command(TRAIN_COMMAND, "hydra/launcher=slurm", "--cfg", "hydra")
    assert "max_num_timeout: 20" in process.stdout


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize(
    ("job_count", "overrides", "expected"),
    [
        (99, {}, 16),
        (3, {}, 3),
        (99, {"threads": 4}, 4),
        (99, {"env": {"workers": 5}}, 3),
        (99, {"device": "cuda"}, 2),
    ],
)
def test_parallel_job_count_fits_cores_and_gpus(
    job_count, overrides, expected, two_gpus, monkeypatch
):
    monkeypatch.setattr("rlzoo.experiment.sweep.get_core_count", lambda: 16)
    config = {"threads": "auto", "env": {"workers": 1}, "device": "auto"} | overrides
    assert count_parallel_jobs(config, job_count) == expected


def test_concurrent_jobs_alternate_gpus_and_use_one_cpu_thread(two_gpus, tmp_path):
    def choose_job_runtime(**options):
        task = Task(EnvFactory("", None, None), None, 10**6, **options)
        return choose_runtime(task, Workload(10**6, 10**5, 32, 1e5, True))

    with contextlib.ExitStack() as stack:
        directory = SweepDirectory(tmp_path)
        ranks = [stack.enter_context(directory.acquire_local_rank()) for _ in range(3)]
    assert [choose_job_runtime(local_rank=rank).device.index or 0 for rank in ranks] == [0, 1, 0]
    assert choose_job_runtime(device="cpu", local_rank=0).threads == 1


def test_concurrent_jobs_compile_a_shared_graph_once():
    def compile_if_missing(_):
        with cache.lock_entry("graph_key"):
            if is_missing := cache.read_entry("graph_key") is None:
                time.sleep(0.05)
                cache.write_entry("graph_key", b"")
        return is_missing

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(compile_if_missing, range(4))) == 1
