"""Training runs of the model-free classical methods: known values, masks, spaces and modes."""

import gymnasium as gym
import numpy as np
import pytest
from classical_support import CONSTANT_SETTINGS, RANDOM_WALK
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from support import (
    CLASSICAL_ALGOS,
    accepts_spaces,
    get_algo_defaults,
    get_applicable_overrides,
    get_env_id,
    load_parameters,
    read_metric,
)
from toy_envs import AnySpaces, Masked, make_obs

import rlzoo
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.classical.policies.features import build_features
from rlzoo.config.registry import import_class
from rlzoo.envs.finite.mdp import FiniteMDP
from rlzoo.envs.gym_spaces import describe_observations
from rlzoo.hyperparameters import HyperparameterOwner

MODEL_FREE = [algo for algo in CLASSICAL_ALGOS if "tolerance" not in get_algo_defaults(algo)]
TABULAR = [algo for algo in MODEL_FREE if not accepts_spaces(algo, spaces.Discrete(2))]
APPROXIMATE = [algo for algo in MODEL_FREE if algo not in TABULAR]
TD_CONTROL = [algo for algo in TABULAR if "sarsa" in algo or "q_learning" in algo]
FINITE_SPACE = spaces.Dict(
    cell=spaces.Box(-1, 1, (2,), np.int64),
    nested=spaces.Tuple(
        [spaces.Discrete(2, start=5), spaces.MultiBinary(1), spaces.MultiDiscrete([[2]])]
    ),
)


class AssertValidAction(gym.Wrapper):
    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action]
        return self.env.step(action)


class ShiftedRewardLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


@pytest.mark.parametrize("algo", CLASSICAL_ALGOS)
def test_algorithm_has_one_base_class_besides_the_mixins(algo):
    cls = import_class("algo", get_algo_defaults(algo)["_target_"])
    assert cls.__mro__[2:] == (Stateful, HyperparameterOwner, object)


@pytest.mark.parametrize(
    ("algo", "overrides"),
    [
        *[(algo, {}) for algo in MODEL_FREE if algo != "fitted_q"],
        ("td_lambda", {"algo__view": "forward"}),
        ("double_q_learning", {"env__native": False}),
    ],
)
@pytest.mark.sampled
def test_compiled_mode_matches_eager_mode(train, algo, overrides):
    job = {"env": "Taxi-v4" if algo in TABULAR else "CartPole-v1", "total_steps": 600} | overrides
    compiled, eager = (train(algo, compile=x, **job) for x in (True, False))
    assert (compiled.result["mode"], eager.result["mode"]) == ("compiled", "eager")
    np.testing.assert_allclose(load_parameters(compiled), load_parameters(eager), atol=1e-12)
    assert read_metric(compiled, "train/return") == read_metric(eager, "train/return") != {}


@pytest.mark.parametrize("algo", TD_CONTROL)
@pytest.mark.parametrize(
    ("env", "optimal_value"), [("FrozenLake-v1", 0.542026), ("Taxi-v4", 6.327464)]
)
def test_default_config_has_regret_below_5_percent(algo, env, optimal_value):
    overrides = {"preset": "none", "log.every": 0, "eval.every": 0, "logger": "none"}
    run = rlzoo.train(algo, env, overrides, quiet=True)
    assert run.result["native"]
    assert read_metric(run, "exact/regret")[2_000_000] < 0.05 * optimal_value


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("algo", TABULAR)
def test_tabular_method_bootstraps_at_truncation(train, algo, native):
    """One state with reward 1 has the value 10 at gamma 0.9, whatever the time limit."""
    job = {"env__max_episode_steps": 5, "env__native": native, "total_steps": 3000}
    job |= get_applicable_overrides(algo, CONSTANT_SETTINGS | {"lr": 0.2})
    policy = rlzoo.load(train(algo, lambda: FiniteMDP([[[1]]], [[1]]), **job))
    assert policy.value(0) == pytest.approx(10, rel=0.01)


def test_monte_carlo_average_converges_despite_truncated_episodes(train):
    job = {"env__kwargs": {"left_reward": 0}, "env__max_episode_steps": 20, "algo__gamma": 1}
    run = train("mc_prediction", "rlzoo/RandomWalk-v0", **job, total_steps=5e5, compile=True)
    assert rlzoo.load(run).value(10) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "job",
    [
        *({"algo": algo} for algo in APPROXIMATE),
        {"algo": "linear_sarsa", "algo__features": "fourier"},
        {"algo": "linear_q_learning", "algo__features": "rbf"},
        {"algo": "fitted_q", "algo__regressor": "svm"},
    ],
)
def test_approximate_method_bootstraps_at_truncation_and_obeys_masks(train, job):
    settings = {"gamma": 0.9, "epsilon_start": 0.5, "rollout_steps": 100, "iterations": 20}
    job = job | get_applicable_overrides(job["algo"], settings | {"ridge": 0.001, "width": 0.5})
    job["total_steps"] = 500 if job["algo"] == "fitted_q" else 2000
    policy = rlzoo.load(
        train(env="toy_envs:NonTerminatingAfterCost", env__max_episode_steps=5, **job)
    )
    assert [policy.value(make_obs(state)) for state in (0, 1)] == pytest.approx([4, 10], rel=0.05)
    policy = rlzoo.load(train(env=Masked, **job))  # the env asserts that each action is valid
    assert [policy.act(make_obs(-1)), policy.act(make_obs(1), mask=[1, 1, 0])] == [3, 2]
    assert policy.value(make_obs(-1)) == pytest.approx(5 + 0.9 * 1, rel=0.05)


