"""Logs the Python values that a function reads, by following its execution or its bytecode."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeVar

from rlzoo.garbage_collection import pause_garbage_collector
from rlzoo.guards.bytecode import Line, find_accesses
from rlzoo.guards.guard import Slot
from rlzoo.guards.read_log import ReadLog, Scope, UnguardableError, is_library_module

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# Of the libraries, only these modules read values that a user can change.
FOLLOWED_MODULES = ("rlzoo.", "torch.nn.modules.", "torch.nn.utils.", "torch.optim.")
FOLLOWED_STANDARD_MODULES = ("os", "collections", "dataclasses", "copy")
IGNORED_MODULES = ("rlzoo.runtime.", "rlzoo.guards.", "torch.nn.modules.module")
NO_ACCESSES = Line()
# For a frame that is not followed, the values that it reads, each with a label.
FrameSummarizer = Callable[[FrameType], Iterable[tuple[str, Any]]]


@contextmanager
def record_reads(function: Callable[..., Any], summarize: FrameSummarizer) -> Iterator[ReadLog]:
    """Yield the log of what is read in this context, which is expected to call `function`."""
    tracer, previous_tracer = _Tracer(summarize), sys.gettrace()
    tracer.log.add_contents(function, "function", tracer.scopes[0])
    # A collection would run unrelated code under the tracer, where an error can crash CPython.
    with pause_garbage_collector():
        sys.settrace(tracer.trace_call)
        try:
            yield tracer.log
            if sys.gettrace() != tracer.trace_call:  # as after an exception that `function` caught
                raise UnguardableError("the recording of its Python values was interrupted")
        finally:
            sys.settrace(previous_tracer)


def skip_recording(function: FunctionT) -> FunctionT:
    """Decorate `function` to run at full speed inside `record_reads`, without being followed."""

    @functools.wraps(function)
    def call_unrecorded(*args: Any, **kwargs: Any) -> Any:
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(tracer)

    return call_unrecorded  # type: ignore[return-value]


def find_constant_slots(function: FunctionType) -> list[Slot]:
    """Return the globals and cells that a user's code reads, in `function` and in its callees.

    It does not run `function`, so it does not find what is read through the arguments.
    """
    log, visited = ReadLog(), set()
    log.add_function(function)
    while pending := [x for group in log.functions.values() for x in group if x not in visited]:
        visited.update(pending)
        for callee in (x for x in pending if not is_library_module(x.__module__)):
            cells = (Slot("cell", x, None, "").read_value() for x in callee.__closure__ or ())
            variables = dict(zip(callee.__code__.co_freevars, cells, strict=True))
            for code in _iterate_code_objects(callee.__code__):
                scope = Scope(code, callee.__globals__, variables)
                for line in find_accesses(code, code.co_firstlineno).values():
                    log.add_line(line, scope)
                for value in list(scope.objects.values()):  # a numba dispatcher wraps a function
                    log.add_function(getattr(value, "__wrapped__", None))
    return [slot for slot, _ in log.entries.values()]


class _Tracer:
    """A trace function for `sys.settrace`, which evaluates each line before it runs."""

    def __init__(self, summarize: FrameSummarizer) -> None:
        self.log, self._summarize = ReadLog(), summarize
        self.scopes = [Scope(record_reads.__code__, {}, {})]
        self._is_importing = False

    def trace_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if self._is_importing:
            return None
        module_name = frame.f_globals.get("__name__")
        if _is_followed(module_name):
            return self._enter_frame(frame)
        if frame.f_code.co_name == "_find_and_load":
            self._is_importing, frame.f_trace_lines = True, False
            return self._trace_import
        for label, value in self._summarize(frame):
            self.log.add_contents(value, label, self.scopes[-1])
        return None

    def _trace_import(self, frame: FrameType, event: str, _: Any) -> Any:
        self._is_importing = event != "return"
        return self._trace_import

    def _enter_frame(self, frame: FrameType) -> Any:
        code, log = frame.f_code, self.log
        self.scopes.append(scope := Scope(code, frame.f_globals, frame.f_locals))
        if code.co_argcount and code.co_varnames[0] == "self" and "self" in scope.locals:
            # No line looks up a method that is called implicitly, like `forward` or `__getitem__`.
            owner = scope.locals["self"]
            if code.co_name != "__init__" and hasattr(type(owner), code.co_name):
                label = f"{type(owner).__name__}.{code.co_name}"
                log.add_function(log.read_attribute(owner, code.co_name, label, None))
        return _FrameTracer(self.log, self.scopes).trace_event


class _FrameTracer:
    """The local trace function of the frame whose scope is the last of `scopes`."""

    def __init__(self, log: ReadLog, scopes: list[Scope]) -> None:
        self._log, self._scopes, self._scope, self._line = log, scopes, scopes[-1], NO_ACCESSES
        self._lines = find_accesses(self._scope.code, self._scope.code.co_firstlineno)

    def trace_event(self, frame: FrameType, event: str, result: Any) -> Any:
        log, scope = self._log, self._scope
        scope.locals = frame.f_locals
        if self._line.binds_local:  # the previous line may have read through what it bound
            log.add_line(self._line, scope)
        self._line = (
            self._lines.get(frame.f_lineno, NO_ACCESSES) if event == "line" else NO_ACCESSES
        )
        log.add_line(self._line, scope)
        if event == "return":
            log.close_scope(self._scopes.pop())
            log.add_contents(result, f"{scope.code.co_name}()", self._scopes[-1])
        return self.trace_event


@functools.cache
def _is_followed(module_name: str | None) -> bool:
    if not is_library_module(module_name) or module_name in FOLLOWED_STANDARD_MODULES:
        return True
    name = str(module_name)
    return name.startswith(FOLLOWED_MODULES) and not name.startswith(IGNORED_MODULES)


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)
