"""The random walk of Sutton and Barto (2018), examples 6.2 and 7.1."""

import numpy as np

from rlzoo.envs.finite.mdp import ModelEnv
from rlzoo.envs.finite.model import build_model, require_finite_numbers
from rlzoo.errors import InputError

MAX_STATES = 10**7


class RandomWalk(ModelEnv):
    """A chain of `states` states between two terminal states, with the start in the middle.

    Action 0 moves left and action 1 right, so the uniform policy is a random walk.
    """

    def __init__(self, states: int = 19, left_reward: float = -1, right_reward: float = 1) -> None:
        if not isinstance(states, int) or not 1 <= states <= MAX_STATES:
            raise InputError(
                f"env.kwargs.states is {states!r}, but must be an integer from 1 to {MAX_STATES:,}."
            )
        require_finite_numbers(left_reward=left_reward, right_reward=right_reward)
        cells = np.arange(states + 2)
        is_inner = (cells > 0) & (cells <= states)
        next_state = cells[:, None] + np.outer(is_inner, [-1, 1])  # [states + 2, 2]
        reward = np.select([next_state == 0, next_state > states], [left_reward, right_reward], 0.0)
        reward[~is_inner] = 0
        counts, is_start = np.ones_like(next_state), cells == (states + 1) // 2
        outcomes = np.ones(counts.shape), next_state, reward, ~is_inner[next_state]
        super().__init__(build_model(counts, outcomes, is_start.astype(float)))
