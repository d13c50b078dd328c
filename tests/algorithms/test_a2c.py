"""A2C's update against a textbook implementation on the same rollouts."""

import copy

import torch
from algorithm_support import (
    assert_parameters_close,
    record_rollouts,
    run_iterations,
    step_optimizer,
)
from torch.distributions import Categorical


def test_update_matches_reference(build_algorithm, compiled):
    algorithm = build_algorithm(
        "a2c",
        overrides={"compile": compiled, "env.max_episode_steps": 15},
        lr=0.01,
        lr_schedule="constant",
        gamma=0.9,
        entropy_coef=0.1,
        normalize_obs=False,
        normalize_reward=False,
    )
    agent, rollouts = copy.deepcopy(algorithm.agent), record_rollouts(algorithm)
    run_iterations(algorithm)

    optimizer = torch.optim.Adam(agent.parameters(), 0.01, eps=1e-5)
    for rollout in rollouts:
        returns = torch.zeros(32, 4)
        for t in reversed(range(32)):
            next_return = agent.value(rollout.next_obs[t]).detach()
            if t < 31:
                next_return = torch.where(rollout.truncated[t], next_return, returns[t + 1])
            returns[t] = rollout.reward[t] + 0.9 * next_return * ~rollout.terminated[t]
        obs, action = rollout.obs.flatten(0, 1), rollout.action.flatten()
        policy = Categorical(logits=agent.actor(agent.actor_torso(obs)))
        advantage = returns.flatten() - agent.value(obs)
        loss = -policy.log_prob(action) * advantage.detach() + 0.5 * advantage**2
        step_optimizer(optimizer, agent, (loss - 0.1 * policy.entropy()).mean(), 0.5)
    assert_parameters_close(algorithm.agent, agent)
