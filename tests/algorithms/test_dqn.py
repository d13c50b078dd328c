"""DQN's update intervals, exploration and fixed point."""

import numpy as np
import pytest
from algorithm_support import run_iterations
from support import read_metric
from toy_envs import SmallMDP

import rlzoo


@pytest.mark.parametrize("num_envs", [1, 3, 7, 60])
def test_intervals_count_transitions_for_any_num_envs(build_algorithm, num_envs):
    overrides = {"env.num_envs": num_envs, "compile": False}
    algorithm = build_algorithm("dqn", overrides=overrides, gradient_steps=2)
    update_counts = []  # at each target update
    algorithm.compiled_update_target = lambda: update_counts.append(algorithm.updates)
    run_iterations(algorithm, 420)
    assert algorithm.steps == 420
    assert algorithm.updates == 2 * (420 - 64) // 4
    assert update_counts == [2 * ((step - 1 - 64) // 4) for step in range(100, 420, 50)]


def test_epsilon_follows_schedule_and_applies_to_each_batch_row(train):
    run = train("dqn", total_steps=400, algo__epsilon_fraction=0.5, algo__epsilon_end=0.2)
    epsilon = read_metric(run, "schedule/epsilon")
    assert [epsilon[step] for step in (64, 104, 400)] == pytest.approx([1, 0.6, 0.2])
    policy, obs = rlzoo.load(run), np.zeros((20_000, 4))
    policy.rng = np.random.default_rng(0)
    is_non_greedy = policy.act_batch(obs, deterministic=False) != policy.act(obs[0])
    assert is_non_greedy.mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "options",
    [{}, {"double": True, "dueling": True, "prioritized": True}],
    ids=["plain", "double_dueling_prioritized"],
)
@pytest.mark.sampled
def test_q_values_converge_to_value_iteration(build_algorithm, options):
    expected = np.zeros((4, 2))
    for _ in range(300):
        expected = SmallMDP.rewards + 0.8 * SmallMDP.moves[..., :4] @ expected.max(1)
    overrides = {"total_steps": 40_000, "env.num_envs": 4, "network.hidden": []}
    options = options | {"gamma": 0.8, "lr": 0.01, "lr_schedule": "linear", "epsilon_end": 1}
    algorithm = build_algorithm("dqn", "toy_envs:SmallMDP", overrides, **options)
    while algorithm.steps < 40_000:
        algorithm.run_iteration(algorithm.steps / 40_000)
    policy = algorithm.policy
    actual = [[policy.value(state, mask=mask) for mask in np.eye(2)] for state in range(4)]
    np.testing.assert_allclose(actual, expected, atol=0.04)
