"""Checks a backend's translation of each elementwise operator of a trace, on signed inputs.

The parity check of a whole function sees only the values that occur early in training.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from rlzoo.core import RuntimeInfo
from rlzoo.runtime.backends.base import Backend
from rlzoo.runtime.division import DIVISION_DECOMPOSITIONS
from rlzoo.runtime.parity import INPUT_MAGNITUDES
from rlzoo.runtime.trace import Trace, TraceError, record_call

# Those of the built-in algorithms, whose runs the tests compare with eager ones.
# Leaving them out saves a compilation.
TESTED_OPERATORS = frozenset(
    {
        *("add", "sub", "rsub", "mul", "div", "neg", "abs", "pow", "addcmul", "reciprocal"),
        *("sqrt", "rsqrt", "exp", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "softplus"),
        *("relu", "clamp", "clamp_min", "maximum", "minimum", "sgn", "where", "masked_fill"),
        *("eq", "ne", "lt", "le", "gt", "ge", "clone", "remainder", "erf"),
        *("bitwise_and", "bitwise_or", "bitwise_not", "logical_and"),
    }
)
NUM_SAMPLES = 256  # of each magnitude
MAX_MISMATCH_FRACTION = 0.01  # rounding may cross a discontinuity


def check_operators(trace: Trace, backend: Backend, runtime: RuntimeInfo) -> None:
    """Raise TraceError, naming the operator, if `backend` computes one differently from torch."""
    calls = {repr(x): x for x in map(_describe_call, trace.graph.nodes) if x is not None}
    if not calls:
        return
    rng = np.random.default_rng(0)
    inputs = [_sample_tensor(rng, x) for _, args, _ in calls.values() for x in args if _is_dtype(x)]

    def apply_operators(*tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        return [
            op(*(next(remaining).clone() if _is_dtype(x) else x for x in args), **kwargs)
            for op, args, kwargs in calls.values()
        ]

    probe = record_call(apply_operators, inputs, {})
    with backend.compile_trace(probe, runtime, None) as build_executor:
        outputs = build_executor(None)(*inputs)
    for (op, _, _), actual, expected in zip(calls.values(), outputs, probe.outputs, strict=True):
        is_close = torch.isclose(actual.double(), expected.double(), 1e-3, 1e-4, equal_nan=True)
        if (~is_close).float().mean() > MAX_MISMATCH_FRACTION:
            raise TraceError(f"its graph disagrees with eager execution on the operator {op}")


def _describe_call(node: fx.Node) -> tuple[Any, list[Any], dict[str, Any]] | None:
    """Return the operator, arguments and options of a call to check, with dtypes for tensors."""
    op: Any = node.target
    if "dtypes" not in node.meta or any(isinstance(x, fx.Node) for x in node.kwargs.values()):
        return None
    name = op.overloadpacket.__name__.rstrip("_")
    is_elementwise = torch.Tag.pointwise in op.tags or op in DIVISION_DECOMPOSITIONS
    if not is_elementwise or name in TESTED_OPERATORS or "backward" in name:
        return None
    args = [dtype or arg for dtype, arg in zip(node.meta["dtypes"], node.args, strict=True)]
    return op, args, dict(node.kwargs)


def _is_dtype(argument: Any) -> bool:
    return isinstance(argument, torch.dtype)


def _sample_tensor(rng: np.random.Generator, dtype: torch.dtype) -> Tensor:
    """Return signed values of all magnitudes. Integers are not zero, as they may be divisors."""
    magnitudes = rng.permutation(np.repeat(INPUT_MAGNITUDES, NUM_SAMPLES))
    values = torch.as_tensor(magnitudes * rng.standard_normal(len(magnitudes)))
    if dtype == torch.bool:
        return values > 0
    return (values if dtype.is_floating_point else (values + values.sign()).long()).to(dtype)
