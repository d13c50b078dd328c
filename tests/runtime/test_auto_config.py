"""How `auto` resolves the device, the mode and the thread count."""

import pytest
import torch

from rlzoo.core import EnvFactory, Task
from rlzoo.runtime import Workload, auto_config, choose_runtime

CPU_COMPILED, CUDA_GRAPH = ("cpu", "compiled", 1), ("cuda", "cuda_graph", 1)
SMALL_WORKLOAD = Workload(10_000, 4096, 256, 1e5, False)


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(auto_config, "get_core_count", lambda: 4)


@pytest.mark.parametrize(
    ("env_options", "workload", "expected"),
    [
        ({}, Workload(10_000, 4096, 64, 1e5, False), CPU_COMPILED),
        ({"tensor_env": "CartPole", "num_envs": 8}, SMALL_WORKLOAD, CPU_COMPILED),
        ({}, Workload(140_000, 4096, 128, 1e5, False), CPU_COMPILED),
        ({"num_envs": 64}, Workload(10_000, 4096, 64, 100, False), ("cpu", "eager", 1)),
        ({"tensor_env": "CartPole", "num_envs": 4096}, SMALL_WORKLOAD, CUDA_GRAPH),
        ({}, Workload(2_000_000, 4096, 256, 1e5, False), CUDA_GRAPH),
        ({}, Workload(50_000, 4096, 32, 1e5, True), CUDA_GRAPH),
    ],
)
def test_auto_selects_gpu_only_for_large_workloads(monkeypatch, env_options, workload, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    task = Task(EnvFactory("", None, None, **env_options), None, 100_000)
    runtime = choose_runtime(task, workload)
    assert (runtime.device.type, runtime.mode, runtime.threads) == expected


@pytest.mark.parametrize(
    ("workload", "expected_threads"),
    [
        (Workload(52_000, 128 * 128, 256, 1e5, False), 1),
        (Workload(68_000, 256 * 256, 32, 1e5, False), 1),
        (Workload(68_000, 256 * 256, 128, 1e5, False), 2),
        (Workload(3_000_000, 1024 * 1024, 256, 1e5, False), 4),
        (Workload(50_000, 40_000, 32, 1e5, True), 4),
    ],
)
def test_auto_uses_threads_only_for_wide_or_convolutional_networks(workload, expected_threads):
    task = Task(EnvFactory("", None, None), None, 100_000, device="cpu")
    assert choose_runtime(task, workload).threads == expected_threads


@pytest.mark.parametrize(("batch_size", "expected_mode"), [(64, "eager"), (32_768, "compiled")])
def test_auto_compiles_few_updates_only_if_they_are_large(batch_size, expected_mode):
    task = Task(EnvFactory("", None, None, num_envs=4096), None, 500_000, device="cpu")
    assert choose_runtime(task, Workload(9000, 4096, batch_size, 300, False)).mode == expected_mode
