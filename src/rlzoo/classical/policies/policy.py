"""The base class of the NumPy policies: raw observations in, actions for `env.step` out."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlzoo.core import Array, PolicySpec, Task, get_initial_parameters
from rlzoo.errors import InputError
from rlzoo.spaces import DiscreteActions, Spaces
from rlzoo.spaces.observations import flatten_action_mask

Arrays = Mapping[str, Array]


class ValuePolicy:
    """A `Policy` that is greedy in its action values, or epsilon-greedy if not `deterministic`.

    It does not copy `arrays`, so it reflects the learner's in-place updates. Subclasses compute
    values from a sequence of `states`: flat float64 observations, or else indices into a table.
    """

    transient: tuple[str, ...] = ("rng",)

    def __init__(self, spaces: Spaces, arrays: Arrays, **options: Any) -> None:
        assert isinstance(spaces.actions, DiscreteActions)
        self.spaces, self.action_space = spaces, spaces.actions
        self.arrays = {"epsilon": np.zeros(()), **arrays}
        self.spec = PolicySpec(type(self), spaces, options)
        self.rng = np.random.default_rng()

    def compute_action_values(self, states: Any, masks: Array | None) -> Array:
        """Return the values of B `states`, shape [B, num_actions], -inf where `masks` is false."""
        raise NotImplementedError

    def act(self, obs: Any, deterministic: bool = True, *, mask: Any = None) -> int:
        """Return the action for one observation. `mask` flags the valid actions."""
        return self.act_batch([obs], deterministic, masks=None if mask is None else [mask]).item()

    def act_batch(
        self, observations: Iterable[Any], deterministic: bool = True, *, masks: Any = None
    ) -> Array:
        """Return the actions for B observations, shape [B]."""
        states, values = self._evaluate_observations(observations, masks)
        return self._select_actions(states, values, deterministic) + self.action_space.start

    def act_packed(self, obs: Array) -> Array:
        """Return the deterministic actions for `BatchEnv.step`, given `BatchEnv.observe()`."""
        rows, masks = obs.reshape(len(obs), -1), None
        if mask_size := self.spaces.observations.mask_size:
            rows, masks = rows[:, :-mask_size], rows[:, -mask_size:]
        try:
            states = self._encode_rows(rows)
        except ValueError as error:
            raise InputError(f"Cannot act: {error}. Fix the env or its space.") from error
        values = self.compute_action_values(states, masks)
        return self._select_actions(states, values, deterministic=True) + self.action_space.start

    def value(self, obs: Any, *, mask: Any = None) -> float:
        """Return the highest value of a valid action."""
        return float(self._evaluate_observations([obs], None if mask is None else [mask])[1].max())

    def state_dict(self) -> dict[str, Array]:
        """Return copies of `arrays`."""
        return {name: array.copy() for name, array in self.arrays.items()}

    def load_initial_arrays(self, task: Task, *names: str) -> None:
        """Copy the arrays `names` from `task.initial_policy`, if there is one."""
        for name, array in get_initial_parameters(task, {x: self.arrays[x] for x in names}).items():
            self.arrays[name][...] = array

    def _encode_obs(self, obs: Any) -> Any:
        return self.spaces.observations.flatten_obs(obs)

    def _encode_rows(self, rows: Array) -> Any:
        return rows

    def _select_actions(self, states: Any, values: Array, deterministic: bool) -> Array:
        """Return zero-based action indices, shape [B], given `values` of shape [B, num_actions]."""
        if deterministic:
            return values.argmax(1)
        explore = self.rng.random((len(values), 1)) < self.arrays["epsilon"]
        random_scores = self.rng.random(values.shape) + np.isfinite(values)  # valid actions win
        return np.where(explore, random_scores, values).argmax(1)

    def _evaluate_observations(self, observations: Iterable[Any], masks: Any) -> tuple[Any, Array]:
        """Return the states and the masked action values of raw observations."""
        try:
            space, observations = self.spaces.observations, list(observations)
            states = list(map(self._encode_obs, observations))
            if space.mask_parts:
                masks = [None] * len(states) if masks is None else masks
                masks = [space.merge_masks(*x) for x in zip(observations, masks, strict=True)]
            if masks is not None:
                masks = np.array([flatten_action_mask(x, self.action_space.count) for x in masks])
            return states, self.compute_action_values(states, masks)
        except ValueError as error:
            hint = "`act` and `value` take one observation, `act_batch` a sequence of them."
            raise InputError(f"Cannot act: {error}. {hint}") from error


def mask_action_values(values: Array, masks: Array | None) -> Array:
    """Return `values` with -inf where `masks` is false. Both have shape [B, num_actions]."""
    return values if masks is None else np.where(masks, values, -np.inf)
