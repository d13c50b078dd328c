"""The base class of methods that learn from a replay buffer: collect, store, and train when due."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta
from torch import Tensor

from rlzoo.algorithms.deep import AgentT, DeepAlgorithm, Metrics
from rlzoo.buffers.replay import ReplayBuffer
from rlzoo.core import (
    Count,
    Episodes,
    Fraction,
    NonNegative,
    NonNegativeInt,
    Positive,
    Schedule,
    Task,
)
from rlzoo.errors import log
from rlzoo.functional.noise import OrnsteinUhlenbeck


@dataclass
class OffPolicy(DeepAlgorithm[AgentT]):
    """A subclass defines `set_exploration`, `train`, and a `setup` that calls
    `assemble_with_replay`. Counts are in transitions, whatever `env.num_envs` is."""

    state_keys = {"replay": "replay"}

    lr: Positive
    lr_schedule: Schedule
    gamma: Fraction
    batch_size: Count
    buffer_size: Count
    learning_starts: NonNegativeInt
    train_every: Count
    gradient_steps: Count
    n_step: Annotated[int, Meta(ge=1, le=1000)]
    tau: Annotated[float, Meta(gt=0, le=1)]
    prioritized: bool
    priority_alpha: NonNegative
    priority_beta: Fraction
    max_grad_norm: Positive | None
    normalize_obs: bool

    def assemble_with_replay(
        self, task: Task, build_agent: Callable[[], AgentT], noise: OrnsteinUhlenbeck | None = None
    ) -> None:
        """Call `assemble`, then set `replay` and `target_share`, which is `tau` as a tensor."""
        if self.learning_starts >= task.total_steps:
            log.warning("Nothing will be learned: algo.learning_starts is not below total_steps.")
        rollout_steps = max(1, self.train_every // task.env.num_envs)
        self.assemble(
            task,
            build_agent,
            rollout_steps=rollout_steps,
            batch_size=self.batch_size,
            updates_per_step=self.gradient_steps / self.train_every,
            noise=noise,
        )
        # A buffer smaller than `buffer_size` never wraps, so an extended run can enlarge it.
        capacity = min(self.buffer_size, task.total_steps + rollout_steps * task.env.num_envs)
        self.replay = self.build_replay_buffer(task, capacity)
        self.add_scalars(tau=self.tau)
        self.target_share = self._scalars["tau"]
        self.bind_hyperparameter("gamma", lambda gamma: self.replay.set_gamma(gamma))
        self.fix_hyperparameters("buffer_size", "n_step")
        self.fix_hyperparameters("prioritized", "priority_alpha", "priority_beta")

    def build_replay_buffer(self, task: Task, capacity: int) -> ReplayBuffer:
        arguments = task.env, capacity, self.n_step, self.gamma, self.runtime.device
        if not self.prioritized:
            return ReplayBuffer(*arguments)
        from rlzoo.buffers.prioritized import PrioritizedReplayBuffer  # numba is slow to import

        return PrioritizedReplayBuffer(
            *arguments, alpha=self.priority_alpha, beta=self.priority_beta
        )

    def run_iteration(self, progress: float) -> Episodes:
        start, every = self.steps, self.train_every
        self.set_exploration(progress, warming_up=start < self.learning_starts)
        self.update_learning_rate(progress)
        rollout = self.collector.collect_rollout()
        self.replay.add_rollout(rollout)
        self.update_obs_normalizer(rollout["obs"])
        # Train at every multiple of `train_every` in the rollout, however many envs step at once.
        for step in range((start // every + 1) * every, self.steps + 1, every):
            if step > self.learning_starts:
                self.train(step, progress)
        return self.collector.get_finished_episodes()

    def learn_from_replay(
        self, learn: Callable[..., tuple[Tensor, Metrics]], progress: float
    ) -> None:
        """Take `gradient_steps` steps, then update the priorities, metrics and `updates`.

        `learn` is the `runtime.loop` of a function from `indices` and importance `weights`, each
        of shape [batch_size], to the TD errors, of the same shape, and a dict of metrics.
        """
        shape = self.gradient_steps, self.batch_size
        indices, weights = self.replay.sample_indices(self.rng, shape, progress)
        td_errors, metrics = learn(indices, weights)
        self.replay.update_priorities(indices, td_errors)
        self.record_metrics(metrics)
        self.updates += self.gradient_steps

    def restart_episodes(self) -> None:
        super().restart_episodes()
        self.replay.truncate_episodes()

    def set_exploration(self, progress: float, warming_up: bool) -> None:
        """Set the agent's exploration for the next rollout, at random if `warming_up`."""
        raise NotImplementedError

    def train(self, step: int, progress: float) -> None:
        """Take the `gradient_steps` steps due at env `step`, and count them in `updates`."""
        raise NotImplementedError
