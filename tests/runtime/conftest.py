import pytest
import torch
from torch import fx

from rlzoo.runtime import Runtime
from rlzoo.runtime.backends import cuda_graph, onnx_lowering
from rlzoo.runtime.trace import record_call


@pytest.fixture
def call_compiled():
    """Compile a function for the CPU in a new strict runtime, and call it once."""

    def compile_and_call(function, *args):
        return Runtime(torch.device("cpu"), "compiled", strict=True).compile(function)(*args)

    return compile_and_call


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """The path of an empty graph cache."""
    monkeypatch.setenv("RLZOO_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def override_decomposition(monkeypatch, cache_directory):
    """Make the ONNX lowering translate an operator incorrectly, without affecting other tests."""
    return lambda op, rule: monkeypatch.setitem(onnx_lowering.DECOMPOSITIONS, op, rule)


@pytest.fixture
def simulated_capture(monkeypatch):
    """Simulate CUDA graph capture on the CPU: replay fixed operators on fixed memory."""

    def capture_on_cpu(function, device):
        function()
        trace = record_call(function, [], {})
        module = fx.GraphModule(torch.nn.Module(), trace.graph)
        return torch.no_grad()(lambda: module(*trace.state))

    monkeypatch.setattr(cuda_graph, "capture_graph", capture_on_cpu)
