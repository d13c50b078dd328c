"""REINFORCE (Williams, 1992): the Monte Carlo policy gradient, from complete episodes."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from rlzoo.algorithms.deep import DeepAlgorithm, Metrics
from rlzoo.algorithms.episode_collector import collect_episodes
from rlzoo.algorithms.resources import check_update_memory
from rlzoo.buffers.rollout import sample_minibatch_indices
from rlzoo.core import Count, Episodes, Fraction, NonNegative, Positive, Schedule, Task
from rlzoo.errors import InputError
from rlzoo.functional.returns import compute_discounted_sums
from rlzoo.networks.actor_critic import ActorCritic
from rlzoo.networks.optim import compute_flat_gradient

COLLECT_STEPS = 32  # between checks of whether every episode has ended
CHUNK_SIZE = 512  # a batch varies in size, so its gradient is accumulated over fixed-size chunks


@dataclass
class PolicyGradient(DeepAlgorithm[ActorCritic]):
    """`configs/algo/pg.yaml` explains each hyperparameter and holds its default."""

    state_keys = {"return_mean_square": "return_mean_square"}

    lr: Positive
    lr_schedule: Schedule
    gamma: Fraction
    rollout_steps: Count
    max_episode_length: Count
    baseline: Literal["none", "mean", "value"]
    epochs: Count
    batch_size: Count
    entropy_coef: NonNegative
    max_grad_norm: Positive | None
    initial_std: Positive
    normalize_obs: bool

    def setup(self, task: Task) -> None:
        if task.env.episodic_life:
            raise InputError("This method learns from whole games. Set env.episodic_life=false.")
        arguments = task.env.spaces, task.torso, self.normalize_obs, self.initial_std
        has_value = self.baseline == "value"
        self.assemble(
            task,
            lambda: ActorCritic(*arguments, share_image_torso=False, has_value=has_value),
            rollout_steps=COLLECT_STEPS,
            batch_size=CHUNK_SIZE,
            updates_per_step=1 / CHUNK_SIZE,
        )
        agent, runtime = self.agent, self.runtime
        check_update_memory(agent, self.batch_size, self.epochs, runtime.device)
        self.actor_optimizer = self.add_optimizer(agent.get_actor_parameters())
        self.critic_optimizer = self.add_optimizer(
            agent.get_critic_parameters(), max_grad_norm=None
        )
        self.add_scalars(entropy_coef=self.entropy_coef)
        self.compiled_compute_gradient = runtime.compile(self.compute_gradient)
        self.compiled_apply_gradients = runtime.compile(self.actor_optimizer.apply_gradients)
        self.compiled_critic_step = runtime.compile(self.critic_step)
        self.fix_hyperparameters("baseline", "initial_std", "max_episode_length")
        self.length_limit = math.inf if task.env.max_episode_steps else self.max_episode_length
        self.return_mean_square = 0.0  # an exponential moving average

    def run_iteration(self, progress: float) -> Episodes:
        self.update_learning_rate(progress)
        rollout, mask, episodes = collect_episodes(
            self.collector, self.rollout_steps, self.length_limit
        )
        discounts = self.gamma * ~(rollout.terminated | rollout.truncated)
        returns = compute_discounted_sums(rollout.reward, discounts)[mask]
        obs, action = rollout.obs[mask], rollout.action[mask]
        self.record_metrics({"pg/used_share": len(returns) / mask.numel()})
        if self.baseline == "mean":
            returns = returns - returns.mean()

        self.update_actor(obs, action, returns)
        if self.baseline == "value":  # afterwards: a baseline fitted to these returns is biased
            self.update_critic(obs, returns)
        self.agent.encoder.update_normalizer(obs[None])
        return episodes

    def update_actor(self, obs: Tensor, action: Tensor, returns: Tensor) -> None:
        """Take one step on all B transitions. The last chunk is padded, with zero weights."""
        size = len(returns)
        indices = torch.arange(-(-size // CHUNK_SIZE) * CHUNK_SIZE, device=returns.device)
        chunks = (indices % size).split(CHUNK_SIZE), ((indices < size) / size).split(CHUNK_SIZE)
        totals: Metrics = {}
        for rows, weights in zip(*chunks, strict=True):
            outputs = self.compiled_compute_gradient(
                obs[rows], action[rows], returns[rows], weights
            )
            totals = {name: totals.get(name, 0) + x.detach() for name, x in outputs.items()}
        totals["loss/grad_norm"] = self.compiled_apply_gradients(totals.pop("gradient"))
        self.record_metrics(totals)
        self.updates += 1

    def compute_gradient(
        self, obs: Tensor, action: Tensor, returns: Tensor, weights: Tensor
    ) -> dict[str, Tensor]:
        """Return the flat gradient and the metrics of one chunk, as sums with `weights`."""
        advantage = returns - self.agent.value(obs).detach() if self.agent.has_value else returns
        with self.agent.enter_train_mode():
            policy = self.agent.get_distribution(obs)
        policy_loss = -(weights * policy.log_prob(action) * advantage).sum()
        entropy = (weights * policy.entropy()).sum()
        loss = policy_loss - self.scalars["entropy_coef"] * entropy
        gradient = compute_flat_gradient(loss, self.actor_optimizer.parameters)
        return {"gradient": gradient, "loss/policy": policy_loss, "policy/entropy": entropy}

    def update_critic(self, obs: Tensor, returns: Tensor) -> None:
        # The critic's unit is the RMS return, so that one learning rate suits any reward scale.
        rate = 0.1 if self.return_mean_square else 1
        self.return_mean_square += (
            float((returns * returns).mean()) - self.return_mean_square
        ) * rate
        self.agent.reward_scale.fill_(self.return_mean_square**0.5 + 1e-8)
        for rows in sample_minibatch_indices(self.rng, len(returns), self.batch_size, self.epochs):
            self.record_metrics(self.compiled_critic_step(obs[rows], returns[rows]))
            self.updates += 1

    def critic_step(self, obs: Tensor, returns: Tensor) -> Metrics:
        value = self.agent.value(obs)
        error = (value - returns) / self.agent.reward_scale
        self.critic_optimizer.minimize(loss := (error * error).mean())
        return {"loss/value": loss, "value/mean": value.mean()}
