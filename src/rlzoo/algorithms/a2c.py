"""Advantage actor-critic, the synchronous form of A3C (Mnih et al., 2016)."""

from dataclasses import dataclass

from torch import Tensor

from rlzoo.algorithms.deep import Metrics
from rlzoo.algorithms.on_policy import OnPolicy, compute_value_loss
from rlzoo.core import Batch, NonNegative, Positive, Task
from rlzoo.networks.actor_critic import ActorCritic


@dataclass
class A2C(OnPolicy):
    """`configs/algo/a2c.yaml` explains each hyperparameter and holds its default."""

    entropy_coef: NonNegative
    value_coef: NonNegative
    max_grad_norm: Positive | None
    return_size: Positive

    def setup(self, task: Task) -> None:
        self.assemble_on_policy(
            task,
            lambda: ActorCritic(task.env.spaces, task.torso, self.normalize_obs, self.initial_std),
        )
        self.optimizer = self.add_optimizer(self.agent.parameters(), eps=1e-5)
        self.add_scalars(entropy_coef=self.entropy_coef, value_coef=self.value_coef)
        self.compiled_gradient_step = self.runtime.compile(self.gradient_step)

    def train(self, rollout: Batch[Tensor], progress: float) -> None:
        self.record_metrics(self.compiled_gradient_step(rollout))
        self.updates += 1

    def gradient_step(self, rollout: Batch[Tensor]) -> Metrics:
        """Take one optimizer step on all of `rollout`, shape [T, N, ...]."""
        rollout, metrics = self.estimate_advantages(rollout)
        batch = rollout.map(lambda field: field.flatten(0, 1))
        with self.agent.enter_train_mode():
            policy, value = self.agent(batch.obs)
        advantage = self.standardize_advantage(batch.advantage)

        policy_loss = -(policy.log_prob(batch.action) * advantage).mean()
        value_loss = compute_value_loss(value, batch.value_target)
        entropy = policy.entropy().mean()
        loss = policy_loss + self.scalars["value_coef"] * value_loss
        loss = loss - self.scalars["entropy_coef"] * entropy
        return metrics | {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "loss/grad_norm": self.optimizer.minimize(loss),
            "policy/entropy": entropy,
        }
