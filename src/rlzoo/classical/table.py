"""A value table and its behavior policy, in the form that compiled update rules take."""

from typing import NamedTuple

import numpy as np

from rlzoo.checkpoint.stateful import declare_state
from rlzoo.classical import action_selection as selection
from rlzoo.classical.action_selection import compute_masked_max, compute_masked_sum, count_actions
from rlzoo.classical.jit import mark_jitable
from rlzoo.core import Array


@declare_state("target_probs")
class Table(NamedTuple):
    """V is a table with one column, so that one rule serves both prediction and control."""

    values: Array  # Q, [num_states, num_actions], or V, [num_states, 1]
    new_values: Array  # receives the updates: `values` itself, or a copy for offline updates
    action_mask: Array  # [num_states, num_actions]
    target_probs: Array  # of the policy to evaluate; has no rows if the policy is greedy
    gamma: float
    lr: float = 0.0
    epsilon: float = 0.0


@mark_jitable
def sample_action(table: Table, state: int, uniform: float) -> int:
    """Sample from the epsilon-soft target policy, or else from the epsilon-greedy policy."""
    mask, epsilon = table.action_mask[state], table.epsilon
    if len(table.target_probs):
        return selection.sample_epsilon_soft(table.target_probs[state], mask, epsilon, uniform)
    return selection.sample_epsilon_greedy(table.values[state], mask, epsilon, uniform)


@mark_jitable
def get_index(table: Table, state: int, action: int) -> tuple[int, int]:
    """Return the index of Q(state, action) or of V(state) in `table.values`."""
    return state, action if table.values.shape[1] > 1 else 0


@mark_jitable
def apply_td_update(table: Table, index: tuple[int, int], target: float) -> None:
    """Move the value at `index` toward `target` by the learning rate."""
    table.new_values[index] += table.lr * (target - table.values[index])


@mark_jitable
def compute_action_prob(table: Table, state: int, action: int, epsilon: float) -> float:
    """Return the probability that `sample_action` returns the valid `action`, at `epsilon`."""
    values, mask = table.values[state], table.action_mask[state]
    uniform_prob = 1 / count_actions(values, mask, -np.inf)
    if len(table.target_probs):
        total = compute_masked_sum(table.target_probs[state], mask)
        target_prob = table.target_probs[state, action] / total if total else uniform_prob
    else:
        max_value = compute_masked_max(values, mask)
        is_greedy = values[action] == max_value
        target_prob = 1 / count_actions(values, mask, max_value) if is_greedy else 0.0
    return epsilon * uniform_prob + (1 - epsilon) * target_prob


@mark_jitable
def compute_expected_q(table: Table, state: int, epsilon: float) -> float:
    """Return the expectation of Q(state, .) under `sample_action`, at `epsilon`."""
    q, mask = table.values[state], table.action_mask[state]
    mean_q = compute_masked_sum(q, mask) / count_actions(q, mask, -np.inf)
    target_q = compute_masked_max(q, mask)
    if len(table.target_probs):
        target_q = 0.0
        for action in range(len(q)):
            target_q += mask[action] * compute_action_prob(table, state, action, 0.0) * q[action]
    return epsilon * mean_q + (1 - epsilon) * target_q
