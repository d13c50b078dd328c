"""What a resumed run may change, and what it rejects in its overrides and its directory."""

import functools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from resume_support import assert_runs_equal, resume_run, send_sigint, stop_run
from support import ALL_ALGOS, get_algo_defaults, load_parameters

import rlzoo
from rlzoo.config.import_allowlist import find_external_classes
from rlzoo.networks import torsos


@pytest.fixture
def interrupted_run(train):
    return stop_run(train, 256, send_sigint)


def snapshot_files(run):
    paths = (path for path in run.dir.rglob("*.*") if path.name != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def test_finished_run_is_unchanged_by_resume_and_by_rejected_overrides(train):
    run = train(total_steps=500)
    snapshot = snapshot_files(run)
    for total_steps in None, 500, 512:
        assert resume_run(run, total_steps=total_steps) == run
    for overrides, message in [
        ({"algo.lr": 0.5}, "algo.lr cannot change from 0.0003"),
        ({"algo": "dqn"}, "algo cannot change from ppo"),
        ({"env": {"num_envs": 9}}, "env.num_envs cannot change"),
        ({"env.kwargs.x": 1}, "env.kwargs.x cannot change"),
        ({"preset": "none"}, "preset cannot change"),
        ({"total_step": 9}, "Did you mean 'total_steps'"),
        ({"eval.episode": 9}, "Did you mean 'eval.episodes'"),
        ({"total_steps": 100}, "has done 512 steps"),
    ]:
        with pytest.raises(rlzoo.InputError, match=message):
            resume_run(run, overrides=overrides)
    assert snapshot_files(run) == snapshot


def test_mutable_keys_may_change_and_other_keys_may_be_repeated(train, interrupted_run):
    overrides = {"algo": "ppo", "seed": 0, "eval.episodes": 3, "logger": "csv"}
    run = resume_run(interrupted_run, overrides=overrides)
    assert (run.result["eval_episodes"], run.config["logger"]) == (3, {})
    np.testing.assert_array_equal(load_parameters(run), load_parameters(train()))


@pytest.mark.parametrize("hidden", [[9], [16, 16], []], ids=str)
def test_edited_network_config_is_rejected(interrupted_run, hidden):
    config = interrupted_run.config
    config["network"]["hidden"] = hidden
    interrupted_run.write_config(config)
    with pytest.raises(rlzoo.InputError, match=r"network.hidden was \[16\]"):
        resume_run(interrupted_run)


def test_changed_network_code_is_rejected(interrupted_run, monkeypatch):
    monkeypatch.setitem(torsos.ACTIVATIONS, "tanh", torch.nn.PReLU)
    with pytest.raises(rlzoo.InputError, match="does not match the run"):
        resume_run(interrupted_run)


def test_wrapper_objects_must_be_passed_again(train):
    overrides = {"env.wrappers": [functools.partial(gym.wrappers.ClipReward, max_reward=0.5)]}
    run = stop_run(lambda: train(**overrides), 256, send_sigint)
    with pytest.raises(rlzoo.InputError, match=r"'env\.wrappers': \.\.\."):
        resume_run(run, env=lambda: gym.make("CartPole-v1"))
    assert_runs_equal(resume_run(run, overrides=overrides), train(**overrides))


@pytest.mark.parametrize(
    ("section", "values"),
    [
        ("algo", {"_target_": "untrusted.Class"}),
        ("network", {"_target_": "untrusted.Class"}),
        ("logger", {"extra": {"_target_": "untrusted.Class"}}),
        ("env", {"id": "untrusted:Class"}),
        ("env", {"wrappers": ["untrusted.Class"]}),
        ("env", {"wrappers": [{"_target_": "untrusted.Class"}]}),
    ],
    ids=["algo", "network", "logger", "env", "wrapper_name", "wrapper_target"],
)
def test_stored_config_imports_nothing_without_allow_code(interrupted_run, section, values):
    Path("untrusted.py").write_text("open('imported', 'w')")
    config = interrupted_run.config | {"allow_code": True}  # only the caller may set it
    config[section] |= values
    interrupted_run.write_config(config)
    with pytest.raises(rlzoo.InputError, match="allow_code=true"):
        resume_run(interrupted_run, allow_code=False)
    assert not Path("imported").exists()


def test_interpolations_in_stored_config_are_not_resolved(interrupted_run):
    interrupted_run.write_config(interrupted_run.config | {"device": "${oc.env:HOME}"})
    with pytest.raises(rlzoo.InputError, match=r"device is '\$\{oc.env:HOME\}'"):
        resume_run(interrupted_run)


def test_builtin_algorithms_do_not_require_allow_code():
    assert not find_external_classes(get_algo_defaults(algo)["_target_"] for algo in ALL_ALGOS)
