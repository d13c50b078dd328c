"""Measures peak memory and checkpoint overhead at a job's usual length and at ten times it.

    python -m scripts.stress.long_runs

It takes about ten minutes. The machine must be otherwise idle.
"""

import tempfile

from scripts.processes import format_overrides, run_training
from scripts.tables import print_header, print_row

SMALL_DQN = {"network.hidden": [32], "algo.train_every": 8}
PER_DQN = {"algo": "per_dqn", "env": "Acrobot-v1"}
# (overrides, usual total_steps). The buffer size is equal at both lengths, so it adds no growth.
JOBS = [
    ({"algo": "ppo", "env": "CartPole-v1"}, 100_000),
    ({"algo": "ppo", "env": "Hopper-v5"}, 100_000),
    ({"algo": "q_learning", "env": "Taxi-v4"}, 2_000_000),
    (PER_DQN | {"env.native": "false"} | SMALL_DQN, 100_000),
]
FULL_BUFFER_JOB = PER_DQN | {"algo.buffer_size": "1e6"} | SMALL_DQN, 1_200_000


def measure_job(overrides: dict, total_steps: int) -> tuple[str, str]:
    """Return the peak megabytes and the fraction of wall time spent on checkpoints, formatted."""
    with tempfile.TemporaryDirectory() as directory:
        overrides = overrides | {"preset": "none", "total_steps": total_steps}
        process, result = run_training(overrides, directory)
    checkpoint_fraction = result["checkpoint_seconds"] / result["wall_seconds"]
    return f"{process.peak_megabytes:.0f}", f"{checkpoint_fraction:.1%}"


def describe_job(overrides: dict, total_steps: int) -> tuple[str, str]:
    return f"`{' '.join(format_overrides(overrides))}`", f"{total_steps:,}"


def main() -> None:
    print_header("job", "steps", "peak MB", "at 10x", "checkpoint time", "at 10x")
    for overrides, total_steps in JOBS:
        measure_job(overrides, total_steps)  # fills the cache, as compilation would set the peak
        memory, overhead = measure_job(overrides, total_steps)
        long_memory, long_overhead = measure_job(overrides, 10 * total_steps)
        cells = memory, long_memory, overhead, long_overhead
        print_row(*describe_job(overrides, total_steps), *cells)
    memory, overhead = measure_job(*FULL_BUFFER_JOB)
    print_row(*describe_job(*FULL_BUFFER_JOB), memory, "", overhead, "")


if __name__ == "__main__":
    main()
