"""Evaluates the accesses of a line without running any user code, and logs the slots they read."""

import builtins
import functools
import operator
import random
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rlzoo.guards.bytecode import Expression, Line
from rlzoo.guards.guard import (
    MISSING,
    MUTABLE_CONTAINER_TYPES,
    SCALAR_TYPES,
    Slot,
    copy_contents,
    is_equal,
)

LIBRARY_PACKAGES = frozenset({"rlzoo", "torch", "numpy", "numba", *sys.stdlib_module_names})
MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")  # where nn.Module keeps attributes
GENERATOR_TYPES = (random.Random, np.random.Generator, np.random.RandomState)
# Their methods read their state without running Python code.
NATIVE_TYPES = (*MUTABLE_CONTAINER_TYPES, *GENERATOR_TYPES, tuple, frozenset)
CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter, time.process_time)


class UnguardableError(Exception):
    """The code reads a value that changes on every read."""


@dataclass
class Scope:
    """One call of a function."""

    code: CodeType
    globals: dict[str, Any]
    locals: Mapping[str, Any]
    # In `f(x).name`, the owner of `name` is unknown. It is looked up on every object of the scope.
    objects: dict[int, Any] = field(default_factory=dict)
    unresolved: set[tuple[str, str]] = field(default_factory=set)  # (kind, name)


def is_library_module(name: Any) -> bool:
    return str(name).partition(".")[0] in LIBRARY_PACKAGES


class ReadLog:
    """The slots that some code has read, each with the value that it had at first."""

    def __init__(self) -> None:
        self.entries: dict[Any, tuple[Slot, Any]] = {}  # by `Slot.identity`
        self.functions: dict[CodeType, list[FunctionType]] = {}  # those seen among the values

    def add_line(self, line: Line, scope: Scope) -> None:
        for expression in line.assigned:
            self.add_function(self._evaluate(expression, scope))
        for expression in line.used:
            value = self._evaluate(expression, scope)
            label = _format_expression(expression)
            if expression.kind != "local" and isinstance(value, Iterator):
                raise UnguardableError(f"it advances the iterator {label}")
            self.add_contents(value, label, scope)
            if line.uses_reflection and not isinstance(value, ModuleType | FunctionType):
                for name in _list_attributes(value):
                    attribute = self.read_attribute(value, name, f"{label}.{name}", scope)
                    self.add_contents(attribute, f"{label}.{name}", scope)

    def close_scope(self, scope: Scope) -> None:
        """Look up the unresolved attribute names on all objects that `scope` has handled."""
        visited: set[int] = set()
        while scope.unresolved and (keys := [x for x in scope.objects if x not in visited]):
            visited.update(keys)
            for owner in map(scope.objects.get, keys):
                for kind, name in sorted(scope.unresolved):
                    value = ReadLog().read_attribute(owner, name, "", None)
                    if value is not MISSING and (kind != "method" or callable(value)):
                        label = f"{type(owner).__name__}.{name}"
                        self.add_contents(
                            self.read_attribute(owner, name, label, None), label, scope
                        )

    def add_contents(self, value: Any, label: str, scope: Scope) -> None:
        """Log everything that native code, such as an operator or `sum`, could read of `value`."""
        stack = [value]
        while stack:
            value = stack.pop()
            if value is MISSING or isinstance(value, SCALAR_TYPES) or _is_tensor(value):
                continue
            if id(value) in scope.objects:
                continue
            scope.objects[id(value)] = value
            if isinstance(value, GENERATOR_TYPES) or any(value is clock for clock in CLOCKS):
                raise UnguardableError(f"it reads a random generator or a clock ({label})")
            if isinstance(value, operator.attrgetter):  # it reads like `f(x).name`
                paths: Any = value.__reduce__()[1]
                scope.unresolved |= {("attribute", x) for path in paths for x in path.split(".")}
            if isinstance(value, MUTABLE_CONTAINER_TYPES):
                self.read_slot(Slot("contents", value, None, label))
            if isinstance(value, list | dict | set | deque | tuple | frozenset):
                stack += copy_contents(value)
            elif isinstance(value, functools.partial):
                stack += value.func, value.args, value.keywords
            elif callable(value) and (owner := _get_bound_object(value)) is not None:
                stack.append(owner)
            self.add_function(value)

    def add_function(self, value: Any) -> None:
        """Register `value` if it is a function, because a frame does not expose its cells."""
        if isinstance(value, property):
            value = value.fget
        elif isinstance(value, MethodType | staticmethod | classmethod):
            value = value.__func__
        if isinstance(value, FunctionType):
            functions = self.functions.setdefault(value.__code__, [])
            if value not in functions:
                functions.append(value)
                for cell in value.__closure__ or ():  # a decorator holds the function that it wraps
                    self.add_function(Slot("cell", cell, None, "").read_value())

    def undo_writes(self) -> None:
        """Give each slot the value that it had when it was first read."""
        for slot, value in reversed(self.entries.values()):
            # `Module.train` is not followed, so the first read of that flag may follow a write.
            if slot.key != "training" and not is_equal(slot.read_value(), value):
                slot.write_value(value)

    def read_slot(self, slot: Slot) -> Any:
        if slot.identity not in self.entries:
            self.entries[slot.identity] = slot, slot.read_value()
        return None if slot.kind == "contents" else slot.read_value()

    def read_attribute(self, owner: Any, name: str, label: str, scope: Scope | None) -> Any:
        """Return the attribute, or MISSING if Python code computes it, as for a property."""
        if isinstance(owner, ModuleType):
            return self._read_global(vars(owner), name, label)
        if name == "__class__":
            return type(owner)
        if isinstance(owner, type):
            return self._read_class_attribute(owner, name, label)
        namespace = _get_namespace(owner)
        if name == "__dict__":
            return namespace
        for registry in (namespace, *(namespace.get(x, ()) for x in MODULE_REGISTRIES)):
            if name in registry:
                return self.read_slot(Slot("key", registry, name, label))
        if _is_tensor(owner):
            is_state = name in ("grad", "requires_grad") and owner.is_leaf
            return self.read_slot(Slot("attribute", owner, name, label)) if is_state else MISSING
        value = self._read_class_attribute(type(owner), name, label)
        if hasattr(type(value), "__set__") and _is_native_descriptor(value):  # as for `__slots__`
            slot = Slot("attribute", owner, name, label)
            if not isinstance(owner, np.ndarray) and is_equal(slot.read_value(), slot.read_value()):
                return slot.read_value() if _is_frozen(owner) else self.read_slot(slot)
        if type(owner).__dictoffset__:
            self.read_slot(Slot("key", namespace, name, label))  # it would shadow the class's
        if scope is not None and isinstance(owner, NATIVE_TYPES):  # as for `options.items()`
            self.add_contents(owner, label.rpartition(".")[0], scope)
        return MISSING if hasattr(type(value), "__get__") and not callable(value) else value

    def _evaluate(self, expression: Expression, scope: Scope) -> Any:
        """Return the value of `expression`, or MISSING if it is not known."""
        kind, key = expression.kind, expression.key
        if kind == "constant":
            return key
        if kind == "local":
            if key in scope.code.co_freevars:
                self._read_cells(scope, key)
            return scope.locals.get(key, MISSING)
        if kind == "global":
            return scope.globals if key is None else self._read_global(scope.globals, key, key)
        if kind in ("module", "unknown"):
            return sys.modules.get(key, MISSING)
        owner, key = self._evaluate(expression.base, scope), self._evaluate(key, scope)
        if kind == "item":
            return self._read_item(owner, key, _format_expression(expression.base), scope)
        if not isinstance(key, str) or isinstance(owner, SCALAR_TYPES):
            return MISSING
        if owner is MISSING:
            scope.unresolved.add((kind, key))
            return MISSING
        return self.read_attribute(owner, key, _format_expression(expression), scope)

    def _read_item(self, owner: Any, key: Any, label: str, scope: Scope) -> Any:
        value = MISSING
        if isinstance(owner, dict) and isinstance(key, SCALAR_TYPES):
            value = self.read_slot(Slot("key", owner, key, f"{label}[{key!r}]"))
            if type(owner) is dict or value is not MISSING:
                return value
        elif isinstance(owner, list | deque | tuple) and type(key) is int:
            slot = Slot("index", owner, key, f"{label}[{key}]")
            return slot.read_value() if isinstance(owner, tuple) else self.read_slot(slot)
        self.add_contents(owner, label, scope)
        self.add_contents(key, label, scope)
        return value

    def _read_global(self, namespace: dict[str, Any], name: str, label: str) -> Any:
        value = namespace.get(name, MISSING)
        if value is MISSING and name in vars(builtins):
            return vars(builtins)[name]
        if _is_library_code(namespace.get("__name__"), value):
            return value
        return self.read_slot(Slot("key", namespace, name, label))

    def _read_class_attribute(self, cls: type, name: str, label: str) -> Any:
        bases = cls.__mro__
        index = next((i for i, base in enumerate(bases) if name in vars(base)), len(bases) - 1)
        value = vars(bases[index]).get(name, MISSING)
        self.add_function(value)
        for base in bases[: index + 1]:
            if base is not object and not _is_library_code(base.__module__, value):
                self.read_slot(Slot("class_attribute", base, name, label))
        return value

    def _read_cells(self, scope: Scope, name: str) -> None:
        index = scope.code.co_freevars.index(name)
        for function in self.functions.get(scope.code, ()):
            slot = Slot("cell", (function.__closure__ or ())[index], None, name)
            if name != "__class__" and slot.read_value() is scope.locals.get(name, MISSING):
                self.read_slot(slot)


