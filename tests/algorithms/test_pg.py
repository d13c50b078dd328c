"""REINFORCE: its batches of complete episodes, its baselines and its update."""

import copy

import numpy as np
import pytest
import torch
from algorithm_support import (
    assert_parameters_close,
    concatenate_rollouts,
    record_rollouts,
    run_iterations,
)
from torch.distributions import Categorical
from toy_envs import make_obs

import rlzoo


def test_update_matches_reference(build_algorithm, compiled):
    algorithm = build_algorithm(
        "pg",
        overrides={"compile": compiled, "env.max_episode_steps": 15},
        lr=0.01,
        gamma=0.9,
        baseline="mean",
        normalize_obs=False,
        rollout_steps=300,
    )
    agent, rollouts = copy.deepcopy(algorithm.agent), record_rollouts(algorithm)
    algorithm.run_iteration(0)

    rollout, samples = concatenate_rollouts(rollouts), []
    done = rollout.terminated | rollout.truncated
    for env_index in range(4):
        start = 0
        while start < 300:
            end = start + int(done[start:, env_index].nonzero()[0]) + 1
            samples += [(t, env_index, (1 - 0.9 ** (end - t)) / 0.1) for t in range(start, end)]
            start = end
    t, env_index, returns = map(torch.tensor, zip(*samples, strict=True))
    policy = Categorical(logits=agent.actor(agent.actor_torso(rollout.obs[t, env_index])))
    loss = -policy.log_prob(rollout.action[t, env_index]) * (returns - returns.mean())
    loss.mean().backward()
    # Adam's first step depends only on the gradient's signs, so the norm checks its magnitude.
    gradient = torch.cat([parameter.grad.flatten() for parameter in agent.get_actor_parameters()])
    expected_norm = pytest.approx(gradient.norm().item(), rel=1e-3)
    assert algorithm.get_metrics()["loss/grad_norm"] == expected_norm
    torch.optim.Adam(agent.parameters(), 0.01).step()
    assert_parameters_close(algorithm.agent, agent)


def test_batch_holds_only_complete_episodes_without_length_bias(build_algorithm):
    algorithm = build_algorithm(
        "pg",
        "toy_envs:StepCounter",
        gamma=0.5,
        baseline="none",
        rollout_steps=5,
        normalize_obs=False,
    )
    batches, mean_lengths = [], []
    algorithm.update_actor = lambda obs, action, returns: batches.append((obs, returns))
    while algorithm.steps < 2000:
        mean_lengths.append(algorithm.run_iteration(0)[:, 1].mean())

    # The (observation, return) pairs of the env's two possible episodes.
    short_episode, long_episode = [(0, 1.5), (1, 1)], [(0, 1.875), (1, 1.75), (2, 1.5), (3, 1)]
    assert len(batches) == len(mean_lengths)
    for obs, returns in batches:
        pairs = list(zip(obs[:, 0].tolist(), returns.tolist(), strict=True))
        short_count, long_count = pairs.count(short_episode[0]), pairs.count(long_episode[0])
        assert sorted(pairs) == sorted(short_count * short_episode + long_count * long_episode)
    # Both lengths are equally likely, so dropping unfinished episodes would lower the mean.
    assert np.mean(mean_lengths) == pytest.approx(3.1, abs=0.15)


@pytest.mark.parametrize("baseline", ["none", "mean"])
def test_policy_without_critic_learns_and_has_no_value(train, baseline):
    overrides = {"total_steps": 8000, "algo__lr": 0.03, "algo__baseline": baseline}
    policy = rlzoo.load(train("pg", "toy_envs:DiscreteBandit", **overrides))
    assert [policy.act(make_obs(sign)) for sign in (-1, 1)] == [5, 7]
    with pytest.raises(rlzoo.InputError, match="baseline=value"):
        policy.value(make_obs(1))


def test_mean_baseline_cancels_constant_reward(build_algorithm):
    def compute_max_grad_norm(baseline):
        algorithm = build_algorithm("pg", "toy_envs:OneReward", baseline=baseline)
        return max(run_iterations(algorithm)["loss/grad_norm"])

    assert compute_max_grad_norm("mean") == 0 < compute_max_grad_norm("none")


def test_max_episode_length_applies_only_without_time_limit(train):
    job = {"algo": "pg", "env": "toy_envs:NonTerminating", "algo__max_episode_length": 100}
    with pytest.raises(rlzoo.RunError, match=r"has not ended in 100 steps.*env\.max_episode_steps"):
        train(**job)
    assert train(**job, env__max_episode_steps=200).result["eval_return_mean"] == 200
