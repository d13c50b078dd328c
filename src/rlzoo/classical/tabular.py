"""Builds the table, policy, stepping loop and evaluator of a tabular method."""

from typing import Any

import numpy as np

from rlzoo.classical.base import ONLINE_STATE_KEYS, create_components
from rlzoo.classical.bellman import Bellman
from rlzoo.classical.exact_evaluation import ExactEvaluator
from rlzoo.classical.loops import EnvLoop, ModelLoop
from rlzoo.classical.policies.table import PredictionTable, QTable
from rlzoo.classical.table import Table, sample_action
from rlzoo.classical.target_policy import load_target_probs
from rlzoo.core import Task
from rlzoo.envs.finite.inspection import find_unmodeled_dynamics, is_model_complete, read_model
from rlzoo.envs.finite.model import Model
from rlzoo.errors import InputError, log
from rlzoo.spaces.observations import flatten_action_mask

MAX_TABLE_SIZE = 20_000_000
TABULAR_STATE_KEYS = ONLINE_STATE_KEYS | {"pending_values": "pending_values"}


def setup_table(algo: Any, task: Task, target: str | None = None, learn_v: bool = False) -> Table:
    """Set up everything in `algo` but the update rule, and return its `learner`.

    Args:
        algo: A ClassicalAlgorithm with `gamma` and `initial_value`. If it has `offline=True`,
            updates go to its `pending_values` until the rule flushes them.
        task: The task passed to `setup`.
        target: The policy to evaluate (see `load_target_probs`), or None to learn a greedy one.
        learn_v: Whether to learn state values instead of action values.
    """
    algo.env, algo.runtime, algo.rng = create_components(task)
    env, spaces, gamma = algo.env, task.env.spaces, float(algo.gamma)
    shape = spaces.observations.num_states or 0, spaces.actions.num_choices
    num_states, num_actions = shape
    if num_states * num_actions > MAX_TABLE_SIZE:
        size = f"{num_states * num_actions:.3g} entries, and the limit is {MAX_TABLE_SIZE:,}"
        raise InputError(f"A table for {task.env.name} would have {size}. Use algo=dqn.")
    model = _find_model(env, task)
    action_mask = np.ones(shape, bool) if model is None else model.action_mask.copy()
    values = np.full((num_states, 1) if learn_v else shape, float(algo.initial_value))
    learned_arrays = {"v": values[:, 0]} if learn_v else {"q": values}
    arrays, target_probs = {**learned_arrays, "allowed": action_mask}, np.zeros((0, num_actions))
    if target is not None:
        arrays["target"] = target_probs = load_target_probs(target, task, model)
    algo.policy = (QTable if target is None else PredictionTable)(spaces, arrays)
    algo.policy.load_initial_arrays(task, *learned_arrays)
    algo.pending_values = values.copy() if getattr(algo, "offline", False) else None
    new_values = values if algo.pending_values is None else algo.pending_values
    algo.learner = Table(values, new_values, action_mask, target_probs, gamma)

    def encode_observation(obs: Any, mask: Any) -> int:
        state = spaces.observations.get_state_index(obs)
        if mask is not None:
            action_mask[state] = flatten_action_mask(mask, num_actions)
        return state

    if model is not None and task.env.native and is_model_complete(env):
        algo.loop = ModelLoop(model, task.env.max_episode_steps, sample_action)
    else:
        algo.loop = EnvLoop(env, task, encode_observation, sample_action)
    algo.evaluator = ExactEvaluator(env, model and Bellman(model, gamma))
    return algo.learner


def _find_model(env: Any, task: Task) -> Model | None:
    """Return the model of `env`, unless it is missing, malformed or known to be incomplete."""
    # The class is checked first, so that a lazy `P` is not built.
    has_model = hasattr(type(env.unwrapped), "P") or hasattr(env.unwrapped, "P")
    if not has_model or find_unmodeled_dynamics(env) or task.env.clip_reward:
        return None
    try:
        return read_model(env, task.env)
    except InputError as error:
        log.warning("No exact values will be logged. %s", error)
        return None
