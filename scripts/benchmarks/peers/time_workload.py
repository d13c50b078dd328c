"""Times one peer on one workload, and prints a line of JSON. Arguments: PEER WORKLOAD THREADS.

An untimed warmup comes first, so that compilation is excluded, as it is for rlzoo.
"""

import importlib
import json
import sys
import time

from scripts.benchmarks.workloads import ALL_WORKLOADS, END_TO_END_WORKLOADS

WARMUP_STEPS = 200


def main() -> None:
    peer, workload, threads = sys.argv[1:]
    config = ALL_WORKLOADS[workload].config
    train = importlib.import_module(f".{peer}", __package__).build_trainer(config, int(threads))
    warmup_steps = 0 if workload in END_TO_END_WORKLOADS else train(WARMUP_STEPS)
    if peer == "torchrl":  # it compiles in its second and third iterations
        warmup_steps += train(1) + train(1)
    start_time = time.perf_counter()
    steps = train(config.get("total_steps", 1) - config.get("algo.learning_starts", 0))
    seconds = time.perf_counter() - start_time
    print(json.dumps({"steps": steps, "warmup_steps": warmup_steps, "seconds": seconds}))


if __name__ == "__main__":
    main()
