"""The Python interface. docs/api.md is its reference."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlzoo.config.schema import EnvId
from rlzoo.core import Policy
from rlzoo.errors import InputError
from rlzoo.experiment import operations
from rlzoo.experiment.process_settings import isolate_process
from rlzoo.experiment.saved_runs import load_policy
from rlzoo.process_lock import PROCESS_LOCK
from rlzoo.training.run_directory import Run as Run

if TYPE_CHECKING:
    from rlzoo.analysis.report import Report
    from rlzoo.trading.backtest import Backtest

PathLike = str | os.PathLike[str]


def train(
    algo: str = "ppo",
    env: EnvId = "CartPole-v1",
    overrides: Mapping[str, Any] | None = None,
    *,
    quiet: bool = False,
) -> Run:
    """Train as `rlzoo train` does, and return the finished run.

    Args:
        algo: An option of the `algo` config group.
        env: A Gymnasium id, `module:Class`, or a callable that builds a new env on each call.
        overrides: Values for config keys or groups, such as `{"algo.lr": 1e-3}`.
        quiet: Whether to print nothing.
    """
    from rlzoo.config.compose import compose_config
    from rlzoo.config.overrides import split_group_selections
    from rlzoo.experiment.job import build_job
    from rlzoo.experiment.launch import run_job

    if not isinstance(env, str) and not callable(env):
        raise InputError(
            "env must be an id or a function that builds the env, because training and "
            "evaluation each need their own instances: env=lambda: gym.make(...)."
        )
    values = dict(overrides or {})
    if run := values.pop("resume", None):
        # The default `algo` and `env` are not overrides.
        values |= {"algo": algo} if algo != "ppo" else {}
        return resume(run, values, env=env if env != "CartPole-v1" else None, quiet=quiet)
    if callable(env):
        values["env.id"], env_option = env, "factory"
    else:
        env_option = values.pop("env.id", env)
    groups, values = split_group_selections(values)
    with PROCESS_LOCK:
        composed = compose_config({"algo": algo, "env": env_option} | groups, values)
        return run_job(build_job(composed), quiet=quiet)


def resume(
    run: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    total_steps: float | None = None,
    env: EnvId | None = None,
    allow_code: bool = False,
    quiet: bool = False,
) -> Run:
    """Continue a run in its own directory, as `rlzoo train resume=RUN` does.

    A higher `total_steps` extends the run. `env` is required if the run's env was a callable.
    """
    from rlzoo.experiment.resume import resume_run

    values = {"allow_code": allow_code, **(overrides or {})}
    values |= {} if total_steps is None else {"total_steps": total_steps}
    values |= {"env": env} if isinstance(env, str) else {}
    with PROCESS_LOCK:
        return resume_run(Path(run), values, env if callable(env) else None, quiet)


@isolate_process()
def load(run: PathLike, *, best: bool = False, allow_code: bool = False) -> Policy:
    """Return the latest or best policy of a run, on the CPU. It needs neither env nor config.

    A network class from outside rlzoo is imported only with `allow_code`.
    """
    return load_policy(Path(run), best, allow_code)


@isolate_process()
def evaluate(
    run: PathLike,
    episodes: int | None = None,
    *,
    best: bool = False,
    seed: int | None = None,
    env: EnvId | None = None,
    allow_code: bool = False,
) -> dict[str, Any]:
    """Evaluate the policy of a run, and return what `rlzoo evaluate --json` prints."""
    return operations.evaluate_run(Path(run), episodes, best, seed, env, allow_code)


@isolate_process()
def record(
    run: PathLike,
    out: PathLike = "agent.gif",
    *,
    best: bool = False,
    seed: int = 0,
    steps: int = 1000,
    env: EnvId | None = None,
    allow_code: bool = False,
) -> Path:
    """Write one episode of at most `steps` steps to `out`, a GIF or MP4 file."""
    return operations.record_video(Path(run), Path(out), best, seed, steps, env, allow_code)


@isolate_process()
def export(
    run: PathLike, out: PathLike = "policy.onnx", *, best: bool = False, allow_code: bool = False
) -> Path:
    """Write a deep policy to `out` as an ONNX model, from raw observations to env actions."""
    return operations.export_policy(Path(run), Path(out), best, allow_code)


@isolate_process()
def backtest(
    run: PathLike,
    out: PathLike | None = None,
    *,
    split: str = "test",
    best: bool = False,
    data: Any = None,
    env: EnvId | None = None,
    allow_code: bool = False,
) -> "Backtest":
    """Run a trading policy on `split`. Pass `data` if the prices moved or were a DataFrame."""
    out = None if out is None else Path(out)
    return operations.backtest_run(Path(run), out, split, best, data, env, allow_code)


def report(*directories: PathLike | Sequence[PathLike], out: PathLike = "report") -> "Report":
    """Compare all runs under `directories`, and write the page, tables and figures to `out`."""
    from rlzoo.analysis.report import write_report

    lists = [[x] if isinstance(x, str | os.PathLike) else x for x in directories]
    return write_report([Path(directory) for paths in lists for directory in paths], Path(out))
