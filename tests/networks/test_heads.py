"""The dueling head and the mixed policy head."""

import numpy as np
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Independent, Normal, kl_divergence
from torch.testing import assert_close

from rlzoo.envs.gym_spaces import describe_actions
from rlzoo.networks.actor_critic import build_policy_head
from rlzoo.networks.q_network import DuelingHead


def test_dueling_head_centers_advantages_over_actions():
    head, features = DuelingHead(3, 4), torch.randn(5, 3)
    assert_close(head(features).mean(1), head.value(features)[:, 0])
    assert_close(head(features).diff(), head.advantage(features).diff())


def test_mixed_distribution_is_product_of_masked_components():
    space = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])])
    head = build_policy_head(3, describe_actions(space), initial_std=0.5)
    features = torch.randn(1, 3).expand(4000, 3)
    mask = torch.tensor([True, True, True, False, True]).expand(4000, 5)
    policy, other_policy = (head.get_distribution(x, mask) for x in (features, features + 1))
    actions = policy.sample(torch.tensor(head.sample_noise(np.random.default_rng(0), (4000,))))
    assert [set(column.tolist()) for column in actions.T[:2]] == [{0, 1}, {0, 2}]

    def build_reference_components(features):
        logits, (mean, log_std) = (
            head.discrete(features),
            head.continuous.get_distribution(features),
        )
        categoricals = (Categorical(logits=logits[:, columns]) for columns in ([0, 1], [3, 5]))
        return *categoricals, Independent(Normal(mean, log_std.exp()), 1)

    components, other_components = map(build_reference_components, (features, features + 1))
    component_actions = actions[:, 0], actions[:, 1] / 2, actions[:, 2:]
    log_probs = (x.log_prob(a) for x, a in zip(components, component_actions, strict=True))
    assert_close(policy.log_prob(actions), sum(log_probs))
    assert_close(policy.entropy(), sum(component.entropy() for component in components))
    assert_close(policy.kl(other_policy), sum(map(kl_divergence, components, other_components)))
