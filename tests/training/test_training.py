"""Seeding, evaluation and divergence in complete runs of real algorithms."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import load_parameters, read_metric

import rlzoo
from rlzoo.checkpoint.file import CheckpointSection


class IgnoreTruncation(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:3], False, {}


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:UsesGlobalRandom"])
def test_parameters_depend_on_seed_but_not_on_intervals_or_cache(
    train, algo, env, compiled, tmp_path, monkeypatch
):
    monkeypatch.setenv("RLZOO_CACHE_DIR", str(tmp_path / "empty_cache"))
    expected = train(algo, env, compile=compiled)
    run = train(algo, env, compile=compiled, eval__every=100, checkpoint__every=70, log__every=0)
    np.testing.assert_array_equal(load_parameters(run), load_parameters(expected))
    assert run.result["eval_return_mean"] == expected.result["eval_return_mean"]
    other_seed_run = train(algo, env, compile=compiled, seed=1)
    assert not np.array_equal(load_parameters(other_seed_run), load_parameters(expected))


def test_dropout_is_seeded_and_disabled_for_inference(train):
    first, second = (train(network___target_="toy_networks.DropoutTorso") for _ in range(2))
    np.testing.assert_array_equal(load_parameters(first), load_parameters(second))
    policy = rlzoo.load(first, allow_code=True)
    assert policy.value(np.ones(4)) == policy.value(np.ones(4))


def test_eval_interval_need_not_be_multiple_of_rollout_size(train):
    run = train(total_steps=1024, eval__every=300, log__every=0)
    assert list(read_metric(run, "eval/return_mean")) == [384, 640, 1024]


def test_best_checkpoint_has_highest_evaluation_return(train):
    run = train("dqn", total_steps=2000, eval__every=100, algo__lr=0.02)
    returns = read_metric(run, "eval/return_mean")
    best_step = CheckpointSection(run.get_checkpoint_path("best"), "policy").steps
    assert returns[best_step] == max(returns.values()) > returns[2000]


def test_evaluation_is_not_biased_toward_short_episodes(train):
    result = rlzoo.evaluate(train(env="toy_envs:StepCounter"), 400, allow_code=True)
    assert len(result["returns"]) == 400
    assert result["returns"] == result["lengths"]
    assert result["eval_return_mean"] == pytest.approx(3, abs=0.15)


def test_eval_max_steps_truncates_env_without_time_limit(train):
    result = train(env="toy_envs:NonTerminating", eval__max_steps=30).result
    assert (result["eval_return_mean"], result["eval_capped"]) == (30, 2)


def test_eval_max_steps_applies_if_wrapper_ignores_time_limit(train):
    overrides = {"env.max_episode_steps": 5, "env.wrappers": [IgnoreTruncation]}
    assert (
        train(env="toy_envs:NonTerminating", eval__max_steps=30, **overrides).result["eval_capped"]
        == 2
    )


def test_reward_wrapper_changes_training_return_but_not_evaluation_return(train):
    wrapper = {"_target_": "gymnasium.wrappers.ClipReward", "max_reward": 0.5}
    run = train(env="toy_envs:OneReward", env__wrappers=[wrapper])
    assert run.result["eval_return_mean"] == 3
    assert set(read_metric(run, "train/return").values()) == {0.5}


def test_evaluation_uses_gymnasium_env_while_training_uses_tensor_env(train, monkeypatch):
    monkeypatch.setattr("rlzoo.envs.tensor.matching.matches_tensor_env", lambda _: True)
    env_class = type(gym.make("CartPole-v1").unwrapped)
    monkeypatch.setattr(env_class, "step", lambda *_: (np.zeros(4), 42.0, True, False, {}))
    result = train().result
    assert (result["native"], result["eval_return_mean"]) == (True, 42)


def test_divergence_fails_run_and_keeps_finite_checkpoint(train):
    with pytest.raises(rlzoo.RunError, match=r"diverged: \S+ is not finite"):
        train("dqn", algo__lr=1e30, run_dir="run", checkpoint__every=4)
    assert rlzoo.Run(Path("run")).result["status"] == "failed"
    assert np.isfinite(load_parameters("run")).all()
