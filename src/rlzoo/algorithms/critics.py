"""What DDPG, TD3 and SAC share: their action spaces and their critic update."""

import torch
from torch import Tensor

from rlzoo.algorithms.deep import Metrics
from rlzoo.core import Batch
from rlzoo.networks.continuous_actor_critic import ContinuousActorCritic
from rlzoo.networks.optim import Adam
from rlzoo.spaces import BoxActions, Spaces


def has_bounded_actions(spaces: Spaces) -> bool:
    """These actors end in tanh, which can be scaled only to a bounded range."""
    return isinstance(spaces.actions, BoxActions) and spaces.actions.is_bounded


def update_critics(
    agent: ContinuousActorCritic,
    optimizer: Adam,
    batch: Batch[Tensor],
    next_value: Tensor,
    weights: Tensor,
) -> tuple[Tensor, Metrics]:
    """Take one step of all critics toward `batch.reward + batch.discount * next_value`.

    `next_value` and the importance `weights` have shape [B]. Return the mean |TD error| over the
    critics, shape [B], and the metrics.
    """
    with agent.enter_train_mode():
        q = torch.stack(agent.compute_q_values(batch.obs, batch.action))
    td_errors = q - (batch.reward + batch.discount * next_value)
    loss = (weights * (td_errors * td_errors)).mean()
    return td_errors.detach().abs().mean(0), {
        "loss/value": loss,
        "loss/grad_norm": optimizer.minimize(loss),
        "value/mean": q.mean(),
    }
