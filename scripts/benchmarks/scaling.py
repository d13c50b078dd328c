"""Measures how time and memory scale with job size, and how close `auto` is to the best choice.

    python -m scripts.benchmarks.scaling [size] [auto]

It takes about five minutes. The machine must be otherwise idle.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import rlzoo
from scripts.benchmarks.timed_runs import TRAINING_ONLY, read_step_seconds
from scripts.processes import (
    RLZOO_EXECUTABLE,
    THREAD_COUNTS,
    TRAIN_COMMAND,
    format_overrides,
    run_command,
    run_training,
)
from scripts.tables import print_header, print_row

BASE_OVERRIDES = TRAINING_ONLY | {"eval.episodes": 1}


def configure_num_envs(num_envs: int, total_steps: int) -> dict:
    """Return overrides for PPO with 32 steps per env and 16 updates per rollout."""
    sizes = {"env.num_envs": num_envs, "algo.rollout_steps": 32, "algo.batch_size": 8 * num_envs}
    return sizes | {"algo.epochs": 4, "total_steps": total_steps}


def configure_width(width: int, total_steps: int) -> dict:
    """Return overrides for an off-policy method with two hidden layers of `width` units."""
    return {"network.hidden": [width] * 2, "algo.learning_starts": 10, "total_steps": total_steps}


def configure_full_buffer(size: int) -> dict:
    """Return overrides with which 1,000 envs fill a prioritized buffer, before 2,500 updates."""
    buffer = {"env.num_envs": 1000, "algo.buffer_size": size, "algo.learning_starts": size}
    return {"algo": "per_dqn", **buffer, "total_steps": size + 5000, "log.every": 5000}


SLOW_ENV = {"env": "scripts.catch_envs:SlowCatch", **configure_num_envs(8, 2000)}
WITH_LOGGING = {"algo": "a2c", "total_steps": 32_000, "logger": "tensorboard", "log.video": False}
SIZE_JOBS = {
    **{
        f"tensor env, num_envs={n}": configure_num_envs(n, steps)
        for n, steps in [(1, 10**4), (64, 2**18), (4096, 2**21)]
    },
    **{
        f"Gymnasium env, num_envs={n}": configure_num_envs(n, steps) | {"env.native": False}
        for n, steps in [(1, 10**4), (64, 2**17), (4096, 2**18)]
    },
    **{f"1 ms env, workers={n}": SLOW_ENV | {"env.workers": n} for n in THREAD_COUNTS},
    **{f"prioritized buffer of {n:,}": configure_full_buffer(n) for n in (10**5, 10**6, 10**7)},
    **{f"{n:,} rows logged": WITH_LOGGING | {"log.every": 32_000 // n} for n in (20, 2000)},
}
# They run on untrained DQN policies, named after the width of their hidden layers.
INFERENCE_COMMANDS = [
    "evaluate width32 --episodes 10",
    "evaluate width32 --episodes 1000",
    "export width32 --out narrow.onnx",
    "export width1024 --out wide.onnx",
]
AUTO_JOBS = {
    "ppo, num_envs=1": ("ppo", "CartPole-v1", configure_num_envs(1, 4000)),
    "ppo, num_envs=64": ("ppo", "CartPole-v1", configure_num_envs(64, 200_000)),
    "ppo, num_envs=4096": ("ppo", "CartPole-v1", configure_num_envs(4096, 300_000)),
    "dqn, width 32": ("dqn", "Acrobot-v1", configure_width(32, 4000)),
    "sac, width 128": ("sac", "Pendulum-v1", configure_width(128, 600)),
    "dqn, width 256": ("dqn", "Acrobot-v1", configure_width(256, 2400)),
    "td3, width 512": ("td3", "Pendulum-v1", configure_width(512, 150)),
    "dqn, width 1,024": ("dqn", "Acrobot-v1", configure_width(1024, 300)),
    "trpo, action masks": ("trpo", "Taxi-v4", {"total_steps": 15_000}),
    "a2c, Dict": ("a2c", "scripts.catch_envs:DictCatch", {"total_steps": 10_000}),
    "ppo, images": ("ppo", "scripts.catch_envs:Catch", {"total_steps": 1000}),
    "dqn, Dict with an image": (
        "dqn",
        "scripts.catch_envs:DictCatch",
        {"env.kwargs": {"image": True}, "algo.learning_starts": 10, "total_steps": 200},
    ),
    "ppo, custom network": (
        "ppo",
        "Acrobot-v1",
        {"network._target_": "examples.residual.Residual", "total_steps": 10_000},
    ),
}


def report_size_scaling() -> None:
    """Time each of SIZE_JOBS and a resume for one more iteration, then INFERENCE_COMMANDS."""
    print_header("job", "step µs", "wall s", "checkpoint s", "resume s", "peak MB")
    for name, overrides in SIZE_JOBS.items():
        with tempfile.TemporaryDirectory() as directory:
            process, result = run_training(BASE_OVERRIDES | overrides, directory)
            step_seconds = read_step_seconds(Path(directory, "run"), result["algo"])
            resume = {"resume": "run", "total_steps": result["steps"] + 1, "allow_code": True}
            resumed = run_command([*TRAIN_COMMAND, *format_overrides(resume)], directory)
        seconds = process.wall_seconds, result["checkpoint_seconds"], resumed.wall_seconds
        times = (f"{x:.1f}" for x in (step_seconds * 1e6, *seconds))
        print_row(name, *times, f"{process.peak_megabytes:,.0f}")

    print_header("command", "wall s", "peak MB")
    with tempfile.TemporaryDirectory() as directory:
        for width in 32, 1024:
            overrides = {"algo": "dqn", "env": "MountainCar-v0", **configure_width(width, 1)}
            run_training(BASE_OVERRIDES | overrides, directory)
            Path(directory, "run").rename(Path(directory, f"width{width}"))
        for command in INFERENCE_COMMANDS:
            _, seconds, megabytes = run_command([RLZOO_EXECUTABLE, *command.split()], directory)
            print_row(f"`rlzoo {command}`", f"{seconds:.1f}", f"{megabytes:.0f}")


def time_training(algo: str, env: str, overrides: dict) -> tuple[str, float]:
    """Return the run's "mode, threads", and the seconds that it spent training and compiling."""
    with tempfile.TemporaryDirectory() as directory:
        overrides = BASE_OVERRIDES | overrides | {"run_dir": directory}
        result = rlzoo.train(algo, env, overrides, quiet=True).result
    seconds = result["train_seconds"] + result["compile_seconds"]
    return f"{result['mode']}, {result['threads']}", seconds


