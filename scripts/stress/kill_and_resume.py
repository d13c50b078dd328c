"""Kills runs at random times, resumes them, and compares each with an uninterrupted run.

    python -m scripts.stress.kill_and_resume [--kills 100] [--seed 0]

It needs the mujoco extra and about 20 minutes. The exit status is 1 if a resume fails or any
output differs.
"""

import argparse
import collections
import contextlib
import csv
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import rlzoo
from scripts.processes import TRAIN_COMMAND

STATEFUL, NORMALIZE = "scripts.stress.stateful_envs", "gymnasium.wrappers.NormalizeReward"
# Half of the jobs checkpoint so often that many signals arrive during a write.
JOBS = [
    "algo=ppo env=CartPole-v1 total_steps=3e5",
    "algo=ppo env=HalfCheetah-v5 env.workers=2 total_steps=4e4 checkpoint.every=1",
    "algo=sac env=Hopper-v5 network.hidden=[32] total_steps=6e3 checkpoint.every=50",
    "algo=per_dqn env=Acrobot-v1 env.native=false algo.n_step=3 total_steps=1e4",
    "algo=td3 env=Pendulum-v1 algo.noise=ou network.hidden=[8] total_steps=1e4 checkpoint.every=99",
    "algo=trpo env=Walker2d-v5 env.workers=2 total_steps=3e4",
    "algo=pg env=CartPole-v1 env.native=false total_steps=2e5 checkpoint.every=1",
    "algo=a2c env=Taxi-v4 total_steps=4e4",
    "algo=sarsa_lambda env=Taxi-v4 total_steps=2e7 checkpoint.every=1e5",
    "algo=linear_sarsa env=MountainCar-v0 total_steps=1e5",
    f"algo=ppo env={STATEFUL}:CurriculumEnv env.workers=2 total_steps=4e4 checkpoint.every=1",
    f"algo=q_learning env={STATEFUL}:CurriculumEnv total_steps=4e5",
    f"algo=dqn env=CartPole-v1 env.wrappers=[{STATEFUL}.NoveltyBonus] total_steps=1e4",
    f"algo=ppo env=Hopper-v5 env.wrappers=[{STATEFUL}.NoveltyBonus,{NORMALIZE}] total_steps=3e4",
]
SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]


def run_until_signal(
    job: str, run_directory: Path, timeout: float | None = None, signal_number: int = 0
) -> bool:
    """Start or resume `job`, and signal it after `timeout` seconds. Return False if it finished."""
    arguments = [*job.split(), "preset=none", "eval.episodes=2", f"run_dir={run_directory}"]
    if (run_directory / "config.yaml").exists():
        arguments = [f"resume={run_directory}", "allow_code=true"]
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([*TRAIN_COMMAND, *arguments], stdout=log, stderr=log)
        with contextlib.suppress(psutil.TimeoutExpired):
            exit_status = process.wait(timeout)
            log.seek(0)
            output = log.read()
            if exit_status or "new episodes" in output:  # the warning of an inexact resume
                sys.exit(f"{job} failed:\n{output}")
            return False
        workers = process.children(recursive=True)
        process.send_signal(signal_number)
        process.wait()
    _, remaining_workers = psutil.wait_procs(workers, timeout=3)
    if any(worker.status() != psutil.STATUS_ZOMBIE for worker in remaining_workers):
        sys.exit(f"{job} left a worker process running")
    return True


def read_outputs(run_directory: Path) -> dict[str, object]:
    """Return the outputs of a finished run that must not depend on interruptions."""
    with (run_directory / "metrics.csv").open(newline="") as file:
        rows = [{k: x for k, x in row.items() if "time/" not in k} for row in csv.DictReader(file)]
    # The video is recorded after the run has finished, so a kill can prevent it.
    scalars = [
        (event.step, value.tag, value.simple_value)
        for path in run_directory.glob("events*")
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if value.tag != "video" and "time/" not in value.tag
    ]
    state_dicts = (rlzoo.load(run_directory, best=best).state_dict() for best in (False, True))
    result = rlzoo.Run(run_directory).result
    return {
        "parameters": [{name: x.tobytes() for name, x in state.items()} for state in state_dicts],
        "metrics.csv": rows,
        "events": sorted(scalars),
        "result.json": {key: value for key, value in result.items() if "seconds" not in key},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="the total over all jobs")
    parser.add_argument("--seed", type=int, default=0, help="for the signals and their times")
    args = parser.parse_args()
    rng, signal_counts, run_count = random.Random(args.seed), collections.Counter(), 0
    for job_number, job in enumerate(JOBS, 1):
        target_kill_count = args.kills * job_number // len(JOBS)
        with tempfile.TemporaryDirectory() as directory:
            start_time = time.perf_counter()
            run_until_signal(job, reference := Path(directory, "reference"))
            run_seconds, expected = time.perf_counter() - start_time, read_outputs(reference)
            while signal_counts.total() < target_kill_count:
                run_directory, run_count = Path(directory, str(run_count)), run_count + 1
                while signal_counts.total() < target_kill_count:
                    signal_number, timeout = rng.choice(SIGNALS), rng.uniform(0, 0.8 * run_seconds)
                    if not run_until_signal(job, run_directory, timeout, signal_number):
                        break
                    signal_counts[signal_number.name] += 1
                run_until_signal(job, run_directory)
                actual = read_outputs(run_directory)
                if differing := [name for name in expected if actual[name] != expected[name]]:
                    sys.exit(f"{job} differs in {', '.join(differing)}")
        print(f"identical outputs, {signal_counts.total()} kills so far: {job}", flush=True)
    print(f"{run_count} runs resumed to identical outputs after {dict(signal_counts)}")


if __name__ == "__main__":
    main()
