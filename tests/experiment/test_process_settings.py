"""Runs are isolated from other threads and from the caller's torch settings, and restore both."""

import gc
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import load_parameters

import rlzoo
from rlzoo import process_lock
from rlzoo.experiment.process_settings import set_up_algorithm
from rlzoo.runtime.backends import cuda_graph
from rlzoo.runtime.trace import trace_function

OBS = np.float32([0.1, -0.2, 0.1, 0.3])


@contextmanager
def use_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def get_torch_settings():
    flags = torch.is_autocast_enabled("cpu"), torch.is_inference_mode_enabled()
    return torch.get_default_dtype(), torch.get_default_device(), *flags, torch.is_grad_enabled()


def get_generator_states():
    return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()


def use_api(run):
    policy = rlzoo.load(run, allow_code=True)
    outputs = policy.act(OBS), policy.act_batch([OBS]).tolist(), policy.value(OBS)
    model = rlzoo.export(run, allow_code=True).read_bytes()
    return outputs, rlzoo.evaluate(run, allow_code=True)["returns"], len(model)


def test_callers_torch_settings_change_no_result(train, compiled):
    expected = train(total_steps=128, compile=compiled)
    with ExitStack() as stack:
        for context in use_float64(), torch.device("meta"), torch.autocast("cpu"):
            stack.enter_context(context)
        stack.enter_context(torch.inference_mode())
        settings = get_torch_settings()
        outputs = use_api(actual := train(total_steps=128, compile=compiled))
        assert get_torch_settings() == settings
    np.testing.assert_array_equal(load_parameters(actual), load_parameters(expected))
    assert outputs == use_api(expected)


class NotifyingEnv(gym.Wrapper):
    """Draws from the global generators, and calls `on_step` in each step."""

    def __init__(self, on_step):
        super().__init__(gym.make("CartPole-v1"))
        self.on_step = lambda: on_step()

    def step(self, action):
        self.on_step()
        obs, reward, *rest = super().step(action)
        return obs, reward + np.random.rand() + random.random() + torch.rand(()).item(), *rest


def test_other_thread_runs_between_iterations_and_changes_no_result(train, monkeypatch):
    other_run, futures = train(total_steps=1), []
    expected_outputs, states = use_api(other_run), get_generator_states()
    expected = train(env=lambda: NotifyingEnv(lambda: None), total_steps=256)
    lock, lend = process_lock.PROCESS_LOCK, process_lock.ProcessLock.lend

    def lend_until_done(self):
        futures.append(pool.submit(use_api, other_run))
        for _ in range(60_000):
            lend(self)
            if futures[-1].done() or threading.Event().wait(0.001):
                return
        pytest.fail("The other thread was blocked for the whole run.")

    monkeypatch.setattr(type(lock), "lend", lend_until_done)
    monkeypatch.setattr(process_lock, "MIN_BLOCKED_POLLS", 10**6)
    with ThreadPoolExecutor(1) as pool:
        actual = train(env=lambda: NotifyingEnv(lambda: None), total_steps=256)
    assert [future.result() for future in futures] == [expected_outputs] * 2
    np.testing.assert_array_equal(load_parameters(actual), load_parameters(expected))
    assert get_generator_states() == states


def test_env_may_wait_for_a_thread_that_loads_a_policy(train, monkeypatch):
    monkeypatch.setattr(process_lock, "MIN_BLOCKED_POLLS", 2)
    other_run, actions = train(total_steps=1), []

    def load_in_thread():
        if not actions:
            actions.append(pool.submit(lambda: rlzoo.load(other_run).act(OBS)).result(timeout=60))

    with ThreadPoolExecutor(1) as pool:
        train(env=lambda: NotifyingEnv(load_in_thread), total_steps=1)
    assert actions == [rlzoo.load(other_run).act(OBS)]


def test_cuda_run_sets_and_restores_only_two_cudnn_flags(monkeypatch, request):
    cudnn, runtime = torch.backends.cudnn, SimpleNamespace(device=torch.device("cuda"), threads=1)
    monkeypatch.setattr(cudnn, "benchmark", True)
    precision, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, "ieee"  # `cudnn.flags` raises
    request.addfinalizer(lambda: setattr(cudnn.conv, "fp32_precision", precision))
    algorithm = SimpleNamespace(uses_network=True, runtime=runtime, setup=id, close=lambda: None)
    algorithm.check_agent_structure = lambda: None
    with set_up_algorithm(lambda: algorithm, SimpleNamespace(seed=0)):
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
        assert cudnn.conv.fp32_precision == "ieee"
    assert (cudnn.deterministic, cudnn.benchmark, cudnn.conv.fp32_precision) == (
        False,
        True,
        "ieee",
    )


def test_cuda_capture_collects_first_and_disables_garbage_collector(monkeypatch):
    events = []

    def capture_with_error(function, device):
        events.append(f"capture, gc.isenabled()={gc.isenabled()}")
        raise RuntimeError("CUDA error")

    monkeypatch.setattr(gc, "collect", lambda: events.append("collect"))
    monkeypatch.setattr(cuda_graph, "capture_graph", capture_with_error)
    trace = trace_function(torch.neg, [torch.ones(1)])
    with pytest.raises(RuntimeError, match="CUDA error"):
        cuda_graph.CudaGraphExecutor(trace, torch.device("cpu"), None)
    assert events == ["collect", "capture, gc.isenabled()=False"]
    assert gc.isenabled()
