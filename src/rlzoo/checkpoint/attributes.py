"""Captures the state of users' objects, so that their algorithms resume without further code.

The capture follows attributes, dicts and sequences from one root, and skips whatever has a literal
key (see `Stateful`). An array that keeps its shape is restored in place; other data is replaced.
A class may list attributes to skip in `transient`, or define `save_state() -> dict` and
`load_state(dict)`.
"""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from msgspec import Struct

from rlzoo.checkpoint import serialization, stateful
from rlzoo.checkpoint.serialization import CONTAINER_TYPES, SCALAR_TYPES, PrefixedState, is_array
from rlzoo.core import EnvFactory, Task
from rlzoo.errors import log

STATELESS_TYPES = (Task, EnvFactory, Struct, ExitStack, gym.Env, type)
MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")  # where nn.Module keeps attributes


class AttributeCapture:
    """Saves and loads what is reachable from `root`, keyed by dotted attribute path.

    Construct it directly after setup. Data other than arrays is saved only if it has changed since
    then, which omits constants, including the settings that a resumed run may override.
    """

    def __init__(self, root: Any) -> None:
        self._root = root
        self._signatures = {
            path: _get_signature(x) for path, x in self._walk_objects(lambda *_: False)
        }
        self.unsaved_paths: set[str] = set()  # of the objects that a checkpoint could not hold

    def save_state(self) -> dict[str, Any]:
        """Return arrays that are restored in place as they are, and other values in a list."""
        state: dict[str, Any] = {}
        for path, value in self._walk_objects(self._is_replaced):
            entries: dict[str, Any] = {}
            if self._is_replaced(path, value):
                entries[path] = [value]
            elif is_array(value):
                entries[path] = value
            elif hasattr(value, "save_state"):
                entries = {f"{path}/{key}": x for key, x in value.save_state().items()}
            elif accessors := stateful.get_accessors(value):
                entries[path] = [accessors[0]()]
            try:
                serialization.encode_value(entries, lambda _: "")
                state |= entries
            except serialization.SerializationError as type_name:
                if path not in self.unsaved_paths:
                    self.unsaved_paths.add(path)
                    log.warning(
                        "%s will not be restored on resume: a checkpoint cannot hold a %s created "
                        "after setup. Create it in setup, or list it in `transient`.",
                        *(path, type_name),
                    )
        return state

    def load_state(self, state: Mapping[str, Any]) -> None:
        keys = dict.fromkeys(state)
        objects = dict(self._walk_objects(lambda path, _: path in keys, include_components=True))
        for path, value in self._walk_objects(lambda path, _: path in keys):
            if hasattr(value, "save_state"):
                value.load_state(dict(PrefixedState(state, f"{path}/")))
            elif is_array(value) and path not in keys:
                raise KeyError(f"attributes/{path}")
        for path in (key for key in keys if "/" not in key):
            current, saved = objects.get(path), state[path]
            if is_array(saved):
                if not stateful.load_in_place(path, current, saved):
                    raise ValueError(f"the algorithm has no array at {path}")
            elif accessors := stateful.get_accessors(current):
                accessors[1](saved[0])
            else:
                parent_path, _, name = path.rpartition(".")
                _set_child(objects[parent_path], name, current, saved[0])

    def _is_replaced(self, path: str, value: Any) -> bool:
        if inspect.isroutine(value) or hasattr(value, "save_state"):
            return False
        is_changed = path not in self._signatures or self._signatures[path] != _get_signature(value)
        return is_changed or (isinstance(value, deque) and bool(value))

    def _walk_objects(
        self, is_leaf: Callable[[str, Any], bool], include_components: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """Yield each reachable object that has no literal key, once, with its first path."""
        components = {_get_identity(x): x for x in stateful.iterate_components(self._root)}
        visited = {}  # holding an object keeps its id unique
        stack = [("", self._root)]
        while stack:
            path, value = stack.pop()
            identity = _get_identity(value)
            if identity in visited and not isinstance(value, (*SCALAR_TYPES, tuple)):
                continue
            visited[identity] = value
            is_component = identity in components and not isinstance(value, SCALAR_TYPES)
            if include_components or not is_component:
                yield path, value
            saves_itself = path and stateful.has_custom_state(value)  # the root is always walked
            if is_array(value) or stateful.get_accessors(value) or saves_itself:
                continue
            if is_component or not (hasattr(value, "save_state") or is_leaf(path, value)):
                children = reversed(get_attributes(value).items())
                stack += [(f"{path}.{name}" if path else name, x) for name, x in children]


def get_attributes(value: Any) -> dict[str, Any]:
    """Return the children of `value` by name, except transient ones and scalars with a key."""
    if isinstance(value, STATELESS_TYPES) or inspect.isroutine(value) or inspect.ismodule(value):
        return {}
    if isinstance(value, dict):
        items = ((key, x) for key, x in value.items() if isinstance(key, (*SCALAR_TYPES, tuple)))
        return {_escape_key(key): x for key, x in items}
    if isinstance(value, list | tuple):
        names = getattr(value, "_fields", map(str, range(len(value))))
        children = dict(zip(names, value, strict=True))
    else:
        children = dict(getattr(value, "__dict__", {}))
        for registry in MODULE_REGISTRIES:
            children |= children.pop(registry, {})
    transient = {name for cls in type(value).__mro__ for name in vars(cls).get("transient", ())}
    # The scalars of a tuple cannot change without the tuple being replaced.
    skipped = children if isinstance(value, tuple) else stateful.get_state_keys(value).values()
    return {
        name: x
        for name, x in children.items()
        if name not in transient and not (name in skipped and isinstance(x, SCALAR_TYPES))
    }


def _get_identity(value: Any) -> Any:
    """Two NumPy views of exactly the same memory count as one array."""
    return (value.ctypes.data, value.nbytes) if isinstance(value, np.ndarray) else id(value)


def _get_signature(value: Any) -> Any:
    """Return what must be unchanged for `value` to be restored child by child, or omitted."""
    if is_array(value):
        return tuple(value.shape), value.dtype
    if isinstance(value, (*SCALAR_TYPES, *CONTAINER_TYPES)):
        with suppress(serialization.SerializationError):
            return [serialization.encode_value(value, _reject_array)]
    return (type(value), *(get_attributes(value) if isinstance(value, CONTAINER_TYPES) else ()))


def _reject_array(_: Any) -> str:
    raise serialization.SerializationError


def _escape_key(key: Any) -> str:
    return str(key).replace("/", "|").replace(".", ":")


def _set_child(parent: Any, name: str, current: Any, saved: Any) -> None:
    """A container is refilled, so that it keeps its type and `maxlen`."""
    if isinstance(current, list | deque) and isinstance(saved, list):
        current.clear()
        current.extend(saved)
    elif isinstance(current, dict) and isinstance(saved, dict):
        current.clear()
        dict.update(current, saved)
    elif isinstance(parent, dict):
        parent[next(key for key in parent if _escape_key(key) == name)] = saved
    elif isinstance(parent, list):
        parent[int(name)] = saved
    else:
        setattr(parent, name, saved)
