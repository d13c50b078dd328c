"""Resolves `auto` for the device, the thread count and the mode.

Each choice depends only on the task and the hardware, never on timings or on the cache, so that
one config always produces the same result.
"""

from typing import NamedTuple

import torch

from rlzoo.core import Mode, Task
from rlzoo.errors import InputError
from rlzoo.runtime.runtime import Runtime
from rlzoo.system import get_core_count

# Thresholds in multiply-accumulates (MACs) for the forward pass of one gradient step.
MIN_TWO_THREAD_MACS = 8e6
MIN_MULTITHREAD_MACS = 200e6
MIN_GPU_MACS = 30e6
MACS_PER_CALL = 5e6  # eager mode loses about as much time on these as on the overhead of one call
MIN_GPU_TENSOR_ENVS = 512
# With smaller layers, communication between cores costs as much as a second thread saves.
MIN_TWO_THREAD_LAYER_SIZE = 50_000
# With fewer calls in a run, eager execution finishes before an uncached compilation would.
MIN_COMPILED_CALLS = 1000
PARITY_COST_IN_UPDATES = 150  # the parity check costs what compiling saves on these large updates


class Workload(NamedTuple):
    """The size of a training run's computation."""

    num_parameters: int
    max_layer_size: int  # parameters in the largest layer
    batch_size: int
    num_updates: float  # gradient steps in the whole run
    has_convolutions: bool

    @property
    def macs(self) -> int:
        """The approximate multiply-accumulates in the forward pass of one gradient step."""
        return self.num_parameters * self.batch_size


def choose_runtime(task: Task, workload: Workload) -> Runtime:
    """Return a runtime with the settings of `task`, using `workload` for those that are `auto`."""
    device = _choose_device(task, workload)
    if device == torch.device("cuda") and task.local_rank and torch.cuda.device_count() > 1:
        device = torch.device("cuda", task.local_rank % torch.cuda.device_count())
    # Rounding depends on the thread count, and a sweep's results must not depend on its launcher.
    is_multithreaded = task.local_rank is None and device.type == "cpu"
    threads = task.threads or (_choose_thread_count(workload) if is_multithreaded else 1)
    return Runtime(device, _choose_mode(task, workload, device), threads, task.compile is True)


def _choose_device(task: Task, workload: Workload) -> torch.device:
    if task.device is None:
        has_many_envs = task.env.tensor_env is not None and task.env.num_envs >= MIN_GPU_TENSOR_ENVS
        prefers_gpu = has_many_envs or workload.has_convolutions or workload.macs >= MIN_GPU_MACS
        return torch.device("cuda" if prefers_gpu and torch.cuda.is_available() else "cpu")
    device = torch.device(task.device)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.mps.is_available())}
    if (device.index or 0) >= counts[device.type]:
        reason = f"torch {torch.__version__} finds {counts[device.type]} {device.type} devices"
        raise InputError(f"device={task.device}, but {reason}. Set device=auto.")
    return device


def _choose_thread_count(workload: Workload) -> int:
    if workload.has_convolutions or workload.macs >= MIN_MULTITHREAD_MACS:
        return min(8, get_core_count())  # batches of this size gain little from more threads
    is_wide = workload.max_layer_size >= MIN_TWO_THREAD_LAYER_SIZE
    return min(2, get_core_count()) if is_wide and workload.macs >= MIN_TWO_THREAD_MACS else 1


def _choose_mode(task: Task, workload: Workload, device: torch.device) -> Mode:
    if task.compile is False:
        return "eager"
    if device.type != "cpu":
        if task.compile and device.type != "cuda":
            raise InputError(f"compile=true needs a CPU or CUDA, not {device}. Set compile=auto.")
        return "cuda_graph" if device.type == "cuda" else "eager"
    acting_calls = task.total_steps / task.env.num_envs / 4  # each costs about 1/4 of an update
    total_macs = max(workload.num_updates - PARITY_COST_IN_UPDATES, 0) * workload.macs
    num_calls = acting_calls + workload.num_updates + total_macs / MACS_PER_CALL
    return "compiled" if task.compile or num_calls >= MIN_COMPILED_CALLS else "eager"
