"""Which runs are one group and one sweep job, and how an edited input file is noticed."""

import functools
import os
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import yaml
from fault_envs import ConfiguredEnv, RewardConfig

import rlzoo
from rlzoo.analysis.groups import find_groups
from rlzoo.config.compose import compose_config
from rlzoo.experiment.job import build_job
from rlzoo.experiment.launch import start_or_resume_job
from rlzoo.experiment.sweep_directory import SweepDirectory

GRID = "rlzoo/GridWorld-v0"
SMALL = {"total_steps": 64, "compile": False, "eval.episodes": 1, "eval.max_steps": 20}
SMALL |= {"log.video": False, "eval.every": 0}


class FileEnv(gym.Env):
    """Reads its reward from `files`, and appends a line to `log` after 50 steps."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, files=(), log=None, level=None):
        self.reward = sum(float(Path(path).read_text()) for path in files)
        self.log, self.step_count = log, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.step_count += 1
        if self.log and self.step_count == 50:
            with Path(self.log).open("a") as file:
                file.write("step\n")
        return 0, self.reward, True, False, {}


def run_sweep_job(env=GRID, algo="sarsa", **overrides):
    """Run one job of the sweep in runs/ unless it has finished, and return its run."""
    overrides = SMALL | {key.replace("__", "."): value for key, value in overrides.items()}
    job = build_job(compose_config({"algo": algo, "env": env, "logger": "none"}, overrides))
    run = rlzoo.Run(SweepDirectory(Path("runs").absolute()).assign_run_directory(job.config, {}))
    return run if run.finished_steps else start_or_resume_job(run.dir, job)


def list_groups():
    groups, excluded_runs = find_groups([Path("runs")])
    assert not excluded_runs
    return sorted((group.env, group.label, len(group.runs)) for group in groups)


def edit_config(run, edit):
    edit(config := yaml.safe_load((run.dir / "config.yaml").read_text()))
    (run.dir / "config.yaml").write_text(yaml.safe_dump(config))


def test_envs_with_different_config_objects_are_not_pooled(train):
    for seed, scale in enumerate([1, 100, 1]):
        train("linear_sarsa", lambda x=scale: ConfiguredEnv(RewardConfig(x)), seed=seed, **SMALL)
    groups = list_groups()
    assert sorted(count for _, _, count in groups) == [1, 2]
    assert groups[0][0] != groups[1][0]


def test_map_is_identified_by_its_content():
    Path("map.txt").write_text("S..G")
    run = run_sweep_job(env__kwargs__path="map.txt")
    assert run_sweep_job(env__kwargs__path="./map.txt") == run
    run_sweep_job(env__kwargs__path=shutil.copy("map.txt", "copy.txt"), seed=1)
    assert list_groups() == [(GRID, "sarsa", 2)]

    Path("map.txt").write_text("S.G.")
    with pytest.raises(rlzoo.InputError, match=r"map\.txt \(env\.kwargs\.path\) have changed"):
        rlzoo.evaluate(run)
    with pytest.raises(rlzoo.InputError, match="have changed"):
        rlzoo.resume(run, total_steps=128)
    assert run_sweep_job(env__kwargs__path="map.txt") != run
    groups = list_groups()
    assert sorted(count for _, _, count in groups) == [1, 2]
    assert all(env.startswith(f"{GRID} env.kwargs.path=map.txt#") for env, _, _ in groups)


def test_prices_are_one_env_from_any_source(train):
    frame = pd.DataFrame(
        {"date": pd.date_range("2020-01-01", periods=400), "close": range(400, 800)}
    )
    frame.to_csv("p.csv", index=False)
    for seed, data in enumerate(["p.csv", "./p.csv", frame]):
        train("dqn", "rlzoo/Trading-v0", env__kwargs={"data": data}, seed=seed, **SMALL)
    assert list_groups() == [("rlzoo/Trading-v0", "dqn", 3)]


def test_run_without_file_hashes_is_matched_by_path():
    Path("map.txt").write_text("S..G")
    run = run_sweep_job(env__kwargs__path="map.txt")
    edit_config(run, lambda config: config.pop("input_hashes"))
    assert run_sweep_job(env__kwargs__path="map.txt") == run
    assert rlzoo.evaluate(run)["eval_return_mean"] == run.result["eval_return_mean"]


def test_target_policy_and_init_from_are_identified_by_content():
    runs = []
    for action in 0, 1:
        np.save("target.npy", np.full(16, action))
        runs.append(run_sweep_job("FrozenLake-v1", "td_lambda", algo__target="target.npy"))
    assert runs[0] != runs[1]
    with pytest.raises(rlzoo.InputError, match=r"algo\.target\) have changed"):
        rlzoo.resume(runs[0], total_steps=128)

    source = run_sweep_job("FrozenLake-v1")
    run = run_sweep_job("FrozenLake-v1", init_from=str(source.dir))
    assert run_sweep_job("FrozenLake-v1", init_from=shutil.copytree(source, "copy")) == run
    rlzoo.resume(source, total_steps=128, quiet=True)
    assert run_sweep_job("FrozenLake-v1", init_from=str(source.dir)) != run


def test_user_env_has_its_input_files_checked_but_not_its_log():
    kwargs = {"files": ["a.txt"], "log": "log.txt"}
    Path("a.txt").write_text("1")
    runs = [run_sweep_job(f"{__name__}:FileEnv", env__kwargs=kwargs, seed=x) for x in (0, 1)]
    assert Path("log.txt").read_text() == "step\n" * 2
    assert run_sweep_job(f"{__name__}:FileEnv", env__kwargs=kwargs, seed=1) == runs[1]
    assert [count for _, _, count in list_groups()] == [2]
    assert rlzoo.evaluate(runs[1], allow_code=True)["eval_return_mean"] == 1
    Path("a.txt").write_text("2")
    with pytest.raises(rlzoo.InputError, match=r"env\.kwargs\.files\.0"):
        rlzoo.evaluate(runs[1], allow_code=True)


def test_evaluation_on_another_file_ignores_the_stored_one():
    Path("a.txt").write_text("1")
    run = run_sweep_job(f"{__name__}:FileEnv", env__kwargs__files=["a.txt"])
    Path("a.txt").rename("b.txt").write_text("2")
    env = functools.partial(FileEnv, files=["b.txt"])
    assert rlzoo.evaluate(run, env=env)["eval_return_mean"] == 2


def test_values_from_environment_variables_separate_envs(monkeypatch):
    for level in "easy", "hard":
        monkeypatch.setenv("LEVEL", level)
        run_sweep_job(f"{__name__}:FileEnv", env__kwargs__level="${oc.env:LEVEL}")
    assert len({env for env, _, _ in list_groups()}) == 2


def test_changed_setting_in_an_environment_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("LEVEL", "easy")
    run = run_sweep_job(f"{__name__}:FileEnv", env__kwargs__level="${oc.env:LEVEL}")
    monkeypatch.setenv("LEVEL", "hard")
    with pytest.raises(rlzoo.InputError, match=r"env\.kwargs\.level\) has changed"):
        rlzoo.resume(run, total_steps=128, allow_code=True)


class ExternalLogEnv(FileEnv):
    """Changes its log in a way that Python's audit events do not show as an `open`."""

    def step(self, action):
        os.truncate(self.log, Path(self.log).stat().st_size + 1)
        return 0, 1.0, True, False, {}


