"""PPO's losses, and its update against a textbook implementation on the same rollouts."""

import copy

import numpy as np
import pytest
import torch
from algorithm_support import (
    assert_parameters_close,
    record_rollouts,
    run_iterations,
    step_optimizer,
)
from torch import tensor
from torch.distributions import Categorical, Normal
from torch.testing import assert_close

import rlzoo
from rlzoo.algorithms.ppo import compute_approx_kl, compute_clipped_surrogate_loss


def test_default_config_solves_cartpole():
    run = rlzoo.train("ppo", "CartPole-v1", quiet=True)
    assert rlzoo.evaluate(run, 100)["eval_return_mean"] >= 495


def test_surrogate_gradient_is_zero_only_where_clipping_lowers_the_objective(runtime):
    def compute_loss_and_gradient(ratio, advantage, clip_range):
        ratio = ratio.detach().requires_grad_()
        loss = compute_clipped_surrogate_loss(ratio, advantage, clip_range)
        return loss.detach(), torch.autograd.grad(loss.sum(), ratio)[0]

    ratio, advantage = tensor([1.5, 0.5, 1.5, 0.5, 1.1]), tensor([2.0, 2.0, -2.0, -2.0, 2.0])
    loss, gradient = runtime.compile(compute_loss_and_gradient)(ratio, advantage, tensor(0.2))
    assert_close(loss, tensor([-2.4, -1.0, 3.0, 1.6, -2.2]))
    assert_close(gradient, tensor([0.0, -2.0, 2.0, 0.0, -2.0]))


def test_approx_kl_is_unbiased(runtime):
    old_probs, new_probs = tensor([0.5, 0.3, 0.2]), tensor([0.2, 0.2, 0.6])
    estimates = runtime.compile(compute_approx_kl)((new_probs / old_probs).log())
    assert_close(old_probs @ estimates, old_probs @ (old_probs / new_probs).log())


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_update_matches_reference(build_algorithm, env, compiled):
    algorithm = build_algorithm(
        "ppo",
        env,
        {"compile": compiled, "env.max_episode_steps": 15},
        lr=0.02,
        lr_schedule="linear",
        gamma=0.9,
        gae_lambda=0.7,
        epochs=5,
        batch_size=128,
        clip_range=0.05,
        clip_schedule="linear",
        entropy_coef=0.1,
        value_coef=0.3,
        normalize_obs=False,
        normalize_reward=False,
    )
    agent, rollouts = copy.deepcopy(algorithm.agent), record_rollouts(algorithm)
    run_iterations(algorithm, 256)

    def evaluate_actions(obs, action):
        output = agent.actor(agent.actor_torso(obs))
        if env == "CartPole-v1":
            policy = Categorical(logits=output)
            return policy.log_prob(action), policy.entropy()
        policy = Normal(output, agent.actor.log_std.exp())
        return policy.log_prob(action).sum(-1), policy.entropy().sum(-1)

    optimizer, clipped_count = torch.optim.Adam(agent.parameters(), eps=1e-5), 0
    for remaining_fraction, rollout in zip([1, 0.5], rollouts, strict=True):
        optimizer.param_groups[0]["lr"], clip = 0.02 * remaining_fraction, 0.05 * remaining_fraction
        obs, action = rollout.obs.flatten(0, 1), rollout.action.flatten(0, 1)
        with torch.no_grad():
            advantage, next_advantage = torch.zeros(32, 4), 0
            for t in reversed(range(32)):
                next_value = agent.value(rollout.next_obs[t]) * ~rollout.terminated[t]
                delta = rollout.reward[t] + 0.9 * next_value - agent.value(rollout.obs[t])
                done = rollout.terminated[t] | rollout.truncated[t]
                advantage[t] = next_advantage = delta + 0.9 * 0.7 * next_advantage * ~done
            advantage = advantage.flatten()
            target, old_log_prob = advantage + agent.value(obs), evaluate_actions(obs, action)[0]
            advantage = (advantage - advantage.mean()) / advantage.std(correction=0)
        for _ in range(5):
            log_prob, entropy = evaluate_actions(obs, action)
            ratio = (log_prob - old_log_prob).exp()
            surrogate = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
            loss = -surrogate + 0.3 * (agent.value(obs) - target) ** 2 - 0.1 * entropy
            step_optimizer(optimizer, agent, loss.mean(), 0.5)
            clipped_count += ((ratio - 1).abs() > clip).sum()
    assert clipped_count > 50
    assert_parameters_close(algorithm.agent, agent)


def test_entropy_coef_controls_final_entropy(build_algorithm):
    def compute_final_entropy(entropy_coef):
        env, overrides = "toy_envs:DiscreteBandit", {"total_steps": 12_000}
        algorithm = build_algorithm("ppo", env, overrides, entropy_coef=entropy_coef, lr=0.01)
        return run_iterations(algorithm, 12_000)["policy/entropy"][-1]

    assert compute_final_entropy(0) < 0.1
    assert compute_final_entropy(10) > 1


@pytest.mark.parametrize(("target_kl", "epochs"), [(10, 5), (1e-12, 1)])
def test_target_kl_stops_epochs_early(build_algorithm, compiled, target_kl, epochs):
    overrides = {"compile": compiled}
    algorithm = build_algorithm("ppo", overrides=overrides, epochs=5, target_kl=target_kl)
    run_iterations(algorithm)
    assert algorithm.updates == 4 * epochs * 2  # 4 rollouts of 2 minibatches


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_first_minibatch_of_each_rollout_is_on_policy(build_algorithm, env):
    algorithm = build_algorithm("ppo", env, epochs=1, batch_size=10_000, lr=0.05, initial_std=5)
    assert max(run_iterations(algorithm)["policy/kl"]) < 1e-6


def test_minibatch_of_size_one_has_finite_nonzero_gradient(build_algorithm):
    overrides = {"env.num_envs": 1, "compile": True}
    algorithm = build_algorithm("ppo", overrides=overrides, rollout_steps=1)
    assert all(0 < norm < np.inf for norm in run_iterations(algorithm, 8)["loss/grad_norm"])
