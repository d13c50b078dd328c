"""TD(lambda) and SARSA(lambda), which share their rules (Sutton and Barto, 2018, chapter 12)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rlzoo.checkpoint.stateful import declare_state
from rlzoo.classical import episode_buffer
from rlzoo.classical.base import ClassicalAlgorithm, StepSize
from rlzoo.classical.jit import mark_jitable
from rlzoo.classical.loops import Step
from rlzoo.classical.table import Table, apply_td_update, get_index
from rlzoo.classical.tabular import TABULAR_STATE_KEYS, setup_table
from rlzoo.classical.traces import Traces, add_to_trace, apply_traces, create_traces
from rlzoo.core import Fraction, Schedule, Task


@declare_state(traces="traces", history="buffer")
class LambdaMemory(NamedTuple):
    trace_decay: float  # lambda
    is_replacing: bool
    traces: Traces
    buffer: episode_buffer.EpisodeBuffer


@mark_jitable
def update_forward_view(table: Table, memory: LambdaMemory, step: Step) -> None:
    """At the end of an episode, move each value toward its lambda-return.

    G[t] = r[t] + gamma ((1 - lambda) V(s[t + 1]) + lambda G[t + 1])
    """
    buffer, trace_decay = memory.buffer, memory.trace_decay
    length = episode_buffer.record_step(buffer, table, step)
    returns, next_value = buffer.rewards, episode_buffer.get_bootstrap_value(table, step)
    for t in range(length - 1, -1, -1):
        returns[t] += table.gamma * next_value
        value = table.values[episode_buffer.get_stored_index(buffer, t)]
        next_value = (1 - trace_decay) * value + trace_decay * returns[t]
    for t in range(length):
        apply_td_update(table, episode_buffer.get_stored_index(buffer, t), returns[t])
    episode_buffer.flush_updates(buffer, table, length)


@mark_jitable
def update_backward_view(table: Table, memory: LambdaMemory, step: Step) -> None:
    """Add the TD error of `step` to each value in proportion to its eligibility trace."""
    index, traces, buffer = get_index(table, step.state, step.action), memory.traces, memory.buffer
    target = step.reward + table.gamma * episode_buffer.get_bootstrap_value(table, step)
    add_to_trace(traces, index, 1 - traces.values[index] if memory.is_replacing else 1.0)
    decay = 0.0 if step.done else table.gamma * memory.trace_decay
    apply_traces(traces, table.new_values, table.lr * (target - table.values[index]), decay)
    episode_buffer.flush_updates(buffer, table, episode_buffer.record_step(buffer, table, step))


@dataclass
class SarsaLambda(ClassicalAlgorithm):
    """Learns Q of its own epsilon-greedy policy."""

    trace_decay: Fraction
    traces: Literal["accumulating", "replacing"]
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
        self.set_update_rule(task, update_backward_view, _create_memory(self, table, task))


@dataclass
class TDLambda(ClassicalAlgorithm):
    """Learns V of the policy `target`."""

    view: Literal["forward", "backward"]
    trace_decay: Fraction
    traces: Literal["accumulating", "replacing"]
    offline: bool
    gamma: Fraction
    lr: StepSize
    lr_schedule: Schedule
    initial_value: float
    target: str

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        table = setup_table(self, task, self.target, learn_v=True)
        rule = update_forward_view if self.view == "forward" else update_backward_view
        self.set_update_rule(task, rule, _create_memory(self, table, task))


def _create_memory(algo: SarsaLambda | TDLambda, table: Table, task: Task) -> LambdaMemory:
    traces = create_traces(table.values.shape)
    buffer = episode_buffer.create_buffer(task.env.max_episode_steps)
    return LambdaMemory(float(algo.trace_decay), algo.traces == "replacing", traces, buffer)
