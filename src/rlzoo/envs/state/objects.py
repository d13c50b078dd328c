"""Classifies the Python objects that an env holds, and lists their children."""

import csv
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import io
import logging
import pathlib
import pickle
import re
import sys
import threading
import types
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlzoo.checkpoint.serialization import is_tensor
from rlzoo.checkpoint.stateful import get_accessors
from rlzoo.envs.state.frames import is_pandas_data

JSON_TYPES = (bool, int, float, str, type(None))
CONTAINER_TYPES = (list, tuple, set, frozenset, deque, bytearray, dict)
BUILTIN_CLASSES = (*JSON_TYPES, *CONTAINER_TYPES, Counter, OrderedDict, defaultdict)
# For each immutable type: its conversions to and from JSON data.
VALUE_CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    **{x: (str, x) for x in (complex, decimal.Decimal, fractions.Fraction, type(pathlib.Path()))},
    **{x: (x.isoformat, x.fromisoformat) for x in (datetime.date, datetime.datetime)},
    datetime.timedelta: (
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    bytes: (bytes.hex, bytes.fromhex),
    range: (lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
}
CODE_TYPES = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc)
# These never affect a transition.
STATELESS_TYPES: tuple[type, ...] = (EnvSpec, np.dtype, re.Pattern, logging.Logger, logging.Handler)
STATELESS_TYPES += (type(csv.writer(io.StringIO())),)
ITERATOR_TYPES: tuple[type, ...] = type(iter([])), type(iter(())), type(iter(range(0)))
LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
# The code of these packages keeps no state of an env in its classes or module globals.
LIBRARY_PACKAGES = sys.stdlib_module_names | {
    *("rlzoo", "gymnasium", "ale_py", "mujoco", "Box2D", "numpy", "scipy", "pandas", "torch"),
    *("numba", "sklearn", "networkx", "matplotlib", "pygame", "PIL", "cv2", "msgspec", "tqdm"),
    *("pytest", "_pytest"),  # a rewritten `assert` statement refers to these
}
# The Python objects of these packages are proxies, or contain caches.
OPAQUE_PACKAGES = ("pandas", "Box2D", "threading", "subprocess", "multiprocessing", "concurrent")
SKIPPED_ATTRIBUTES = ("_saved_kwargs", "_cached_spec", "_abc_impl", "__orig_class__")
HEAP_TYPE_FLAG, IMMUTABLE_TYPE_FLAG = 1 << 9, 1 << 8  # of `type.__flags__`
MIN_BULK_ITEMS = 256


def is_library(module_name: str | None) -> bool:
    return (module_name or "builtins").partition(".")[0] in LIBRARY_PACKAGES


def is_user_class(cls: type) -> bool:
    """Return whether Python code outside LIBRARY_PACKAGES defines `cls`."""
    module_name = vars(cls).get("__module__")
    return type(module_name) is str and not is_library(module_name)


def get_qualified_name(value: Any) -> str:
    """Return `module:qualname` of a class or function, or the name of a module."""
    return f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', value.__name__)}"


def get_kind(value: Any) -> str:
    """Return how a snapshot stores `value`, which is not one of JSON_TYPES."""
    cls: Any = type(value)
    if cls in VALUE_CODECS:
        return "value"
    if isinstance(value, enum.Enum):
        return "enum"
    if cls in (np.ndarray, np.memmap) or isinstance(value, np.generic) or is_tensor(value):
        return "container" if value.dtype == object else "array"
    if isinstance(value, CONTAINER_TYPES):
        return "opaque" if getattr(value, "__dict__", None) else "container"
    if isinstance(value, type) and is_user_class(value) and not issubclass(cls, enum.EnumType):
        return "class"
    if isinstance(value, functools.partial) or _is_bound_method(value):
        return "bound"
    if isinstance(value, CODE_TYPES):
        return "code"
    if isinstance(value, STATELESS_TYPES + LOCK_TYPES) or _is_output_file(value):
        return "stateless"
    if cls in ITERATOR_TYPES:
        return "iterator"
    if is_pandas_data(value):
        return "frame"
    if _has_state_methods(cls):
        return "custom"
    if str(vars(cls).get("__module__")).startswith("scipy.stats") and hasattr(cls, "random_state"):
        return "distribution"
    if get_accessors(value):
        return "generator"
    return "object" if is_python_class(cls) else "opaque"


