"""Steps an env with valid actions before training, for the env checks."""

from typing import Any

import numpy as np

from rlzoo.core import Array
from rlzoo.envs.masks import get_valid_actions
from rlzoo.envs.wrappers import Env
from rlzoo.spaces import BoxActions, DiscreteActions, Spaces
from rlzoo.spaces.observations import MASK_KEY, flatten_action_mask


class EnvProbe:
    """Repeats the same seeds and random actions in each trial that has the same `seed`.

    Args:
        spaces: with a `mask_size` above 0 if the env's masks apply.
    """

    def __init__(self, env: Env, spaces: Spaces) -> None:
        self.env, self.spaces, self.has_seen_mask = env, spaces, False
        self.start_trial(seed=0)

    def start_trial(self, seed: int) -> None:
        """Abandon the current episode. Later episodes have the seeds `seed`, `seed + 1`, ..."""
        self._seed, self._rng = seed, np.random.default_rng(seed)
        self._length, self._is_done = 0, True

    def reset_if_done(self, max_length: int) -> None:
        """Start an episode if the last one has ended or has reached `max_length` steps."""
        if self._is_done or self._length >= max_length:
            self._obs, self._info = self.env.reset(seed=self._seed)
            self._seed, self._length, self._is_done = self._seed + 1, 0, False

    def take_first_step(self) -> None:
        """Repeat the reset and the step of `check_env`."""
        self.start_trial(seed=0)
        self.reset_if_done(max_length=1)
        self.take_step()

    def take_step(self) -> tuple[Array, float, bool, bool]:
        """Return the packed observation, the reward, terminated and truncated."""
        self.has_seen_mask |= MASK_KEY in self._info
        action = sample_valid_action(self.env, self.spaces, self._obs, self._info, self._rng)
        self._obs, reward, terminated, truncated, self._info = self.env.step(action)
        self._length, self._is_done = self._length + 1, terminated or truncated
        return self.spaces.observations.pack(self._obs), float(reward), terminated, truncated


def sample_valid_action(
    env: Env, spaces: Spaces, obs: Any, info: dict[str, Any], rng: np.random.Generator
) -> Any:
    """Return an action that the env's mask and its transition table `P` allow for `obs`.

    Raise ValueError if the mask is invalid.
    """
    space, observations = spaces.actions, spaces.observations
    if isinstance(space, BoxActions):
        return space.unpack(_sample_box(space, rng).reshape(1, *space.shape))[0]
    flags = np.ones(space.num_choices, bool)
    if observations.mask_size:
        flags = flatten_action_mask(get_valid_actions(env, observations, obs, info), len(flags))
    scores = rng.random(len(flags)) + 2 * flags
    if isinstance(space, DiscreteActions):
        table = vars(env.unwrapped).get("P")
        if isinstance(table, dict) and np.isscalar(obs) and isinstance(row := table.get(obs), dict):
            scores += [space.start + index in row for index in range(space.count)]
        return space.start + int(scores.argmax())
    groups = np.split(scores, np.cumsum([entry.count for entry in space.discrete], dtype=int))
    choices = [x.start + group.argmax() for x, group in zip(space.discrete, groups, strict=False)]
    return space.layout.build_action(np.array([*choices, *_sample_box(space.continuous, rng)]))


def _sample_box(space: BoxActions, rng: np.random.Generator) -> Array:
    """Return flat values in [-1, 1], clipped to the bounds of `space`."""
    low = [-np.inf if bound is None else bound for bound in space.low]
    high = [np.inf if bound is None else bound for bound in space.high]
    return rng.uniform(-1, 1, len(low)).clip(low, high).astype(np.float32)
