"""Runs a trace on the CPU with ONNX Runtime. Lowered models are cached on disk."""

from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlzoo.core import Array, RuntimeInfo
from rlzoo.runtime import cache
from rlzoo.runtime.backends.base import ArgumentShapeError, Backend, RowCount, allocate_buffers
from rlzoo.runtime.trace import Trace, TraceError

MIN_MULTITHREAD_MACS = 10e6  # a smaller graph finishes before additional threads would wake up


class OnnxBackend(Backend):
    translates_operators = True

    @contextmanager
    def compile_trace(self, trace: Trace, runtime: RuntimeInfo, num_rows: RowCount) -> Any:
        from rlzoo.runtime.onnx_session import create_session

        use_scan = (num_rows or 1) > 1  # entering a Scan costs about 50 small operators
        directory = Path(__file__).parent
        paths = [*sorted(directory.glob("onnx_lowering/*.py")), directory.parent / "division.py"]
        sources = [path.read_bytes() for path in paths]
        key = repr((trace.compute_fingerprint(), use_scan, sources, torch.__version__))
        with cache.lock_entry(key):
            model = cached_model = cache.read_entry(key)
            if model is None:
                from rlzoo.runtime.backends.onnx_lowering import lower_trace

                model = lower_trace(trace, use_scan)
            threads = runtime.threads if trace.macs >= MIN_MULTITHREAD_MACS else 1
            session = create_session(model, threads)
            yield lambda rows: OnnxExecutor(session, trace, rows)
            if cached_model is None:
                cache.write_entry(key, model)


class OnnxExecutor:
    """Binds the memory of the state tensors to `session`, so eager code sees the same state."""

    def __init__(self, session: Any, trace: Trace, num_rows: RowCount) -> None:
        if not all(tensor.is_contiguous() for tensor in trace.state):
            raise TraceError("it uses a state tensor that is not contiguous")
        args = allocate_buffers(trace.args, num_rows)
        outputs = allocate_buffers(trace.outputs, num_rows)
        # New state is written to separate buffers, because other nodes may still read the old.
        updates = [(x.detach(), torch.empty_like(x)) for x in trace.mutated_state.values()]

        row = 0 if num_rows == 1 else ...  # a loop of one row is lowered as a single call
        self._inputs = [x[row] for x in args] + trace.state  # keeps the bound memory alive
        all_outputs = [new_state for _, new_state in updates] + [x[row] for x in outputs]
        self._session, self._binding = session, session.io_binding()
        _bind_tensors(self._binding.bind_input, session.get_inputs(), self._inputs)
        _bind_tensors(self._binding.bind_output, session.get_outputs(), all_outputs)

        self._arg_buffers = [arg.numpy() for arg in args]
        self._updates = [(state.numpy(), new_state.numpy()) for state, new_state in updates]
        self._output_arrays = [output.numpy() for output in outputs]
        self._result = trace.unflatten_outputs(outputs)

    def __call__(self, *args: Tensor | Array) -> Any:
        self.call_on_host(*[x if isinstance(x, np.ndarray) else x.numpy() for x in args])
        return self._result

    def call_on_host(self, *args: Array) -> list[Array]:
        # `zip_same_shape` is inlined, because this runs on each env step.
        for buffer, arg in zip(self._arg_buffers, args, strict=True):
            if buffer.shape != arg.shape:
                raise ArgumentShapeError(buffer.shape, arg.shape)
            buffer[...] = arg
        self._session.run_with_iobinding(self._binding)
        for state, new_state in self._updates:
            state[...] = new_state
        return self._output_arrays


def _bind_tensors(bind: Any, value_infos: list[Any], tensors: list[Tensor]) -> None:
    for info, x in zip(value_infos, tensors, strict=True):
        bind(info.name, "cpu", 0, x.detach().numpy().dtype, tuple(x.shape), x.data_ptr())
