"""Starting a new run from the policy of another."""

import shutil

import numpy as np
import pytest
from resume_support import resume_run, stop_run
from support import get_env_id

import rlzoo


@pytest.mark.parametrize(
    "algo", ["ppo", "dqn", "sac", "sarsa", "value_iteration", "linear_sarsa", "fitted_q"]
)
def test_run_starts_from_source_parameters_and_resumes_without_source(train, algo):
    source = train(algo, get_env_id(algo))
    run = stop_run(lambda: train(algo, get_env_id(algo), seed=1, init_from=source.dir), 0)
    actual, expected = rlzoo.load(run).state_dict(), rlzoo.load(source).state_dict()
    for name in expected.keys() - {"epsilon"}:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-8)
    shutil.rmtree(source.dir)
    assert resume_run(run).result["status"] == "finished"


def test_incompatible_source_is_rejected(train):
    source = train(total_steps=1)
    for overrides in (
        {"network.hidden": [9]},
        {"algo": "dqn"},
        {"env": "Acrobot-v1"},
        {"algo.normalize_obs": False},
    ):
        with pytest.raises(rlzoo.InputError, match="init_from"):
            train(init_from=source, **overrides)
