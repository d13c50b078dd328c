"""Finds run directories, and reads their results and learning curves."""

import csv
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlzoo.config.identity import DATA_KEY
from rlzoo.config.stored import find_object_keys
from rlzoo.core import Array
from rlzoo.errors import InputError
from rlzoo.training.run_directory import SWEEP_STATE_DIRECTORY, Run

INVALID_RESULT = "unfinished: result.json is missing or corrupt"
CURVE_METRICS = {"train/return": "training return", "eval/return_mean": "evaluation return"}
METRICS_ERRORS = OSError, ValueError, csv.Error


class FinishedRun(NamedTuple):
    directory: Path
    config: dict[str, Any]
    seed: int
    score: float  # eval_return_mean of the final policy
    steps: int
    train_seconds: float


class ExcludedRun(NamedTuple):
    directory: Path
    reason: str


def iterate_runs(roots: Iterable[Path]) -> Iterator[FinishedRun | ExcludedRun]:
    """Yield each run under the directories `roots` once, in name order within a root."""
    visited = set()
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a directory. Pass a run directory or a parent of one.")
        for name, subdirectories, files in os.walk(root, followlinks=True):
            subdirectories.sort()
            directory, entries = Path(name), {*subdirectories, *files}
            if (resolved := directory.resolve()) in visited:
                subdirectories.clear()
            elif directory.name == SWEEP_STATE_DIRECTORY:
                # These files record the jobs that failed before they created a run directory.
                for path in sorted(directory.glob("*.failed")):
                    yield ExcludedRun(directory.parent, path.read_text("utf-8", "replace"))
            elif len(entries & {"config.yaml", "checkpoints", "result.json"}) >= 2:
                subdirectories.clear()
                yield _read_run(directory)
                for run in Run(directory).list_finished_lengths():
                    if (length_directory := run.dir.resolve()) not in visited:
                        visited.add(length_directory)
                        yield _read_run(run.dir)
            visited.add(resolved)


def read_curve(directory: Path, metric: str) -> Array:
    """Return the finite rows of (step, train seconds, `metric`) in metrics.csv, shape [rows, 3].

    An unreadable file gives no rows, because the run's score is valid without its curve.
    """
    try:
        return _parse_curve(directory, metric)
    except METRICS_ERRORS:
        return np.empty((0, 3))


def find_corrupt_metrics(runs: Iterable[FinishedRun]) -> Iterator[ExcludedRun]:
    """Yield the metrics.csv of each of `runs` from which `read_curve` cannot read."""
    for run in runs:
        try:
            for metric in CURVE_METRICS:
                _parse_curve(run.directory, metric)
        except METRICS_ERRORS:
            reason = "missing or corrupt; the run is scored, but is in no learning curve"
            yield ExcludedRun(run.directory / "metrics.csv", reason)


def _parse_curve(directory: Path, metric: str) -> Array:
    columns = "step", "time/train_seconds", metric
    with (directory / "metrics.csv").open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, strict=True)
        if "step" not in (reader.fieldnames or ()):
            raise ValueError("metrics.csv has no step column")
        rows = [[float(row.get(key) or "nan") for key in columns] for row in reader]
    curve = np.reshape(rows, (-1, len(columns)))
    return curve[np.isfinite(curve).all(1)]


def _read_run(directory: Path) -> FinishedRun | ExcludedRun:
    try:
        config = Run(directory).config
    except InputError as error:
        return ExcludedRun(directory, str(error))
    try:
        result = Run(directory).result
        if (status := result["status"]) == "failed":
            return ExcludedRun(directory, f"failed: {result.get('error')}")
        if status != "finished":
            return ExcludedRun(directory, f"unfinished: {status} at step {result['steps']:,}")
        if not math.isfinite(score := float(result["eval_return_mean"])):
            return ExcludedRun(directory, INVALID_RESULT)
        is_identified = "data_hash" in config and find_object_keys(config) == [DATA_KEY]
        if "env_fingerprint" in result and not is_identified:
            config["env"]["built"] = result["env_fingerprint"]
        if extended_from := result.get("extended_from"):  # its schedules had another length
            config["extended_from"] = extended_from
        steps, train_seconds = int(result["steps"]), float(result["train_seconds"])
        return FinishedRun(directory, config, int(config["seed"]), score, steps, train_seconds)
    except (OSError, LookupError, TypeError, ValueError, OverflowError):
        return ExcludedRun(directory, INVALID_RESULT)
