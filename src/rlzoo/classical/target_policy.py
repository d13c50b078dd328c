"""Loads the policy that a prediction method evaluates."""

from pathlib import Path

import numpy as np

from rlzoo.classical.policies.table import PredictionTable, QTable
from rlzoo.core import Array, Task
from rlzoo.envs.finite.array_files import load_npy
from rlzoo.envs.finite.model import Model, is_distribution
from rlzoo.errors import InputError
from rlzoo.spaces import DiscreteActions

BATCH_SIZE = 1024  # states in one call of a saved policy


def load_target_probs(target: str, task: Task, model: Model | None) -> Array:
    """Return the action probabilities of a policy, shape [num_states, num_actions].

    Args:
        target: "uniform", an .npy file, a run directory or a checkpoint file.
        task: Provides the spaces, and loads a saved policy.
        model: Provides the action mask of each state to a saved policy that requires one.
    """
    observations, actions = task.env.spaces.observations, task.env.spaces.actions
    assert observations.num_states is not None and isinstance(actions, DiscreteActions)
    num_states, path = observations.num_states, Path(target).expanduser()
    if target == "uniform":
        return np.full((num_states, actions.count), 1 / actions.count)
    if target.lower().endswith(".npy"):
        return _load_npy_file(path, num_states, actions)
    if not path.is_dir() and path.suffix != ".safetensors":
        raise InputError(f"algo.target={target} must be uniform, a run directory or an .npy file.")

    assert task.load_policy is not None
    policy = task.load_policy(target)
    if (policy.spaces.observations.parts, policy.spaces.actions) != (observations.parts, actions):
        raise InputError(f"algo.target={target} was trained on other spaces than {task.env.name}.")
    if isinstance(policy, PredictionTable):
        return policy.arrays["target"]
    masks = model.action_mask if model is not None and observations.mask_size else None
    if masks is None and policy.spaces.observations.mask_size and not isinstance(policy, QTable):
        reason = "requires the action mask of each state, which only a model provides"
        raise InputError(f"algo.target={target} {reason}. Evaluate a tabular run or an .npy file.")
    batches = []
    for states in np.split(np.arange(num_states), range(BATCH_SIZE, num_states, BATCH_SIZE)):
        obs = list(map(observations.get_obs_at, states.tolist()))
        batches.append(policy.act_batch(obs, masks=None if masks is None else masks[states]))
    return np.eye(actions.count)[np.concatenate(batches) - actions.start]


def _load_npy_file(path: Path, num_states: int, actions: DiscreteActions) -> Array:
    probs = np.ascontiguousarray(load_npy(path), float)
    if probs.shape == (num_states,):  # one action for each state
        probs = (probs[:, None] == actions.start + np.arange(actions.count)).astype(float)
    if probs.shape != (num_states, actions.count) or not is_distribution(probs):
        expected = f"an action, or {actions.count} probabilities that sum to 1"
        raise InputError(f"{path} must contain, for each of {num_states} states, {expected}.")
    return probs
