"""Tabular policies, whose arrays have one row per state."""

from typing import Any

import numpy as np

from rlzoo.classical.policies.policy import ValuePolicy, mask_action_values
from rlzoo.core import Array
from rlzoo.spaces.observations import compute_state_index


class TablePolicy(ValuePolicy):
    """Reads action values from `arrays[values_key]`, shape [num_states, num_actions].

    `arrays["allowed"]` has each state's action mask, which applies if the caller passes none,
    because the value of an invalid action was never learned.
    """

    values_key = "q"

    def compute_action_values(self, states: Any, masks: Array | None) -> Array:
        masks = self.arrays["allowed"].take(states, axis=0) if masks is None else masks
        return mask_action_values(self.arrays[self.values_key].take(states, axis=0), masks)

    def _encode_obs(self, obs: Any) -> int:
        return self.spaces.observations.get_state_index(obs)

    def _encode_rows(self, rows: Array) -> list[int]:
        levels = self.spaces.observations.levels
        return [compute_state_index(levels, *row) for row in rows.tolist()]


class QTable(TablePolicy):
    """Arrays: `q` and `allowed`. A planner adds `plan`, [num_states], its choice among ties."""

    def _select_actions(self, states: Any, values: Array, deterministic: bool) -> Array:
        actions = super()._select_actions(states, values, deterministic)
        if "plan" not in self.arrays:
            return actions
        plan = self.arrays["plan"][states]
        return np.where(np.isfinite(values[np.arange(len(plan)), plan]), plan, actions)


class PredictionTable(TablePolicy):
    """A fixed policy with its learned values.

    Arrays: `target`, the action probabilities; `allowed`; and `v`, or `q` if the method learns
    action values. It always samples, because the values belong to the stochastic policy. With
    `deterministic=True` it draws from `np.random`, which evaluation seeds.
    """

    values_key = "target"

    def value(self, obs: Any, *, mask: Any = None) -> float:
        """Return V(obs) under the target policy."""
        (state,), probs = self._evaluate_observations([obs], None if mask is None else [mask])
        if "v" in self.arrays:
            return float(self.arrays["v"][state])
        probs = normalize_probabilities(probs, np.isfinite(probs))
        return float(probs[0] @ self.arrays["q"][state])

    def _select_actions(self, states: Any, values: Array, deterministic: bool) -> Array:
        cdf = normalize_probabilities(values, np.isfinite(values)).cumsum(1)
        uniform = (np.random if deterministic else self.rng).random((len(values), 1))
        return (cdf > uniform * cdf[:, -1:]).argmax(1)


def normalize_probabilities(probs: Array, masks: Array) -> Array:
    """Renormalize `probs` over the actions that `masks` allows. Both are [B, num_actions].

    A row with no probability on any valid action becomes uniform over the valid actions.
    """
    masked = np.where(masks, probs, 0.0)
    masked = np.where(masked.any(1, keepdims=True), masked, masks)
    return masked / masked.sum(1, keepdims=True)
