"""Proximal Policy Optimization (Schulman et al., 2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rlzoo.algorithms.deep import Metrics
from rlzoo.algorithms.on_policy import OnPolicy, compute_value_loss
from rlzoo.core import Batch, Count, NonNegative, Positive, Schedule, Task, apply_schedule
from rlzoo.networks.actor_critic import ActorCritic


@dataclass
class PPO(OnPolicy):
    """`configs/algo/ppo.yaml` explains each hyperparameter and holds its default."""

    epochs: Count
    batch_size: Count
    clip_range: Positive
    clip_schedule: Schedule
    entropy_coef: NonNegative
    value_coef: NonNegative
    max_grad_norm: Positive | None
    target_kl: Positive | None

    def setup(self, task: Task) -> None:
        self.assemble_on_policy(
            task,
            lambda: ActorCritic(task.env.spaces, task.torso, self.normalize_obs, self.initial_std),
            self.batch_size,
            self.epochs,
        )
        self.rollout_buffer = self.build_rollout_buffer(task)
        self.optimizer = self.add_optimizer(self.agent.parameters(), eps=1e-5)
        self.add_scalars(entropy_coef=self.entropy_coef, value_coef=self.value_coef)
        self.add_scalars(clip_range=self.clip_range)
        self.record_metrics({"schedule/clip_range": self.scalars["clip_range"]})
        self.compiled_prepare_rollout = self.runtime.compile(self.prepare_rollout)
        self.run_gradient_steps = self.runtime.loop(self.gradient_step)

    def train(self, rollout: Batch[Tensor], progress: float) -> None:
        self.scalars["clip_range"].fill_(
            apply_schedule(self.clip_range, self.clip_schedule, progress)
        )
        self.record_metrics(self.compiled_prepare_rollout(rollout))
        # Without a KL check between epochs, all of them run in one compiled call.
        for epochs in [self.epochs] if self.target_kl is None else [1] * self.epochs:
            minibatches = self.rollout_buffer.sample_indices(self.rng, self.batch_size, epochs)
            self.record_metrics(metrics := self.run_gradient_steps(minibatches))
            self.updates += len(minibatches)
            if self.target_kl is not None and metrics["policy/kl"].mean() > self.target_kl:
                break

    def prepare_rollout(self, rollout: Batch[Tensor]) -> Metrics:
        """Estimate the advantages of `rollout`, shape [T, N, ...], and store it for sampling."""
        rollout, metrics = self.estimate_advantages(rollout)
        self.rollout_buffer.store_rollout(rollout)
        return metrics

    def gradient_step(self, indices: Tensor) -> Metrics:
        """Take one optimizer step on the minibatch at `indices`, shape [B]."""
        batch, clip_range = self.rollout_buffer[indices], self.scalars["clip_range"]
        with self.agent.enter_train_mode():
            policy, value = self.agent(batch.obs)
        log_ratio = policy.log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        advantage = self.standardize_advantage(batch.advantage)

        policy_loss = compute_clipped_surrogate_loss(ratio, advantage, clip_range).mean()
        value_loss = compute_value_loss(value, batch.value_target)
        entropy = policy.entropy().mean()
        loss = policy_loss + self.scalars["value_coef"] * value_loss
        if self.entropy_coef:  # a coefficient of 0 needs no backward pass
            loss = loss - self.scalars["entropy_coef"] * entropy
        return {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "loss/grad_norm": self.optimizer.minimize(loss),
            "policy/entropy": entropy,
            "policy/kl": compute_approx_kl(log_ratio).mean(),
            "policy/clip_fraction": ((ratio - 1).abs() > clip_range).float().mean(),
        }


def compute_clipped_surrogate_loss(ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> Tensor:
    """Return -min(r A, clip(r, 1 - eps, 1 + eps) A), which equals -min(r A, A + eps |A|).

    Args:
        ratio: r, the probability of each action under the new policy over the old, shape [B].
        advantage: A, shape [B].
        clip_range: eps, a scalar.
    """
    unclipped, bound = ratio * advantage, advantage + clip_range * advantage.abs()
    return -torch.where(unclipped < bound, unclipped, bound)


def compute_approx_kl(log_ratio: Tensor) -> Tensor:
    """Return (r - 1) - log r, shape [B]: a non-negative, unbiased estimate of KL(old || new)."""
    return log_ratio.exp() - 1 - log_ratio
