"""The updates of DQN, DDPG, TD3 and SAC against textbook implementations on the same batches."""

import copy

import numpy as np
import pytest
import torch
from algorithm_support import (
    assert_parameters_close,
    concatenate_rollouts,
    record_rollouts,
    run_iterations,
    step_optimizer,
)
from torch.distributions import Normal
from torch.nn.functional import huber_loss
from torch.testing import assert_close

from rlzoo.buffers.replay import ReplayBuffer
from rlzoo.networks.continuous_actor_critic import ContinuousActorCritic

SIZE = 40  # of both the replay buffer and a batch
IMPORTANCE_WEIGHTS = torch.linspace(0.1, 1, SIZE)
HYPERPARAMETERS = {"lr": 0.01, "lr_schedule": "constant", "gamma": 0.9, "train_every": 4}
HYPERPARAMETERS |= dict.fromkeys(("buffer_size", "batch_size", "learning_starts"), SIZE)


class FullBatchReplayBuffer(ReplayBuffer):
    """Samples all transitions, oldest first, with non-uniform weights. Records the TD errors."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.td_errors = []

    def sample_indices(self, rng, shape, progress):
        indices = (self.cursor + np.arange(SIZE)) % SIZE
        return indices.reshape(shape), IMPORTANCE_WEIGHTS.numpy().reshape(shape)

    def update_priorities(self, indices, td_errors):
        self.td_errors.append(td_errors.flatten().clone())


@pytest.fixture
def train_on_full_batches(build_algorithm, compiled, monkeypatch):
    """Train, and return the algorithm, its initial agent, and the batch of each update by step."""
    monkeypatch.setattr("rlzoo.algorithms.off_policy.ReplayBuffer", FullBatchReplayBuffer)

    def train(algo, env, total_steps, **hyperparameters):
        overrides = {"compile": compiled, "env.max_episode_steps": 15}
        algorithm = build_algorithm(algo, env, overrides, **HYPERPARAMETERS, **hyperparameters)
        initial_agent, rollouts = copy.deepcopy(algorithm.agent), record_rollouts(algorithm)
        run_iterations(algorithm, total_steps)
        transitions = concatenate_rollouts(rollouts).map(lambda field: field.flatten(0, 1))
        batches = {
            step: transitions.map(lambda field, end=step: field[end - SIZE : end])
            for step in range(SIZE + 4, total_steps + 1, 4)
        }
        return algorithm, initial_agent, batches

    return train


def update_target(target, agent, tau):
    for target_parameter, parameter in zip(target.parameters(), agent.parameters(), strict=True):
        target_parameter.data.lerp_(parameter.data, tau)


@pytest.mark.parametrize(("algo", "tau"), [("dqn", 1.0), ("dueling_dqn", 0.3), ("double_dqn", 1.0)])
def test_dqn_update_matches_reference(train_on_full_batches, algo, tau):
    algorithm, agent, batches = train_on_full_batches(
        algo, "CartPole-v1", 160, target_update_every=32, tau=tau, max_grad_norm=0.4
    )
    target, optimizer = copy.deepcopy(agent), torch.optim.Adam(agent.parameters(), 0.01)
    for (step, batch), td_errors in zip(batches.items(), algorithm.replay.td_errors, strict=True):
        if step % 32 == 0:
            update_target(target, agent, tau)
        next_action = (agent if algo == "double_dqn" else target)(batch.next_obs).argmax(1)
        next_value = target(batch.next_obs)[range(SIZE), next_action].detach() * ~batch.terminated
        q, td_target = agent(batch.obs)[range(SIZE), batch.action], batch.reward + 0.9 * next_value
        assert_close(td_errors, q - td_target, atol=1e-3, rtol=0)
        loss = IMPORTANCE_WEIGHTS * huber_loss(q, td_target, reduction="none")
        step_optimizer(optimizer, agent, loss.mean(), 0.4)
    assert_parameters_close(algorithm.agent, agent)


@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac"])
def test_actor_critic_update_matches_reference(train_on_full_batches, monkeypatch, algo):
    def sample_fixed_noise(self, rng, shape):
        return np.random.default_rng(0).normal(0, 2, (*shape, 1)).astype(np.float32)

    monkeypatch.setattr(ContinuousActorCritic, "sample_noise", sample_fixed_noise)
    algorithm, agent, batches = train_on_full_batches(
        algo, "Pendulum-v1", 120, tau=0.3, max_grad_norm=1e9
    )
    target, log_temperature = copy.deepcopy(agent), torch.nn.ParameterList([torch.zeros(())])
    modules = agent.actor, agent.critics, log_temperature
    optimizers = {module: torch.optim.Adam(module.parameters(), 0.01) for module in modules}
    noise, next_noise = torch.tensor(sample_fixed_noise(None, None, (2, SIZE)))

    def minimize_loss(module, loss):
        step_optimizer(optimizers[module], module, loss.mean(), 1e9)

    def compute_soft_value(q_network, obs, noise):
        features = agent.actor["torso"](obs)
        std = agent.actor["log_std"](features).clamp(-20, 2).exp()
        normal = Normal(agent.actor["mean"](features), std)
        u = normal.mean + normal.stddev * noise
        log_prob = (normal.log_prob(u) + 2 * u.double().cosh().log().float()).sum(1)
        min_q = torch.min(*q_network.compute_q_values(obs, u.tanh()))
        return min_q - log_temperature[0].exp().item() * log_prob, log_prob

    for update_count, batch in enumerate(batches.values(), 1):
        if algo == "sac":
            next_value = compute_soft_value(target, batch.next_obs, next_noise)[0]
        else:
            smoothing = (0.2 * noise).clamp(-0.5, 0.5) * (algo == "td3")
            next_action = (target.get_deterministic_action(batch.next_obs) + smoothing).clamp(-1, 1)
            next_value = torch.stack(target.compute_q_values(batch.next_obs, next_action)).amin(0)
        td_target = batch.reward + 0.9 * next_value.detach()
        td_errors = torch.stack(agent.compute_q_values(batch.obs, batch.action)) - td_target
        minimize_loss(agent.critics, IMPORTANCE_WEIGHTS * td_errors**2)
        if algo == "sac":
            value, log_prob = compute_soft_value(agent, batch.obs, noise)
            minimize_loss(agent.actor, -value)
            minimize_loss(log_temperature, -log_temperature[0] * (log_prob.detach() - 1))
        elif algo == "td3" and update_count % 2:
            continue
        else:
            action = agent.get_deterministic_action(batch.obs)
            minimize_loss(agent.actor, -agent.compute_q_values(batch.obs, action)[0])
        update_target(target, agent, 0.3)
    assert_parameters_close(algorithm.agent, agent)
