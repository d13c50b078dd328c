"""Deep Deterministic Policy Gradient (Lillicrap et al., 2016). With two critics, delayed actor
updates and target policy smoothing, it is TD3 (Fujimoto et al., 2018)."""

import copy
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor

from rlzoo.algorithms.critics import has_bounded_actions, update_critics
from rlzoo.algorithms.deep import Metrics
from rlzoo.algorithms.off_policy import OffPolicy
from rlzoo.core import Count, NonNegative, Task
from rlzoo.functional.noise import OrnsteinUhlenbeck
from rlzoo.networks.continuous_actor_critic import DeterministicActorCritic
from rlzoo.networks.optim import blend


@dataclass
class DDPG(OffPolicy[DeterministicActorCritic]):
    """`configs/algo/ddpg.yaml` explains each hyperparameter and holds its default."""

    state_keys = {"target": "target"}

    noise: Literal["gaussian", "ou"]
    noise_std: NonNegative
    ou_theta: Annotated[float, Meta(gt=0, le=1)]
    critics: Count
    policy_delay: Count
    target_noise: NonNegative
    target_noise_clip: NonNegative

    accepts = staticmethod(has_bounded_actions)

    def setup(self, task: Task) -> None:
        arguments = task.env.spaces, task.torso, self.normalize_obs, self.critics
        noise = OrnsteinUhlenbeck(self.ou_theta) if self.noise == "ou" else None
        self.assemble_with_replay(task, lambda: DeterministicActorCritic(*arguments), noise)
        self.agent.noise_std.fill_(self.noise_std)
        self.bind_hyperparameter("noise_std", self.agent.noise_std.fill_)
        self.fix_hyperparameters("noise", "ou_theta", "critics")
        self.target = copy.deepcopy(self.agent).requires_grad_(False)
        self.critic_optimizer = self.add_optimizer(self.agent.critics.parameters())
        self.actor_optimizer = self.add_optimizer(self.agent.actor.parameters())
        self.compiled_critic_step = self.runtime.compile(self.critic_step)
        self.compiled_actor_step = self.runtime.compile(self.actor_step)

    def set_exploration(self, progress: float, warming_up: bool) -> None:
        self.agent.warming_up.fill_(warming_up)

    def train(self, step: int, progress: float) -> None:
        for _ in range(self.gradient_steps):
            indices, weights = self.replay.sample_indices(self.rng, (self.batch_size,), progress)
            noise = self.target_noise * self.agent.sample_noise(self.rng, indices.shape)
            noise = noise.clip(-self.target_noise_clip, self.target_noise_clip)
            td_errors, metrics = self.compiled_critic_step(indices, weights, noise)
            self.replay.update_priorities(indices, td_errors)
            self.record_metrics(metrics)
            self.updates += 1
            if self.updates % self.policy_delay == 0:
                self.record_metrics(self.compiled_actor_step(indices))

    def critic_step(
        self, indices: Tensor, weights: Tensor, noise: Tensor
    ) -> tuple[Tensor, Metrics]:
        """Update the critics. `noise`, shape [B, action_size], is added to the target's action."""
        batch = self.replay[indices]
        with torch.no_grad():
            next_action = (self.target.get_deterministic_action(batch.next_obs) + noise).clamp(
                -1, 1
            )
            next_value = self.target.compute_min_q(batch.next_obs, next_action)
        return update_critics(self.agent, self.critic_optimizer, batch, next_value, weights)

    def actor_step(self, indices: Tensor) -> Metrics:
        """Maximize the first critic's Q of the actor's action, then update the target networks."""
        obs = self.replay[indices].obs
        with self.agent.enter_train_mode():
            action = self.agent.get_deterministic_action(obs)
        loss = -self.agent.critics[0](self.agent.encoder(obs), action).mean()
        self.actor_optimizer.minimize(loss)
        blend(self.target, self.agent, self.target_share)
        return {"loss/policy": loss}