def _is_library_code(module_name: Any, value: Any) -> bool:
    """The functions, classes and modules inside a library are not expected to be replaced."""
    is_code = callable(value) or isinstance(value, ModuleType) or hasattr(type(value), "__get__")
    return is_code and is_library_module(module_name)


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "data_ptr")  # this package does not import torch


def _is_frozen(value: Any) -> bool:
    config = getattr(type(value), "__struct_config__", None)  # of a msgspec Struct
    return isinstance(value, tuple) or bool(config and config.frozen)


def _is_native_descriptor(value: Any) -> bool:
    getter = getattr(type(value), "__get__", None)
    return not isinstance(value, property) and not isinstance(getter, FunctionType)


def _get_namespace(value: Any) -> dict[str, Any]:
    with suppress(AttributeError):
        return type(value).__getattribute__(value, "__dict__")  # type: ignore[call-arg]
    return {}


def _get_bound_object(value: Any) -> Any:
    with suppress(AttributeError):
        return object.__getattribute__(value, "__self__")
    return None


def _list_attributes(value: Any) -> list[str]:
    """Return the names of the data attributes of `value` and of its classes outside libraries."""
    namespace = _get_namespace(value)
    classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
    tables: list[Any] = [vars(cls) for cls in classes if not is_library_module(cls.__module__)]
    tables += [namespace, *(namespace.get(name, {}) for name in MODULE_REGISTRIES)]
    return [name for table in tables for name in table if not name.startswith("__")]


def _format_expression(expression: Expression) -> str:
    if expression.base is None:
        return "(...)" if expression.key is None else str(expression.key)
    base, key = _format_expression(expression.base), _format_expression(expression.key)
    return f"{base}[{key}]" if expression.kind == "item" else f"{base}.{key}"
