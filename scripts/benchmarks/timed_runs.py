"""Measures one training run of one library, in a new process."""

import csv
import itertools
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scripts.peer_venv import build_rl_zoo3_command, run_peer_module
from scripts.processes import get_cache_variables, run_command, run_training

# The peers are timed without logging or periodic evaluation, so rlzoo is too.
TRAINING_ONLY = {"preset": "none", "logger": "none", "eval.every": 0}


@dataclass(frozen=True)
class Measurement:
    wall_seconds: float  # from process start to exit
    peak_megabytes: float
    step_seconds: float = 0.0  # per env step, in the steady state
    startup_seconds: float = 0.0  # the wall time outside of training steps
    score: float | None = None


def measure_rlzoo(overrides: dict, cache_directory: str) -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        process, result = run_training(overrides, directory, **get_cache_variables(cache_directory))
        step_seconds = read_step_seconds(Path(directory, "run"), result["algo"])
    train_seconds = result["train_seconds"]
    # Filling the replay buffer counts as startup, as it does for the peers.
    if prefill_steps := overrides.get("algo.learning_starts"):
        train_seconds = step_seconds * (result["steps"] - prefill_steps)
    startup_seconds, score = process.wall_seconds - train_seconds, result["eval_return_mean"]
    return Measurement(
        process.wall_seconds, process.peak_megabytes, step_seconds, startup_seconds, score
    )


def read_step_seconds(run_directory: Path, algo: str) -> float:
    """Return the train seconds per env step in metrics.csv, from the first update on."""
    with (run_directory / "metrics.csv").open(newline="") as file:
        rows = [{name: float(x or 0) for name, x in row.items()} for row in csv.DictReader(file)]
    if "time/model_seconds" in rows[0]:  # for a planner, one step is the complete solve
        return rows[-1]["time/model_seconds"] + rows[-1]["time/train_seconds"]
    zero_row = dict.fromkeys(rows[0], 0.0)
    start_row = [zero_row, *(row for row in rows if row["train/updates"] == 0)][-1]
    steps = rows[-1]["step"] - start_row["step"]
    if algo == "pg":  # it learns only from complete episodes, so only their steps count
        steps = sum(
            row["train/length"] * (row["train/episodes"] - previous["train/episodes"])
            for previous, row in itertools.pairwise([zero_row, *rows])
        )
    return (rows[-1]["time/train_seconds"] - start_row["time/train_seconds"]) / steps


def measure_peer(peer: str, workload: str, threads: int, cache_directory: str) -> Measurement:
    arguments, variables = (peer, workload, threads), get_cache_variables(cache_directory)
    with tempfile.TemporaryDirectory() as directory:
        process = run_peer_module("time_workload", arguments, directory, **variables)
    timing = json.loads(re.findall(r'{"steps".*}', process.output)[0])
    step_seconds = timing["seconds"] / timing["steps"]
    startup_seconds = process.wall_seconds - timing["seconds"]
    startup_seconds -= step_seconds * timing["warmup_steps"]
    return Measurement(process.wall_seconds, process.peak_megabytes, step_seconds, startup_seconds)


def measure_rl_zoo3(algo: str, env: str, threads: int) -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        process = run_command(build_rl_zoo3_command(algo, env, threads), directory)
    return Measurement(process.wall_seconds, process.peak_megabytes)
