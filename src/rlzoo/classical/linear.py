"""SARSA(lambda) and Q-learning on linear features (Sutton and Barto, 2018, chapters 10 and 12)."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import gymnasium as gym
import numpy as np
from msgspec import Meta

from rlzoo.checkpoint.stateful import declare_state
from rlzoo.classical import base
from rlzoo.classical.action_selection import compute_masked_max, sample_epsilon_greedy
from rlzoo.classical.jit import mark_jitable
from rlzoo.classical.loops import EnvLoop, Step
from rlzoo.classical.policies.features import FeatureKind
from rlzoo.classical.policies.linear import LinearQ
from rlzoo.classical.traces import Traces, add_to_trace, apply_traces, create_traces
from rlzoo.core import Array, Fraction, Schedule, Task
from rlzoo.envs.gym_spaces import MAX_FINITE_BOUND
from rlzoo.errors import InputError
from rlzoo.spaces.observations import flatten_action_mask

State = tuple[Array, Array, Array]  # indices of the nonzero features, their values, action mask


@declare_state("q")
class LinearLearner(NamedTuple):
    weights: Array  # [num_features, num_actions]
    q: Array  # [num_actions]: scratch memory for the action values of one state
    gamma: float
    lr: float = 0.0
    epsilon: float = 0.0


@mark_jitable
def compute_dot(weights: Array, state: State, action: int) -> float:
    """Return weights[:, action] @ features(state)."""
    indices, values, _ = state
    total = 0.0
    for k in range(len(indices)):
        total += weights[indices[k], action] * values[k]
    return total


@mark_jitable
def add_features(weights: Array, state: State, action: int, scale: float) -> None:
    """weights[:, action] += scale * features(state)."""
    indices, values, _ = state
    for k in range(len(indices)):
        weights[indices[k], action] += scale * values[k]


@mark_jitable
def fill_q(learner: LinearLearner, state: State) -> None:
    """Write Q(state, .) to `learner.q`."""
    for action in range(len(learner.q)):
        learner.q[action] = compute_dot(learner.weights, state, action)


@mark_jitable
def sample_action(learner: LinearLearner, state: State, uniform: float) -> int:
    fill_q(learner, state)
    return sample_epsilon_greedy(learner.q, state[2], learner.epsilon, uniform)


@mark_jitable
def update_q_learning(learner: LinearLearner, memory: None, step: Step) -> None:
    """w += lr (r + gamma max Q(s', .) - Q(s, a)) x(s, a)"""
    fill_q(learner, step.next_state)
    target = step.reward + step.discount * compute_masked_max(learner.q, step.next_state[2])
    td_error = target - compute_dot(learner.weights, step.state, step.action)
    add_features(learner.weights, step.state, step.action, learner.lr * td_error)


@declare_state(traces="traces", previous_q="previous_q")
class TrueOnlineMemory(NamedTuple):
    trace_decay: float  # lambda
    traces: Traces  # Dutch traces
    previous_q: Array  # [1]: Q(s, a) of this step, before the update of the previous step


@mark_jitable
def update_true_online_sarsa(learner: LinearLearner, memory: TrueOnlineMemory, step: Step) -> None:
    """True online SARSA(lambda) (van Seijen and Sutton, 2014); semi-gradient SARSA at lambda 0."""
    weights, lr, traces = learner.weights, learner.lr, memory.traces
    q = compute_dot(weights, step.state, step.action)
    next_q = compute_dot(weights, step.next_state, step.next_action)
    td_error, q_change = step.reward + step.discount * next_q - q, q - memory.previous_q[0]
    indices, values, _ = step.state
    trace_scale = 1 - lr * compute_dot(traces.values, step.state, step.action)
    for k in range(len(indices)):
        add_to_trace(traces, (indices[k], step.action), trace_scale * values[k])
    decay = 0.0 if step.done else learner.gamma * memory.trace_decay
    apply_traces(traces, weights, lr * (td_error + q_change), decay)
    add_features(weights, step.state, step.action, -lr * q_change)
    memory.previous_q[0] = 0.0 if step.done else next_q


@dataclass
class LinearQLearning(base.ClassicalAlgorithm):
    """Semi-gradient Q-learning."""

    features: FeatureKind
    resolution: Annotated[int, Meta(ge=1, le=10_000)]
    tilings: Annotated[int, Meta(ge=1, le=1024)]
    bounds: list[list[float]] | None
    gamma: Fraction
    lr: base.StepSize
    lr_schedule: Schedule
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    state_keys = base.ONLINE_STATE_KEYS
    accepts = staticmethod(base.has_vector_states)

    def setup(self, task: Task) -> None:
        _setup_linear_learner(self, task)
        self.set_update_rule(task, update_q_learning)


@dataclass
class LinearSarsa(base.ClassicalAlgorithm):
    """True online SARSA(lambda)."""

    trace_decay: Fraction
    features: FeatureKind
    resolution: Annotated[int, Meta(ge=1, le=10_000)]
    tilings: Annotated[int, Meta(ge=1, le=1024)]
    bounds: list[list[float]] | None
    gamma: Fraction
    lr: base.StepSize
    lr_schedule: Schedule
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    state_keys = base.ONLINE_STATE_KEYS
    accepts = staticmethod(base.has_vector_states)

    def setup(self, task: Task) -> None:
        _setup_linear_learner(self, task)
        traces = create_traces(self.learner.weights.shape)
        memory = TrueOnlineMemory(float(self.trace_decay), traces, np.zeros(1))
        self.set_update_rule(task, update_true_online_sarsa, memory)


def _setup_linear_learner(algo: LinearQLearning | LinearSarsa, task: Task) -> None:
    """Set up everything in `algo` but the update rule."""
    algo.env, algo.runtime, algo.rng = base.create_components(task)
    ranges, initial = _compute_input_ranges(algo.env, algo.bounds), task.initial_policy
    policy = LinearQ(task.env.spaces, ranges, algo.features, algo.resolution, algo.tilings)
    if isinstance(initial, LinearQ) and initial.spec.options != policy.spec.options:
        raise InputError(f"init_from has other features. Set {initial.spec.options} in algo.")
    policy.load_initial_arrays(task, "weights", "centre", "radius")
    weights, num_actions = policy.arrays["weights"], task.env.spaces.actions.num_choices
    full_mask = np.ones(num_actions, bool)

    def encode_observation(obs: Any, mask: Any) -> State:
        mask = full_mask if mask is None else flatten_action_mask(mask, num_actions)
        return *policy.compute_features(obs), mask

    algo.policy, algo.loop = policy, EnvLoop(algo.env, task, encode_observation, sample_action)
    algo.learner = LinearLearner(weights, np.zeros(num_actions), float(algo.gamma))


def _compute_input_ranges(env: Any, bounds: list[list[float]] | None) -> dict[str, Array]:
    """Return the arrays with which `LinearQ` scales its inputs, from `bounds` or from the space."""
    space: Any = gym.spaces.flatten_space(env.observation_space)
    low, high = space.low.astype(float), space.high.astype(float)
    if bounds is not None:
        if len(bounds) != len(low) or any(len(x) != 2 or x[0] >= x[1] for x in bounds):
            raise InputError(f"algo.bounds must list [low,high] for each of {len(low)} inputs.")
        low, high = np.array(bounds, float).T
    is_bounded = (low > -MAX_FINITE_BOUND) & (low < high) & (high < MAX_FINITE_BOUND)
    low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
    return {"centre": (low + high) / 2, "radius": (high - low) / 2, "bounded": is_bounded}
