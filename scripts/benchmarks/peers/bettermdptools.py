"""bettermdptools, for the tabular methods."""

import itertools

import gymnasium as gym
from bettermdptools.algorithms.planner import Planner
from bettermdptools.algorithms.rl import RL

from scripts.benchmarks.peers import Config, TrainFunction

MEAN_EPISODE_LENGTH = 40  # approximate, on Taxi; the library's schedules count episodes


def build_trainer(config: Config, threads: int) -> TrainFunction:
    def run_value_iteration(_: int) -> int:
        planner.value_iteration_vectorized(config["algo.gamma"], 5000, config["algo.tolerance"])
        return 1

    def run_q_learning(min_steps: int) -> int:
        learner, step_counter = RL(gym.make(config["env"])), itertools.count()
        learner.callbacks.on_env_step = lambda _: next(step_counter)  # replaces a no-op callback
        num_episodes = max(min_steps // MEAN_EPISODE_LENGTH, 4)
        learner.q_learning(
            gamma=config["algo.gamma"],
            init_alpha=config["algo.lr"],
            n_episodes=num_episodes,
            seed=0,
        )
        return next(step_counter)

    if config["algo"] != "value_iteration":
        return run_q_learning
    planner = Planner(gym.make(config["env"], desc=config["env.kwargs.desc"]).unwrapped.P)
    return run_value_iteration
