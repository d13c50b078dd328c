"""Runs a function on a GPU by capturing its kernels in a CUDA graph and replaying that."""

import gc
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlzoo.core import Array, RuntimeInfo
from rlzoo.garbage_collection import pause_garbage_collector
from rlzoo.runtime.backends.base import Backend, RowCount, allocate_buffers, zip_same_shape
from rlzoo.runtime.torch_internals import pytree
from rlzoo.runtime.trace import Trace, preserve_values

NUM_WARMUP_CALLS = 3


class CudaGraphBackend(Backend):
    def compile_trace(self, trace: Trace, runtime: RuntimeInfo, num_rows: RowCount) -> Any:
        return nullcontext(lambda rows: CudaGraphExecutor(trace, runtime.device, rows))


class CudaGraphExecutor:
    """A loop replays the graph of one iteration, which reads its row index from the device."""

    def __init__(self, trace: Trace, device: torch.device, num_rows: RowCount) -> None:
        self._trace, self._device, self._num_rows = trace, device, num_rows
        self._args = allocate_buffers(trace.args, num_rows)
        self._outputs = allocate_buffers(trace.outputs, num_rows)
        self._result = trace.unflatten_outputs(self._outputs)
        self._row_index = torch.zeros(1, dtype=torch.int64, device=device)
        self._replay = self._capture_and_restore(self._run_iteration)

    def __call__(self, *args: Tensor | Array) -> Any:
        _copy_tensors(self._args, args)
        for _ in range(self._num_rows or 1):
            self._replay()
        return self._result

    def call_on_host(self, *args: Array) -> list[Array]:
        host_args, replay, stream, host_outputs = self._host_graph
        for buffer, arg in zip_same_shape(host_args, args):
            np.copyto(buffer, arg)
        replay()
        stream.synchronize()
        return host_outputs

    @cached_property
    def _host_graph(self) -> tuple[list[Array], Callable[[], None], Any, list[Array]]:
        """A graph that includes the transfers, so a call is one launch and one synchronization."""
        is_cuda = self._device.type == "cuda"  # tests simulate capture on the CPU
        args, outputs = (
            [torch.empty(x.shape, dtype=x.dtype, pin_memory=is_cuda).copy_(x) for x in tensors]
            for tensors in (self._args, self._outputs)
        )

        def run_with_transfers() -> None:
            _copy_tensors(self._args, args)
            for _ in range(self._num_rows or 1):
                self._run_iteration()
            _copy_tensors(outputs, self._outputs)

        replay = self._capture_and_restore(run_with_transfers)
        stream = torch.cuda.current_stream(self._device) if is_cuda else torch.cpu
        return [x.numpy() for x in args], replay, stream, [x.numpy() for x in outputs]

    def _capture_and_restore(self, function: Callable[[], None]) -> Callable[[], None]:
        state = [*self._trace.mutated_state.values(), self._row_index]
        gc.collect()  # during a capture, destroying another CUDA graph would abort it
        with preserve_values(state), pause_garbage_collector():
            return capture_graph(function, self._device)

    def _run_iteration(self) -> None:
        index, num_rows = self._row_index, self._num_rows
        args = [arg.index_select(0, index)[0] if num_rows else arg for arg in self._args]
        result = self._trace.function(*args)
        outputs = [x.detach() for x in pytree.tree_leaves(result) if x is not None]
        if num_rows:
            for buffer, output in zip(self._outputs, outputs, strict=True):
                buffer.index_copy_(0, index, output[None])
            index.add_(1).remainder_(num_rows)
        else:
            _copy_tensors(self._outputs, outputs)


def capture_graph(function: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Capture the kernels of `function`, after running it as a warm-up. Return their replay."""
    with torch.cuda.device(device):
        # Libraries initialize on their first use of a stream, which is not allowed during capture.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(NUM_WARMUP_CALLS):
                function()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        # In the default, global mode, a CUDA call in any other thread would abort the capture.
        capture = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
        # The outer context restores the current stream even if the capture fails.
        with torch.cuda.stream(stream), capture:
            function()
    return graph.replay


def _copy_tensors(buffers: Sequence[Tensor], sources: Sequence[Tensor | Array]) -> None:
    for buffer, source in zip_same_shape(buffers, sources):
        # CUDA has staged pageable host memory by the time that this returns.
        buffer.copy_(torch.as_tensor(source), non_blocking=True)
