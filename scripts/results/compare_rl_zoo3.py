"""Times rlzoo's presets and rl-baselines3-zoo's tuned hyperparameters, and scores both policies.

    python -m scripts.results.compare_rl_zoo3 [time] [score]

The two libraries' commands run alternately, and their final policies are evaluated on the same
episodes. Finished work is skipped. The machine must be otherwise idle during `time`.
"""

import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import rlzoo
from rlzoo.training.run_directory import compute_config_hash
from scripts.jobs import compose_job
from scripts.peer_venv import build_rl_zoo3_command, install_peers, score_peer
from scripts.processes import (
    THREAD_COUNTS,
    TRAIN_COMMAND,
    format_overrides,
    get_cache_variables,
    run_command,
)
from scripts.results.train_suites import EVAL_EPISODES, RUNS_DIRECTORY

# Four algorithms and five envs, from the pairs that rl-baselines3-zoo trains in under a minute.
ALGO_ENV_PAIRS = [
    ("ppo", "CartPole-v1"),
    ("dqn", "CartPole-v1"),
    ("trpo", "Acrobot-v1"),
    ("trpo", "MountainCar-v0"),
    ("ppo", "Pendulum-v1"),
    ("a2c", "LunarLander-v3"),
]
SEEDS = range(3)
LIBRARIES = "rlzoo", "rl_zoo3"


class Trial(NamedTuple):
    """One training command. Its record holds `seconds`, `score` and, for the peer, `threads`."""

    algo: str
    env: str
    seed: int
    library: str

    @property
    def directory(self) -> Path:
        name = f"{self.algo}_{self.env}_seed{self.seed}"
        return RUNS_DIRECTORY / "rl_zoo3_comparison" / name / self.library

    @property
    def record_path(self) -> Path:
        return self.directory / "record.json"

    @property
    def overrides(self) -> dict:
        return {"algo": self.algo, "env": self.env, "seed": self.seed}

    def read_record(self) -> dict:
        return json.loads(self.record_path.read_text())


def list_trials() -> list[Trial]:
    combinations = itertools.product(ALGO_ENV_PAIRS, SEEDS, LIBRARIES)
    return [Trial(*pair, seed, library) for pair, seed, library in combinations]


def time_with_empty_cache(command: list[str], directory: Path) -> float:
    directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as cache_directory:
        return run_command(command, directory, **get_cache_variables(cache_directory)).wall_seconds


def is_up_to_date(trial: Trial) -> bool:
    """Return whether `trial` was timed and, for rlzoo, its command still gives the same config."""
    if not trial.record_path.exists():
        return False
    if trial.library != "rlzoo":
        return True
    stored_hash = compute_config_hash(rlzoo.Run(trial.directory / "run").config)
    return stored_hash == compute_config_hash(compose_job(trial.overrides).config)


def time_peer(trial: Trial) -> dict:
    """Seed 0 tries every thread count, and the other seeds use the fastest."""
    thread_counts = THREAD_COUNTS
    if trial.seed:
        thread_counts = [trial._replace(seed=0).read_record()["threads"]]
    records = []
    for threads in thread_counts:
        command = [*build_rl_zoo3_command(trial.algo, trial.env, threads), f"--seed={trial.seed}"]
        seconds = time_with_empty_cache(command, trial.directory / str(threads))
        records.append({"seconds": seconds, "threads": threads})
    return min(records, key=lambda record: record["seconds"])


def time_trials() -> None:
    for trial in itertools.filterfalse(is_up_to_date, list_trials()):
        shutil.rmtree(trial.directory, ignore_errors=True)
        if trial.library == "rlzoo":
            command = [*TRAIN_COMMAND, *format_overrides(trial.overrides), "run_dir=run"]
            record = {"seconds": time_with_empty_cache(command, trial.directory)}
        else:
            record = time_peer(trial)
        trial.record_path.write_text(json.dumps(record))
        print(f"{trial}: {record['seconds']:.1f} s", flush=True)


def score_trials() -> None:
    for trial in list_trials():
        if "score" in (record := trial.read_record()):
            continue
        if trial.library == "rlzoo":
            score = rlzoo.evaluate(trial.directory / "run", EVAL_EPISODES)["eval_return_mean"]
        else:
            arguments, directory = (trial.algo, trial.env), trial.directory / str(record["threads"])
            score = score_peer("score_rl_zoo3", arguments, trial.seed, EVAL_EPISODES, directory)
        trial.record_path.write_text(json.dumps(record | {"score": score}))


def main() -> None:
    stages = {"time": time_trials, "score": score_trials}
    if not (selected := set(sys.argv[1:] or stages)) <= stages.keys():
        sys.exit(__doc__)
    install_peers()
    for name, run_stage in stages.items():
        if name in selected:
            run_stage()


if __name__ == "__main__":
    main()
