"""Soft Actor-Critic with automatic temperature tuning (Haarnoja et al., 2018)."""

import copy
import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from rlzoo.algorithms.critics import has_bounded_actions, update_critics
from rlzoo.algorithms.deep import Metrics
from rlzoo.algorithms.off_policy import OffPolicy
from rlzoo.core import Count, Positive, Task
from rlzoo.networks.continuous_actor_critic import SquashedGaussianActorCritic
from rlzoo.networks.optim import blend


@dataclass
class SAC(OffPolicy[SquashedGaussianActorCritic]):
    """`configs/algo/sac.yaml` explains each hyperparameter and holds its default."""

    state_keys = {"target": "target", "log_temperature": "log_temperature"}

    critics: Count
    temperature: Positive
    tune_temperature: bool
    target_entropy: float | Literal["auto"]

    accepts = staticmethod(has_bounded_actions)

    def setup(self, task: Task) -> None:
        arguments = task.env.spaces, task.torso, self.normalize_obs, self.critics
        self.assemble_with_replay(task, lambda: SquashedGaussianActorCritic(*arguments))
        runtime, agent = self.runtime, self.agent
        self.target = copy.deepcopy(agent).requires_grad_(False)
        self.add_scalars(target_entropy=math.nan)
        self._set_target_entropy(self.target_entropy)
        self.log_temperature = runtime.scalar(math.log(self.temperature)).requires_grad_()
        self.bind_hyperparameter("target_entropy", self._set_target_entropy)
        self.bind_hyperparameter("temperature", self._set_temperature)
        self.fix_hyperparameters("critics")
        self.critic_optimizer = self.add_optimizer(agent.critics.parameters())
        self.actor_optimizer = self.add_optimizer(agent.actor.parameters())
        self.temperature_optimizer = self.add_optimizer([self.log_temperature])
        self.compiled_gradient_step = runtime.compile(self.gradient_step)

    def set_exploration(self, progress: float, warming_up: bool) -> None:
        self.agent.warming_up.fill_(warming_up)

    def train(self, step: int, progress: float) -> None:
        for _ in range(self.gradient_steps):
            indices, weights = self.replay.sample_indices(self.rng, (self.batch_size,), progress)
            noise = self.agent.sample_noise(self.rng, (2, self.batch_size))
            td_errors, metrics = self.compiled_gradient_step(indices, weights, *noise)
            self.replay.update_priorities(indices, td_errors)
            self.record_metrics(metrics)
            self.updates += 1

    def gradient_step(
        self, indices: Tensor, weights: Tensor, noise: Tensor, next_noise: Tensor
    ) -> tuple[Tensor, Metrics]:
        """Update the critics, the actor, the temperature and the target critics, in that order.

        `noise` and `next_noise`, shape [B, action_size], sample the actions at obs and next_obs.
        """
        batch, agent = self.replay[indices], self.agent
        with torch.no_grad():
            temperature = self.log_temperature.exp()
            next_action, next_log_prob = agent.sample_with_log_prob(batch.next_obs, next_noise)
            next_q = self.target.compute_min_q(batch.next_obs, next_action)
            next_value = next_q - temperature * next_log_prob
        td_errors, metrics = update_critics(
            agent, self.critic_optimizer, batch, next_value, weights
        )

        with agent.enter_train_mode():
            action, log_prob = agent.sample_with_log_prob(batch.obs, noise)
        policy_loss = (temperature * log_prob - agent.compute_min_q(batch.obs, action)).mean()
        self.actor_optimizer.minimize(policy_loss)

        entropy = -log_prob.detach().mean()
        if self.tune_temperature:  # the temperature falls while the entropy exceeds its target
            excess_entropy = entropy - self.scalars["target_entropy"]
            self.temperature_optimizer.minimize(self.log_temperature * excess_entropy)
        blend(self.target.critics, agent.critics, self.target_share)
        blend(self.target.encoder, agent.encoder, self.target_share)
        return td_errors, metrics | {
            "loss/policy": policy_loss,
            "policy/entropy": entropy,
            "policy/temperature": temperature,
        }

    def _set_target_entropy(self, entropy: float | Literal["auto"]) -> None:
        self._scalars["target_entropy"].fill_(
            -self.agent.action_size if entropy == "auto" else entropy
        )

    def _set_temperature(self, temperature: float) -> None:
        self.log_temperature.detach().fill_(math.log(temperature))
