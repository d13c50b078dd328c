"""Helpers for finding the algorithms, and for reading a run's output."""

import csv
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

import rlzoo
from rlzoo.config.compose import CONFIG_DIR, compose_config
from rlzoo.config.registry import import_class
from rlzoo.envs.gym_spaces import describe_actions, describe_observations
from rlzoo.spaces import Spaces

ROOT = Path(__file__).parent.parent
TRAIN_COMMAND = [sys.executable, str(ROOT / "train.py")]
RLZOO_COMMAND = [str(Path(sys.executable).with_name("rlzoo"))]
VECTOR_SPACE = Box(-1, 1, (2,))
ALL_ALGOS = sorted(path.stem for path in CONFIG_DIR.glob("algo/*.yaml"))
SMALL_HYPERPARAMETERS = {
    "rollout_steps": 32,
    "epochs": 2,
    "batch_size": 64,
    "learning_starts": 64,
    "train_every": 4,
    "target_update_every": 50,
}


@functools.cache
def get_algo_defaults(algo):
    return compose_config({"algo": algo, "preset": "none"}, {}).values["algo"]


CLASSICAL_ALGOS = [algo for algo in ALL_ALGOS if "normalize_obs" not in get_algo_defaults(algo)]
DEEP_ALGOS = [algo for algo in ALL_ALGOS if algo not in CLASSICAL_ALGOS]


def get_applicable_overrides(algo, settings):
    """Return the `settings` that `algo` has, as overrides."""
    return {
        f"algo.{key}": value for key, value in settings.items() if key in get_algo_defaults(algo)
    }


def accepts_spaces(algo, action_space, observation_space=VECTOR_SPACE):
    spaces = Spaces(describe_observations(observation_space), describe_actions(action_space))
    return import_class("algo", get_algo_defaults(algo)["_target_"]).accepts(spaces)


def get_env_id(algo):
    if accepts_spaces(algo, Discrete(2)):
        return "CartPole-v1"
    return "FrozenLake-v1" if algo in CLASSICAL_ALGOS else "Pendulum-v1"


def run_command(program, *arguments, **options):
    return subprocess.run([*program, *arguments], capture_output=True, text=True, **options)


def load_parameters(run):
    state = rlzoo.load(run, allow_code=True).state_dict()
    return np.concatenate([state[name].ravel() for name in sorted(state)])


def read_metric(run, name):
    """step -> value, for the rows of metrics.csv that have one."""
    with (Path(run) / "metrics.csv").open(newline="") as file:
        return {int(row["step"]): float(row[name]) for row in csv.DictReader(file) if row[name]}
