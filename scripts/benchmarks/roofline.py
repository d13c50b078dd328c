"""Compares the step time of the main workloads with a lower bound for this machine.

    python -m scripts.benchmarks.roofline

The bound is the matmul and convolution FLOPs of a step at the peak rate measured on all cores, plus
the time in the env. The machine must be otherwise idle.
"""

import contextlib
import itertools
import time
import timeit
from collections.abc import Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from rlzoo.algorithms.deep import DeepAlgorithm
from rlzoo.experiment.process_settings import set_up_algorithm
from scripts.benchmarks.workloads import THROUGHPUT_WORKLOADS
from scripts.jobs import compose_job
from scripts.processes import THREAD_COUNTS
from scripts.tables import print_header, print_row

WORKLOAD_NAMES = ["ppo-cartpole", "ppo-cartpole-gym", "ppo-halfcheetah", "dqn-cartpole"]
WORKLOAD_NAMES += ["sac-pendulum", "ppo-pong", "dqn-pong"]
MATRIX_SIZE = 1024
TRAIN_SECONDS = 2
NUM_ENV_STEPS = 500


class FlopCounter(TorchDispatchMode):
    """Unlike torch's FlopCounterMode, tracks no modules, which fails under `autograd.grad`."""

    flops = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if count_flops := flop_registry.get(op.overloadpacket):
            self.flops += count_flops(*args, **(kwargs or {}), out_val=result)
        return result


def measure_peak_flop_rate() -> float:
    """Return the FLOP/s of a large float32 matmul, with the faster of two kernels."""
    torch.set_num_threads(THREAD_COUNTS[-1])
    left, right = torch.randn(2, MATRIX_SIZE, MATRIX_SIZE)
    kernels = [lambda: left @ right]
    if torch.backends.mkldnn.is_available():  # oneDNN is faster than the default on AMD CPUs
        linear = torch.ops.mkldnn._linear_pointwise
        kernels.append(lambda: linear(left, right, None, "none", [], ""))
    return 2 * MATRIX_SIZE**3 / min(min(timeit.repeat(x, number=1, repeat=100)) for x in kernels)


@contextlib.contextmanager
def warm_up_algorithm(workload: str, is_compiled: bool) -> Iterator[DeepAlgorithm]:
    """Yield the algorithm of `workload` after its first update."""
    execution = {"preset": "none", "device": "cpu", "compile": is_compiled}
    job = compose_job(THROUGHPUT_WORKLOADS[workload].config | execution)
    with set_up_algorithm(job.build_algorithm, job.task) as algorithm:
        while not algorithm.updates:
            algorithm.run_iteration(0.5)
        yield algorithm


def count_step_flops(workload: str) -> float:
    with warm_up_algorithm(workload, is_compiled=False) as algorithm, FlopCounter() as counter:
        start_steps = algorithm.steps
        algorithm.run_iteration(0.5)
        return counter.flops / (algorithm.steps - start_steps)


def measure_step_seconds(workload: str) -> tuple[float, float]:
    """Return the seconds per step in training, and in the env alone (0 for a tensor env)."""
    with warm_up_algorithm(workload, is_compiled=True) as algorithm:

        def read_clock() -> float:
            return time.perf_counter() - algorithm.runtime.compile_seconds

        start_steps, start_time = algorithm.steps, read_clock()
        while (seconds := read_clock() - start_time) < TRAIN_SECONDS:
            algorithm.run_iteration(0.5)
        step_seconds, envs = seconds / (algorithm.steps - start_steps), algorithm.collector.envs
        if envs.traceable:
            return step_seconds, 0
        actions = algorithm.collector.collect_rollout().action.numpy()  # [T, N, ...]
        action_cycle = itertools.cycle(actions)
        seconds = timeit.timeit(lambda: envs.step(next(action_cycle)), number=NUM_ENV_STEPS)
        return step_seconds, seconds / NUM_ENV_STEPS / actions.shape[1]


def main() -> None:
    flop_rate = measure_peak_flop_rate()
    print(f"{flop_rate / 1e9:.0f} GFLOP/s on {THREAD_COUNTS[-1]} cores")
    print_header("workload", "step µs", "matmul µs", "env µs", "step / bound")
    for workload in WORKLOAD_NAMES:
        step_seconds, env_seconds = measure_step_seconds(workload)
        matmul_seconds = count_step_flops(workload) / flop_rate
        microseconds = (f"{x * 1e6:,.1f}" for x in (step_seconds, matmul_seconds, env_seconds))
        print_row(workload, *microseconds, f"{step_seconds / (matmul_seconds + env_seconds):.1f}")


if __name__ == "__main__":
    main()
