"""A custom env: rlzoo train env=corridor:Corridor env.kwargs.length=12 total_steps=3e4"""

import gymnasium as gym
import numpy as np


class Corridor(gym.Env):
    """Move right to the last cell. Each step has reward -1; moving left from cell 0 is masked."""

    def __init__(self, length: int = 8):
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.steps = 0
        return self.position, {}

    def step(self, action):
        self.position += 1 if action else -1
        self.steps += 1
        terminated = self.position == self.observation_space.n - 1
        return self.position, -1.0, terminated, self.steps == 100, {}

    def action_masks(self):
        return np.array([self.position > 0, True])
