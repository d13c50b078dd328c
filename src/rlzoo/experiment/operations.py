"""Evaluation, video, export and backtests of a stored run, for the API and the command line."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlzoo.config.schema import EnvId
from rlzoo.config.validation import check_limit
from rlzoo.core import SeedStream
from rlzoo.errors import InputError
from rlzoo.experiment.saved_runs import load_policy, load_policy_and_env
from rlzoo.outputs import write_output_file
from rlzoo.training.evaluation import evaluate_policy
from rlzoo.training.run_directory import open_run

if TYPE_CHECKING:
    from rlzoo.trading.backtest import Backtest


def evaluate_run(
    run: Path,
    episodes: int | None = None,
    best: bool = False,
    seed: int | None = None,
    env: EnvId | None = None,
    allow_code: bool = False,
) -> dict[str, Any]:
    """By default, repeat the final evaluation of the run, episode for episode."""
    from rlzoo.analysis.statistics import estimate_mean

    _check_minimum("episodes", episodes, 1)
    check_limit("eval.episodes", episodes)
    _check_minimum("seed", seed, 0)
    config = open_run(run).config
    policy, factory = load_policy_and_env(open_run(run), best, env, allow_code)
    episodes, max_steps = episodes or config["eval"]["episodes"], config["eval"]["max_steps"]
    seed = config["seed"] if seed is None else seed
    score = evaluate_policy(policy, factory, episodes, max_steps, seed, SeedStream.FINAL_EVALUATION)
    _, low, high = estimate_mean([np.array(score.returns)])
    return score.as_dict() | {"eval_return_ci95": None if low is None else [low, high]}


def record_video(
    run: Path,
    out: Path = Path("agent.gif"),
    best: bool = False,
    seed: int = 0,
    steps: int = 1000,
    env: EnvId | None = None,
    allow_code: bool = False,
) -> Path:
    from rlzoo.training.video import write_video

    _check_minimum("seed", seed, 0)
    _check_minimum("steps", steps, 1)
    policy, factory = load_policy_and_env(open_run(run), best, env, allow_code)
    with write_output_file(out, ".gif", ".mp4") as temporary_path:
        write_video(temporary_path, out.suffix.lower(), policy, factory, seed, steps)
    return out


def export_policy(
    run: Path, out: Path = Path("policy.onnx"), best: bool = False, allow_code: bool = False
) -> Path:
    policy: Any = load_policy(run, best, allow_code)
    if policy.spec.torso is None:
        raise InputError("Only a deep policy can be exported. rlzoo.load runs this one in NumPy.")
    from rlzoo.policy.export import export_agent
    from rlzoo.policy.export_metadata import build_metadata

    interface, wrappers = None, []
    with contextlib.suppress(InputError):  # a checkpoint file alone records neither
        wrappers = open_run(run).config["env"]["wrappers"]
        interface = open_run(run).result.get("env_interface")
    metadata = build_metadata(policy.spaces, interface, wrappers)
    with write_output_file(out, ".onnx") as temporary_path:
        temporary_path.write_bytes(export_agent(policy.agent, metadata))
    return out


def backtest_run(
    run: Path,
    out: Path | None = None,
    split: str = "test",
    best: bool = False,
    data: Any = None,
    env: EnvId | None = None,
    allow_code: bool = False,
) -> "Backtest":
    from rlzoo.trading.backtest import run_backtest

    if split not in ("validation", "test", "all"):
        raise InputError(f"split is {split}, but must be validation, test or all.")
    policy, factory = load_policy_and_env(open_run(run), best, env, allow_code, data)
    out = out or run.absolute() / f"backtest_{split}{'_best' * best}"
    return run_backtest(policy, factory, split, out)


def _check_minimum(name: str, value: int | None, minimum: int) -> None:
    if value is not None and value < minimum:
        raise InputError(f"{name} is {value}, but must be at least {minimum}.")
