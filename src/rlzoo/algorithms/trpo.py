"""Trust Region Policy Optimization (Schulman et al., 2015)."""

import copy
import functools
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from rlzoo.algorithms.deep import Metrics
from rlzoo.algorithms.on_policy import OnPolicy, compute_value_loss
from rlzoo.core import (
    Batch,
    Count,
    NonNegative,
    NonNegativeInt,
    Positive,
    Schedule,
    Task,
    apply_schedule,
)
from rlzoo.functional import conjugate_gradient as cg
from rlzoo.networks.actor_critic import ActorCritic
from rlzoo.networks.optim import blend, compute_flat_gradient, unflatten_like


@dataclass
class TRPO(OnPolicy):
    """`configs/algo/trpo.yaml` explains each hyperparameter and holds its default."""

    transient = ("old_agent", "policy_gradient", "full_step", "cg_state")  # set by each iteration

    max_kl: Positive
    kl_schedule: Schedule
    cg_steps: Count
    cg_damping: NonNegative
    max_backtracks: NonNegativeInt
    backtrack_ratio: Annotated[float, Meta(gt=0, lt=1)]
    epochs: Count
    batch_size: Count

    def setup(self, task: Task) -> None:
        arguments = task.env.spaces, task.torso, self.normalize_obs, self.initial_std
        build_agent = functools.partial(ActorCritic, *arguments, share_image_torso=False)
        self.assemble_on_policy(task, build_agent, self.batch_size, self.epochs)
        runtime = self.runtime
        self.rollout_buffer = self.build_rollout_buffer(task)
        self.critic_optimizer = self.add_optimizer(self.agent.get_critic_parameters())
        self.add_scalars(max_kl=self.max_kl, cg_damping=self.cg_damping)
        self.old_agent = copy.deepcopy(self.agent)  # as it was during the rollout
        self.actor_parameters = self.agent.get_actor_parameters()
        size = sum(parameter.numel() for parameter in self.actor_parameters)
        vectors = [torch.zeros(size, device=runtime.device) for _ in range(5)]
        self.policy_gradient, self.full_step = vectors[:2]
        self.cg_state = cg.ConjugateGradientState(*vectors[2:])
        self.compiled_prepare_rollout = runtime.compile(self.prepare_rollout)
        self.run_cg_steps = runtime.loop(self.cg_step)
        self.compiled_compute_full_step = runtime.compile(self.compute_full_step)
        self.compiled_apply_step = runtime.compile(self.apply_step)
        self.run_critic_steps = runtime.loop(self.critic_step)

    def train(self, rollout: Batch[Tensor], progress: float) -> None:
        self.scalars["max_kl"].fill_(
            max_kl := apply_schedule(self.max_kl, self.kl_schedule, progress)
        )
        self.record_metrics(self.compiled_prepare_rollout(rollout))
        self.run_cg_steps(np.arange(self.cg_steps))
        self.record_metrics(self.compiled_compute_full_step())
        self.run_line_search(max_kl)
        minibatches = self.rollout_buffer.sample_indices(self.rng, self.batch_size, self.epochs)
        self.record_metrics(self.run_critic_steps(minibatches))
        self.updates += 1 + len(minibatches)

    def prepare_rollout(self, rollout: Batch[Tensor]) -> Metrics:
        """Store `rollout` with its advantages, and start solving F x = g for the gradient g."""
        rollout, metrics = self.estimate_advantages(rollout)
        rollout["advantage"] = self.standardize_advantage(rollout.advantage)
        self.rollout_buffer.store_rollout(rollout)
        blend(self.old_agent, self.agent, torch.ones_like(self.scalars["max_kl"]))
        gradient = self.policy_gradient
        gradient.copy_(compute_flat_gradient(self.compute_improvement(), self.actor_parameters))
        self._set_cg_state(cg.ConjugateGradientState(0 * gradient, gradient, gradient))
        old_policy = self.old_agent.get_distribution(rollout.obs.flatten(0, 1))
        return metrics | {"policy/entropy": old_policy.entropy().mean()}

    def cg_step(self, iteration: Tensor) -> None:
        self._set_cg_state(
            cg.step_conjugate_gradient(self.compute_fisher_vector_product, self.cg_state)
        )

    def compute_full_step(self) -> Metrics:
        """Set `full_step` to the natural gradient x, scaled so that x F x / 2 is `max_kl`."""
        x, residual, _ = self.cg_state
        curvature = (x * (self.policy_gradient - residual)).sum()  # F x = g - residual
        self.full_step.copy_(
            cg.divide_if_positive(2 * self.scalars["max_kl"], curvature).sqrt() * x
        )
        return {"trpo/cg_residual": (residual * residual).sum().sqrt()}

    def run_line_search(self, max_kl: float) -> None:
        """Shrink the step until it improves the surrogate within `max_kl`, or else to zero."""
        for backtracks in range(self.max_backtracks + 2):
            fraction = self.backtrack_ratio**backtracks if backtracks <= self.max_backtracks else 0
            metrics = self.compiled_apply_step(np.array(fraction, np.float32))
            if metrics["trpo/improvement"] > 0 and metrics["policy/kl"] <= max_kl:
                break
        self.record_metrics({**metrics, "trpo/backtracks": backtracks})

    @torch.no_grad()
    def apply_step(self, fraction: Tensor) -> Metrics:
        """Set the actor's parameters to the old ones plus `fraction` of `full_step`."""
        step, old_parameters = fraction * self.full_step, self.old_agent.get_actor_parameters()
        deltas = unflatten_like(step, self.actor_parameters)
        for parameter, old, delta in zip(
            self.actor_parameters, old_parameters, deltas, strict=True
        ):
            parameter.copy_(old + delta)
        return {
            "trpo/improvement": self.compute_improvement(),
            "trpo/expected_improvement": (self.policy_gradient * step).sum(),
            "policy/kl": self.compute_kl(),
        }

    def critic_step(self, indices: Tensor) -> Metrics:
        batch = self.rollout_buffer[indices]
        loss = compute_value_loss(self.agent.get_critic_value(batch.obs), batch.value_target)
        return {"loss/value": loss, "loss/grad_norm": self.critic_optimizer.minimize(loss)}

    def compute_improvement(self) -> Tensor:
        """Return the gain in the importance-sampled surrogate objective over the old policy."""
        batch = self.rollout_buffer.data.map(lambda field: field.flatten(0, 1))
        log_prob = self.agent.get_distribution(batch.obs).log_prob(batch.action)
        return (((log_prob - batch.log_prob).exp() - 1) * batch.advantage).mean()

    def compute_kl(self) -> Tensor:
        """Return the mean KL(old policy || current policy) over the rollout."""
        obs = self.rollout_buffer.data.obs.flatten(0, 1)
        with torch.no_grad():
            old_policy = self.old_agent.get_distribution(obs)
        return old_policy.kl(self.agent.get_distribution(obs)).mean()  # type: ignore[arg-type]

    def compute_fisher_vector_product(self, vector: Tensor) -> Tensor:
        """Return (F + cg_damping I) v, where F is the Hessian of the KL (Pearlmutter, 1994)."""
        gradient = compute_flat_gradient(
            self.compute_kl(), self.actor_parameters, create_graph=True
        )
        product = compute_flat_gradient((gradient * vector).sum(), self.actor_parameters)
        return product + self.scalars["cg_damping"] * vector

    def _set_cg_state(self, state: cg.ConjugateGradientState) -> None:
        for destination, value in zip(self.cg_state, state, strict=True):
            destination.copy_(value)
