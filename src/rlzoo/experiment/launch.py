"""Runs a job in a new run directory, or continues it in an existing one."""

import contextlib
import functools
import importlib.metadata
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlzoo import __version__
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.config.input_files import INPUT_HASHES_KEY, remove_output_hashes
from rlzoo.config.stored import find_object_keys, get_display_name
from rlzoo.core import Task
from rlzoo.envs.fingerprint import compute_env_fingerprint
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.envs.masks import match_policy_masks
from rlzoo.envs.obs_scaling import match_policy_scaling
from rlzoo.errors import InputError, Interrupted, log
from rlzoo.experiment.guard_selection import GuardSelector
from rlzoo.experiment.job import Job
from rlzoo.experiment.process_settings import ProcessLockLender, set_up_algorithm
from rlzoo.experiment.run_summary import SummaryPrinter, print_run_summary
from rlzoo.loggers.base import Logger
from rlzoo.loggers.console import create_console
from rlzoo.loggers.csv import CsvLogger
from rlzoo.loggers.fault_tolerant import FaultTolerantLogger
from rlzoo.training import run_directory
from rlzoo.training.callbacks import BestCheckpoint, PeriodicEvaluation, VideoRecorder
from rlzoo.training.finished_lengths import save_finished_length
from rlzoo.training.policy_checkpoint import read_observations
from rlzoo.training.run_directory import Run
from rlzoo.training.run_state import RunState
from rlzoo.training.trainer import Trainer


@dataclass(frozen=True)
class ResumedRun:
    """A run whose directory this process has locked."""

    run: Run
    config: dict[str, Any]  # as config.yaml will store it
    state: CheckpointSection | None  # None if the run has no checkpoint yet


def run_job(
    job: Job,
    directory: Path | None = None,
    resumed: ResumedRun | None = None,
    quiet: bool = False,
    start_time: float | None = None,
) -> Run:
    """Train `job` to its end.

    Args:
        directory: For a new run. By default `run_dir`, or else a new directory under runs/.
        start_time: The `time.perf_counter()` at which the command started.
    """
    start_time, task, config = start_time or time.perf_counter(), job.task, (resumed or job).config
    metadata = _collect_metadata(config, task)  # before the setup: the env may allow one instance
    if resumed and resumed.state is not None:
        stored = read_observations(resumed.state.path)
        env = match_policy_scaling(match_policy_masks(task.env, stored.mask_size), stored.scaling)
        task = replace(task, env=env)
    with contextlib.ExitStack() as stack:
        algorithm = stack.enter_context(set_up_algorithm(job.build_algorithm, task))
        run_state = RunState(algorithm, config)
        if resumed:
            run = _restore_run(resumed, run_state)
            metadata |= {"extended_from": steps} if (steps := run.extended_from) else {}
        else:
            directory = directory or _choose_directory(job)
            run = stack.enter_context(run_directory.create_run_directory(directory, config))
        if INPUT_HASHES_KEY in config:
            stack.callback(_forget_output_files, run, config)

        loggers: list[Logger] = [CsvLogger(run.dir)]
        for name, factory in job.logger_factories.items():
            loggers.append(FaultTolerantLogger(name, functools.partial(factory, run.dir, config)))
        console = create_console(task.total_steps, quiet)
        step_range = f"from step {algorithm.steps:,} to" if resumed else "up to"
        console.print_line(
            f"{config['algo_name']} on {task.env.name}, seed {task.seed}: {step_range} "
            f"{task.total_steps:,} steps, {algorithm.runtime.mode} on {algorithm.runtime.device}"
        )
        if not resumed:
            console.print_line(f"Presets: {', '.join(job.presets) or 'none'}")
        if task.env.data:
            console.print_line(task.env.data.summary)
        callbacks = [
            PeriodicEvaluation(),
            BestCheckpoint(),
            SummaryPrinter(),
            VideoRecorder(),
            ProcessLockLender(),
            GuardSelector(),
        ]
        trainer = Trainer(
            run_state,
            task,
            job.trainer_config,
            run,
            callbacks,
            loggers,
            console,
            metadata,
            start_time,
        )
        try:
            trainer.train()
        except Interrupted:
            print_run_summary(console, f"Stopped at step {algorithm.steps:,}.", run, task.env)
            raise
    return run


