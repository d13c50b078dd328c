"""Compiles the functions of a classical method with numba, or runs them as plain Python."""

import hashlib
import inspect
import linecache
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from rlzoo.core import Mode, RuntimeInfo
from rlzoo.errors import log
from rlzoo.guards.guard import Guard
from rlzoo.guards.recorder import find_constant_slots
from rlzoo.numba_cache import compile_with_cache

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# Compiled functions allocate no arrays, so numba's reference counting (`_nrt`) can be off. It would
# cost more than the updates do.
NUMBA_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "forceinline": True}
# Numba keeps a callee's machine code for the whole process, with the values that it first read.
_compiled_constants: dict[Any, Guard] = {}  # by slot identity
# Read on import, so that the cache key describes the running code even if a file is edited later.
_PACKAGE_SOURCES = [
    path.read_bytes()
    for package in ("classical", "envs/finite")
    for path in sorted(Path(__file__).parents[1].glob(f"{package}/*.py"))
]


def mark_jitable(function: FunctionT) -> FunctionT:
    """Return `function` unchanged, and let compiled code call it. It must not allocate arrays."""
    return register_jitable(**NUMBA_OPTIONS)(function)


@dataclass
class Jit(RuntimeInfo):
    """The runtime of a classical method."""

    mode: Mode
    compile_seconds: float = 0.0
    threads: int = 1
    device: str = "cpu"
    eager_functions: list[str] = field(default_factory=list)

    def compile(self, function: FunctionT, *example_args: Any) -> FunctionT:
        """Return `function`, compiled for arguments of exactly the types of `example_args`."""
        if self.mode == "eager":
            return function
        start_time, signature = time.perf_counter(), tuple(map(numba.typeof, example_args))
        guard = Guard(find_constant_slots(function))  # type: ignore[arg-type]
        for slot, _ in guard.entries:
            if not _compiled_constants.setdefault(slot.identity, Guard([slot])).is_valid():
                self._report_change(function, slot.label)
                return function
        key = _compute_cache_key(function, signature, guard)
        entry_point = compile_with_cache(function, signature, key, **NUMBA_OPTIONS)
        self.compile_seconds += time.perf_counter() - start_time

        def call_guarded(*args: Any) -> Any:
            if guard.is_valid():
                return entry_point(*args)
            if function.__qualname__ not in self.eager_functions:
                self._report_change(function, guard.find_changes()[0][0].label)
            return function(*args)

        return call_guarded if guard.entries else entry_point  # type: ignore[return-value]

    def _report_change(self, function: Callable[..., Any], label: str) -> None:
        self.eager_functions.append(function.__qualname__)
        log.warning(
            "Running %s as plain Python, because %s has changed, which numba treats as a constant. "
            "To keep it compiled, pass the value in an array of `memory`.",
            *(function.__qualname__, label),
        )


def _compute_cache_key(function: Any, signature: tuple[Any, ...], guard: Guard) -> str:
    """Hash the sources of this package, and the code and constants of any user's functions."""
    functions = [function, *inspect.getclosurevars(function).nonlocals.values()]
    functions += [value for _, value in guard.entries]
    functions = [x for x in map(inspect.unwrap, functions) if inspect.isfunction(x)]
    codes = [(x.__qualname__, x.__defaults__, _describe_code(x.__code__)) for x in functions]
    description = repr((codes, signature, guard.compute_digest()))
    return hashlib.sha256(b"".join([description.encode(), *_PACKAGE_SOURCES])).hexdigest()[:32]


def _describe_code(code: CodeType) -> Any:
    constants = [_describe_code(x) if inspect.iscode(x) else x for x in code.co_consts]
    # The source file also defines the field order of a NamedTuple that the code receives.
    return code.co_code, code.co_names, constants, linecache.getlines(code.co_filename)
