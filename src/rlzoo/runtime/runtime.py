"""Selects a backend for each compiled function, and verifies it against eager execution.

The runtime contract: a compiled function takes and returns pytrees of fixed-shape tensors. It may
read any other tensor and write it in place. It must not read a tensor's value into Python, draw
random numbers, or change Python values. Those that it reads are constants in its graph, so it is
compiled again when they change, and runs eagerly if they keep changing.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlzoo.core import Array, Mode
from rlzoo.errors import RunError, log
from rlzoo.guards.guard import Guard
from rlzoo.process_lock import PROCESS_LOCK
from rlzoo.runtime.backends import BACKENDS
from rlzoo.runtime.backends.base import Executor
from rlzoo.runtime.backends.eager import EagerExecutor, copy_result
from rlzoo.runtime.change_history import find_objects_by_path
from rlzoo.runtime.compiled_function import CompiledFunction, Result
from rlzoo.runtime.operator_check import check_operators
from rlzoo.runtime.parity import check_parity, check_perturbed, check_signed_inputs
from rlzoo.runtime.torch_defaults import use_torch_defaults
from rlzoo.runtime.trace import TensorFunction, trace_function

PARITY_ROWS = 2  # enough to check a loop's carried state, too few for rounding errors to grow
DEMOTION_MESSAGE = (
    "Running %s eagerly, because %s keeps changing. To keep it compiled, change a tensor in place: "
    "call add_scalars(name=value) in setup, read self.scalars[name], and set it with fill_."
)


@dataclass(eq=False)
class Runtime:
    """Compiles functions for `device`, with the backends of `mode`.

    A function that cannot be compiled falls back to eager execution and is listed in
    `eager_functions`; with `strict`, it raises RunError instead. `mode` is "eager" while every
    function that has been called has fallen back.
    """

    device: torch.device
    mode: Mode
    threads: int = 1
    strict: bool = False
    uses_guards: bool = True  # False if nothing can change a Python value that a function reads

    def __post_init__(self) -> None:
        self.compile_seconds = 0.0
        self.eager_functions: list[str] = []
        self._requested_mode = self.mode
        self._environment = [self.device.type, self.mode, str(torch.__version__)]
        self._functions: dict[str, CompiledFunction[Any]] = {}
        self._passed: dict[str, bool] = {}  # by function name; False if it fell back

    def scalar(self, value: float) -> Tensor:
        """Return a 0-d tensor that compiled functions read on each call. Set it with `fill_`."""
        return torch.tensor(value, dtype=torch.float32, device=self.device)

    def compile(self, function: Callable[..., Result]) -> CompiledFunction[Result]:
        """Return `function`, to be compiled on its first call."""
        return self._register_function(function, is_loop=False)

    def loop(self, function: Callable[..., Result]) -> CompiledFunction[Result]:
        """Like `compile`, but call `function` on each row of the arguments and stack the results.

        Each argument and result tensor gains a leading axis: [num_rows, ...].
        """
        return self._register_function(function, is_loop=True)

    def allow_new_shapes(self) -> None:
        """From now on, compile a function again if its arguments' shapes change."""
        for function in self._functions.values():
            function.allows_new_shapes = True

    def fetch_async(self, tensors: Sequence[Tensor]) -> Callable[[], list[Array]]:
        """Start copying `tensors` to the host, and return a function that waits for the arrays.

        On a GPU, work that is enqueued before that wait overlaps the host's use of the arrays.
        """
        if self.device.type != "cuda":
            return lambda: [tensor.cpu().numpy() for tensor in tensors]
        host_tensors = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        copy_event = torch.cuda.current_stream(self.device).record_event()

        def wait_for_arrays() -> list[Array]:
            copy_event.synchronize()
            return [tensor.numpy() for tensor in host_tensors]

        return wait_for_arrays

    def save_state(self) -> dict[str, Any]:
        """Return torch's generator states, and each function's parity result and changes."""
        cuda_rng = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None
        objects, histories = self._find_objects_by_path() if self._passed else {}, {}
        for name, function in self._functions.items():
            if name in self._passed:
                histories[name] = [function.num_calls, function.history.save_state(objects)]
        passed = dict(self._passed)
        parity = {"environment": self._environment, "passed": passed, "histories": histories}
        return {"parity": parity, "cpu_rng": torch.get_rng_state(), "cuda_rng": cuda_rng}

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Load the result of `save_state`. A function with a stored result is not checked again.

        A check with other parameters could have another result, and so change a resumed run.
        """
        torch.set_rng_state(torch.as_tensor(state["cpu_rng"]))
        if (cuda_rng := state["cuda_rng"]) is not None and self.device.type == "cuda":
            torch.cuda.set_rng_state(torch.as_tensor(cuda_rng), self.device)
        if (parity := state["parity"])["environment"] == self._environment:
            objects, results = self._find_objects_by_path(), dict(parity["passed"])
            for name, function in self._functions.items():
                function.executor = None  # if it has been called, its stored result may differ
                if name in parity["histories"]:
                    function.num_calls, history = parity["histories"][name]
                    function.history.load_state(history, objects)
                if self.strict and not results.get(name, True) and not function.history.is_demoted:
                    del results[name]
            self._record_results(results)

    def close(self) -> None:
        """Break the reference cycles with the algorithm, which would keep its buffers in memory."""
        for function in self._functions.values():
            vars(function).clear()
        self._functions.clear()

    def _register_function(self, function: TensorFunction, is_loop: bool) -> CompiledFunction[Any]:
        """Functions with the same qualified name are named `f`, `f#2`, `f#3`, in this order."""
        name = getattr(function, "__qualname__", type(function).__qualname__)
        if count := sum(other.partition("#")[0] == name for other in self._functions):
            name = f"{name}#{count + 1}"
        self._functions[name] = CompiledFunction(
            name, function, partial(self._build_executor, is_loop)
        )
        return self._functions[name]

    def _build_executor(
        self, is_loop: bool, compiled: CompiledFunction[Any], function: TensorFunction, args: Any
    ) -> tuple[Executor, Guard]:
        eager = EagerExecutor(function, self.device, is_loop)
        if self._requested_mode == "eager":  # the reference needs no trace and no parity check
            return eager, Guard([])
        start_time, name, result = time.perf_counter(), compiled.name, None
        tensors = [torch.as_tensor(arg, device=self.device) for arg in args]
        try:
            if self._passed.get(name, True):
                with PROCESS_LOCK.borrow(), use_torch_defaults():
                    result = self._compile_and_check(compiled, eager, tensors)
        except Exception as error:
            # Exporters and drivers raise many exception types. If the function itself has a bug,
            # the eager call raises it again, with its own traceback.
            self._report_failure(name, error)
        self.compile_seconds += time.perf_counter() - start_time
        self._record_results({name: result is not None})

        @use_torch_defaults()
        def call_eagerly(*inputs: Tensor) -> Any:
            # Like a graph's, these results are detached, so that graphs can take them as input.
            return copy_result(function(*inputs))

        return result or (EagerExecutor(call_eagerly, self.device, is_loop), Guard([]))

    def _compile_and_check(
        self, compiled: CompiledFunction[Any], eager: EagerExecutor, args: list[Tensor]
    ) -> tuple[Executor, Guard] | None:
        """Return None if the function's Python values change too often."""
        history, changes = compiled.history, compiled.guard.find_changes()
        num_rows = len(args[0]) if eager.is_loop else None
        row = [arg[0] for arg in args] if num_rows else args
        trace = trace_function(eager.function, row, self.uses_guards)
        is_new_graph = history.add_trace(trace, num_rows)
        if history.is_change_frequent(compiled.num_calls * (num_rows or 1)):
            history.is_demoted = True
            label = changes[0][0].label if changes else "an argument's shape or a Python value"
            log.warning(DEMOTION_MESSAGE, compiled.name, label)
            return None
        backend = next(x for x in BACKENDS[self._requested_mode] if x.supports_trace(trace))
        with backend.compile_trace(trace, self, num_rows) as build_executor:
            executor = build_executor(num_rows)
            if is_new_graph or compiled.name not in self._passed:
                candidate = build_executor(min(num_rows, PARITY_ROWS)) if num_rows else executor
                sample = [arg[:PARITY_ROWS] for arg in args] if num_rows else args
                check_parity(trace, eager, candidate, sample)
                if backend.needs_perturbed_parity:
                    check_perturbed(trace, eager, candidate, sample)
                if backend.translates_operators:
                    check_signed_inputs(trace, eager, candidate, sample)
                    check_operators(trace, backend, self)
        return executor, trace.guard

    def _report_failure(self, name: str, error: Exception) -> None:
        cause: BaseException = error
        while cause.__cause__ is not None:  # exporters wrap the root cause in long messages
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
        if self.strict and name not in self._passed:  # a change must not abort a run midway
            message = f"Cannot compile {name}: {reason}. Set compile=false to run it eagerly."
            raise RunError(message) from error
        self._functions[name].history.is_demoted = name in self._passed
        log.warning("Running %s eagerly, because it cannot be compiled: %s.", name, reason)

    def _find_objects_by_path(self) -> dict[str, Any]:
        functions = {name: x.function for name, x in self._functions.items()}
        return find_objects_by_path({k: getattr(x, "__self__", x) for k, x in functions.items()})

    def _record_results(self, results: dict[str, bool]) -> None:
        self._passed |= results
        called = [name for name in self._functions if name in self._passed]
        self.eager_functions = [name for name in called if not self._passed[name]]
        self.mode = "eager" if called and called == self.eager_functions else self._requested_mode
