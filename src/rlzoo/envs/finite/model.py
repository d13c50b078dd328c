"""The transition model of a finite env, as sparse arrays."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rlzoo.core import Array
from rlzoo.errors import InputError
from rlzoo.spaces import DiscreteActions

SUM_TOLERANCE = 1e-6  # for probabilities that must sum to 1


class Model(NamedTuple):
    """The outcomes of each state-action pair, in compressed sparse row layout.

    `pair = state * num_actions + action` has the outcomes `offsets[pair]:offsets[pair + 1]`.
    """

    offsets: Array  # [num_states * num_actions + 1]
    probability: Array  # [num_outcomes], like the next three
    next_state: Array
    reward: Array
    terminated: Array
    action_mask: Array  # [num_states, num_actions]
    start_probs: Array  # [num_states]


def sample_outcome(model: Model, pair: int, uniform: float) -> int:
    """Return the index of an outcome of a state-action `pair`, for `uniform` in [0, 1)."""
    outcome, last_outcome = model.offsets[pair], model.offsets[pair + 1] - 1
    while outcome < last_outcome and uniform >= model.probability[outcome]:
        uniform -= model.probability[outcome]
        outcome += 1
    return outcome


def get_start_cdf(model: Model) -> tuple[Array, Array]:
    """Return the start states, and their cumulative probabilities without the final 1."""
    start_states = model.start_probs.nonzero()[0]
    return start_states, model.start_probs[start_states].cumsum()[:-1]


def require_finite_numbers(**kwargs: Any) -> None:
    """Raise InputError unless each of these env kwargs is a finite real number."""
    for name, value in kwargs.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(f"env.kwargs.{name} is {value!r}, but must be a number.")


def build_model(counts: Array, outcomes: Iterable[Array], start_probs: Array) -> Model:
    """Validate the arrays and return a model. Raise ValueError that names the first invalid entry.

    Args:
        counts: The number of outcomes of each pair, [num_states, num_actions]. 0 masks the action.
        outcomes: The arrays probability, next_state, reward and terminated, in the order of pairs.
        start_probs: The start distribution, [num_states].
    """
    num_states, num_actions = counts.shape
    probs, states, reward, flags = map(np.ravel, outcomes)
    pairs = np.repeat(np.arange(counts.size), counts.ravel())
    has_no_actions = counts.sum(1) == 0
    is_valid_state = (states >= 0) & (states < num_states) & (states == np.floor(states))
    next_state, terminated = np.where(is_valid_state, states, 0).astype(np.int64), flags != 0
    sums = np.bincount(pairs, probs, counts.size)[pairs]
    for is_invalid, values, message in [
        (~(probs >= 0), probs, "has the probability {:g}"),
        (~(abs(sums - 1) <= SUM_TOLERANCE), sums, "has probabilities that sum to {:g}, not 1"),
        (flags != terminated, flags, "has terminated={:g}, which is not a bool"),
        (~is_valid_state, states, "leads to the unknown state {:g}"),
        (~np.isfinite(reward), reward, "has the reward {:g}"),
        (has_no_actions[next_state] & ~terminated, states, "leads to state {:g} with no actions"),
    ]:
        for index in is_invalid.nonzero()[0]:
            state, action = divmod(pairs[index], num_actions)
            raise ValueError(f"action {action} in state {state} {message.format(values[index])}")
    if start_probs.shape != (num_states,) or not is_distribution(start_probs):
        raise ValueError(f"the start distribution is not {num_states} probabilities that sum to 1")
    if (invalid_starts := start_probs * has_no_actions).any():
        raise ValueError(f"episodes start in state {invalid_starts.argmax()}, which has no actions")
    offsets, mask = np.concatenate([[0], counts.cumsum()]), (counts > 0) | has_no_actions[:, None]
    probs, start_probs = probs / sums, start_probs / start_probs.sum()
    return Model(offsets, probs, next_state, reward.astype(float), terminated, mask, start_probs)


def is_distribution(probs: Array) -> bool:
    """Return whether `probs` is non-negative and sums to 1 along its last axis."""
    return bool((probs >= 0).all() and (abs(probs.sum(-1) - 1) <= SUM_TOLERANCE).all())


def parse_table(table: Any, states: range, space: DiscreteActions, start_probs: Array) -> Model:
    """Return the model for Gymnasium's `P`, whose levels may be dicts or sequences."""
    actions = range(space.start, space.start + space.count)
    try:
        table = _convert_to_mapping(table, states, "state")
        rows = [_convert_to_mapping(table.get(state, {}), actions, "action") for state in states]
        outcome_lists = [row.get(action, ()) for row in rows for action in actions]
        outcomes = list(itertools.chain.from_iterable(outcome_lists))
        if set(map(len, outcomes)) != {4}:
            raise TypeError
        flat = np.fromiter(itertools.chain.from_iterable(outcomes), float, 4 * len(outcomes))
    except TypeError:
        message = "P[state][action] must list (probability, next state, reward, terminated) tuples"
        raise ValueError(message) from None
    probs, next_state, reward, terminated = flat.reshape(-1, 4).T
    counts = np.fromiter(map(len, outcome_lists), np.int64).reshape(len(states), -1)
    return build_model(counts, (probs, next_state - states.start, reward, terminated), start_probs)


def build_table(model: Model) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
    """Return `P[state][action]`: a list of (probability, next_state, reward, terminated)."""
    fields = model.probability, model.next_state, model.reward, model.terminated
    outcomes = list(zip(*(field.tolist() for field in fields), strict=True))
    outcome_lists = (outcomes[i:j] for i, j in itertools.pairwise(model.offsets.tolist()))
    states, actions = map(range, model.action_mask.shape)
    return {state: {action: next(outcome_lists) for action in actions} for state in states}


def _convert_to_mapping(entries: Any, keys: range, key_name: str) -> Mapping[int, Any]:
    entries = entries if isinstance(entries, Mapping) else dict(enumerate(entries, keys.start))
    if unknown_keys := entries.keys() - keys:
        raise ValueError(f"it lists the unknown {key_name} {unknown_keys.pop()!r}")
    return entries