def get_children(value: Any, kind: str) -> dict[str, Any]:
    """Return the objects that `value` refers to, by attribute name or index."""
    if kind == "container":
        items = value.flat if isinstance(value, np.ndarray) else value
        if isinstance(value, dict):
            items = (x for item in value.items() for x in item)
        elif isinstance(value, set | frozenset):  # the order of strings differs between processes
            items = sorted(value, key=repr)
        factory = (
            {"default_factory": value.default_factory} if isinstance(value, defaultdict) else {}
        )
        return {str(index): item for index, item in enumerate(items)} | factory
    if kind == "iterator":
        _, (sequence,), *index = value.__reduce__()
        return {"sequence": sequence, "index": (index and index[0]) or 0}
    if kind == "bound":
        names = ("__self__",) if _is_bound_method(value) else ("func", "args", "keywords")
        return {name: getattr(value, name) for name in names}
    if kind == "distribution":  # its parameters do not change
        return {"random_state": value.random_state}
    cls: Any = value if kind == "class" else type(value)
    if kind == "class":
        attributes = vars(value).items()
        attributes = {k: x for k, x in attributes if k[:2] != "__" and not hasattr(x, "__get__")}
    elif kind == "object":
        slots = (name for name in _get_slot_names(cls) if hasattr(value, name))
        attributes = getattr(value, "__dict__", {}) | {x: getattr(value, x) for x in slots}
    else:
        return {}
    skipped = _get_skipped_names(cls)
    return {name: child for name, child in attributes.items() if name not in skipped}


def is_bulk(value: Any, kind: str) -> bool:
    """Return whether `value` is so large that a snapshot omits it while it is unchanged."""
    if kind == "array":
        return value.nbytes > 64 * MIN_BULK_ITEMS
    return kind == "frame" or (kind == "container" and len(value) > MIN_BULK_ITEMS)


def compute_checksum(value: Any) -> int | None:
    """Return a checksum of the content of `value`, or None if Python cannot read all of it."""
    value = to_numpy(value) if is_tensor(value) else value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    pickler = pickle.Pickler(stream := io.BytesIO(), 4)  # the bytes are never loaded
    pickler.fast = True  # so that the bytes do not depend on which objects are shared
    try:
        pickler.dump(value)
    except Exception:  # each `__reduce__` raises its own type
        return None
    return zlib.crc32(stream.getbuffer())


def to_numpy(array: Any) -> Any:
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


@functools.cache
def is_python_class(cls: Any) -> bool:
    """Return whether the attributes of an instance of `cls` are all of its state."""
    flags = {x.__flags__ & (HEAP_TYPE_FLAG | IMMUTABLE_TYPE_FLAG) for x in cls.__mro__[:-1]}
    is_python = flags <= {HEAP_TYPE_FLAG} and cls.__new__ is object.__new__
    is_proxy = str(vars(cls).get("__module__")).partition(".")[0] in OPAQUE_PACKAGES
    return cls is types.SimpleNamespace or (is_python and not is_proxy)


@functools.cache
def _has_state_methods(cls: Any) -> bool:
    """Return whether `cls` has `save_state()` and `load_state(state)`, with these signatures."""
    try:
        inspect.signature(cls.save_state).bind("self")
        inspect.signature(cls.load_state).bind("self", "state")
    except (AttributeError, TypeError, ValueError):
        return False
    return True


@functools.cache
def _get_slot_names(cls: type) -> list[str]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return [k for k, x in members if isinstance(x, types.MemberDescriptorType) and k != "__dict__"]


@functools.cache
def _get_skipped_names(cls: type) -> set[str]:
    tables = (vars(base).get("transient") for base in cls.__mro__)
    return {*SKIPPED_ATTRIBUTES, *(x for names in tables if type(names) is tuple for x in names)}


def _is_bound_method(value: Any) -> bool:
    is_method = isinstance(value, types.MethodType | types.BuiltinMethodType)
    return is_method and not isinstance(value.__self__, types.ModuleType | None)


def _is_output_file(value: Any) -> bool:
    is_file = isinstance(value, io.TextIOWrapper | io.BufferedWriter | io.FileIO)
    return is_file and (value.closed or not value.readable())
