"""A custom algorithm: rlzoo train --config-dir configs algo=soft_q total_steps=3e4

Q-learning whose target takes a soft maximum over the next actions (Haarnoja et al., 2017).
rlzoo provides compilation, the replay buffer, action masks, logging, checkpoints and evaluation.
"""

import copy
from dataclasses import dataclass

import torch

from rlzoo.algorithms.off_policy import OffPolicy
from rlzoo.core import Fraction, Positive
from rlzoo.functional.distributions import pick
from rlzoo.functional.losses import huber
from rlzoo.networks.optim import blend
from rlzoo.networks.q_network import QNetwork
from rlzoo.spaces import DiscreteActions


@dataclass
class SoftQ(OffPolicy[QNetwork]):
    # Hyperparameters in addition to OffPolicy's. The config is validated against their types.
    temperature: Positive
    epsilon: Fraction

    @staticmethod
    def accepts(spaces):
        return isinstance(spaces.actions, DiscreteActions)

    def setup(self, task):
        self.assemble_with_replay(
            task, lambda: QNetwork(task.env.spaces, task.torso, self.normalize_obs)
        )
        self.target = copy.deepcopy(self.agent).requires_grad_(False)
        self.optimizer = self.add_optimizer(self.agent.parameters())
        self.learn = self.runtime.loop(self.gradient_step)

    def set_exploration(self, progress, warming_up):
        self.agent.epsilon.fill_(1.0 if warming_up else self.epsilon)

    def train(self, step, progress):
        self.learn_from_replay(self.learn, progress)

    def gradient_step(self, indices, weights):
        """Compiled: it takes and returns tensors of fixed shape, and updates state in place."""
        batch = self.replay[indices]
        with torch.no_grad():
            scaled = self.target(batch.next_obs) / self.temperature
            target = batch.reward + batch.discount * self.temperature * scaled.logsumexp(-1)
        td_errors = pick(self.agent(batch.obs), batch.action) - target
        loss = (weights * huber(td_errors)).mean()
        self.optimizer.minimize(loss)
        blend(self.target, self.agent, self.target_share)
        return td_errors.detach(), {"loss/value": loss}
