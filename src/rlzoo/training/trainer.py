"""The training loop for every algorithm."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlzoo.checkpoint.file import write_checkpoint
from rlzoo.core import Task
from rlzoo.errors import DivergenceError, Interrupted, RunError
from rlzoo.loggers.base import Logger
from rlzoo.loggers.console import Console
from rlzoo.redaction import redact_secrets
from rlzoo.training.callbacks import Callback
from rlzoo.training.evaluation import SUMMARY_KEYS, EvaluationResult
from rlzoo.training.policy_checkpoint import serialize_policy
from rlzoo.training.run_directory import Run
from rlzoo.training.run_state import RunState
from rlzoo.training.signals import StopRequest
from rlzoo.training.trainer_config import CheckpointTimer, TrainerConfig, is_interval_reached


@dataclass
class Trainer:
    """Runs iterations, and between them the callbacks, logging and checkpoints."""

    run_state: RunState  # its algorithm is set up for `task`, and restored if the run is resumed
    task: Task
    config: TrainerConfig
    run: Run
    callbacks: Sequence[Callback]
    loggers: Sequence[Logger]
    console: Console
    metadata: Mapping[str, Any]  # further entries for result.json
    start_time: float  # the `time.perf_counter()` at which this process started the run

    def __post_init__(self) -> None:
        self.algorithm, self.state = self.run_state.algorithm, self.run_state.trainer_state
        self.loggers = [*self.loggers, self.console]
        self.stop_request = StopRequest()
        self.metrics: dict[str, float] = {}  # from callbacks, logged at the end of the iteration
        self.evaluation: EvaluationResult | None = None  # the latest
        self._timer = CheckpointTimer(self.config, self.algorithm.steps)
        self._state_at_start = vars(self.state).copy()

    @property
    def is_done(self) -> bool:
        return self.algorithm.steps >= self.task.total_steps or self.algorithm.finished

    def train(self) -> None:
        """Train to the end. However training ends, result.json records the status."""
        with self.stop_request.install_handlers(), ExitStack() as stack:
            for logger in self.loggers:
                stack.callback(_close_logger, logger)
            try:
                self._run_loop()
            except Interrupted:
                self._write_result("interrupted")
                if not self.stop_request.is_forced:  # a forced stop may interrupt an update
                    self.save_checkpoint()
                    self._write_result("interrupted")
                raise
            except BaseException as error:
                message = redact_secrets(f"{type(error).__name__}: {error}")
                with suppress(RunError):
                    self._write_result("failed", {"error": message})
                raise
            self._write_result("finished", self.evaluation.get_summary() if self.evaluation else {})
            for callback in self.callbacks:
                callback.on_train_end(self)
            self.stop_request.raise_if_requested()  # so that a sweep starts no further job

    def is_interval_reached(self, every: int) -> bool:
        """Return whether the last iteration passed a multiple of `every` steps."""
        start = self.state.pending_iteration_start
        return start is not None and is_interval_reached(every, start, self.algorithm.steps)

    def record_evaluation(self, result: EvaluationResult) -> None:
        self.evaluation = result
        for callback in self.callbacks:
            callback.on_evaluation_end(self, result)

    def log_image(self, name: str, image: bytes) -> None:
        for logger in self.loggers:
            logger.log_image(self.algorithm.steps, name, image)

    def save_checkpoint(self) -> None:
        algorithm, get_path = self.algorithm, self.run.get_checkpoint_path
        is_first = not self.run.has_checkpoint()
        with self._timer.time_save(algorithm.steps), self.translate_write_errors():
            self.check_finite(algorithm.policy.state_dict() | algorithm.get_metrics())
            vars(self.state).update(self._get_total_seconds())
            policy, state = serialize_policy(algorithm.policy), self.run_state.serialize_section()
            sections = {"policy": policy, "state": state}
            write_checkpoint(get_path("latest"), algorithm.steps, sections, get_path("previous"))
        if is_first:  # so that a resume can distinguish a deleted checkpoint from none
            self._write_result("running")

    def check_finite(self, values: Mapping[str, Any]) -> None:
        """Raise DivergenceError if any of the named numbers or arrays is NaN or infinite."""
        for name, value in values.items():
            if not (math.isfinite(value) if isinstance(value, float) else np.isfinite(value).all()):
                raise DivergenceError(
                    f"Training diverged: {name} is not finite at step {self.algorithm.steps:,}. "
                    "Lower algo.lr in a new run; init_from=RUN starts it from the last checkpoint."
                )

    @contextmanager
    def translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Cannot write to {self.run.dir}: {error.strerror or error}. Earlier checkpoints "
                f"are intact. Free disk space, and continue with resume={self.run.dir}."
            ) from error

    def _run_loop(self) -> None:
        algorithm, state, runtime = self.algorithm, self.state, self.algorithm.runtime
        self._write_result("running")
        # A killed run may have logged beyond its checkpoint. Those steps are logged again.
        is_step_logged = algorithm.steps > 0 and state.pending_iteration_start is None
        with self.translate_write_errors():
            for logger in self.loggers:
                logger.start(algorithm.steps + is_step_logged)
        if self.task.initial_policy is not None and algorithm.steps == 0:
            self.save_checkpoint()  # the `init_from` run may change or move
        for callback in self.callbacks:
            callback.on_train_start(self)
        if state.pending_iteration_start is not None or self.is_done:
            self._end_iteration()
        while not self.is_done:
            self.stop_request.raise_if_requested()
            step, start_time = algorithm.steps, time.perf_counter() - runtime.compile_seconds
            episodes = algorithm.run_iteration(step / self.task.total_steps)
            state.record_iteration(
                episodes, time.perf_counter() - runtime.compile_seconds - start_time
            )
            state.pending_iteration_start = step
            self.console.update_progress(algorithm.steps)
            self._end_iteration()

    def _end_iteration(self) -> None:
        try:
            for callback in self.callbacks:
                callback.on_iteration_end(self)
        except Exception:  # the training so far is valid
            self.save_checkpoint()
            raise
        if self.state.pending_iteration_start is None:  # only result.json was left to write
            return
        if self.metrics or self.is_done or self.is_interval_reached(self.config.log_every):
            self._log_metrics()
        self.state.pending_iteration_start = None
        if self.is_done or self._timer.should_save(self.algorithm.steps):
            self.save_checkpoint()

    def _log_metrics(self) -> None:
        algorithm = self.algorithm
        self.check_finite(metrics := algorithm.get_metrics())
        metrics |= self.state.flush_metrics(algorithm.steps) | {"train/updates": algorithm.updates}
        metrics, self.metrics = metrics | self.metrics, {}
        with self.translate_write_errors():
            for logger in self.loggers:
                logger.log(algorithm.steps, metrics)

    def _get_total_seconds(self) -> dict[str, float]:
        """Return the durations of this process plus those of earlier processes of the run."""
        durations = {
            "compile_seconds": self.algorithm.runtime.compile_seconds,
            "checkpoint_seconds": self._timer.total_seconds,
            "wall_seconds": time.perf_counter() - self.start_time,
        }
        return {name: self._state_at_start[name] + x for name, x in durations.items()}

    def _write_result(self, status: str, outcome: Mapping[str, Any] | None = None) -> None:
        algorithm, runtime = self.algorithm, self.algorithm.runtime
        result = {
            "status": status,
            **self.metadata,
            "steps": algorithm.steps,
            "updates": algorithm.updates,
            "has_checkpoint": self.run.has_checkpoint(),
            "mode": runtime.mode,
            "eager_functions": runtime.eager_functions,
            "device": str(runtime.device),
            "threads": runtime.threads,
            "native": algorithm.native,
            "exact_resume": self.state.exact_resume,
            "train_seconds": self.state.train_seconds,
            **self._get_total_seconds(),
        }
        with self.translate_write_errors():
            self.run.write_result(result | dict.fromkeys(SUMMARY_KEYS) | dict(outcome or {}))


def _close_logger(logger: Logger) -> None:
    with suppress(OSError):  # a full disk has been reported already
        logger.close()
