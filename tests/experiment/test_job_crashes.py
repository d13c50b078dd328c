"""A job that crashes its process fails alone, in a sweep and in a search."""

import math
from pathlib import Path

import pytest
from support import TRAIN_COMMAND, run_command

import rlzoo
from rlzoo.experiment.tuning import tune_hyperparameters

ENV_SOURCE = """
import resource
import signal

from gymnasium.envs.toy_text import FrozenLakeEnv

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class CrashingEnv(FrozenLakeEnv):
    def __init__(self, crash_step=-1):
        super().__init__()
        self.remaining_steps = crash_step

    def step(self, action):
        self.remaining_steps -= 1
        if self.remaining_steps == 0:
            signal.raise_signal(signal.SIGSEGV)
        return super().step(action)
"""
JOB = ["algo=sarsa", "env=crashing_env:CrashingEnv", "total_steps=400", "compile=false"]
JOB += ["logger=none", "eval.every=0", "eval.episodes=1", "eval.max_steps=5"]


@pytest.fixture(autouse=True)
def write_env_module(sandbox):
    Path("crashing_env.py").write_text(ENV_SOURCE)


def test_crashed_job_is_marked_as_failed_and_does_not_block_a_repeated_sweep():
    sweep = ["-m", *JOB, "env.kwargs.crash_step=300,-1", "run_dir=sweep"]
    parallel = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    for launcher, status in ([], "finished"), (parallel, "skipped"):
        process = run_command(TRAIN_COMMAND, *sweep, *launcher)
        assert process.returncode == 1
        assert "crash_step=300: failed" in process.stdout
        assert f"crash_step=-1: {status}" in process.stdout
        assert "crash_step=300: The job's process crashed with signal 11" in process.stderr
    (directory,) = Path("sweep").glob("*=300_seed0")
    assert rlzoo.Run(directory).result["status"] == "failed"


def test_search_continues_after_a_crashed_trial():
    Path("space.yaml").write_text("env.kwargs.crash_step: [-1, 300]")
    scores = []
    result = tune_hyperparameters(
        JOB, lambda _, score, __: scores.append(score), 4, 1, 1, 1, Path("space.yaml")
    )
    assert len(scores) == 4
    assert any(map(math.isnan, scores))
    assert result.best_overrides == {"env.kwargs.crash_step": -1}
