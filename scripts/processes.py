"""Runs commands in subprocesses, and measures their wall time and peak memory.

This module imports only the standard library, because the peak RSS reported for a subprocess is at
least the RSS of its parent.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
TRAIN_COMMAND = [sys.executable, str(REPOSITORY_ROOT / "train.py")]
RLZOO_EXECUTABLE = str(Path(sys.executable).with_name("rlzoo"))
THREAD_COUNTS = sorted({1, min(os.cpu_count() or 1, 8)})
OFFLINE_VARIABLES = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "JAX_PLATFORMS": "cpu"}
# Made absolute, because subprocesses run in other working directories.
INHERITED_PYTHONPATH = [
    Path(entry).absolute() for entry in os.getenv("PYTHONPATH", "").split(os.pathsep) if entry
]


class CommandResult(NamedTuple):
    output: str  # stdout and stderr
    wall_seconds: float
    peak_megabytes: float


def build_environment(**variables: str) -> dict[str, str]:
    """Return the environment variables for a subprocess, which may import `scripts`."""
    python_path = os.pathsep.join(map(str, (REPOSITORY_ROOT, *INHERITED_PYTHONPATH)))
    return os.environ | OFFLINE_VARIABLES | {"PYTHONPATH": python_path} | variables


def get_cache_variables(directory: str) -> dict[str, str]:
    """Return the environment variables that put every library's compiler cache in `directory`."""
    names = "RLZOO_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"
    # By default, JAX does not cache functions that compile quickly.
    return dict.fromkeys(names, directory) | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


def run_command(command: Sequence[str], directory: str | Path, **variables: str) -> CommandResult:
    """Run `command` in `directory` with the extra environment `variables`. Exit if it fails."""
    log_path, environment = Path(directory, "output.txt"), build_environment(**variables)
    with log_path.open("w") as log:
        start_time = time.perf_counter()
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log, env=environment)
        _, wait_status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start_time
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    output = log_path.read_text()
    if process.returncode:
        sys.exit(f"{' '.join(command)} exited with status {process.returncode}:\n{output}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return CommandResult(output, wall_seconds, peak_bytes / 1e6)


def format_overrides(overrides: Mapping[str, Any]) -> list[str]:
    """Return `overrides` as key=value command-line arguments."""
    return [f"{key}={value}".replace(" ", "") for key, value in overrides.items()]


def run_training(
    overrides: Mapping[str, Any], directory: str | Path, **variables: str
) -> tuple[CommandResult, dict[str, Any]]:
    """Train into `directory`/run. Return the measurements and the content of result.json."""
    command = [*TRAIN_COMMAND, *format_overrides(overrides), "run_dir=run"]
    process = run_command(command, directory, **variables)
    return process, json.loads(Path(directory, "run", "result.json").read_text())
