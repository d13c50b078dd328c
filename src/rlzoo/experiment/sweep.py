"""Runs a set of jobs in one sweep directory, for both `rlzoo train -m` and `rlzoo tune`."""

import contextlib
import functools
import json
import os
import shutil
import signal
import sys
import traceback
import uuid
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rlzoo.checkpoint.migrations import get_format_1_env_kwargs
from rlzoo.config.compose import ComposedConfig
from rlzoo.errors import DivergenceError, InputError, Interrupted, RunError
from rlzoo.experiment import job_process
from rlzoo.experiment.sweep_directory import SweepDirectory
from rlzoo.files import check_no_symlinks, write_bytes_atomically
from rlzoo.redaction import redact_secrets
from rlzoo.system import get_core_count
from rlzoo.training.run_directory import SWEEP_STATE_DIRECTORY, Run
from rlzoo.user_modules import set_safe_path

if TYPE_CHECKING:
    from rlzoo.experiment.job import Job

Overrides = Mapping[str, Any]  # maps dotted config keys to values
Composer = Callable[[], ComposedConfig]

ERROR_STATUSES: dict[type, str] = {InputError: "rejected", DivergenceError: "diverged"}


class JobOutcome(msgspec.Struct):
    """The state of one job. It is passed through a file, because a job may run on another host."""

    label: str
    status: str = "running"  # then finished, skipped, interrupted, rejected, diverged or failed
    run_directory: str | None = None
    error: str = ""
    score: float | None = None
    presets: tuple[str, ...] = ()
    has_crashed: bool = False  # whether it failed because its process died


class Sweep:
    """One launch of jobs in the sweep directory `path`. It is pickled to each job's process."""

    def __init__(self, path: Path) -> None:
        self.directory = SweepDirectory(path)
        self.outcome_path = self.directory.state_path / uuid.uuid4().hex
        self._driver_pid, self._safe_path = os.getpid(), os.environ.get("PYTHONSAFEPATH", "")

    def run_job(self, index: int, label: str, swept: Overrides, compose: Composer) -> JobOutcome:
        """Skip, resume or start one job. Errors go into the outcome; only a signal is raised.

        Args:
            index: identifies the job within this launch.
            label: describes the job in messages.
            swept: the overrides that vary between jobs, which name the run directory.
            compose: returns the job's config, or raises InputError.
        """
        job_process.start_parent_watchdog(self._driver_pid)
        try:
            composed = compose()
        except InputError as error:
            self._write_outcome(index, outcome := JobOutcome(label, "rejected", error=str(error)))
            return outcome
        outcome = JobOutcome(label, presets=composed.presets)
        self._write_outcome(index, outcome)
        execute = functools.partial(self._execute_job, index, outcome, swept, composed)
        # A cluster's launcher isolates its jobs itself.
        is_local = self._driver_pid in (os.getpid(), os.getppid()) and not _is_submitit_job()
        try:
            outcome = job_process.call_in_job_process(execute) if is_local else execute()
        except job_process.ProcessCrashError as error:
            outcome = self._record_crash(index, str(error))
        message = None  # a run directory records its own failure
        if outcome.error and not _has_run_directory(outcome):
            message = f"{label} {outcome.status}: {outcome.error.splitlines()[-1]}"
        self.directory.update_failure_record(composed.values, message)
        return outcome

    def read_outcomes(self, excluded_indices: Container[int] = ()) -> dict[int, JobOutcome]:
        """Return the latest outcome of each job that has started, ordered by job index."""
        indices = sorted(int(path.stem) for path in self.outcome_path.glob("[0-9]*.json"))
        return {x: self._read_outcome(x) for x in indices if x not in excluded_indices}

    def _execute_job(
        self, index: int, outcome: JobOutcome, swept: Overrides, composed: ComposedConfig
    ) -> JobOutcome:
        """Run the job in this process, and return the updated `outcome`."""
        from rlzoo.experiment.launch import start_or_resume_job

        outcome.status = "running"
        try:
            with set_safe_path(self._safe_path), self.directory.acquire_local_rank() as local_rank:
                job = self._build_job(composed, local_rank)
                run = Run(self.directory.assign_run_directory(job.config, swept))
                outcome.run_directory = str(run.dir)
                self._write_outcome(index, outcome)
                with self.directory.get_lock(run.dir.name):  # a duplicate job waits here
                    if not (was_finished := run.finished_steps is not None):
                        start_or_resume_job(run.dir, job)
            outcome.status = "skipped" if was_finished else "finished"
            outcome.score = run.result["eval_return_mean"]
        except Interrupted as interrupt:
            outcome.status = "interrupted"
            if not _is_submitit_job():
                raise
            signal_number = interrupt.signal_number
        except (InputError, RunError) as error:
            outcome.status, outcome.error = ERROR_STATUSES.get(type(error), "failed"), str(error)
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and _is_submitit_job():  # it is requeuing the job
                raise
            outcome.status, outcome.error = "failed", traceback.format_exc(-3).strip()
        finally:
            outcome.error = redact_secrets(outcome.error)
            self._write_outcome(index, outcome)
        if outcome.status == "interrupted":
            # The run has saved. submitit's own handler requeues the job or ignores the signal.
            signal.raise_signal(signal_number)
            return self._execute_job(index, outcome, swept, composed)
        return outcome

    def _build_job(self, composed: ComposedConfig, local_rank: int) -> "Job":
        """Build the job, with the env settings of format 1 if only these match an existing run."""
        from rlzoo.experiment.job import build_job

        build = functools.partial(build_job, local_rank=local_rank)
        if (
            composed.values["env"]["episodic_life"]
            and "env.episodic_life" not in composed.explicit_keys
        ):
            job = build(composed)
            if not self.directory.has_only_format_1_protocol(job.config):
                return job
            return build(composed.apply_overrides({"env.episodic_life": False}))
        if not (kwargs := get_format_1_env_kwargs(composed.values["env"])):
            return build(composed)
        migrated = composed.apply_overrides({f"env.kwargs.{k}": x for k, x in kwargs.items()})
        find_run = self.directory.find_run_directory
        try:
            job = build(composed)
        except InputError:
            if find_run((job := build(migrated)).config):
                return job
            raise
        env = job.config["env"] | {"kwargs": job.config["env"]["kwargs"] | kwargs}
        is_migrated = not find_run(job.config) and find_run(job.config | {"env": env})
        return build(migrated) if is_migrated else job

    def _record_crash(self, index: int, message: str) -> JobOutcome:
        """Mark the job, and its run if it has one, as failed."""
        outcome = self._read_outcome(index)
        outcome.status, outcome.error, outcome.has_crashed = "failed", message, True
        if _has_run_directory(outcome):
            run, result = Run(Path(outcome.run_directory or "")), {"steps": 0}
            with contextlib.suppress(InputError):  # it crashed before it wrote result.json
                result = run.result
            if run.finished_steps is None:  # otherwise it crashed in its cleanup
                run.write_result(result | {"status": "failed", "error": message})
        self._write_outcome(index, outcome)
        return outcome

    def _read_outcome(self, index: int) -> JobOutcome:
        content = (self.outcome_path / f"{index}.json").read_bytes()
        return msgspec.convert(json.loads(content), JobOutcome)

    def _write_outcome(self, index: int, outcome: JobOutcome) -> None:
        text = json.dumps(msgspec.structs.asdict(outcome))  # msgspec rejects a non-UTF-8 path
        write_bytes_atomically(self.outcome_path / f"{index}.json", text.encode())