def test_file_that_changes_without_being_read_is_an_output():
    Path("log.txt").write_text("from an earlier run")
    run = run_sweep_job(f"{__name__}:ExternalLogEnv", env__kwargs__log="log.txt")
    assert rlzoo.evaluate(run, allow_code=True)["eval_return_mean"] == 1


def test_seeds_of_an_env_with_a_log_and_a_counter_are_pooled():
    class LoggingEnv(FileEnv):
        instance_count = 0

        def __init__(self):
            super().__init__(log="log.txt")
            LoggingEnv.instance_count += 1

        def reset(self, *, seed=None, options=None):
            with Path(self.log).open("a") as file:
                file.write("episode\n")
            return super().reset(seed=seed)

    runs = [rlzoo.train("sarsa", LoggingEnv, SMALL | {"seed": x}, quiet=True) for x in (0, 1)]
    assert runs[0].result["env_fingerprint"] == runs[1].result["env_fingerprint"]


def test_extended_run_is_separate_from_a_straight_run():
    extended = rlzoo.resume(run_sweep_job("FrozenLake-v1"), total_steps=128, quiet=True)
    assert run_sweep_job("FrozenLake-v1").dir == extended.dir / "finished" / "64"
    assert run_sweep_job("FrozenLake-v1", total_steps=128) != extended
    labels = ["total_steps=128", "total_steps=128 extended_from=[64]", "total_steps=64"]
    assert [label for _, label, _ in list_groups()] == [f"sarsa {label}" for label in labels]


def test_output_settings_and_added_keys_do_not_separate_runs():
    run = run_sweep_job("FrozenLake-v1")
    edit_config(run, lambda config: config["env"].pop("index_kwarg"))
    outputs = {"log__every": 7, "checkpoint__seconds": 5, "logger__x": {"_target_": "tensorboard"}}
    assert run_sweep_job("FrozenLake-v1", **outputs) == run
    run_sweep_job("FrozenLake-v1", seed=1, **outputs)
    assert list_groups() == [("FrozenLake-v1", "sarsa", 2)]
