"""The callback interface, and the built-in callbacks: evaluation, best checkpoint and video."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from rlzoo.checkpoint.file import write_checkpoint
from rlzoo.core import SeedStream
from rlzoo.envs.instances import SingleInstance
from rlzoo.envs.shared_counters import preserve_counters
from rlzoo.envs.state.rollback import Rollback
from rlzoo.files import write_bytes_atomically
from rlzoo.training.evaluation import EvaluationResult, evaluate_policy
from rlzoo.training.policy_checkpoint import serialize_policy

if TYPE_CHECKING:
    from rlzoo.training.trainer import Trainer


class Callback:
    """Hooks into the training loop. Callbacks run in list order."""

    def on_train_start(self, trainer: "Trainer") -> None:
        """Called once in each process, before its first iteration."""

    def on_iteration_end(self, trainer: "Trainer") -> None:
        """Called before metrics are logged and a checkpoint is saved.

        If the run is interrupted or a callback raises, a resume calls it again for that iteration.
        """

    def on_evaluation_end(self, trainer: "Trainer", result: EvaluationResult) -> None:
        """Called for each result that is passed to `trainer.record_evaluation`."""

    def on_train_end(self, trainer: "Trainer") -> None:
        """Called after the final checkpoint and result.json are written."""


class PeriodicEvaluation(Callback):
    """Evaluates every `eval_every` steps, and at the end on other episode seeds.

    If the env allows a single instance, a periodic evaluation waits for the end of the training
    episode, and runs inside that iteration, before the instance is reset.
    """

    _is_inside_iteration = False
    _deferred_error: Exception | None = None

    def on_iteration_end(self, trainer: "Trainer") -> None:
        if self._deferred_error is not None:
            raise self._deferred_error
        if not (trainer.is_done or trainer.is_interval_reached(trainer.config.eval_every)):
            return
        if isinstance(make := trainer.task.env.make, SingleInstance) and make.is_in_episode:
            evaluate = functools.partial(self._evaluate_inside_iteration, trainer)
            make.before_next_episode = None if trainer.is_done else evaluate
            if not trainer.is_done:
                return
        stream = SeedStream.FINAL_EVALUATION if trainer.is_done else SeedStream.PERIODIC_EVALUATION
        with _preserve_training_instance(trainer), trainer.stop_request.allow_interrupts():
            result = _evaluate_current_policy(trainer, stream)
        trainer.record_evaluation(result)

    def _evaluate_inside_iteration(self, trainer: "Trainer") -> None:
        start_time, self._is_inside_iteration = time.perf_counter(), True
        try:
            with _preserve_training_instance(trainer):
                result = _evaluate_current_policy(trainer, SeedStream.PERIODIC_EVALUATION)
            trainer.record_evaluation(result)
        except Exception as error:  # only a complete iteration can be saved
            self._deferred_error = error
        self._is_inside_iteration = False
        trainer.state.train_seconds -= time.perf_counter() - start_time

    def on_evaluation_end(self, trainer: "Trainer", result: EvaluationResult) -> None:
        if trainer.state.pending_iteration_start is None and not self._is_inside_iteration:
            return  # this step is logged already
        algorithm, metrics = trainer.algorithm, trainer.metrics
        metrics["eval/return_mean"], metrics["eval/return_std"] = result.mean, result.std
        metrics |= {"eval/return_min": min(result.returns), "eval/return_max": max(result.returns)}
        metrics["eval/length"] = float(np.mean(result.lengths))
        with trainer.translate_write_errors():
            if trainer.config.log_histograms:
                items = algorithm.policy.state_dict().items()
                arrays = {f"weights/{k}": x for k, x in items if x.size > 1 and x.dtype.kind == "f"}
                for logger in trainer.loggers:
                    logger.log_histograms(algorithm.steps, arrays)
            for name, artifact in algorithm.get_eval_artifacts().items():
                if isinstance(artifact, bytes):
                    write_bytes_atomically(trainer.run.dir / f"{name}.png", artifact)
                    trainer.log_image(name, artifact)
                else:
                    metrics[name] = artifact


@contextmanager
def _preserve_training_instance(trainer: "Trainer") -> Iterator[None]:
    """Undo what evaluation does to a single instance or to counters that instances share."""
    env = trainer.task.env
    if not (isinstance(env.make, SingleInstance) and env.make.is_in_episode):
        with preserve_counters(() if isinstance(env.make, SingleInstance) else env.shared_counters):
            yield
        return
    rollback = Rollback(env, env.make.borrow_instance())
    try:
        yield
    finally:
        # Only the final evaluation interrupts an episode, which an extension would continue.
        if not rollback.restore_state() and trainer.is_done:
            trainer.algorithm.restart_episodes()


def _evaluate_current_policy(trainer: "Trainer", stream: SeedStream) -> EvaluationResult:
    config, task, policy = trainer.config, trainer.task, trainer.algorithm.policy
    trainer.check_finite(policy.state_dict())
    return evaluate_policy(
        policy, task.env, config.eval_episodes, config.eval_max_steps, task.seed, stream
    )


class BestCheckpoint(Callback):
    """Saves the policy with the highest mean return. In a tie, the later policy wins."""

    def on_evaluation_end(self, trainer: "Trainer", result: EvaluationResult) -> None:
        algorithm, state = trainer.algorithm, trainer.state
        if state.best_score is None or result.mean >= state.best_score:
            sections = {"policy": serialize_policy(algorithm.policy)}
            with trainer.translate_write_errors():
                write_checkpoint(trainer.run.get_checkpoint_path("best"), algorithm.steps, sections)
            state.best_score = result.mean


class VideoRecorder(Callback):
    """Logs a GIF of the final policy, if the env can render and a logger takes images."""

    def on_train_end(self, trainer: "Trainer") -> None:
        task, logs_images = trainer.task, any(x.supports_images for x in trainer.loggers)
        if trainer.config.log_video and task.env.can_render and logs_images:
            from rlzoo.training.video import record_preview

            if isinstance(task.env.make, SingleInstance):
                task.env.make.close_instance()  # the worker that renders builds its own
            with trainer.stop_request.allow_interrupts():
                gif = record_preview(trainer.algorithm.policy, task.env, task.seed)
            if gif is not None:
                trainer.log_image("video", gif)
