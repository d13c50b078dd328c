"""Prints the mean return of the final model that rl-baselines3-zoo saved in the working directory.

Arguments: ALGO ENV EPISODE_SEED...
"""

import statistics
import sys
from pathlib import Path

import gymnasium as gym
import torch
from rl_zoo3 import ALGOS
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from scripts.benchmarks.peers.score_sb3_defaults import run_episode


def main() -> None:
    algo, env_id, *episode_seeds = sys.argv[1:]
    torch.set_num_threads(1)
    model = ALGOS[algo].load(max(Path().rglob(f"{env_id}.zip")), device="cpu")
    env = gym.make(env_id)
    if normalizer_path := max(Path().rglob("vecnormalize.pkl"), default=None):
        normalizer = VecNormalize.load(normalizer_path, DummyVecEnv([lambda: gym.make(env_id)]))
        env = gym.wrappers.TransformObservation(env, normalizer.normalize_obs, None)
    print("score", statistics.mean(run_episode(model, env, int(x)) for x in episode_seeds))


if __name__ == "__main__":
    main()
