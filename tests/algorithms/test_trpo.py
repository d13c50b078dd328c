"""TRPO's Fisher-vector product, trust region and line search."""

import numpy as np
import pytest
import torch
from algorithm_support import run_iterations
from gymnasium import spaces
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close
from toy_envs import OneReward

from rlzoo.algorithms.trpo import TRPO
from rlzoo.networks.optim import compute_flat_gradient


class SingleAction(OneReward):
    action_space = spaces.Discrete(1)


def test_fisher_vector_product_matches_explicit_matrix(build_algorithm, compiled):
    overrides = {"compile": compiled, "env.num_envs": 1, "network.hidden": [3]}
    algorithm = build_algorithm("trpo", overrides=overrides, rollout_steps=5, cg_damping=0.1)
    parameters = algorithm.agent.get_actor_parameters()
    for parameter in parameters:  # the initial head is too small to test the torso's entries
        torch.nn.init.normal_(parameter)
    rollout = algorithm.collector.collect_rollout()
    algorithm.prepare_rollout(rollout)

    fisher = 0  # E[score score^T], over 5 states and all actions
    for log_prob in algorithm.agent.get_distribution(rollout.obs[:, 0]).log_probs.flatten():
        score = compute_flat_gradient(log_prob, parameters, create_graph=True).detach()
        fisher = fisher + log_prob.exp().item() * score.outer(score) / 5
    vector = torch.randn(len(fisher))
    product = algorithm.runtime.compile(algorithm.compute_fisher_vector_product)(vector)
    assert_close(product, fisher @ vector + 0.1 * vector)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_step_approaches_max_kl_with_expected_improvement(build_algorithm, env, compiled):
    algorithm = build_algorithm("trpo", env, {"compile": compiled}, max_kl=1e-4, cg_damping=1e-3)
    metrics = run_iterations(algorithm)
    assert all(0.5e-4 < kl <= 1e-4 for kl in metrics["policy/kl"])
    expected = metrics["trpo/expected_improvement"]
    assert metrics["trpo/improvement"] == pytest.approx(expected, rel=0.1)


def test_max_kl_follows_schedule(build_algorithm, compiled):
    algorithm = build_algorithm(
        "trpo", overrides={"compile": compiled}, max_kl=1e-4, cg_damping=1e-3, kl_schedule="linear"
    )
    kl_values = run_iterations(algorithm)["policy/kl"]
    for kl, remaining_fraction in zip(kl_values, [1, 0.75, 0.5, 0.25], strict=True):
        assert 0.5 < kl / (1e-4 * remaining_fraction) <= 1


def test_failed_line_search_restores_actor_parameters(build_algorithm, compiled, monkeypatch):
    compute_kl = TRPO.compute_kl
    monkeypatch.setattr(TRPO, "compute_kl", lambda self: compute_kl(self) + 1)  # above max_kl
    algorithm = build_algorithm("trpo", overrides={"compile": compiled}, max_backtracks=3)
    initial_parameters = parameters_to_vector(algorithm.agent.get_actor_parameters())
    metrics = run_iterations(algorithm)
    assert set(metrics["trpo/backtracks"]) == {4}
    assert torch.equal(parameters_to_vector(algorithm.actor_parameters), initial_parameters)
    assert set(metrics["trpo/improvement"]) == {0}


@pytest.mark.parametrize(
    "env", [f"{__name__}:SingleAction", "toy_envs:OneReward"], ids=["one_action", "zero_advantage"]
)
def test_step_is_finite_without_curvature_or_gradient(build_algorithm, compiled, env):
    overrides = {"compile": compiled}
    algorithm = build_algorithm("trpo", env, overrides, cg_damping=0, normalize_reward=False)
    metrics = run_iterations(algorithm)
    arrays = [*algorithm.policy.state_dict().values(), *metrics.values()]
    assert all(np.isfinite(array).all() for array in arrays)
    assert max(metrics["policy/kl"]) <= 0.01