def report_auto_overhead() -> None:
    """Time each of AUTO_JOBS in each mode at each thread count, taking the best of two runs."""
    print_header("job", "auto choice", "s", "fastest choice", "s", "auto overhead")
    for name, (algo, env, overrides) in AUTO_JOBS.items():
        auto_choice, best_seconds = time_training(algo, env, overrides)[0], {}
        for _, is_compiled, threads in itertools.product(range(2), (True, False), THREAD_COUNTS):
            execution = {"compile": is_compiled, "threads": threads}
            choice, seconds = time_training(algo, env, overrides | execution)
            best_seconds[choice] = min(seconds, best_seconds.get(choice, seconds))
        fastest_choice = min(best_seconds, key=best_seconds.get)
        auto_seconds, fastest_seconds = best_seconds[auto_choice], best_seconds[fastest_choice]
        cells = auto_choice, f"{auto_seconds:.2f}", fastest_choice, f"{fastest_seconds:.2f}"
        print_row(name, *cells, f"+{auto_seconds / fastest_seconds - 1:.0%}")


def main() -> None:
    # "auto" is last: it trains in this process, whose RSS would inflate the peaks of subprocesses.
    reports = {"size": report_size_scaling, "auto": report_auto_overhead}
    if not (selected := set(sys.argv[1:] or reports)) <= reports.keys():
        sys.exit(__doc__)
    for name, report in reports.items():
        if name in selected:
            report()


if __name__ == "__main__":
    main()
