"""n-step TD and n-step SARSA, which share one rule (Sutton and Barto, 2018, chapter 7)."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from rlzoo.classical import episode_buffer
from rlzoo.classical.base import ClassicalAlgorithm, StepSize
from rlzoo.classical.jit import mark_jitable
from rlzoo.classical.loops import Step
from rlzoo.classical.table import Table, apply_td_update
from rlzoo.classical.tabular import TABULAR_STATE_KEYS, setup_table
from rlzoo.core import Fraction, Schedule, Task

NumSteps = Annotated[int, Meta(ge=1, le=episode_buffer.MAX_CAPACITY)]


@mark_jitable
def update_n_step(table: Table, buffer: episode_buffer.EpisodeBuffer, step: Step) -> None:
    """Move the value of n steps ago toward its n-step return, where n is the buffer's capacity.

    At the end of an episode, the remaining steps are updated with their shorter returns.
    """
    n, length = len(buffer.rewards), episode_buffer.append_step(buffer, table, step)
    for start in range(max(length - n, 0), length if step.done else length - n + 1):
        target = episode_buffer.get_bootstrap_value(table, step)
        for t in range(length - 1, start - 1, -1):
            target = buffer.rewards[t % n] + table.gamma * target
        apply_td_update(table, episode_buffer.get_stored_index(buffer, start % n), target)
    if step.done:
        buffer.length[0] = 0


@dataclass
class NStepSarsa(ClassicalAlgorithm):
    """Learns Q of its own epsilon-greedy policy."""

    n_step: NumSteps
    gamma: Fraction
    lr: StepSize
    lr_schedule: Schedule
    initial_value: float
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        setup_table(self, task)
        self.set_update_rule(task, update_n_step, episode_buffer.create_buffer(self.n_step))


@dataclass
class NStepTD(ClassicalAlgorithm):
    """Learns V of the policy `target`."""

    n_step: NumSteps
    gamma: Fraction
    lr: StepSize
    lr_schedule: Schedule
    initial_value: float
    target: str

    state_keys = TABULAR_STATE_KEYS

    def setup(self, task: Task) -> None:
        setup_table(self, task, self.target, learn_v=True)
        self.set_update_rule(task, update_n_step, episode_buffer.create_buffer(self.n_step))
