"""Plain PyTorch execution: the reference that every other backend must match, and the fallback."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from rlzoo.core import Array, RuntimeInfo
from rlzoo.runtime.backends.base import Backend, Compilation, RowCount
from rlzoo.runtime.torch_internals import pytree
from rlzoo.runtime.trace import TensorFunction, Trace


class EagerBackend(Backend):
    needs_perturbed_parity = False

    def compile_trace(self, trace: Trace, runtime: RuntimeInfo, num_rows: RowCount) -> Compilation:
        return nullcontext(lambda rows: EagerExecutor(trace.function, runtime.device, bool(rows)))


class EagerExecutor:
    """Calls `function` once, or with `is_loop` once for each row of the arguments."""

    def __init__(self, function: TensorFunction, device: torch.device, is_loop: bool) -> None:
        self.function, self.device, self.is_loop = function, device, is_loop

    def __call__(self, *args: Tensor | Array) -> Any:
        tensors = [torch.as_tensor(arg, device=self.device) for arg in args]
        if not self.is_loop:
            return self.function(*tensors)
        results = [copy_result(self.function(*row)) for row in zip(*tensors, strict=True)]
        return pytree.tree_map(lambda *x: None if x[0] is None else torch.stack(x), *results)

    def call_on_host(self, *args: Array) -> list[Array]:
        return [x.numpy(force=True) for x in pytree.tree_leaves(self(*args)) if x is not None]


def copy_result(result: Any) -> Any:
    """Return a detached copy, as an output may alias state or hold an autograd graph."""
    return pytree.tree_map_only(Tensor, lambda output: output.detach().clone(), result)
