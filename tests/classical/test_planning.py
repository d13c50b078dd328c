"""Value iteration and policy iteration, the models that they read, and their heat maps."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import read_metric
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_envs import TransitionTableEnv

import rlzoo
from rlzoo.classical.bellman import Bellman
from rlzoo.envs.finite.gridworld import GridWorld
from rlzoo.envs.finite.mdp import FiniteMDP

parametrize_planners = pytest.mark.parametrize(
    "planner",
    [
        {"algo": "value_iteration"},
        {"algo": "value_iteration", "algo__in_place": False},
        {"algo": "policy_iteration"},
        {"algo": "policy_iteration", "algo__evaluation": "iterative"},
    ],
    ids=["value", "value_synchronous", "policy_exact", "policy_iterative"],
)


@pytest.fixture
def run_planner(train):
    return lambda **job: train(**{"total_steps": 1e5, "compile": True, "log__every": 0} | job)


def read_last_metric(run, name):
    return list(read_metric(run, name).values())[-1]


def compute_dense_values(table, actions, gamma):
    """Solve (I - gamma P) V = r densely, from Gymnasium's P."""
    system, rewards = np.eye(len(table)), np.zeros(len(table))
    for state, action in enumerate(actions):
        for probability, next_state, reward, terminated in table[state][action]:
            rewards[state] += probability * reward
            system[state, next_state] -= gamma * probability * (not terminated)
    return np.linalg.solve(system, rewards)


@parametrize_planners
@pytest.mark.parametrize(
    ("name", "start_value"),
    [
        ("FrozenLake-v1", 0.542026),
        ("FrozenLake8x8-v1", 0.414640),
        ("CliffWalking-v1", -12.247898),
        ("Taxi-v4", 6.327464),
    ],
)
def test_values_match_known_optimum_and_dense_solve(run_planner, planner, name, start_value):
    run, env = run_planner(env=name, **planner), gym.make(name).unwrapped
    policy, states = rlzoo.load(run), range(len(env.P))
    values = np.array([policy.value(state) for state in states])
    assert env.initial_state_distrib @ values == pytest.approx(start_value, abs=1e-6)
    np.testing.assert_allclose(
        values, compute_dense_values(env.P, policy.act_batch(states), 0.99), atol=1e-7
    )
    assert read_last_metric(run, "value/start") == pytest.approx(start_value, abs=1e-6)
    assert read_last_metric(run, "plan/residual") <= 1e-10
    assert read_last_metric(run, "exact/regret") < 1e-9
    assert run.result["steps"] < 1000


@parametrize_planners
@pytest.mark.parametrize(
    ("job", "expected_return"),
    [
        ({"env": "CliffWalking-v1"}, -13),
        ({"env": "rlzoo/WindyGridWorld-v0"}, -15),
        ({"env": lambda: GridWorld("S.G", step_reward=0, goal_reward=1)}, 1),
        ({"env": lambda: GridWorld("H/S", step_reward=0), "eval__max_steps": 9}, 0),
        ({"env": lambda: GridWorld("S.G/###/...")}, -2),
        # Every safe action ties, and most of them lead into cycles.
        ({"env": "FrozenLake8x8-v1", "env__kwargs": {"is_slippery": False}}, 1),
    ],
)
def test_policy_is_optimal_at_gamma_1(run_planner, planner, job, expected_return):
    run = run_planner(**planner, **job, algo__gamma=1)
    assert run.result["eval_return_mean"] == expected_return
    assert read_last_metric(run, "value/start") == pytest.approx(expected_return)


@parametrize_planners
def test_policy_reaches_goal_beyond_the_effective_horizon(run_planner, planner):
    run = run_planner(**planner, env=lambda: GridWorld("S" + "." * 400 + "G"), algo__gamma=0.9)
    assert run.result["eval_return_mean"] == -401


def test_policy_iteration_prefers_zero_reward_cycle_at_gamma_1(run_planner):
    """State 0 has a self-loop with reward 0, and a path with the rewards 1 and -2."""
    table = {0: {0: [(1, 1, 1, False)], 1: [(1, 0, 0, False)]}, 1: {0: [(1, 1, -2, True)]}}
    job = {"env": lambda: TransitionTableEnv(table), "algo__gamma": 1, "eval__max_steps": 9}
    assert rlzoo.load(run_planner(algo="policy_iteration", **job)).value(0) == 0
    with pytest.raises(rlzoo.RunError, match="no policy attains"):
        run_planner(algo="value_iteration", **job, algo__in_place=False)


def test_env_with_random_model_is_rejected(run_planner):
    with pytest.raises(rlzoo.InputError, match="draws a different model"):
        run_planner(algo="value_iteration", env="FrozenLake-v1", env__kwargs={"map_name": None})


