"""Each deep algorithm in `configs/algo`, over its spaces and the probe envs, eager and compiled."""

import numpy as np
import pytest
from gymnasium import spaces
from support import (
    ALL_ALGOS,
    DEEP_ALGOS,
    accepts_spaces,
    get_algo_defaults,
    get_applicable_overrides,
    get_env_id,
    load_parameters,
)
from toy_envs import (
    AnySpaces,
    ContinuousBandit,
    DelayedReward,
    ImageBandit,
    Masked,
    NestedActionBandit,
    NonTerminatingAfterCost,
    SignedReward,
    make_obs,
)

import rlzoo

DISCRETE, BOX = spaces.Discrete(2), spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (8, 8, 3), np.uint8)
# These tests read only the final policy.
MINIMAL_OUTPUT = {"logger": "none", "log.every": 0, "checkpoint.every": 0}


def parametrize_algos(action_space):
    algos = [algo for algo in DEEP_ALGOS if accepts_spaces(algo, action_space)]
    return pytest.mark.parametrize("algo", algos)


def get_probe_overrides(algo):
    is_continuous = not accepts_spaces(algo, DISCRETE)
    return {"env.kwargs": {"continuous": is_continuous}, "env.max_episode_steps": 5}


@pytest.fixture
def train_policy(train):
    """Return a function that trains to convergence on a probe env, and loads the policy."""

    def train_and_load(algo, env, **overrides):
        options = {"gamma": 0.9, "lr": 0.02, "lr_schedule": "linear", "target_update_every": 20}
        options |= {"tau": 0.5, "temperature": 0.01, "noise_std": 0.3, "epochs": 4}
        total_steps = 3000 if "buffer_size" in get_algo_defaults(algo) else 6000
        if algo == "a2c":
            options["rollout_steps"] = 4
        if algo == "pg":  # it takes only one policy step per batch
            total_steps, options["epochs"] = 20_000, 1
        defaults = get_applicable_overrides(algo, options) | MINIMAL_OUTPUT
        defaults |= {"total_steps": total_steps, "env.num_envs": 4}
        return rlzoo.load(train(algo, env, **defaults | overrides))

    return train_and_load


@pytest.mark.parametrize("algo", DEEP_ALGOS)
@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (SignedReward, {-1: -1, 1: 1}),
        (DelayedReward, {0: 0.9, 1: 1}),
        # It never terminates, and bootstrapping from the next episode's start would be wrong.
        (NonTerminatingAfterCost, {0: 4, 1: 10}),
    ],
    ids=["immediate_reward", "delayed_reward", "truncation"],
)
@pytest.mark.each_value
def test_values_are_correct_at_episode_boundaries(train_policy, algo, env, expected, compiled):
    overrides = get_probe_overrides(algo)
    if env is NonTerminatingAfterCost and algo == "pg":  # its returns end at the time limit
        expected = {0: -5 + 0.9 * 3.439, 1: np.mean([3.439, 2.71, 1.9, 1])}
    if env is NonTerminatingAfterCost and "critics" in get_algo_defaults(algo):
        overrides["total_steps"] = 6000  # the actor exploits the critic's errors until they vanish
    policy = train_policy(algo, env, compile=compiled, **overrides)
    actual = {state: policy.value(make_obs(state)) for state in expected}
    assert actual == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("algo", [algo for algo in DEEP_ALGOS if algo != "pg"])
@pytest.mark.sampled
def test_constant_reward_with_time_limit_has_infinite_horizon_value(train_policy, algo):
    overrides = get_probe_overrides(algo) | get_applicable_overrides(algo, {"n_step": 3})
    policy = train_policy(algo, "toy_envs:NonTerminating", compile=True, **overrides)
    assert policy.value(make_obs(0)) == pytest.approx(10, rel=0.03)


@parametrize_algos(DISCRETE)
@pytest.mark.each_value
def test_learns_optimal_discrete_action_for_each_state(train_policy, algo, compiled):
    policy = train_policy(algo, "toy_envs:DiscreteBandit", compile=compiled)
    assert [policy.act(make_obs(sign)) for sign in (-1, 1)] == [5, 7]


@parametrize_algos(BOX)
@pytest.mark.each_value
def test_learns_optimal_continuous_action_for_each_state(train_policy, algo, compiled):
    actions = train_policy(algo, ContinuousBandit, compile=compiled).act_batch(
        [make_obs(-1), make_obs(1)]
    )
    np.testing.assert_allclose(actions, [[13], [17]], atol=0.4)


