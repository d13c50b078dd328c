"""Trains the runs for docs/results.md into runs/suites, skipping those that have finished.

    python -m scripts.results.train_suites [FILTER ...] [--jobs N]

A filter is a suite, an algorithm or an env. A run must match all of them: `control dqn` selects
DQN on the four envs of the control suite that it supports.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

from scripts.processes import REPOSITORY_ROOT, TRAIN_COMMAND, build_environment, format_overrides

RUNS_DIRECTORY = REPOSITORY_ROOT / "runs" / "suites"
EVAL_EPISODES = 100
DQN_FAMILY = ["dqn", "double_dqn", "dueling_dqn", "per_dqn"]
ON_POLICY = ["a2c", "trpo", "ppo"]
CONTINUOUS_OFF_POLICY = ["ddpg", "td3", "sac"]
TABULAR = ["mc_control", "mc_off_policy", "sarsa", "expected_sarsa", "q_learning"]
TABULAR += ["double_q_learning", "n_step_sarsa", "sarsa_lambda"]
PLANNING_AND_TABULAR = ["value_iteration", "policy_iteration", *TABULAR]
DQN_EXTENSIONS = {"double": True, "dueling": True, "prioritized": True, "n_step": 3}


class Sweep(NamedTuple):
    env: str
    algos: Sequence[str]
    num_seeds: int = 5  # from 0; tuning uses seeds from 100 up
    overrides: dict | None = None


def build_ablation_sweep(extensions: dict) -> Sweep:
    overrides = {"preset": "none"} | {f"algo.{key}": value for key, value in extensions.items()}
    return Sweep("LunarLander-v3", ["dqn"], overrides=overrides)


def build_catch_sweep(algo: str, overrides: dict) -> Sweep:
    # At zoom=4 the image is 40x40, which selects the Nature CNN.
    overrides = {"env.kwargs.zoom": 4, "preset": f"{algo}/atari"} | overrides
    return Sweep("scripts.catch_envs:Catch", [algo], 3, overrides)


SUITES = {
    "control": [
        Sweep("CartPole-v1", [*DQN_FAMILY, *ON_POLICY, "pg"]),
        Sweep("Acrobot-v1", [*DQN_FAMILY, *ON_POLICY, "pg"]),
        Sweep("MountainCar-v0", DQN_FAMILY + ON_POLICY),
        Sweep("Pendulum-v1", CONTINUOUS_OFF_POLICY + ON_POLICY),
        Sweep("MountainCarContinuous-v0", ["ddpg", "td3"]),
        Sweep("LunarLander-v3", DQN_FAMILY + ON_POLICY),
    ],
    "mujoco": [
        Sweep(x, ["ppo", "trpo"], 3) for x in ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5")
    ],
    "cheetah": [Sweep("HalfCheetah-v5", CONTINUOUS_OFF_POLICY, 3, {"total_steps": 100_000})],
    "ablation": [
        build_ablation_sweep({}),
        *(build_ablation_sweep({key: value}) for key, value in DQN_EXTENSIONS.items()),
        build_ablation_sweep(DQN_EXTENSIONS),
    ],
    "pixels": [
        build_catch_sweep("ppo", {"total_steps": 60_000}),
        build_catch_sweep("dqn", {"total_steps": 30_000, "algo.learning_starts": 1000}),
    ],
    # In a stochastic env, it takes thousands of episodes to distinguish policies.
    "toy_text": [
        Sweep("FrozenLake-v1", PLANNING_AND_TABULAR, overrides={"eval.episodes": 2000}),
        Sweep("FrozenLake8x8-v1", PLANNING_AND_TABULAR, overrides={"eval.episodes": 1000}),
        Sweep("CliffWalking-v1", PLANNING_AND_TABULAR),
        Sweep("Taxi-v4", PLANNING_AND_TABULAR, overrides={"eval.episodes": 1000}),
        Sweep("Blackjack-v1", TABULAR, overrides={"eval.episodes": 20_000}),
    ],
    "approximate": [
        Sweep("MountainCar-v0", ["linear_sarsa", "linear_q_learning"]),
        Sweep("CartPole-v1", ["fitted_q"]),
    ],
}


def run_sweep(suite: str, sweep: Sweep, num_jobs: int) -> None:
    overrides = {
        "algo": ",".join(sweep.algos),
        "env": sweep.env,
        "seed": ",".join(map(str, range(sweep.num_seeds))),
        "eval.episodes": EVAL_EPISODES,
        "eval.every": 0,
        "log.video": False,
        **(sweep.overrides or {}),
        "hydra/launcher": "joblib",
        "hydra.launcher.n_jobs": num_jobs,
    }
    sweep_directory = f"hydra.sweep.dir='{RUNS_DIRECTORY / suite}'"
    command = [*TRAIN_COMMAND, "-m", *format_overrides(overrides), sweep_directory]
    if exit_status := subprocess.run(command, env=build_environment()).returncode:
        sys.exit(exit_status)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("filters", nargs="*", help=f"the suites are {', '.join(SUITES)}")
    parser.add_argument("--jobs", type=int, help="concurrent runs; default: one per core")
    args = parser.parse_args()
    selected = [
        (suite, sweep._replace(algos=algos))
        for suite, sweeps in SUITES.items()
        for sweep in sweeps
        if (algos := [x for x in sweep.algos if {suite, sweep.env, x} >= set(args.filters)])
    ]
    if not selected:
        parser.error(f"no run matches {' '.join(args.filters)}. See SUITES in this script.")
    for suite, sweep in selected:
        run_sweep(suite, sweep, args.jobs or -1)


if __name__ == "__main__":
    main()