def run_jobs(
    path: Path, launch: Callable[[Sweep], object], keep_process: bool = False
) -> list[JobOutcome]:
    """Run jobs in the sweep directory `path`, and return their outcomes, ordered by job index.

    `launch(sweep)` calls `sweep.run_job` once for each job, in any process on any host, and returns
    when all have ended. If no job has created a run, the directories created here are removed.
    With `keep_process`, the caller must call `close_job_process` after its last jobs.
    """
    hydra_file = (path := path.absolute()) / "multirun.yaml"  # written before any job is validated
    check_no_symlinks(path, hydra_file.name, SWEEP_STATE_DIRECTORY, f"{SWEEP_STATE_DIRECTORY}/*")
    is_sweep = (path / SWEEP_STATE_DIRECTORY).is_dir() or any(path.glob("*/result.json"))
    if hydra_file.exists() and not is_sweep:
        raise InputError(f"rlzoo did not write {hydra_file}. Choose another sweep directory.")
    sweep = Sweep(path)
    new_directories = [directory for directory in (path, *path.parents) if not directory.exists()]
    try:
        sweep.outcome_path.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from error
    try:
        with set_safe_path("1"):  # launchers start their workers with `python -m`
            launch(sweep)
        return list(sweep.read_outcomes().values())
    finally:
        if not keep_process:
            job_process.close_job_process()
        shutil.rmtree(sweep.outcome_path, ignore_errors=True)
        with contextlib.suppress(OSError):
            if set(path.iterdir()) <= {hydra_file, sweep.directory.state_path}:
                shutil.rmtree(sweep.directory.state_path)
                hydra_file.unlink(missing_ok=True)
                for directory in new_directories:
                    directory.rmdir()


def count_parallel_jobs(config: Mapping[Any, Any], job_count: int | None = None) -> int:
    """Return how many jobs with `config` fit this host's cores and GPUs, at most `job_count`."""
    core_requests = [config["threads"], config["env"]["workers"], 1]
    count = get_core_count() // max(x for x in core_requests if isinstance(x, int))
    if config["device"] == "cuda":
        import torch

        count = min(count, torch.cuda.device_count())
    return max(min(count, job_count or count), 1)


def _is_submitit_job() -> bool:
    return "submitit" in sys.modules and "SUBMITIT_EXECUTOR" in os.environ


def _has_run_directory(outcome: JobOutcome) -> bool:
    return outcome.run_directory is not None and Path(outcome.run_directory, "config.yaml").exists()
