"""Replays a trace on torch's CPU kernels, where ONNX Runtime lacks an operator or is slow.

Compared with eager execution, this avoids autograd's overhead and substitutes faster kernels.
"""

import copy
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, fx

from rlzoo.core import Array, RuntimeInfo
from rlzoo.runtime.backends.base import (
    ArgumentShapeError,
    Backend,
    Compilation,
    RowCount,
    zip_same_shape,
)
from rlzoo.runtime.backends.eager import EagerExecutor
from rlzoo.runtime.torch_defaults import use_torch_defaults
from rlzoo.runtime.torch_internals import compute_onednn_linear
from rlzoo.runtime.trace import TensorFunction, Trace, aten

# ONNX has no convolution gradient, and its exporter computes batch statistics incorrectly.
ONNX_UNSUPPORTED_OPS = ("convolution_backward", "batch_norm", "view.dtype")
MIN_CONVOLUTION_MACS = 200e6  # torch is faster than ONNX Runtime on larger convolutional graphs
MIN_ONEDNN_MACS = 5e6


class TorchReplayBackend(Backend):
    needs_perturbed_parity = False

    def supports_trace(self, trace: Trace) -> bool:
        has_large_convolution = trace.macs >= MIN_CONVOLUTION_MACS and _has_op(trace, "convolution")
        return has_large_convolution or _has_op(trace, *ONNX_UNSUPPORTED_OPS)

    def compile_trace(self, trace: Trace, runtime: RuntimeInfo, num_rows: RowCount) -> Compilation:
        graph = copy.deepcopy(trace.graph)
        # The gradient of a bias before batch normalization is pure rounding error, which Adam
        # amplifies. Other kernels round differently, and would fail the parity check.
        kernels = {} if _has_op(trace, "batch_norm") else FAST_KERNELS
        for node in graph.nodes:
            node.target = node.target if node.kwargs else kernels.get(node.target, node.target)
        forward = fx.GraphModule(torch.nn.Module(), graph).forward

        @use_torch_defaults()
        @torch.no_grad()
        def replay_graph(*args: Tensor) -> Any:
            inputs = [arg for _, arg in zip_same_shape(trace.args, args)] + trace.state
            return trace.unflatten_outputs(forward(*inputs))

        return nullcontext(lambda rows: ReplayExecutor(replay_graph, runtime.device, rows))


class ReplayExecutor(EagerExecutor):
    """Accepts only one row count, as the other compiled executors do."""

    def __init__(self, function: TensorFunction, device: torch.device, num_rows: RowCount) -> None:
        super().__init__(function, device, bool(num_rows))
        self._num_rows = num_rows

    def __call__(self, *args: Tensor | Array) -> Any:
        if self._num_rows and len(args[0]) != self._num_rows:
            raise ArgumentShapeError((self._num_rows, *args[0].shape[1:]), args[0].shape)
        return super().__call__(*args)


def run_mm(left: Tensor, right: Tensor) -> Tensor:
    """Return the contiguous product of `left` [M, K] and `right` [K, N].

    Large products use oneDNN, which is twice as fast as torch's default on AMD processors.
    """
    is_large = left.numel() * right.shape[1] >= MIN_ONEDNN_MACS
    if not (is_large and left.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return left @ right
    if right.t().is_contiguous() and right.numel() > 4 * left.numel():
        # oneDNN repacks its second operand, so pass the smaller matrix there.
        return compute_onednn_linear(right.t(), left).t().contiguous()
    return compute_onednn_linear(left, right.t())


def run_addmm(bias: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Return `bias + left @ right`."""
    return run_mm(left, right).add_(bias)


def run_sqrt(x: Tensor) -> Tensor:
    """Return sqrt(x). The default kernel is slow on zeros, such as Adam's moments of dead ReLUs."""
    return x.rsqrt().reciprocal_()


def _has_op(trace: Trace, *names: str) -> bool:
    return any(name in str(node.target) for node in trace.graph.nodes for name in names)


FAST_KERNELS = {aten.addmm.default: run_addmm, aten.mm.default: run_mm, aten.sqrt.default: run_sqrt}
