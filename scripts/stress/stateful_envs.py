"""An env and a wrapper whose state lasts for a whole run, for `kill_and_resume`."""

from collections import Counter, deque

import gymnasium as gym
import numpy as np


class CurriculumEnv(gym.Env):
    """A corridor that gets longer with the recent success rate, and pays less each episode."""

    observation_space, action_space = gym.spaces.Discrete(16), gym.spaces.Discrete(2)

    def __init__(self):
        self.length, self.episode_count, self.successes = 2, 0, deque(maxlen=20)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if sum(self.successes) >= 18:
            self.length = min(self.length + 1, 15)
            self.successes.clear()
        self.position, self.step_count, self.episode_count = 0, 0, self.episode_count + 1
        return self.position, {}

    def step(self, action):
        moves_right = action == 1 and self.np_random.random() < 0.95
        self.position = max(self.position + (1 if moves_right else -1), 0)
        self.step_count += 1
        terminated, truncated = self.position == self.length, self.step_count == 30
        if terminated or truncated:
            self.successes.append(terminated)
        return self.position, terminated * 0.9999**self.episode_count, terminated, truncated, {}


class NoveltyBonus(gym.Wrapper):
    """Adds a bonus that decreases with the number of visits to the observation's orthant."""

    def __init__(self, env):
        super().__init__(env)
        self.visit_counts = Counter()

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        orthant = tuple(np.sign(obs[:4]).tolist())
        self.visit_counts[orthant] += 1
        return obs, reward + self.visit_counts[orthant] ** -0.5, terminated, truncated, info