@parametrize_algos(NestedActionBandit.action_space)
@pytest.mark.sampled
def test_learns_each_component_of_nested_action(train_policy, algo):
    action = train_policy(algo, NestedActionBandit, compile=True, total_steps=24_000).act(
        make_obs(1)
    )
    assert [component.tolist() for component in action["rest"]] == [[1, 7], [0]]
    assert action["aim"] == pytest.approx([3], abs=0.4)


@parametrize_algos(DISCRETE)
@pytest.mark.parametrize("uses_method", [False, True], ids=["info", "method"])
@pytest.mark.each_value
def test_masks_apply_to_exploration_targets_evaluation_and_acting(train_policy, algo, uses_method):
    # The env asserts that no masked action is taken.
    policy = train_policy(algo, Masked, compile=uses_method, **{"env.kwargs.method": uses_method})
    assert [policy.act(make_obs(-1)), policy.act(make_obs(1), mask=[1, 1, 0])] == [3, 2]
    assert policy.value(make_obs(-1)) == pytest.approx(5 + 0.9 * 1, rel=0.05)
    actions = policy.act_batch([make_obs(-1)] * 50, deterministic=False, masks=[[1, 0, 0]] * 50)
    assert set(actions) == {1}


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
@pytest.mark.sampled
def test_learns_joint_function_of_image_and_vector(train_policy, algo):
    overrides = {"network": "auto", "network.features": 16, "algo.lr": 0.003, "threads": 1}
    policy, env = train_policy(algo, ImageBandit, **overrides), ImageBandit()
    assert all(env.step(policy.act(env.reset(seed=seed)[0]))[1] for seed in range(20))


@pytest.mark.parametrize("algo", DEEP_ALGOS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, ()),
        spaces.Box(-5, 5, (2, 3), np.int16),
        spaces.Dict(
            a=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 1, (2,), np.float64)]),
            b=spaces.Tuple([spaces.Discrete(4, start=2), spaces.MultiDiscrete([2, 3])]),
        ),
        spaces.Box(0, 255, (2, 36, 36), np.uint8),
        spaces.Dict(camera=IMAGE, speed=BOX),
    ],
    ids=["scalar", "matrix", "nested", "image", "image_and_vector"],
)
@pytest.mark.each_value
def test_observation_space_is_supported(train, algo, space):
    action_space = DISCRETE if accepts_spaces(algo, DISCRETE) else BOX
    overrides = get_applicable_overrides(algo, {"batch_size": 8, "rollout_steps": 8, "cg_steps": 2})
    overrides |= {"network": "auto", "total_steps": 72, **MINIMAL_OUTPUT}
    run = train(algo, lambda: AnySpaces(space, action_space), **overrides)
    assert run.config["network"]["_target_"] == ("cnn" if "uint8" in str(space) else "mlp")
    assert run.result["updates"] > 0
    assert action_space.contains(rlzoo.load(run).act(space.sample()))


@pytest.mark.parametrize("algo", DEEP_ALGOS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(0.1, 0.7, (2, 3), np.float64),
        spaces.Box(0, np.inf, (2,)),
        spaces.MultiDiscrete([[2, 3]], start=[[1, -4]]),
        spaces.MultiBinary(3),
        spaces.Tuple([BOX, spaces.Dict(b=BOX)]),
    ],
    ids=["discrete", "matrix", "unbounded", "multi_discrete", "multi_binary", "nested_boxes"],
)
def test_action_space_is_supported_or_error_lists_alternatives(train, algo, space):
    job = {"algo": algo, "env": lambda: AnySpaces(BOX, space), "total_steps": 80}
    job |= {"network.layer_norm": True, **MINIMAL_OUTPUT}
    if accepts_spaces(algo, space):
        assert space.contains(rlzoo.load(train(**job)).act(BOX.sample(), deterministic=False))
    else:
        alternatives = ", ".join(other for other in ALL_ALGOS if accepts_spaces(other, space))
        with pytest.raises(rlzoo.InputError, match=f"These can: {alternatives}"):
            train(**job)


@pytest.mark.parametrize("algo", DEEP_ALGOS)
@pytest.mark.sampled
def test_parameters_do_not_depend_on_worker_count(train, algo):
    overrides = {"env.native": False, "env.num_envs": 2, **MINIMAL_OUTPUT}
    runs = (train(algo, get_env_id(algo), **overrides, env__workers=count) for count in (1, 2))
    np.testing.assert_array_equal(*map(load_parameters, runs))
