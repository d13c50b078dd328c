"""The base class of A2C, TRPO and PPO: collect a rollout, estimate advantages, and train on it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rlzoo.algorithms.deep import DeepAlgorithm, Metrics
from rlzoo.buffers.rollout import RolloutBuffer
from rlzoo.buffers.storage import SCALAR_FIELD, Field, get_transition_fields
from rlzoo.core import Batch, Count, Episodes, Fraction, Positive, Schedule, Task
from rlzoo.functional import returns
from rlzoo.networks.actor_critic import ActorCritic

# Observations are evaluated in chunks of this size: as floats, images could fill the memory.
CHUNK_BYTES = 2**23


@dataclass
class OnPolicy(DeepAlgorithm[ActorCritic]):
    """A subclass defines `train`, and a `setup` that calls `assemble_on_policy`."""

    state_keys = {"reward_normalizer": "reward_normalizer"}

    lr: Positive
    lr_schedule: Schedule
    gamma: Fraction
    gae_lambda: Fraction
    rollout_steps: Count
    initial_std: Positive
    normalize_advantage: bool
    normalize_obs: bool
    normalize_reward: bool

    def assemble_on_policy(
        self,
        task: Task,
        build_agent: Callable[[], ActorCritic],
        batch_size: int | None = None,
        epochs: int = 1,
    ) -> None:
        """Call `assemble`, and prepare `estimate_advantages`.

        `batch_size` and `epochs` describe the updates: by default one on each complete rollout.
        If the subclass has a `return_size` field, normalized returns have that root mean square.
        """
        rollout_size = self.rollout_steps * task.env.num_envs
        batch_size = min(batch_size or rollout_size, rollout_size)
        self.assemble(
            task,
            build_agent,
            rollout_steps=self.rollout_steps,
            batch_size=batch_size,
            updates_per_step=epochs / batch_size,
        )
        self.add_scalars(gamma=self.gamma, gamma_lambda=self.gamma * self.gae_lambda)
        self.add_scalars(return_size=getattr(self, "return_size", 1))
        normalizer = RewardNormalizer(task.env.num_envs).to(self.runtime.device)
        self.reward_normalizer = normalizer if self.normalize_reward else None
        self.fix_hyperparameters("rollout_steps", "initial_std", "normalize_reward")
        gamma_lambda = self._scalars["gamma_lambda"]
        for name in ("gamma", "gae_lambda"):
            self.bind_hyperparameter(
                name, lambda _: gamma_lambda.fill_(self.gamma * self.gae_lambda)
            )

    def build_rollout_buffer(self, task: Task, **extra_fields: Field) -> RolloutBuffer:
        """Return a buffer for the result of `estimate_advantages`, and for `extra_fields`."""
        transition = get_transition_fields(task.env.spaces)
        fields = {name: transition[name] for name in ("obs", "action")}
        fields |= dict.fromkeys(("log_prob", "advantage", "value_target"), SCALAR_FIELD)
        shape = self.rollout_steps, task.env.num_envs
        return RolloutBuffer(fields | extra_fields, shape, self.runtime.device)

    def run_iteration(self, progress: float) -> Episodes:
        self.update_learning_rate(progress)
        rollout = self.collector.collect_rollout()
        self.train(rollout, progress)
        # After training, so that the policy is trained with the statistics that it acted with.
        self.update_obs_normalizer(rollout["obs"])
        return self.collector.get_finished_episodes()

    def train(self, rollout: Batch[Tensor], progress: float) -> None:
        """Update the agent from `rollout`, shape [T, N, ...], and count the steps in `updates`."""
        raise NotImplementedError

    @torch.no_grad()
    def estimate_advantages(self, rollout: Batch[Tensor]) -> tuple[Batch[Tensor], Metrics]:
        """Return `rollout` with the fields log_prob, advantage and value_target, each [T, N].

        Advantages are GAE(gamma, lambda), and `value_target` is V(s) + advantage. Both are in the
        critic's units. The second result holds metrics of the critic.
        """
        reward, gamma = rollout.reward, self.scalars["gamma"]
        done = rollout.terminated | rollout.truncated
        if self.reward_normalizer is not None:
            rms = self.reward_normalizer.update_scale(reward, done, gamma)
            self.agent.reward_scale.copy_(rms / self.scalars["return_size"])
            reward = reward / self.agent.reward_scale

        inputs = (rollout[name].flatten(0, 1) for name in ("obs", "action", "next_obs"))
        chunks = (x.chunk(1 + rollout.obs.nbytes // CHUNK_BYTES) for x in inputs)
        outputs = zip(*map(self._evaluate_transitions, *chunks), strict=True)
        log_prob, value, next_value = (torch.cat(x).view_as(reward) for x in outputs)
        td_errors = returns.compute_td_target(reward, next_value, rollout.terminated, gamma) - value
        advantage = returns.compute_gae(td_errors, done, self.scalars["gamma_lambda"])
        target = value + advantage
        return Batch(rollout, log_prob=log_prob, advantage=advantage, value_target=target), {
            "value/mean": value.mean() * self.agent.reward_scale,
            "value/explained_variance": returns.compute_explained_variance(value, target),
        }

    def standardize_advantage(self, advantage: Tensor) -> Tensor:
        """Return `advantage` with zero mean and unit variance if `normalize_advantage` is set."""
        return returns.standardize_values(advantage) if self.normalize_advantage else advantage

    def _evaluate_transitions(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> list[Tensor]:
        policy, value = self.agent(obs)
        return [policy.log_prob(action), value, self.agent.get_critic_value(next_obs)]


class RewardNormalizer(nn.Module):
    """Tracks the root mean square of the running discounted return, by which rewards are divided.

    The usual standard deviation is zero if every episode has the same return, and then needs a clip
    that distorts values. This scale needs none, so values convert back to the env's units.
    """

    def __init__(self, num_envs: int) -> None:
        super().__init__()
        self.count, self.mean_square = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(()))
        self.running = nn.Buffer(torch.zeros(1, num_envs))  # carried over to the next rollout

    def update_scale(self, reward: Tensor, done: Tensor, gamma: Tensor) -> Tensor:
        """Add a rollout's `reward` and `done`, shape [T, N], and return the new scale."""
        discount = gamma * (~done).float()
        # A sum over the past is a sum over the future with time reversed.
        values = torch.cat([self.running, reward]).flip(0)
        discounts = torch.cat([discount.new_ones(2, reward.shape[1]), discount[:-1]]).flip(0)
        sums = returns.compute_discounted_sums(values, discounts)[:-1]
        self.running.copy_(sums[:1] * discount[-1:])
        self.count.add_(1)
        self.mean_square.add_(((sums * sums).mean() - self.mean_square) / self.count)
        return (self.mean_square + 1e-16).sqrt()


def compute_value_loss(value: Tensor, target: Tensor) -> Tensor:
    """Return the mean squared error of `value`, shape [B]."""
    error = value - target
    return (error * error).mean()  # a product is cheaper than a power, forward and backward
