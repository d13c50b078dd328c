"""Variants of Catch that stand in for users' envs: image and Dict observations, and a slow step."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Catch(gym.Env):
    """Move a paddle under a falling ball. The reward is +1 for a catch and -1 for a miss.

    The observation is an RGB image of `grid_size * zoom` pixels per side.
    """

    action_space = spaces.Discrete(3)

    def __init__(self, grid_size: int = 10, zoom: int = 2):
        self.grid_size, self.zoom = grid_size, zoom
        image_size = grid_size * zoom
        self.observation_space = spaces.Box(0, 255, (image_size, image_size, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ball_row, self.ball_column = 0, self.np_random.integers(self.grid_size)
        self.paddle_column = self.grid_size // 2
        return self.get_observation(), {}

    def step(self, action):
        self.paddle_column = min(max(self.paddle_column + action - 1, 0), self.grid_size - 1)
        self.ball_row += 1
        terminated = self.ball_row == self.grid_size - 1
        reward = terminated * (1 if self.paddle_column == self.ball_column else -1)
        return self.get_observation(), reward, terminated, False, {}

    def get_observation(self):
        grid = np.zeros((self.grid_size, self.grid_size, 3), np.uint8)
        grid[self.ball_row, self.ball_column, 0] = grid[-1, self.paddle_column, 1] = 255
        return grid.repeat(self.zoom, 0).repeat(self.zoom, 1)


class DictCatch(Catch):
    """Observes a Dict of the coordinates, which also holds the image if `image` is set."""

    def __init__(self, image: bool = False):
        super().__init__()
        size, self.has_image = self.grid_size, image
        subspaces = {"ball": spaces.Box(0, size, (2,)), "paddle": spaces.Discrete(size)}
        self.observation_space = spaces.Dict(
            subspaces | {"image": self.observation_space} if image else subspaces
        )

    def get_observation(self):
        obs = {"ball": np.float32([self.ball_row, self.ball_column]), "paddle": self.paddle_column}
        return obs | {"image": super().get_observation()} if self.has_image else obs


class SlowCatch(Catch):
    """Observes a flat vector, and spends `step_seconds` of CPU time per step, like a simulator."""

    def __init__(self, step_seconds: float = 1e-3):
        super().__init__(zoom=1)
        self.step_seconds = step_seconds
        self.observation_space = spaces.flatten_space(self.observation_space)

    def step(self, action):
        deadline = time.thread_time() + self.step_seconds
        while time.thread_time() < deadline:
            pass
        return super().step(action)

    def get_observation(self):
        return super().get_observation().ravel()
