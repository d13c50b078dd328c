"""Deep Q-learning (Mnih et al., 2015). Double Q-learning (van Hasselt et al., 2016), a dueling
head, prioritized replay and n-step returns are options that combine freely."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from rlzoo.algorithms.deep import Metrics
from rlzoo.algorithms.off_policy import OffPolicy
from rlzoo.core import Count, Fraction, Task, interpolate_linear
from rlzoo.functional.distributions import pick
from rlzoo.functional.losses import huber
from rlzoo.networks.optim import blend
from rlzoo.networks.q_network import QNetwork
from rlzoo.spaces import DiscreteActions, Spaces


@dataclass
class DQN(OffPolicy[QNetwork]):
    """`configs/algo/dqn.yaml` explains each hyperparameter and holds its default."""

    state_keys = {"target": "target"}

    double: bool
    dueling: bool
    target_update_every: Count
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    @staticmethod
    def accepts(spaces: Spaces) -> bool:
        return isinstance(spaces.actions, DiscreteActions)

    def setup(self, task: Task) -> None:
        self.assemble_with_replay(
            task, lambda: QNetwork(task.env.spaces, task.torso, self.normalize_obs, self.dueling)
        )
        self.fix_hyperparameters("dueling")
        self.target = copy.deepcopy(self.agent).requires_grad_(False)
        self.optimizer = self.add_optimizer(self.agent.parameters())
        self.run_gradient_steps = self.runtime.loop(self.gradient_step)
        self.compiled_update_target = self.runtime.compile(self.update_target)
        self.record_metrics({"schedule/epsilon": self.agent.epsilon})

    def set_exploration(self, progress: float, warming_up: bool) -> None:
        schedule = self.epsilon_start, self.epsilon_end, self.epsilon_fraction
        self.agent.epsilon.fill_(1.0 if warming_up else interpolate_linear(*schedule, progress))

    def train(self, step: int, progress: float) -> None:
        if step // self.target_update_every > (step - self.train_every) // self.target_update_every:
            self.compiled_update_target()
        self.learn_from_replay(self.run_gradient_steps, progress)

    def gradient_step(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Metrics]:
        """Take one step on `indices` with importance `weights`, each [B]. Return the TD errors."""
        batch = self.replay[indices]
        with torch.no_grad():
            next_q = self.target(batch.next_obs)
            if self.double:  # the online network selects the action, and the target evaluates it
                next_value = pick(next_q, self.agent.get_deterministic_action(batch.next_obs))
            else:
                next_value = next_q.amax(-1)
        with self.agent.enter_train_mode():
            q = pick(self.agent(batch.obs), batch.action)
        td_errors = q - (batch.reward + batch.discount * next_value)
        loss = (weights * huber(td_errors)).mean()
        return td_errors.detach(), {
            "loss/value": loss,
            "loss/grad_norm": self.optimizer.minimize(loss),
            "value/mean": q.mean(),
        }

    def update_target(self) -> None:
        blend(self.target, self.agent, self.target_share)
