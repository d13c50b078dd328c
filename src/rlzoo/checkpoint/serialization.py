"""Converts nested Python data to JSON plus separate arrays, because checkpoints hold no pickle."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rlzoo.redaction import redact_secrets, restore_secrets

SCALAR_TYPES = (bool, int, float, str, type(None), np.number, np.bool_)
CONTAINER_TYPES = (list, deque, tuple, set, dict)


class SerializationError(TypeError):
    """A value has no JSON form. The message is the name of its type."""


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_array(value: Any) -> bool:
    """Return whether `value` is a tensor or a numeric NumPy array."""
    return is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def encode_value(value: Any, store_array: Callable[[Any], str]) -> Any:
    """Return `value` as JSON data. `store_array` stores a nested array and returns its key."""
    if isinstance(value, str):
        return redact_secrets(value)
    if isinstance(value, SCALAR_TYPES):
        return value.item() if isinstance(value, np.generic) else value
    if is_array(value):
        tag = f"tensor on {value.device.type}" if is_tensor(value) else "array"
        return {tag: store_array(value)}
    if isinstance(value, dict):
        return {"dict": encode_value(list(map(list, value.items())), store_array)}
    if not isinstance(value, CONTAINER_TYPES) or hasattr(value, "_fields"):
        raise SerializationError(type(value).__name__)
    items = [encode_value(item, store_array) for item in value]
    return {type(value).__name__: items} if type(value) in (tuple, set) else items


def serialize_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return `state` as NumPy arrays and JSON data. Nested arrays get the keys `#0`, `#1`, ..."""
    serialized: dict[str, Any] = {}

    def store_array(array: Any, key: str | None = None) -> str:
        key = key or f"#{len(serialized)}"
        serialized[key] = array.detach().cpu().numpy() if is_tensor(array) else array
        return key

    for key, value in state.items():
        if is_array(value):
            store_array(value, key)
        else:
            serialized[key] = encode_value(value, store_array)
    return serialized


class StateReader(Mapping[str, Any]):
    """Deserializes entries on access, and records in `unread` the keys not yet accessed.

    A nested tensor that was on an accelerator is restored on `device`.
    """

    def __init__(self, serialized: Mapping[str, Any], device: Any) -> None:
        self._serialized, self._device = serialized, device
        self._keys = [key for key in serialized if not key.startswith("#")]
        self.unread = set(self._keys)

    def __getitem__(self, key: str) -> Any:
        self.unread.discard(key)
        return self._decode_value(self._serialized[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def _decode_value(self, data: Any) -> Any:
        if isinstance(data, list):
            return list(map(self._decode_value, data))
        if not isinstance(data, dict):
            return restore_secrets(data) if isinstance(data, str) else data
        ((tag, content),) = data.items()
        if tag == "array":
            return self._serialized[content]
        if tag.startswith("tensor"):
            device = "cpu" if "cpu" in tag else self._device
            return sys.modules["torch"].tensor(self._serialized[content], device=device)
        return {"dict": dict, "tuple": tuple, "set": set}[tag](self._decode_value(content))


class PrefixedState(Mapping[str, Any]):
    """The entries of `state` whose keys start with `prefix`, without it and read on access."""

    def __init__(self, state: Mapping[str, Any], prefix: str) -> None:
        self._state, self._prefix = state, prefix

    def __getitem__(self, key: str) -> Any:
        return self._state[self._prefix + key]

    def __iter__(self) -> Iterator[str]:
        size = len(self._prefix)
        return (key[size:] for key in self._state if key.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)
