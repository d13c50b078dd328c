"""The interfaces that a backend implements."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch
from torch import Tensor

from rlzoo.core import Array, RuntimeInfo
from rlzoo.runtime.trace import Trace


class ArgumentShapeError(ValueError):
    """An executor rejected an argument, before it changed any state."""

    def __init__(self, expected: Sequence[int], actual: Sequence[int]) -> None:
        super().__init__(f"expected an argument of shape {tuple(expected)}, got {tuple(actual)}")


class Executor(Protocol):
    """Runs one function, or a loop over it. It reads and writes the function's state in place."""

    def __call__(self, *args: Tensor | Array) -> Any:
        """Return the function's result, which is valid until the next call."""

    def call_on_host(self, *args: Array) -> list[Array]:
        """Return the leaves of the function's result, which are valid until the next call."""


RowCount = int | None  # the iteration count of a loop; None for a single call
Compilation = AbstractContextManager[Callable[[RowCount], Executor]]


class Backend(Protocol):
    """Turns traces into executors. To add one, implement this and list it in `BACKENDS`."""

    # Whether the parity check is repeated with perturbed parameters. A backend that calls the
    # traced operators one by one does not need that.
    needs_perturbed_parity: bool = True
    # Whether it replaces operators with another library's, which are then checked on signed inputs.
    translates_operators: bool = False

    def supports_trace(self, trace: Trace) -> bool:
        """Return whether to use this backend for `trace`, instead of the mode's next one."""
        return True

    def compile_trace(self, trace: Trace, runtime: RuntimeInfo, num_rows: RowCount) -> Compilation:
        """Return a context that yields `build_executor(num_rows)`. Leave all state unchanged.

        `runtime` provides the device and the thread count. For a loop, the parity check builds a
        second executor, with `min(num_rows, 2)` rows. The check runs inside the context and raises
        if it fails, so a backend can cache its result on a normal exit. Executors remain valid
        after the exit.
        """


def allocate_buffers(tensors: Sequence[Tensor], num_rows: RowCount) -> list[Tensor]:
    """Return contiguous copies of `tensors`, repeated to [num_rows, ...] for a loop."""
    views = [x if num_rows is None else x.expand(num_rows, *x.shape) for x in tensors]
    return [view.clone(memory_format=torch.contiguous_format) for view in views]


def zip_same_shape(buffers: Sequence[Any], args: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield (buffer, arg) pairs. Reject a shape mismatch, which could broadcast."""
    for buffer, arg in zip(buffers, args, strict=True):
        if buffer.shape != arg.shape:
            raise ArgumentShapeError(buffer.shape, arg.shape)
        yield buffer, arg
