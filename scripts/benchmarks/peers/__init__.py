"""Runs the workloads of workloads.py in other RL libraries. It is imported in .venv-peers.

The module for each library defines `build_trainer(config, threads)`, which returns a TrainFunction.
That function only collects and updates: it neither logs nor evaluates.
"""

import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym

Config = dict[str, Any]  # with rlzoo's dotted keys
TrainFunction = Callable[[int], int]  # takes a minimum number of env steps, returns the actual one


def build_training_loop(run_iteration: Callable[[], int]) -> TrainFunction:
    """Return a function that repeats `run_iteration`, which returns its number of env steps."""

    def train(min_steps: int) -> int:
        steps = 0
        while steps < min_steps:
            steps += run_iteration()
        return steps

    return train


def make_env(env_id: str) -> gym.Env:
    if not env_id.startswith("ALE/"):
        return gym.make(env_id)
    env = gym.make(f"ale_py:{env_id}", frameskip=1, obs_type="grayscale")
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)


def limit_cpu_affinity(num_cores: int) -> None:
    """Call it before importing JAX, which sizes its thread pool by the CPU affinity."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:num_cores])