@pytest.mark.parametrize("algo", TABULAR)
def test_tabular_method_obeys_and_stores_action_masks(train, algo):
    env = gym.make("Taxi-v4").unwrapped
    policy = rlzoo.load(train(algo, "Taxi-v4", total_steps=300))
    for deterministic in True, False:
        actions = policy.act_batch(range(500), deterministic)
        assert all(env.action_mask(state)[action] for state, action in enumerate(actions))
    assert not train(algo, "Taxi-v4", env__wrappers=[AssertValidAction]).result["native"]


@pytest.mark.parametrize(
    "job",
    [
        {"env": ShiftedRewardLake},
        {"env": "Taxi-v4", "env__kwargs": {"fickle_passenger": True}},
        {"env": "FrozenLake-v1", "env__wrappers": ["gymnasium.wrappers.Autoreset"]},
        {"env": "FrozenLake-v1", "env__native": False},
        {"env": "CliffWalking-v1", "env__clip_reward": True, "eval__max_steps": 5},
    ],
)
def test_model_is_not_sampled_if_incomplete_or_disabled(train, job):
    assert not train("sarsa", **job).result["native"]


def test_model_loop_and_env_loop_have_equal_mean_episode_length(train):
    job = {"total_steps": 40_000, "log__every": 0, "env__max_episode_steps": 9}
    actual, expected = (
        read_metric(train("n_step_td", "FrozenLake-v1", **job, env__native=native), "train/length")
        for native in (True, False)
    )
    assert actual == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("target_algo", ["value_iteration", "dqn"])
def test_prediction_evaluates_a_saved_run(train, target_algo):
    target_run = train(target_algo, **RANDOM_WALK, eval__max_steps=20)
    expected_actions = rlzoo.load(target_run).act_batch(range(7))
    job = {"algo__target": target_run.dir, "env__max_episode_steps": 9, "total_steps": 4000}
    run = train("n_step_td", **RANDOM_WALK, **job)
    assert rlzoo.load(run).act_batch(range(7)).tolist() == expected_actions.tolist()
    assert read_metric(run, "exact/value_error")[4000] < 1
    if target_algo == "value_iteration":
        assert rlzoo.load(run).value(3) == pytest.approx(0.99**2, rel=1e-3)


def test_exact_metrics_match_analytic_values(train):
    run = train("n_step_td", **RANDOM_WALK, total_steps=1, algo__gamma=1)
    expected_error = np.linspace(-2, 2, 5).std() / 3
    assert read_metric(run, "exact/value_error")[1] == pytest.approx(expected_error)
    run = train("q_learning", **RANDOM_WALK, total_steps=1, algo__gamma=0.5, algo__initial_value=0)
    assert read_metric(run, "exact/regret")[1] == pytest.approx(0.25 + 0.25)


def test_finite_observations_map_one_to_one_to_indices():
    observations = describe_observations(FINITE_SPACE)
    assert [observations.get_state_index(observations.get_obs_at(n)) for n in range(72)] == list(
        range(72)
    )
    assert observations.num_states == 72
    for _ in range(20):
        decoded = observations.get_obs_at(
            observations.get_state_index(obs := FINITE_SPACE.sample())
        )
        np.testing.assert_array_equal(observations.pack(decoded), observations.pack(obs))


@pytest.mark.parametrize("algo", TABULAR)
def test_tabular_method_accepts_any_finite_spaces(train, algo):
    action_space = spaces.Discrete(3, start=-1)
    policy = rlzoo.load(train(algo, lambda: AnySpaces(FINITE_SPACE, action_space), total_steps=50))
    assert action_space.contains(policy.act(FINITE_SPACE.sample()))
    with pytest.raises(rlzoo.InputError, match="7 is not in -1"):
        policy.act(FINITE_SPACE.sample() | {"cell": [7, 0]})
    assert train(algo, "Blackjack-v1", total_steps=50).result["status"] == "finished"


@pytest.mark.parametrize("algo", MODEL_FREE)
def test_result_is_independent_of_logging_and_evaluation_intervals(train, algo):
    job = {"algo": algo, "env": get_env_id(algo), "total_steps": 400}
    run, evaluated_run = train(**job), train(**job, eval__every=100, log__every=0)
    np.testing.assert_array_equal(load_parameters(run), load_parameters(evaluated_run))
    assert rlzoo.evaluate(run)["eval_return_mean"] == run.result["eval_return_mean"]


@pytest.mark.parametrize(
    ("kind", "num_inputs"), [("tiles", 2), ("tiles", 12), ("fourier", 2), ("rbf", 2)]
)
def test_feature_similarity_decreases_with_distance(kind, num_inputs):
    basis = build_features(kind, num_inputs, 4, 8)
    features = np.zeros((3, basis.size))
    for row, x in zip(features, (0.3, 0.33, 1.0), strict=True):
        np.add.at(row, *basis(np.full(num_inputs, x)))
    same, near, far = features @ features[0]
    assert 1 + 1e-9 > same > near > far
