"""Gymnasium envs that only sample a transition model."""

import functools
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from rlzoo.core import Array
from rlzoo.envs.finite.array_files import load_npz
from rlzoo.envs.finite.model import Model, build_model, build_table, get_start_cdf, sample_outcome
from rlzoo.errors import InputError, build_unknown_name_error

ARRAY_NAMES = ("transitions", "rewards", "terminal", "initial")


class ModelEnv(gym.Env[int, int]):
    """An env whose observation is the index of its state in `model`."""

    def __init__(self, model: Model) -> None:
        self.model, self.state = model, 0
        self.initial_state_distrib = model.start_probs  # the name in Gymnasium's toy text envs
        num_states, self._num_actions = model.action_mask.shape
        self.observation_space: Any = gym.spaces.Discrete(num_states)
        self.action_space: Any = gym.spaces.Discrete(self._num_actions)
        self._start_states, self._start_cdf = get_start_cdf(model)

    @functools.cached_property
    def P(self) -> dict[int, Any]:
        """The model in the format of Gymnasium's toy text envs."""
        return build_table(self.model)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        index = self._start_cdf.searchsorted(self.np_random.random(), "right")
        self.state = self._start_states.item(index)
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self._num_actions:
            raise ValueError(f"the action {action} is not in {self.action_space}")
        model, pair = self.model, self.state * self._num_actions + action
        outcome = sample_outcome(model, pair, self.np_random.random())
        self.state = model.next_state.item(outcome)
        return self.state, model.reward.item(outcome), model.terminated.item(outcome), False, {}


class FiniteMDP(ModelEnv):
    """An MDP defined by arrays.

    Args:
        transitions: Probabilities, shape [states, actions, states].
        rewards: Shape [states, actions, states] or [states, actions].
        terminal: The indices of the terminal states, or a flag for each state.
        initial: The start state, or the probability of each state. The default is state 0.
        path: An .npz file with arrays of these names. The other arguments override them.
    """

    def __init__(
        self,
        transitions: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        initial: ArrayLike | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        arguments = zip(ARRAY_NAMES, (transitions, rewards, terminal, initial), strict=True)
        arrays = {} if path is None else _load_arrays(Path(path).expanduser())
        arrays |= {name: array for name, array in arguments if array is not None}
        if not {"transitions", "rewards"} <= arrays.keys():
            remedy = "Save them in an .npz file, and set env.kwargs.path."
            raise InputError(f"A finite MDP requires `transitions` and `rewards`. {remedy}")
        try:
            super().__init__(_convert_dense_arrays({k: np.asarray(x) for k, x in arrays.items()}))
        except ValueError as error:
            raise InputError(f"The finite MDP is malformed: {error}. Fix its arrays.") from error
        except MemoryError as error:
            problem = "The finite MDP does not fit in memory"
            raise InputError(f"{problem}. Use fewer states or nonzero transitions.") from error


def _load_arrays(path: Path) -> dict[str, Any]:
    arrays = load_npz(path)
    for name in arrays.keys() - ARRAY_NAMES:
        raise build_unknown_name_error(f"array in {path}:", name, ARRAY_NAMES)
    return arrays


def _convert_dense_arrays(arrays: dict[str, Array]) -> Model:
    transitions, rewards = arrays["transitions"].astype(float), arrays["rewards"].astype(float)
    shape = transitions.shape
    if len(shape) != 3 or shape[0] != shape[2] or not transitions.size:
        raise ValueError(f"transitions has shape {shape}, not [states, actions, states]")
    if rewards.shape not in (shape, shape[:2]):
        raise ValueError(f"rewards has shape {rewards.shape}, not {shape[:2]} or {shape}")
    states, initial = np.arange(shape[0]), arrays.get("initial", np.array(0))
    is_terminal = _build_terminal_mask(arrays.get("terminal", np.array([])), states)
    start_probs = (states == initial if initial.ndim == 0 else initial).astype(float)
    if start_probs.shape == states.shape and start_probs[is_terminal].any():
        raise ValueError("episodes start in a terminal state; `initial` sets the start states")

    # No step starts in a terminal state, so its rows become self-loops with zero reward.
    transitions[is_terminal] = (states[is_terminal, None] == states)[:, None]
    for state, action in np.argwhere(~transitions.any(2)):
        raise ValueError(f"action {action} in state {state} has probabilities that sum to 0, not 1")
    state, _, next_state = indices = transitions.nonzero()
    reward = np.where(is_terminal[state], 0.0, rewards[indices[: rewards.ndim]])
    outcomes = transitions[indices], next_state, reward, is_terminal[next_state]
    return build_model(np.count_nonzero(transitions, axis=2), outcomes, start_probs)


def _build_terminal_mask(terminal: Array, states: Array) -> Array:
    # Read as indices, a full-length array of 0s and 1s would have duplicates or leave no start.
    if terminal.shape == states.shape and np.isin(terminal, [0, 1]).all():
        return terminal.astype(bool)
    if terminal.dtype == bool or not np.isin(terminal, states).all():
        raise ValueError(f"terminal must list states below {len(states)}, or flag each one")
    return np.isin(states, terminal)
