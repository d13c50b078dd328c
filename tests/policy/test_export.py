"""ONNX export, and copies of a policy that has compiled its action function."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from support import DEEP_ALGOS, get_env_id
from toy_envs import AnySpaces, Masked, NestedActionBandit

import rlzoo
from rlzoo.runtime.onnx_session import run_model

IMAGE, BOX = spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Box(-3, 5, (2, 2))
MIXED = spaces.Dict(camera=IMAGE, rest=spaces.Tuple([BOX, spaces.Discrete(3, start=2)]))


def export_model(run):
    return rlzoo.export(run, allow_code=True).read_bytes()


@pytest.mark.parametrize("algo", DEEP_ALGOS)
def test_exported_model_matches_policy(train, algo):
    run = train(algo, get_env_id(algo), algo__normalize_obs=True, algo__lr=0.01)
    model, policy = export_model(run), rlzoo.load(run)
    for batch_size in 1, 2, 300:
        obs = np.random.default_rng(0).normal(size=(batch_size, *policy.spaces.observations.shape))
        (actions,) = run_model(model, {"obs": obs.astype(np.float32)})
        np.testing.assert_allclose(actions, [policy.act(x) for x in obs], atol=1e-5)
        np.testing.assert_allclose(actions, policy.act_batch(obs), atol=1e-5, strict=True)
    assert len(np.unique(actions)) > 1
    assert str(Path(rlzoo.__file__).parent).encode() not in model


@pytest.mark.parametrize(
    ("algo", "obs_space", "action_space", "network"),
    [
        ("dqn", spaces.Discrete(5, start=1), spaces.Discrete(4, start=-2), {}),
        ("ppo", IMAGE, spaces.MultiDiscrete([3, 4]), {"network": "auto"}),
        ("sac", MIXED, BOX, {"network": "auto", "algo__batch_size": 4}),
        ("ppo", spaces.Box(0, 1, (3,)), BOX, {"network___target_": "toy_networks.BatchNormTorso"}),
        ("td3", BOX, BOX, {"network__layer_norm": True, "network__activation": "gelu"}),
    ],
)
def test_export_supports_spaces_and_networks(train, algo, obs_space, action_space, network):
    run = train(algo, lambda: AnySpaces(obs_space, action_space), total_steps=70, **network)
    obs, policy = [obs_space.sample() for _ in range(7)], rlzoo.load(run, allow_code=True)
    if obs_space is MIXED:
        inputs = {"obs.camera": [x["camera"] for x in obs]}
        inputs |= {f"obs.rest.{n}": [x["rest"][n] for x in obs] for n in (0, 1)}
    else:
        inputs = {"obs": obs}
    (actions,) = run_model(export_model(run), {name: np.array(x) for name, x in inputs.items()})
    np.testing.assert_allclose(actions, [policy.act(x) for x in obs], atol=1e-4)
    assert all(action_space.contains(action) for action in actions)


def test_export_supports_nested_actions_and_optional_mask(train):
    obs = np.array([[1], [-1]], np.float32)
    run = train("ppo", NestedActionBandit)
    aim, *rest = run_model(export_model(run), {"obs": obs})
    action = rlzoo.load(run).act(obs[1])
    np.testing.assert_allclose(aim[1], action["aim"], atol=1e-5)
    np.testing.assert_equal([part[1] for part in rest], action["rest"])

    model = export_model(run := train("dqn", Masked))
    assert run_model(model, {"obs": obs})[0].tolist() == rlzoo.load(run).act_batch(obs).tolist()
    masks = np.eye(3, dtype=bool)[:2]
    assert run_model(model, {"obs": obs, "action_mask": masks})[0].tolist() == [1, 2]


def test_export_rejects_classical_policy_and_wrong_suffix(train):
    with pytest.raises(rlzoo.InputError, match="Only a deep policy"):
        rlzoo.export(train("sarsa", "FrozenLake-v1"))
    with pytest.raises(rlzoo.InputError, match=r"must end in \.onnx"):
        rlzoo.export(train(), "runs")
    assert [path.name for path in Path().iterdir()] == ["runs"]


def test_compiled_policy_supports_copying_and_parameter_updates(train):
    policy, obs = rlzoo.load(train(env="Pendulum-v1")), np.ones(3)
    first, second = policy.act(obs), policy.act(-obs)
    assert first != second  # the results do not share memory
    assert copy.deepcopy(policy).act(obs) == pickle.loads(pickle.dumps(policy)).act(obs) == first
    policy.agent.actor.bias.data += 0.1
    assert policy.act(obs) == pytest.approx(first + 0.2, abs=1e-5)