def test_unbounded_values_are_reported_at_gamma_1(run_planner, caplog):
    job = {"env": lambda: FiniteMDP([[[1]]], [[1]]), "algo__gamma": 1, "eval__max_steps": 5}
    with pytest.raises(rlzoo.RunError, match=r"algo\.gamma below 1"):
        run_planner(algo="policy_iteration", **job)
    run = run_planner(algo="value_iteration", total_steps=20, **job)
    assert "has not converged" in caplog.text
    assert "exact/" not in (run.dir / "metrics.csv").read_text()


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.9, 1.0]))
def test_stochastic_policy_evaluation_matches_dense_solve(seed, gamma):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3, 5))
    policy = rng.dirichlet(np.ones(3), 5)
    chain = np.einsum("sa,sat->st", policy, transitions)[:4, :4]
    reward = np.einsum("sa,sat,sat->s", policy, transitions, rewards)[:4]
    actual = Bellman(FiniteMDP(transitions, rewards, terminal=[4]).model, gamma).evaluate_policy(
        policy
    )
    np.testing.assert_allclose(actual, [*np.linalg.solve(np.eye(4) - gamma * chain, reward), 0])


def test_policy_iteration_solves_250_000_states(run_planner):
    layout = ["S" + "." * 499, *["." * 500] * 498, "." * 499 + "G"]
    job = {"env__kwargs": {"layout": layout}, "algo__gamma": 1, "eval__episodes": 1}
    run = run_planner(algo="policy_iteration", env="rlzoo/GridWorld-v0", **job)
    assert run.result["eval_return_mean"] == -998


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({0: [(0.5, 1, 0, False)]}, "action 0 in state 1 has probabilities that sum to 0.5"),
        ({0: [(1, 7, 0, False)]}, "leads to the unknown state 7"),
        ({0: [(2, 0, 0, True), (-1, 1, 0, True)]}, "has the probability -1"),
        ({0: [(1, 1, np.nan, True)]}, "has the reward nan"),
        ({0: [(1, 1, False, -1)]}, "has terminated=-1"),
        ({0: [(1, 1, 0)]}, "must list"),
        ({5: [(1, 1, 0, True)]}, "unknown action 5"),
        ({}, "leads to state 1 with no actions"),
    ],
)
def test_malformed_model_is_rejected(run_planner, row, message):
    table = {0: {0: [(1, 1, 0, False)]}, 1: row}
    with pytest.raises(rlzoo.InputError, match=message):
        run_planner(algo="value_iteration", env=lambda: TransitionTableEnv(table))


def test_model_may_omit_actions_and_terminal_states(run_planner):
    table = {3: {1: [(1, 4, -5, False)]}, 4: {0: [(1, 5, -2, True)], 1: [(1, 5, -1, True)]}}
    run = run_planner(
        algo="value_iteration", env=lambda: TransitionTableEnv(table, 3, first=3), algo__gamma=1
    )
    assert [run.result["eval_return_mean"], read_last_metric(run, "value/start")] == pytest.approx(
        [-6, -6]
    )


def test_planner_rejects_an_option_that_the_model_omits(run_planner):
    with pytest.raises(rlzoo.InputError, match="omits fickle_passenger"):
        run_planner(algo="value_iteration", env="Taxi-v4", env__kwargs={"fickle_passenger": True})


@pytest.mark.parametrize(
    ("wrap", "part"),
    [
        (lambda env: gym.wrappers.TransformReward(env, lambda x: -x), "reward"),
        (lambda env: gym.wrappers.StickyAction(env, 0.25), "action"),
    ],
)
def test_planner_fails_if_a_wrapper_changes_a_transition(run_planner, wrap, part):
    with pytest.raises(rlzoo.RunError, match=f"A wrapper changes the {part}"):
        run_planner(algo="value_iteration", env=lambda: wrap(gym.make("FrozenLake8x8-v1")))


def test_planner_accepts_a_wrapper_that_changes_nothing(run_planner):
    def make_env():
        return gym.Wrapper(gym.make("FrozenLake-v1", is_slippery=False))

    assert run_planner(algo="value_iteration", env=make_env).result["eval_return_mean"] == 1


@pytest.mark.parametrize(
    "env",
    ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4", "rlzoo/GridWorld-v0", "rlzoo/RandomWalk-v0"],
)
def test_heat_map_is_written_to_run_directory_and_tensorboard(run_planner, env):
    run = run_planner(algo="value_iteration", env=env)
    (event,) = EventAccumulator(str(run.dir)).Reload().Images("values")
    assert event.encoded_image_string == (run.dir / "values.png").read_bytes()
    colors = {color for _, color in Image.open(run.dir / "values.png").getcolors(10**6)}
    assert {(38, 28, 92), (248, 230, 70)} <= colors  # the ends of the colormap
