"""Trains with Stable-Baselines3's default hyperparameters, and prints the mean return.

Arguments: ALGO ENV TOTAL_STEPS SEED EPISODE_SEED...
"""

import statistics
import sys

import gymnasium as gym
import torch

from scripts.benchmarks.peers.sb3 import import_library


def run_episode(model, env: gym.Env, seed: int) -> float:
    """Return the undiscounted return of one deterministic episode."""
    obs, episode_return, done = env.reset(seed=seed)[0], 0.0, False
    while not done:
        action = model.predict(obs, deterministic=True)[0][()]  # FrozenLake rejects a 0-d array
        obs, reward, terminated, truncated, _ = env.step(action)
        episode_return, done = episode_return + float(reward), terminated or truncated
    return episode_return


def main() -> None:
    algo, env_id = sys.argv[1:3]
    total_steps, seed, *episode_seeds = map(int, sys.argv[3:])
    torch.set_num_threads(1)
    algorithm_class = getattr(import_library(algo), algo.upper())
    model = algorithm_class("MlpPolicy", env_id, seed=seed, device="cpu").learn(total_steps)
    env = gym.make(env_id)
    print("score", statistics.mean(run_episode(model, env, x) for x in episode_seeds))


if __name__ == "__main__":
    main()
