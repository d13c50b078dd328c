"""Only named modules, and the modules that they import, come from the working directory."""

import shutil
import sys
from pathlib import Path

import pytest
from support import RLZOO_COMMAND, ROOT, run_command

import rlzoo
from rlzoo import user_modules
from rlzoo.imports import import_object

PROJECT_FILES = {
    "project_env.py": """
import gymnasium as gym
import project_config

gym.register("Project-v0", "project_entry_point:ProjectEnv", max_episode_steps=5)
""",
    "project_config.py": "",
    "project_entry_point.py": """
from gymnasium.envs.toy_text import FrozenLakeEnv

class ProjectEnv(FrozenLakeEnv):
    def step(self, action):
        from project_lazy import REWARD

        obs, _, _, _, info = super().step(action)
        return obs, REWARD, False, False, info
""",
    "project_lazy.py": "REWARD = 2.0",
}
SMALL_JOB = ["total_steps=64", "eval.episodes=1", "compile=false", "preset=none", "logger=none"]


@pytest.fixture(autouse=True)
def restore_import_state(monkeypatch):
    monkeypatch.setattr(user_modules, "_directories", {})
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv(user_modules.ENVIRONMENT_VARIABLE, "{}")


def write_unnamed_modules(directory):
    """Write modules that torch, joblib and the standard library probe for."""
    for name in "dill", "lz4", "org", "winreg", "msvcrt", "triton":
        (directory / f"{name}.py").write_text(f"open('imported_{name}', 'w')\nraise ImportError")


def test_library_cannot_import_from_working_directory_even_during_a_named_import(monkeypatch):
    (library_directory := Path("site-packages").absolute()).mkdir()
    monkeypatch.syspath_prepend(library_directory)
    probe = "try:\n    import unnamed_module\nexcept ImportError:\n    pass"
    (library_directory / "probing_library.py").write_text(probe)
    Path("unnamed_module.py").write_text("open('imported', 'w')")
    Path("named_module.py").write_text("import probing_library\nVALUE = 1")
    assert import_object("value", "named_module.VALUE") == 1
    assert not Path("imported").exists()


def test_opening_a_run_removes_it_from_sys_path(train, monkeypatch):
    run = train("q_learning", "FrozenLake-v1", total_steps=64)
    monkeypatch.chdir(run.dir)
    sys.path.insert(0, "")
    rlzoo.load(".")
    assert "" not in sys.path


def test_resume_inside_run_directory_runs_none_of_its_files(train):
    run = train(total_steps=128, logger="none")
    write_unnamed_modules(run.dir)
    process = run_command(RLZOO_COMMAND, "train", "resume=.", "total_steps=256", cwd=run.dir)
    assert run.finished_steps == 256, process.stderr
    assert list(run.dir.glob("imported_*")) == []


def test_sweep_and_env_workers_import_siblings_and_entry_points_but_no_unnamed_module():
    for name, text in PROJECT_FILES.items():
        Path(name).write_text(text)
    write_unnamed_modules(Path())
    shutil.copy(ROOT / "train.py", "train.py")
    arguments = ["-m", "algo=q_learning", "env=project_env:Project-v0", "seed=0,1", *SMALL_JOB]
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    process = run_command([sys.executable, "train.py"], *arguments, *launcher, "run_dir=sweep")
    assert process.returncode == 0, process.stderr
    run = rlzoo.Run(next(Path("sweep").glob("*seed0")))
    assert run.result["eval_return_mean"] == 10
    assert rlzoo.record(run, allow_code=True, steps=2).exists()  # it steps in a worker process
    assert list(Path().glob("imported_*")) == []