def start_or_resume_job(directory: Path, job: Job) -> Run:
    """Run `job` without console output in `directory`, which must be new or belong to it."""
    if not (directory / "config.yaml").exists():
        return run_job(job, directory, quiet=True)
    with run_directory.lock_run_directory(directory):
        run = Run(directory)
        resumed = ResumedRun(run, run.config, read_resume_state(run))
        return run_job(job, resumed=resumed, quiet=True)


def read_resume_state(run: Run) -> CheckpointSection | None:
    """Return the newest valid training state, or None if the run has never saved one.

    Raise InputError if its checkpoints were deleted, because a restart would overwrite its outputs.
    """
    if (state := run.read_latest_section("state")) is None and _has_saved_checkpoint(run):
        best = run.get_checkpoint_path("best")
        raise InputError(
            f"{run.dir} has no latest or previous checkpoint to resume from. Restore one, or "
            f"start a new run in another directory{f' with init_from={best}' * best.exists()}."
        )
    return state


def _has_saved_checkpoint(run: Run) -> bool:
    try:
        result = run.result
    except InputError:  # result.json is written before the other outputs
        return run.get_checkpoint_path("best").exists() or (run.dir / "metrics.csv").exists()
    is_implied = result["status"] == "finished" or result.get("checkpoint_seconds", 0) > 0
    return is_implied or result.get("has_checkpoint", False)


def _forget_output_files(run: Run, config: dict[str, Any]) -> None:
    """A file that the run wrote is no input, so a later change to it must not be rejected."""
    if (updated_config := remove_output_hashes(config)) != config:
        run.write_config(updated_config, run.extended_from)


def _choose_directory(job: Job) -> Path:
    if job.config["run_dir"] is not None:
        return Path(job.config["run_dir"]).expanduser()
    name = f"{job.config['algo_name']}_{job.task.env.name}_seed{job.task.seed}"
    return run_directory.create_unique_directory(Path("runs"), name)


def _restore_run(resumed: ResumedRun, run_state: RunState) -> Run:
    """Load the checkpoint, and store the new config. No file changes until every check passes."""
    run, state, total_steps = resumed.run, resumed.state, resumed.config["total_steps"]
    if state is not None:
        with state:
            run_state.load_section(state)
    steps, finished_steps = run_state.algorithm.steps, run.finished_steps
    CsvLogger(run.dir).read_rows_before(steps)
    extended_from = set(run.extended_from)
    with run_directory.translate_os_errors(run.dir):
        run.remove_temporary_files()
        if total_steps != run.config["total_steps"] and steps:
            extended_from = {x for x in extended_from if x < steps} | {steps}
            message = (
                f"Schedules now span {total_steps:,} steps, and continue from their values at "
                f"{steps / total_steps:.0%} of that."
            )
            if finished_steps is not None:
                copy = save_finished_length(run, finished_steps)
                message += f" The finished result and policy are kept in {copy.dir}."
            log.warning("%s", message)
        if resumed.config != run.config:
            if finished_steps is not None:
                (run.dir / "result.json").unlink()
            run.write_config(resumed.config, sorted(extended_from))
        if state is not None:
            # If `latest` is corrupt, the next save would move it over the valid `previous`.
            state.path.replace(run.get_checkpoint_path("latest"))
    return run


def _collect_metadata(config: dict[str, Any], task: Task) -> dict[str, Any]:
    """Return the entries of result.json that do not depend on the outcome."""
    metadata = {"algo": config["algo_name"], "env": get_display_name(config["env"]["id"])}
    metadata |= {"env_interface": task.env.interface}
    metadata |= {"seed": task.seed, "rlzoo_version": __version__}
    metadata |= {f"{x}_version": importlib.metadata.version(x) for x in ("torch", "gymnasium")}
    if find_object_keys(config):
        with fork_global_rng(0), contextlib.closing(task.env.make()) as env:
            metadata["env_fingerprint"] = compute_env_fingerprint(
                env, task.env.make, task.env.output_files
            )
    elif task.env.definition_digest:
        metadata["env_fingerprint"] = f"{task.env.name}#{task.env.definition_digest}"
    return metadata
