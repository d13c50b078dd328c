"""Behavior that is specific to the ONNX Runtime and torch replay backends."""

import os
import sys
import textwrap

import pytest
import torch
from support import run_command
from torch.testing import assert_close

from rlzoo.runtime.backends import torch_replay


def test_relu_gradient_is_one_for_every_positive_input(call_compiled):
    weight = torch.tensor([-1e30, -1e-30, 0, 1e-30, 1e-3, 1e30], requires_grad=True)

    def compute_gradient(output_gradient):
        return torch.autograd.grad(weight.relu(), weight, output_gradient)[0]

    assert call_compiled(compute_gradient, torch.ones(6)).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("num_rows", [2, 8, 256])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_run_mm_matches_matmul(num_rows, is_transposed):
    left, right = torch.randn(num_rows, 1000), torch.randn(1000, 1000)
    right = right.t() if is_transposed else right
    result = torch_replay.run_mm(left, right)
    assert result.is_contiguous()  # traced views require it
    assert_close(result, left @ right, atol=1e-3, rtol=1e-4)


def test_dynamo_exporter_fallback_keeps_epsilon_and_prints_nothing(call_compiled, capfd):
    def divide_by_epsilon(zeros):
        return zeros.softmax(1) / (zeros.sqrt() + 1e-8)  # the TorchScript exporter lacks _softmax

    assert_close(call_compiled(divide_by_epsilon, torch.zeros(2, 4)), torch.full((2, 4), 2.5e7))
    assert capfd.readouterr() == ("", "")


def test_onnx_runtime_is_never_imported_with_telemetry_enabled():
    # The import hook exits before the library loads, so even a failing test sends nothing.
    script = textwrap.dedent("""
        import importlib, os, pkgutil, sys

        class TelemetryGuard:
            def find_spec(self, name, path=None, target=None):
                if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
                    os._exit(9)

        sys.meta_path.insert(0, TelemetryGuard())
        import rlzoo
        names = [module.name for module in pkgutil.walk_packages(rlzoo.__path__, "rlzoo.")]
        for name in sorted(names, key=lambda name: "onnx_executor" in name):
            importlib.import_module(name)
        assert "onnxruntime" in sys.modules
    """)
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    process = run_command([sys.executable, "-c", script], env=environment)
    assert process.returncode == 0, process.stderr
