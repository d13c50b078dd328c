"""The commands, each run in a subprocess."""

import functools
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from support import RLZOO_COMMAND, ROOT, TRAIN_COMMAND, load_parameters, run_command

import rlzoo

SHORT_RUN = ["total_steps=2048", "eval.episodes=2"]
PYTHON_WITH_IMPORT_LOG = [sys.executable, "-X", "importtime"]
ENV_MODULE = """
import gymnasium as gym
gym.register("Custom-v0", gym.spec("CartPole-v1").entry_point, max_episode_steps=7)
"""


def wait_for_file(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.01)


def assert_two_workers_exit(workers):
    assert len(workers) == 2
    _, remaining = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining)


def test_piped_output_is_plain_text_and_ends_with_valid_commands():
    Path("my_module.py").write_text(ENV_MODULE)
    arguments = ["env=my_module:Custom-v0", "run_dir=my runs/é", "env.workers=2", *SHORT_RUN]
    process = run_command(TRAIN_COMMAND, *arguments)
    assert (process.returncode, process.stderr) == (0, "")
    *_, score_line, directory_line, curves_line, evaluate_line = lines = process.stdout.splitlines()
    assert len(lines) <= 10
    assert "\x1b" not in process.stdout
    assert score_line.startswith("Score: 7.0 +/- 0.0 over 2 episodes")
    assert directory_line == "Run:      my runs/é"
    assert curves_line.endswith("tensorboard --logdir 'my runs/é'")
    evaluate_command = shlex.split(evaluate_line.removeprefix("Evaluate:"))
    evaluation = run_command(evaluate_command, "--json", "--episodes=3", "--best")
    assert json.loads(evaluation.stdout)["returns"] == [7, 7, 7]


def read_terminal_output(arguments, until):
    master_fd, slave_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*TRAIN_COMMAND, *arguments], stdout=slave_fd, env=environment):
        os.close(slave_fd)
        output = b""
        while until.encode() not in output:
            output += os.read(master_fd, 4096)
    os.close(master_fd)
    return output.decode()


def test_terminal_shows_a_progress_bar():
    output = read_terminal_output(SHORT_RUN, until="Evaluate:")
    assert all(text in output for text in ("━", "100%", "return", "steps/s", "left"))


def test_terminal_shows_a_progress_bar_for_a_sweep():
    arguments = ["-m", "algo=sarsa", "env=Taxi-v4", "compile=false", "total_steps=2e4", "seed=0,1"]
    output = read_terminal_output(arguments, until="Curves:")
    assert all(text in output for text in ("━", "0/2", "[2/2] seed=1: finished"))


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
)
@pytest.mark.sampled
def test_signal_leaves_a_loadable_run_and_no_workers(signal_number):
    arguments = ["total_steps=1e9", "checkpoint.every=1", "env.workers=2", "run_dir=run"]
    # The tests may be running under nohup, which ignores SIGHUP.
    reset_sighup = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(
        [*TRAIN_COMMAND, *arguments], stdout=subprocess.DEVNULL, preexec_fn=reset_sighup
    ) as process:
        wait_for_file("run/checkpoints/latest.safetensors", process)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal_number)
    assert_two_workers_exit(workers)
    assert rlzoo.load("run").act([0, 0, 0, 0]) in (0, 1)
    if signal_number != signal.SIGKILL:
        assert process.returncode == 128 + signal_number
        assert rlzoo.Run(Path("run")).result["status"] == "interrupted"


def test_hung_worker_exits_when_its_parent_is_killed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    arguments = ["env=toy_envs:Faulty", "env.kwargs.fault=hang", "env.workers=2"]
    with subprocess.Popen([*TRAIN_COMMAND, *arguments]) as process:
        wait_for_file("hanging", process)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert_two_workers_exit(workers)


def test_printed_command_resumes_an_interrupted_run():
    job = ["algo=sarsa", "env=Taxi-v4", "compile=false", "total_steps=6e4", "checkpoint.every=1"]
    with subprocess.Popen(
        [*TRAIN_COMMAND, *job, "run_dir=my run é"], stdout=subprocess.PIPE, text=True
    ) as process:
        wait_for_file("my run é/checkpoints/latest.safetensors", process)
        process.terminate()
        resume_command = shlex.split(process.stdout.read().splitlines()[-1].removeprefix("Resume:"))
    rejected = run_command(resume_command, "algo.lr=0.5")
    assert (rejected.returncode, rejected.stderr[:28]) == (2, "Error: algo.lr cannot change")
    assert run_command(resume_command, *job).returncode == 0
    assert run_command(TRAIN_COMMAND, *job, "run_dir=uninterrupted").returncode == 0
    assert load_parameters("my run é").tolist() == load_parameters("uninterrupted").tolist()


@pytest.mark.parametrize("argument", ["--help", "algo.gama=1", "env=Nope-v0", "seed=-1"])
def test_help_and_input_errors_do_not_import_torch(argument):
    process = run_command([*PYTHON_WITH_IMPORT_LOG, *TRAIN_COMMAND[1:]], argument)
    assert process.returncode == (0 if argument == "--help" else 2)
    assert " hydra\n" in process.stderr
    assert " torch\n" not in process.stderr


def test_train_help_lists_group_options_and_the_composed_config():
    Path("conf/logger").mkdir(parents=True)
    Path("conf/logger/custom.yaml").write_text("{}")
    arguments = ["algo=dqn", "--help", "--resolve", "--config-dir", "conf", "seed=7", "-m"]
    lines = run_command(TRAIN_COMMAND, *arguments).stdout.splitlines()
    assert "logger: csv, custom, none, tensorboard, wandb" in lines
    assert {"seed: 7", "  _target_: dqn", "  id: CartPole-v1"} <= set(lines)
    assert [path.name for path in Path().iterdir()] == ["conf"]


def test_evaluate_rejects_a_missing_run_directory():
    process = run_command(RLZOO_COMMAND, "evaluate", "missing")
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)


def test_tutorial_runs_unmodified_from_a_wheel():
    build_command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "."]
    assert run_command(build_command, str(ROOT)).returncode == 0
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute()), "PATH": path}
    script = "from rlzoo.config import compose; assert compose.CONFIG_DIR.parts[-3] == 'site'"
    assert run_command([sys.executable, "-c", script], env=environment).returncode == 0
    assert run_command(RLZOO_COMMAND, "train", "--help", env=environment).returncode == 0

    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    for name, code in re.findall(r"Save this as `(.*?)`.*?```python\n(.*?)```", tutorial, re.S):
        Path(name).write_text(code)
    shell_script = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.S))
    process = run_command(["sh", "-ec"], shell_script, env=environment)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.endswith("[1 0]\n")
    assert "| thermostat:Thermostat | ppo | 3 |" in process.stdout


def test_train_exits_zero_when_stdout_is_closed():
    with subprocess.Popen([*TRAIN_COMMAND, *SHORT_RUN], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0


@pytest.mark.parametrize(
    "job", ["algo=q_learning env=FrozenLake-v1", "algo=linear_sarsa", "algo=fitted_q"]
)
def test_classical_run_does_not_import_torch(job):
    arguments = [*job.split(), "total_steps=500", "run_dir=run"]
    training = run_command([*PYTHON_WITH_IMPORT_LOG, *TRAIN_COMMAND[1:]], *arguments)
    evaluation = run_command([*PYTHON_WITH_IMPORT_LOG, *RLZOO_COMMAND], "evaluate", "run")
    assert (training.returncode, evaluation.returncode) == (0, 0)
    assert evaluation.stdout.partition(";")[0] in training.stdout
    assert " torch\n" not in training.stderr + evaluation.stderr
