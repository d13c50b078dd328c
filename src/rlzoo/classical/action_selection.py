"""Action selection in one state.

`values`, `probs` and `mask` have the shape [num_actions], and `mask` flags the valid actions.
`uniform` is a sample from U[0, 1). It is rescaled and reused, so one sample serves a selection.
"""

import numpy as np

from rlzoo.classical.jit import mark_jitable
from rlzoo.core import Array


@mark_jitable
def compute_masked_max(values: Array, mask: Array) -> float:
    maximum = -np.inf
    for action in range(len(values)):
        maximum = max(maximum, values[action] if mask[action] else -np.inf)
    return maximum


@mark_jitable
def compute_masked_sum(values: Array, mask: Array) -> float:
    total = 0.0
    for action in range(len(values)):
        total += values[action] * mask[action]
    return total


@mark_jitable
def count_actions(values: Array, mask: Array, min_value: float) -> int:
    """Return the number of valid actions whose value is at least `min_value`."""
    count = 0
    for action in range(len(values)):
        count += int(mask[action] & (values[action] >= min_value))
    return count


@mark_jitable
def sample_epsilon_greedy(values: Array, mask: Array, epsilon: float, uniform: float) -> int:
    """Return a random valid action with probability `epsilon`, or else a random greedy one."""
    if uniform < epsilon:
        min_value, uniform = -np.inf, uniform / epsilon
    else:
        min_value, uniform = compute_masked_max(values, mask), (uniform - epsilon) / (1 - epsilon)
    remaining, selected = int(uniform * count_actions(values, mask, min_value)), 0
    for action in range(len(values)):
        is_candidate = mask[action] & (values[action] >= min_value)
        selected = action if is_candidate & (remaining >= 0) else selected
        remaining -= int(is_candidate)
    return selected


@mark_jitable
def sample_epsilon_soft(probs: Array, mask: Array, epsilon: float, uniform: float) -> int:
    """Return a random valid action with probability `epsilon`, or else one sampled from `probs`.

    If `probs` is zero for every valid action, the selection is uniform.
    """
    total = compute_masked_sum(probs, mask)
    if total == 0 or uniform < epsilon:
        return sample_epsilon_greedy(probs, mask, 1.0, uniform / epsilon if total else uniform)
    remaining, selected = total * (uniform - epsilon) / (1 - epsilon), 0
    for action in range(len(probs)):
        if mask[action] and probs[action] > 0 and remaining >= 0:
            remaining, selected = remaining - probs[action], action
    return selected
