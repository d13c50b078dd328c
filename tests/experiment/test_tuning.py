"""Search spaces and `rlzoo tune`."""

import shlex
from pathlib import Path

import numpy as np
import optuna
import pytest
from support import ALL_ALGOS, RLZOO_COMMAND, get_algo_defaults, load_parameters, run_command

import rlzoo
from rlzoo.config.compose import CONFIG_DIR
from rlzoo.config.search_space import load_search_space, suggest_overrides
from rlzoo.experiment.tuning import tune_hyperparameters

CONTROL_ALGOS = [algo for algo in ALL_ALGOS if get_algo_defaults(algo).get("target") != "uniform"]


def test_suggestions_stay_within_a_narrow_range_and_keep_their_type():
    space = {
        "narrow": {"low": 0.9991, "high": 0.9999},
        "real": {"low": 0, "high": 1},
        "integer": {"low": 1, "high": 3},
    }
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    samples = [suggest_overrides(study.ask(), space, {"real": 0.5}) for _ in range(30)]
    narrow, real, integer = ({sample[key] for sample in samples} for key in space)
    assert 0.9991 <= min(narrow) < max(narrow) <= 0.9999
    assert len(narrow) > 20
    assert len(real) > 20
    assert integer == {1, 2, 3}


@pytest.mark.parametrize("algo", CONTROL_ALGOS)
def test_builtin_search_space_has_only_keys_of_its_algorithm(algo):
    space = load_search_space(CONFIG_DIR / "search.yaml", algo, ())
    keys = {key.removeprefix("algo.") for key in space} - {"network.hidden"}
    assert keys <= get_algo_defaults(algo).keys()


def test_parallel_tuning_reports_through_its_callback_and_prints_nothing(capfd):
    arguments = ["algo=sarsa", "env=Taxi-v4", "compile=false", "total_steps=200", "logger=none"]
    trials = []
    counts = {"trial_count": 2, "seed_count": 1, "confirmation_seed_count": 1, "worker_count": 2}
    result = tune_hyperparameters(arguments, lambda *trial: trials.append(trial), **counts)
    assert [number for number, _, _ in trials] == [1, 2]
    assert (result.search_score, result.best_overrides) in [trial[1:] for trial in trials]
    assert result.directory == Path("runs/tune_sarsa_Taxi-v4")
    assert capfd.readouterr().out == ""


def test_tune_handles_divergence_resumes_and_writes_an_experiment_config():
    Path("space.yaml").write_text("algo.lr: [1e30, 1e-3]\nalgo.gamma: {low: 0.9, high: 1}\n")
    job = ["algo=dqn", "preset=none", "network.hidden=[8]", "algo.learning_starts=50"]
    job += ["eval.every=0", "eval.episodes=2", "log.video=false", "total_steps=200"]
    job += ["--space=space.yaml", "--seeds=2", "--confirm=2", "--jobs=1", "--out=study"]
    process = run_command(RLZOO_COMMAND, "tune", *job, "--trials=4")
    assert process.returncode == 0, process.stderr
    assert "diverged: algo.lr=1e+30" in process.stdout
    resumed_lines = run_command(RLZOO_COMMAND, "tune", "--trials=5", *job).stdout.splitlines()
    assert [line[:5] for line in resumed_lines[:2]] == ["[5/5]", "Best:"]

    runs = [rlzoo.Run(path) for path in Path("study/trials").glob("dqn*")]
    assert {run.config["seed"] for run in runs} == {1000, 1001}
    train_command = shlex.split(resumed_lines[-1].removeprefix("Train:"))
    assert run_command(train_command, "run_dir=tuned", "seed=2000").returncode == 0
    gamma = rlzoo.Run(Path("tuned")).config["algo"]["gamma"]
    assert f"algo.gamma={gamma}," in resumed_lines[1]
    (confirmation_run,) = Path("study/confirmation").glob(f"*gamma={gamma}_seed2000")
    np.testing.assert_array_equal(load_parameters("tuned"), load_parameters(confirmation_run))
    scores = {}
    for run in (run for run in runs if run.result["status"] == "finished"):
        scores.setdefault(run.config["algo"]["gamma"], []).append(run.result["eval_return_mean"])
    assert np.mean(scores[gamma]) == max(map(np.mean, scores.values()))

    assert run_command(train_command, "env=Acrobot-v1").stdout.startswith("dqn on Acrobot-v1")
    rejected = run_command(RLZOO_COMMAND, "tune", *job, "algo.batch_size=8")
    assert rejected.returncode == 2
    assert "other settings" in rejected.stderr
