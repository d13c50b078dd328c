"""The handling of lives under `env.episodic_life`, after the Atari wrappers of Stable-Baselines3.

A lost life ends an episode only for the learner. The game goes on, so scores are whole games.
"""

from typing import Any

import numpy as np

from rlzoo.core import Array

FIRE = 1  # its index in every action set that has it
CONTINUOUS_FIRE = (0.0, 0.0, 1.0)  # radius, angle, fire
# A step is idle if it has no reward and loses no life.
FIRE_INTERVAL = 250  # idle steps
MAX_IDLE_STEPS = 4500  # five minutes of play, after which an evaluation episode is truncated


def detect_life_loss(previous_lives: Array, lives: Array, done: Array) -> Array:
    """Return where a life was lost in a game that continues. Some continue briefly at 0 lives."""
    return (lives > 0) & (lives < previous_lives) & ~done


class AutoFire:
    """Presses FIRE in place of the agent's action, in a game that may be waiting for it.

    Attributes:
        idle_steps: the consecutive idle steps of each game, shape [num_envs].
    """

    DESCRIPTION = (
        f"FIRE pressed after each lost life and every {FIRE_INTERVAL} steps without reward"
    )

    def __init__(self, vector_env: Any) -> None:
        self._action: Any = CONTINUOUS_FIRE if vector_env.continuous else FIRE
        self._has_fire = any(action.name == "FIRE" for action in vector_env.ale.get_action_set())
        self._is_due = np.zeros(vector_env.num_envs, bool)
        self.idle_steps = np.zeros(vector_env.num_envs, np.int64)

    def override_actions(self, actions: Array) -> Array:
        if self._has_fire and self._is_due.any():
            actions = actions.copy()
            actions[self._is_due] = self._action
        return actions

    def record_step(self, life_lost: Array, has_progress: Array) -> None:
        self.idle_steps = np.where(life_lost | has_progress, 0, self.idle_steps + 1)
        self._is_due = life_lost | (self.idle_steps % FIRE_INTERVAL == FIRE_INTERVAL - 1)

    def reset(self, mask: Array | slice) -> None:
        self._is_due[mask], self.idle_steps[mask] = False, 0
