"""A snapshot of Python values, with a fast check of whether any of them has changed."""

import hashlib
import operator
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

MISSING = object()
SCALAR_TYPES = (Number, np.generic, str, bytes, range, type(None))
MUTABLE_CONTAINER_TYPES = (list, dict, set, deque, bytearray, np.ndarray)

# For each kind of slot, the source code that reads it. A guard inlines these in one expression,
# which takes a third of the time of a loop over functions.
READERS = {
    "key": "get_key({owner}, {key}, MISSING)",
    "index": "get_index({owner}, {key})",
    "attribute": "getattr({owner}, {key}, MISSING)",
    "class_attribute": "{owner}.__dict__.get({key}, MISSING)",
    "cell": "get_cell({owner})",
    "contents": "copy_contents({owner})",
    "data_pointer": "{owner}.data_ptr()",
    "requires_grad": "{owner}.requires_grad",
}


class Slot(NamedTuple):
    """A location that holds a value: see `READERS`. Messages refer to it by `label`."""

    kind: str
    owner: Any
    key: Any
    label: str

    @property
    def identity(self) -> tuple[str, int, Any]:
        return self.kind, id(self.owner), self.key

    def read_value(self) -> Any:
        return _READER_FUNCTIONS[self.kind](self.owner, self.key)

    def write_value(self, value: Any) -> None:
        """Undo a change, given an earlier result of `read_value`."""
        owner, key = self.owner, self.key
        if self.kind == "contents":
            _replace_contents(owner, value)
        elif self.kind in ("key", "index"):
            owner.pop(key) if value is MISSING else owner.__setitem__(key, value)
        else:
            name = "cell_contents" if self.kind == "cell" else key
            delattr(owner, name) if value is MISSING else setattr(owner, name, value)


class Guard:
    """Stores the current values of `slots`. `is_valid()` is True while all are equal to those."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self.entries = [(slot, slot.read_value()) for slot in slots]
        namespace, conditions = dict(_NAMESPACE), []
        for index, (slot, value) in enumerate(self.entries):
            namespace |= {f"o{index}": slot.owner, f"k{index}": slot.key, f"v{index}": value}
            conditions.append(_format_condition(slot, value, index))
        self.is_valid = eval(f"lambda: {' and '.join(conditions) or True}", namespace)

    def find_changes(self) -> list[tuple[Slot, Any]]:
        """Return each slot that has changed, with its stored value."""
        return [(slot, x) for slot, x in self.entries if not is_equal(slot.read_value(), x)]

    def compute_digest(self) -> str:
        """Hash the stored numbers, strings and arrays. Equal values match in every process."""
        entries = (x for x in self.entries if x[0].kind != "data_pointer")
        descriptions = sorted(f"{slot.label}={_describe_value(x)}" for slot, x in entries)
        return hashlib.sha256(repr(descriptions).encode()).hexdigest()[:32]


def is_equal(actual: Any, expected: Any) -> bool:
    """Compare numbers, strings, arrays and containers by value, and other objects by identity."""
    if actual is expected or type(actual) is not type(expected):
        return actual is expected
    if isinstance(actual, SCALAR_TYPES):
        return bool(actual == expected or (actual != actual and expected != expected))
    if isinstance(actual, np.ndarray):
        is_same_type = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        return is_same_type and actual.tobytes() == expected.tobytes()
    if type(actual) is dict:
        return is_equal(copy_contents(actual), copy_contents(expected))
    if isinstance(actual, tuple) or type(actual) is list:
        return len(actual) == len(expected) and all(map(is_equal, actual, expected))
    return False


def is_plain_data(value: Any) -> bool:
    """Return whether `value` is compared entirely by value."""
    if isinstance(value, tuple) or type(value) in (list, dict):
        return all(map(is_plain_data, copy_contents(value)))
    return value is MISSING or isinstance(value, (*SCALAR_TYPES, np.ndarray))


def copy_contents(container: Any) -> Any:
    """Return a copy of an array, or a tuple of the items; for a dict, keys and then values."""
    if isinstance(container, np.ndarray):
        return container.copy()
    if isinstance(container, dict):
        return (*dict.keys(container), *dict.values(container))
    return tuple(container)


def _replace_contents(container: Any, contents: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = contents
        return
    container.clear()
    if isinstance(container, dict):
        size = len(contents) // 2
        for key, value in zip(contents[:size], contents[size:], strict=True):
            container[key] = value
    else:
        container.update(contents) if isinstance(container, set) else container.extend(contents)


def _format_condition(slot: Slot, value: Any, index: int) -> str:
    owner, key, expected = f"o{index}", f"k{index}", f"v{index}"
    source = READERS[slot.kind].format(owner=owner, key=key)
    if slot.kind == "data_pointer":
        return f"{source} == {expected}"
    if slot.kind == "key" and type(slot.owner) is dict:
        if value is MISSING:
            return f"{key} not in {owner}"
        source = f"{owner}.get({key}, MISSING)"
    identical = f"{source} is {expected}"
    if slot.kind == "contents" and isinstance(value, tuple):
        if not value:
            return f"not {owner}"
        items = f"(*{owner}, *get_values({owner}))" if isinstance(slot.owner, dict) else owner
        identical = f"len({owner}) == {len(slot.owner)} and all(map(is_, {items}, {expected}))"
    return f"({identical} or is_equal({source}, {expected}))"


def _describe_value(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):  # sorted, because the order of a set differs between processes
        return repr(sorted(map(_describe_value, value)))
    return repr(value) if isinstance(value, SCALAR_TYPES) else type(value).__name__


def _get_index(sequence: Any, index: int) -> Any:
    return sequence[index] if -len(sequence) <= index < len(sequence) else MISSING


def _get_cell(cell: Any) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return MISSING


_NAMESPACE: dict[str, Any] = {
    "MISSING": MISSING,
    "get_key": dict.get,
    "get_values": dict.values,
    "get_index": _get_index,
    "get_cell": _get_cell,
    "copy_contents": copy_contents,
    "is_": operator.is_,
    "is_equal": is_equal,
}
_READER_FUNCTIONS = {
    kind: eval(f"lambda owner, key: {source.format(owner='owner', key='key')}", _NAMESPACE)
    for kind, source in READERS.items()
}
