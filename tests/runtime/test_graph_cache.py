"""The on-disk cache of compiled graphs."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rlzoo.runtime import Runtime, cache
from rlzoo.runtime.backends import onnx_lowering


@pytest.fixture
def lower_trace(cache_directory, monkeypatch):
    """A spy that is called on each miss of an initially empty cache."""
    spy = mock.Mock(wraps=onnx_lowering.lower_trace)
    monkeypatch.setattr(onnx_lowering, "lower_trace", spy)
    return spy


def test_cache_key_is_independent_of_tensor_values(call_compiled, lower_trace):
    for value in (2.0, 3.0):
        weight = torch.tensor(value)
        assert call_compiled(weight.mul, torch.ones(())).item() == value
    assert lower_trace.call_count == 1


def test_changed_function_misses_cache(call_compiled, lower_trace):
    x = torch.tensor([1.0, 4.0])
    functions = [lambda x: x * 2, lambda x: x * 2.0000005, lambda x: x + 2, lambda x: x - x.sum()]
    for function in functions:
        assert torch.equal(call_compiled(function, x), function(x))
    assert lower_trace.call_count == 4


@pytest.mark.parametrize(
    "corrupt_entry",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"Neg", b"Abs")],
    ids=["empty", "truncated", "modified"],
)
def test_corrupt_entry_is_recompiled(call_compiled, lower_trace, cache_directory, corrupt_entry):
    call_compiled(torch.neg, torch.ones(()))
    (entry,) = cache_directory.glob("*.graph")
    entry.write_bytes(corrupt_entry(entry.read_bytes()))
    assert [call_compiled(torch.neg, torch.ones(())).item() for _ in range(2)] == [-1, -1]
    assert lower_trace.call_count == 2


def test_compilation_succeeds_with_unwritable_cache(call_compiled, cache_directory):
    cache_directory.write_text("a file instead of a directory")
    assert call_compiled(torch.neg, torch.ones(())).item() == -1


def test_concurrent_writes_are_atomic(cache_directory):
    graph = os.urandom(1_000_000)

    def write_then_read(_):
        cache.write_entry("key", graph)
        return cache.read_entry("key")

    with ThreadPoolExecutor(4) as pool:
        assert all(result == graph for result in pool.map(write_then_read, range(24)))
    assert len(list(cache_directory.glob("*.graph"))) == 1


@pytest.mark.parametrize("factor", [1.2, np.nan])
def test_graph_that_fails_parity_is_neither_used_nor_cached(
    override_decomposition, cache_directory, caplog, factor
):
    weight = torch.ones(50)
    override_decomposition(torch.ops.aten.neg.default, lambda x: x * -factor)

    def apply_small_update(x):
        weight.add_(-x)

    Runtime(torch.device("cpu"), "compiled").compile(apply_small_update)(torch.full((50,), 3e-4))
    assert_close(weight, torch.full((50,), 1 - 3e-4))
    assert "eager execution on the state" in caplog.text
    assert not list(cache_directory.glob("*.graph"))
