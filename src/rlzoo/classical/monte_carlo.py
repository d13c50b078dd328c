"""Monte Carlo prediction and control (Sutton and Barto, 2018, chapter 5).

A truncated episode has no complete return, so its return is bootstrapped from the current estimate.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from rlzoo.checkpoint.stateful import declare_state
from rlzoo.classical import episode_buffer
from rlzoo.classical.base import ClassicalAlgorithm, StepSize
from rlzoo.classical.jit import mark_jitable
from rlzoo.classical.loops import Step
from rlzoo.classical.table import Table, compute_action_prob, compute_expected_q, get_index
from rlzoo.classical.tabular import TABULAR_STATE_KEYS, setup_table
from rlzoo.core import Array, Fraction, Schedule, Task


@declare_state(episode_visits="episode_visits", update_counts="update_counts", history="buffer")
class OnPolicyMemory(NamedTuple):
    is_first_visit: bool
    episode_visits: Array  # shaped like the table: the visits in the current episode
    update_counts: Array  # shaped like the table: the returns used so far
    buffer: episode_buffer.EpisodeBuffer

    def clear_state(self) -> None:
        self.episode_visits.fill(0)


@mark_jitable
def update_on_policy(table: Table, memory: OnPolicyMemory, step: Step) -> None:
    """Move each visited value toward its return by `table.lr`, or average if that is 0."""
    buffer = memory.buffer
    memory.episode_visits[get_index(table, step.state, step.action)] += 1
    length = episode_buffer.record_step(buffer, table, step)
    target = episode_buffer.get_bootstrap_value(table, step)
    for t in range(length - 1, -1, -1):
        index = episode_buffer.get_stored_index(buffer, t)
        target = buffer.rewards[t] + table.gamma * target
        memory.episode_visits[index] -= 1  # what remains is the number of earlier visits
        if memory.is_first_visit and memory.episode_visits[index]:
            continue
        memory.update_counts[index] += 1
        if table.lr:
            table.new_values[index] += table.lr * (target - table.values[index])
        else:
            weight = episode_buffer.compute_recency_weight(buffer)
            step_size = weight / (weight + memory.update_counts[index] - 1)
            table.new_values[index] += step_size * (target - table.new_values[index])
    episode_buffer.flush_updates(buffer, table, length)


@declare_state(weight_sums="weight_sums", behavior_probabilities="behavior_probs", history="buffer")
class OffPolicyMemory(NamedTuple):
    is_weighted: bool
    weight_sums: Array  # shaped like the table: the denominator of each estimate
    behavior_probs: Array  # of the action at each step in `buffer`
    buffer: episode_buffer.EpisodeBuffer


@mark_jitable
def update_off_policy(table: Table, memory: OffPolicyMemory, step: Step) -> None:
    """Average the returns, each scaled by the importance ratio of the actions after its step.

    Ordinary sampling divides by the number of returns, weighted sampling by the sum of the ratios.
    """
    buffer, row = memory.buffer, memory.buffer.length[0]
    memory.behavior_probs[row] = compute_action_prob(table, step.state, step.action, table.epsilon)
    length, ratio = episode_buffer.record_step(buffer, table, step), 1.0
    mc_return = compute_expected_q(table, step.next_state, 0.0) if length and step.discount else 0.0
    for t in range(length - 1, -1, -1):
        index = episode_buffer.get_stored_index(buffer, t)
        mc_return = buffer.rewards[t] + table.gamma * mc_return
        weight, target = (ratio, mc_return) if memory.is_weighted else (1.0, ratio * mc_return)
        scaled_weight = episode_buffer.compute_recency_weight(buffer) * weight
        step_size = scaled_weight / (scaled_weight + memory.weight_sums[index])
        table.values[index] += step_size * (target - table.values[index])
        memory.weight_sums[index] += weight
        ratio *= compute_action_prob(table, index[0], index[1], 0.0) / memory.behavior_probs[t]
        if memory.is_weighted and ratio == 0:
            break


@dataclass
class MonteCarloControl(ClassicalAlgorithm):
    """Learns Q of its own epsilon-greedy policy."""

    visits: Literal["first", "every"]
    gamma: Fraction
    lr: StepSize | None
    lr_schedule: Schedule
    initial_value: float
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        table = setup_table(self, task)
        self.set_update_rule(task, update_on_policy, _create_memory(self.visits, table, task))


@dataclass
class MonteCarloPrediction(ClassicalAlgorithm):
    """Learns V of the policy `target`."""

    visits: Literal["first", "every"]
    gamma: Fraction
    lr: StepSize | None
    lr_schedule: Schedule
    initial_value: float
    offline: bool
    target: str

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        table = setup_table(self, task, self.target, learn_v=True)
        self.set_update_rule(task, update_on_policy, _create_memory(self.visits, table, task))


@dataclass
class OffPolicyMonteCarlo(ClassicalAlgorithm):
    """Learns Q of the greedy policy or of `target`, while following its epsilon-soft version."""

    sampling: Literal["ordinary", "weighted"]
    target: str
    epsilon: Annotated[float, Meta(gt=0, le=1)]
    gamma: Fraction
    initial_value: float

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        table = setup_table(self, task, None if self.target == "greedy" else self.target)
        self.learner = table._replace(epsilon=float(self.epsilon))
        buffer = episode_buffer.create_buffer(task.env.max_episode_steps)
        weight_sums, behavior_probs = np.zeros_like(table.values), np.zeros_like(buffer.rewards)
        memory = OffPolicyMemory(self.sampling == "weighted", weight_sums, behavior_probs, buffer)
        self.set_update_rule(task, update_off_policy, memory)


def _create_memory(visits: str, table: Table, task: Task) -> OnPolicyMemory:
    episode_visits, update_counts = np.zeros((2, *table.values.shape), np.int64)
    buffer = episode_buffer.create_buffer(task.env.max_episode_steps)
    return OnPolicyMemory(visits == "first", episode_visits, update_counts, buffer)
