"""One-step temporal-difference control (Sutton and Barto, 2018, chapter 6)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlzoo.classical.action_selection import compute_masked_max, sample_epsilon_greedy
from rlzoo.classical.base import ClassicalAlgorithm, StepSize
from rlzoo.classical.jit import mark_jitable
from rlzoo.classical.loops import Step, UpdateRule
from rlzoo.classical.table import Table, apply_td_update, compute_expected_q
from rlzoo.classical.tabular import TABULAR_STATE_KEYS, setup_table
from rlzoo.core import Array, Fraction, Schedule, Task


@mark_jitable
def update_sarsa(table: Table, memory: None, step: Step) -> None:
    """Move Q(s, a) toward r + gamma Q(s', a'), where a' is the next action taken."""
    next_q = table.values[step.next_state, step.next_action]
    apply_td_update(table, (step.state, step.action), step.reward + step.discount * next_q)


@mark_jitable
def update_expected_sarsa(table: Table, memory: None, step: Step) -> None:
    """Move Q(s, a) toward r + gamma E[Q(s', .)] under the epsilon-greedy policy."""
    next_q = compute_expected_q(table, step.next_state, table.epsilon)
    apply_td_update(table, (step.state, step.action), step.reward + step.discount * next_q)


@mark_jitable
def update_q_learning(table: Table, memory: None, step: Step) -> None:
    """Move Q(s, a) toward r + gamma max Q(s', .) (Watkins, 1989)."""
    next_q = compute_masked_max(table.values[step.next_state], table.action_mask[step.next_state])
    apply_td_update(table, (step.state, step.action), step.reward + step.discount * next_q)


@mark_jitable
def update_double_q_learning(table: Table, q_pair: Array, step: Step) -> None:
    """Select the next action with one table and evaluate it with the other (van Hasselt, 2010).

    `q_pair` has the shape [2, num_states, num_actions], and `table.values` holds its mean.
    """
    selected, index = int(2 * step.uniform), (step.state, step.action)
    q, other_q = q_pair[selected], q_pair[1 - selected]
    mask, tie_uniform = table.action_mask[step.next_state], 2 * step.uniform - selected
    greedy_action = sample_epsilon_greedy(q[step.next_state], mask, 0.0, tie_uniform)
    target = step.reward + step.discount * other_q[step.next_state, greedy_action]
    q[index] += table.lr * (target - q[index])
    table.values[index] = (q[index] + other_q[index]) / 2


UPDATE_RULES: dict[str, UpdateRule] = {
    rule.__name__.removeprefix("update_"): rule
    for rule in (update_sarsa, update_expected_sarsa, update_q_learning, update_double_q_learning)
}


@dataclass
class OneStepControl(ClassicalAlgorithm):
    """Learns Q with a one-step `rule`, while acting epsilon-greedily."""

    rule: Literal["sarsa", "expected_sarsa", "q_learning", "double_q_learning"]
    gamma: Fraction
    lr: StepSize
    lr_schedule: Schedule
    initial_value: float
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        table = setup_table(self, task)
        q_pair = np.stack([table.values] * 2) if self.rule == "double_q_learning" else None
        self.set_update_rule(task, UPDATE_RULES[self.rule], q_pair)
