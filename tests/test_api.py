"""`rlzoo.train`, `rlzoo.load` and `rlzoo.evaluate`."""

import gc
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import hydra
import numpy as np
import pytest
import torch
import toy_envs
from support import load_parameters

import rlzoo
from rlzoo.algorithms.deep import DeepAlgorithm


@pytest.mark.parametrize(("algo", "env_id"), [("ppo", "Pendulum-v1"), ("dqn", "FrozenLake-v1")])
def test_loaded_policy_reproduces_reported_return(train, algo, env_id):
    run = train(algo, env_id)
    assert rlzoo.evaluate(run)["eval_return_mean"] == run.result["eval_return_mean"]

    shutil.copytree(run.dir / "checkpoints", "moved/checkpoints")  # without config.yaml
    policy, env = rlzoo.load("moved"), gym.make(env_id)
    observations = [env.reset(seed=seed)[0] for seed in range(3)]
    actions = [policy.act(obs) for obs in observations]
    np.testing.assert_allclose(policy.act_batch(observations), actions, atol=1e-6)
    assert env.action_space.contains(actions[0])
    env.step(actions[0])


def test_observation_with_wrong_shape_is_rejected(train):
    policy = rlzoo.load(train())
    for method, obs in [(policy.act, np.zeros((2, 4))), (policy.act_batch, np.zeros(4))]:
        with pytest.raises(rlzoo.InputError, match=r"has shape .*, not \(4,\)"):
            method(obs)


def test_env_function_trains_in_workers_and_is_required_for_evaluation(train):
    def make_env():
        return gym.make("CartPole-v1", max_episode_steps=5)

    run = train(env=make_env, env__workers=2)
    assert (run.result["env"], run.result["eval_return_mean"]) == ("make_env", 5)
    with pytest.raises(rlzoo.InputError, match="env=make_env"):
        rlzoo.evaluate(run)
    assert rlzoo.evaluate(run, env=make_env)["lengths"] == [5, 5]


def test_env_instance_is_rejected():
    with pytest.raises(rlzoo.InputError, match="lambda"):
        rlzoo.train(env=gym.make("CartPole-v1"))


def test_external_classes_of_stored_run_require_allow_code(train):
    run = train(env=toy_envs.OneReward, network___target_="toy_networks.LayerNormTorso")
    with pytest.raises(rlzoo.InputError, match=r"toy_networks\.LayerNormTorso.*allow_code=True"):
        rlzoo.load(run)
    with pytest.raises(rlzoo.InputError, match=r"toy_envs:OneReward.*--allow-code"):
        rlzoo.evaluate(run)
    assert rlzoo.evaluate(run, allow_code=True)["eval_return_mean"] == 3


def test_evaluation_env_with_other_spaces_is_rejected(train):
    with pytest.raises(rlzoo.InputError, match=r"spaces of Acrobot-v1.* differ"):
        rlzoo.evaluate(train(), env="Acrobot-v1")


def test_train_and_load_preserve_global_state(train, capsys):
    with hydra.initialize(config_path=None, version_base="1.3"):
        np.random.seed(5)
        torch.manual_seed(5)
        torch_rng_state = torch.random.get_rng_state()
        rlzoo.load(train(threads=2))
        assert hydra.compose(overrides=["+caller_key=1"]) == {"caller_key": 1}
    assert np.random.rand() == np.random.RandomState(5).rand()
    assert torch.equal(torch.random.get_rng_state(), torch_rng_state)
    assert torch.get_num_threads() == 1
    assert capsys.readouterr() == ("", "")


def test_concurrent_threads_produce_same_parameters_as_sequential_runs(train):
    # Initialization and dropout use torch's global generator, and the env uses NumPy's.
    jobs = [
        {"algo": "ppo", "seed": 0, "network___target_": "toy_networks.DropoutTorso"},
        {"algo": "dqn", "seed": 1, "env": "toy_envs:UsesGlobalRandom"},
        {"algo": "ppo", "seed": 2, "compile": True},
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        runs = list(pool.map(lambda job: train(**job), jobs))
    for run, job in zip(runs, jobs, strict=True):
        np.testing.assert_array_equal(load_parameters(run), load_parameters(train(**job)))


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_finished_run_frees_buffers_without_garbage_collection(train, algo, compiled, monkeypatch):
    references, assemble = [], DeepAlgorithm.assemble

    def assemble_and_record(self, *args, **options):
        assemble(self, *args, **options)
        references.extend([weakref.ref(self), weakref.ref(self.collector)])

    monkeypatch.setattr(DeepAlgorithm, "assemble", assemble_and_record)
    gc.disable()
    try:
        train(algo, compile=compiled)
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_train_works_under_no_grad(train):
    with torch.no_grad():
        assert train().result["updates"] == 16


def test_env_id_override_selects_its_preset():
    run = rlzoo.train(overrides={"env.id": "Acrobot-v1", "total_steps": 1, "eval.episodes": 1})
    assert run.config["algo"]["gae_lambda"] == 0.94  # it is 0.95 with CartPole's preset
