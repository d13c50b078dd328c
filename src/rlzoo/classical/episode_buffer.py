"""The most recent steps of an episode, for multi-step update rules."""

from typing import NamedTuple

import numpy as np

from rlzoo.checkpoint.stateful import declare_state
from rlzoo.classical.jit import mark_jitable
from rlzoo.classical.loops import Step
from rlzoo.classical.table import Table, get_index
from rlzoo.core import Array

MAX_RECENCY_WEIGHT = 50
BOOTSTRAP_WEIGHT_SUM, RETURN_COUNT = 0, 1  # indices into `EpisodeBuffer.totals`
MAX_CAPACITY = 10_000  # a longer episode is learned from in chunks, as if it were truncated


@declare_state(entries="indices", rewards="rewards", length="length", bootstrap_totals="totals")
class EpisodeBuffer(NamedTuple):
    """A ring buffer: step t of the episode is in row `t % capacity`."""

    indices: Array  # [capacity, 2], into the value table
    rewards: Array  # [capacity]
    length: Array  # [1]: the steps of the episode so far
    totals: Array  # [2]: over all returns so far, the sum of the bootstrap weights, and the count

    def clear_state(self) -> None:
        self.length.fill(0)


def create_buffer(num_steps: int | None) -> EpisodeBuffer:
    """Return an empty buffer for `num_steps` steps, or MAX_CAPACITY if that is None or larger."""
    capacity = min(num_steps or MAX_CAPACITY, MAX_CAPACITY)
    indices, length = np.zeros((capacity, 2), np.int64), np.zeros(1, np.int64)
    return EpisodeBuffer(indices, np.zeros(capacity), length, np.zeros(2))


@mark_jitable
def append_step(buffer: EpisodeBuffer, table: Table, step: Step) -> int:
    """Store `step`, and return the number of steps in the episode so far."""
    row = buffer.length[0] % len(buffer.rewards)
    buffer.indices[row, 0], buffer.indices[row, 1] = get_index(table, step.state, step.action)
    buffer.rewards[row] = step.reward
    buffer.length[0] += 1
    return buffer.length[0]


@mark_jitable
def record_step(buffer: EpisodeBuffer, table: Table, step: Step) -> int:
    """Store `step`. Return the episode's length if it is done or the buffer is full, or else 0."""
    length, gamma = append_step(buffer, table, step), table.gamma
    if not step.done and length < len(buffer.rewards):
        return 0
    buffer.length[0] = 0
    discount_sum = length if gamma == 1 else (1 - gamma**length) / (1 - gamma)
    buffer.totals[BOOTSTRAP_WEIGHT_SUM] += step.discount * discount_sum
    buffer.totals[RETURN_COUNT] += length
    return length


@mark_jitable
def compute_recency_weight(buffer: EpisodeBuffer) -> float:
    """Return the weight of a new return in a running average: 1 if no episode was truncated.

    A bootstrapped return inherits the error of early estimates, which a plain average would keep.
    """
    mean_bootstrap_weight = buffer.totals[BOOTSTRAP_WEIGHT_SUM] / buffer.totals[RETURN_COUNT]
    return 1 / max(1 - mean_bootstrap_weight, 1 / MAX_RECENCY_WEIGHT)


@mark_jitable
def get_stored_index(buffer: EpisodeBuffer, row: int) -> tuple[int, int]:
    """Return the table index of the step in `row`."""
    return buffer.indices[row, 0], buffer.indices[row, 1]


@mark_jitable
def get_bootstrap_value(table: Table, step: Step) -> float:
    """Return V(s') or Q(s', a'), or 0 if the episode terminated."""
    index = get_index(table, step.next_state, step.next_action)
    return table.values[index] if step.discount else 0.0


@mark_jitable
def flush_updates(buffer: EpisodeBuffer, table: Table, length: int) -> None:
    """Apply the offline updates for the first `length` steps. Online, this changes nothing."""
    for t in range(length):
        table.values[get_stored_index(buffer, t)] = table.new_values[get_stored_index(buffer, t)]
