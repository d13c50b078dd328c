"""A fake algorithm, and a logger and callbacks that record what the trainer does with it."""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from toy_envs import OneReward

from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import PolicySpec, Task
from rlzoo.envs.factory import build_env_factory
from rlzoo.experiment.job import NO_TORSO
from rlzoo.loggers.base import Logger
from rlzoo.loggers.console import Console
from rlzoo.training.callbacks import Callback
from rlzoo.training.run_directory import Run
from rlzoo.training.run_state import RunState
from rlzoo.training.trainer import Trainer
from rlzoo.training.trainer_config import TrainerConfig


class FakePolicy:
    def __init__(self, spaces):
        self.spec, self.weights = PolicySpec(FakePolicy, spaces, {}), np.zeros(1)

    def act_packed(self, obs):
        return np.zeros(len(obs), np.int64)

    def state_dict(self):
        return {"weights": self.weights}


class FakeAlgorithm(Stateful):
    """Each iteration takes 10 steps, adds 1 to the weights, and ends one episode.

    The return of that episode is the number of steps so far.
    """

    state_keys = {"steps": "steps", "updates": "updates", "weights": "policy.weights"}
    transient = ("progress_values",)
    steps = updates = 0
    finished = native = False
    runtime = SimpleNamespace(
        mode="eager", device="cpu", threads=1, compile_seconds=0.0, eager_functions=[]
    )

    def __init__(self, task):
        self.policy, self.progress_values = FakePolicy(task.env.spaces), []

    def run_iteration(self, progress):
        self.progress_values.append(progress)
        self.steps += 10
        self.updates += 1
        self.policy.weights += 1
        return np.array([[self.steps, 10.0]])

    def get_metrics(self):
        return {"loss/value": 0.5}

    def get_eval_artifacts(self):
        return {"eval/artifact": 7.0, "plot": b"image"}


class RecordingLogger(Logger):
    def __init__(self):
        self.start_step, self.rows, self.images, self.is_closed = None, {}, [], False

    def start(self, step):
        self.start_step = step

    def log(self, step, metrics):
        assert step not in self.rows
        self.rows[step] = metrics

    def log_image(self, step, name, image):
        self.images.append((step, name, image))

    def close(self):
        self.is_closed = True


class RecordingCallback(Callback):
    """Appends (name, hook, step) to `calls`."""

    def __init__(self, name, calls):
        self.name, self.calls = name, calls

    def on_train_start(self, trainer):
        self.calls.append((self.name, "train_start", trainer.algorithm.steps))

    def on_iteration_end(self, trainer):
        self.calls.append((self.name, "iteration_end", trainer.algorithm.steps))

    def on_evaluation_end(self, trainer, result):
        self.calls.append((self.name, "evaluation_end", trainer.algorithm.steps))

    def on_train_end(self, trainer):
        assert trainer.run.result["status"] == "finished"
        assert get_checkpoint_steps(trainer.run)["latest"] == trainer.algorithm.steps
        self.calls.append((self.name, "train_end", trainer.algorithm.steps))


class CallAtStep(Callback):
    """Calls `function(trainer)` at the end of the iteration that reaches `step`."""

    def __init__(self, step, function):
        self.step, self.function = step, function

    def on_iteration_end(self, trainer):
        if trainer.algorithm.steps == self.step:
            self.function(trainer)


def build_trainer(callbacks=(), total_steps=50, **options):
    """Return a trainer and its logger. It resumes if an earlier trainer saved a checkpoint."""
    task = Task(build_env_factory("env", OneReward), NO_TORSO, total_steps)
    run, run_state, logger = Run(Path("run")), RunState(FakeAlgorithm(task), {}), RecordingLogger()
    (run.dir / "checkpoints").mkdir(parents=True, exist_ok=True)
    if section := run.read_latest_section("state"):
        run_state.load_section(section)
    config = TrainerConfig(eval_episodes=2, throttle_checkpoints=False, **options)
    arguments = run_state, task, config, run, callbacks, [logger], Console()
    return Trainer(*arguments, metadata={"algo": "fake"}, start_time=time.perf_counter()), logger


def get_checkpoint_steps(run):
    paths = run.dir.glob("checkpoints/*")
    return {path.stem: CheckpointSection(path, "policy").steps for path in paths}
