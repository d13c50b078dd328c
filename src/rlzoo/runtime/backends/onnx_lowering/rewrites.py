"""Equivalent forms of the operators that ONNX lacks or that are slow in ONNX Runtime."""

from typing import Any

import torch
from torch import Tensor, fx

from rlzoo.runtime.division import DIVISION_DECOMPOSITIONS
from rlzoo.runtime.torch_internals import TO_COPY, UNSAFE_VIEW, get_backward_decompositions
from rlzoo.runtime.trace import aten


def rewrite_for_export(graph: fx.Graph) -> None:
    """Substitute, in place, the calls that only the exporter understands and tracing would lose."""
    for node in graph.find_nodes(op="call_function", target=TO_COPY):
        # The TorchScript exporter recognizes a cast only by its public name.
        dtype, node.kwargs = node.kwargs.get("dtype"), {}
        node.target = aten.to.dtype if dtype else aten.clone.default
        node.args = (node.args[0], dtype) if dtype else node.args[:1]
    for node in graph.find_nodes(op="call_function", target=aten.threshold_backward.default):
        node.target = _compute_relu_gradient


def _compute_relu_gradient(grad: Tensor, x: Tensor, threshold: float) -> Tensor:
    return grad * _IsPositive.apply(x - threshold if threshold else x)


class _IsPositive(torch.autograd.Function):
    """Exports `x > 0` as one HardSigmoid node, instead of a comparison and a cast.

    The slope is so steep that the linear segment contains practically no float32 value.
    """

    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        return (x > 0).to(x.dtype)

    @staticmethod
    def symbolic(graph: Any, x: Any) -> Any:
        return graph.op("HardSigmoid", x, alpha_f=1e38, beta_f=0.0)


def _decompose_copy(destination: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    source = source if source.dtype == destination.dtype else source.to(destination.dtype)
    return source.clone() if source.shape == destination.shape else source.expand(destination.shape)


def _decompose_sum(x: Tensor, dims: Any, keepdim: bool = False, **dtype_option: Any) -> Any:
    """Compute the sum over one axis of a float32 matrix as a product with a vector of ones."""
    if x.dim() != 2 or x.dtype != torch.float32 or len(dims or ()) != 1 or dtype_option:
        return NotImplemented
    total = x @ torch.ones(x.shape[1], 1) if dims[0] % 2 else torch.ones(1, x.shape[0]) @ x
    return total if keepdim else total.squeeze(dims[0] % 2)


# Applied while the functionalized graph is recorded.
DECOMPOSITIONS = {
    **get_backward_decompositions(),
    **DIVISION_DECOMPOSITIONS,
    aten.threshold_backward.default: lambda *_: NotImplemented,  # see `rewrite_for_export`
    aten.copy.default: _decompose_copy,
    aten.view.default: lambda x, shape: x.clone() if [*x.shape] == shape else NotImplemented,
    UNSAFE_VIEW: aten.view.default,
    # These avoid broadcasts, sums over an axis, and products that would repack a single row.
    aten.tanh_backward.default: lambda grad, y: grad - grad * y * y,
    aten.addcmul.default: lambda x, a, b, value=1: x + (a if value == 1 else value * a) * b,
    aten.dot.default: lambda a, b: a.norm().square() if a is b else (a * b).sum(),
    aten.t.default: lambda x: x.view(-1, 1) if x.shape[:-1] == (1,) else NotImplemented,
    aten.sum.dim_IntList: _decompose_sum,
}
