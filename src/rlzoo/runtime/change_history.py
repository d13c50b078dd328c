"""Counts the changes to the Python values of one compiled function, identically after a resume."""

import hashlib
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from rlzoo.checkpoint.attributes import get_attributes
from rlzoo.guards.guard import SCALAR_TYPES, Guard, is_plain_data
from rlzoo.runtime.trace import Trace

NUM_FREE_CHANGES = 2
ROWS_PER_CHANGE = 5000  # compiled rows or calls save about the time of one recompilation


class ChangeHistory:
    """Decides when a function changes too often to be worth recompiling.

    Eager and compiled code round differently, so a resumed run must decide at the same call. It has
    no guard before its first trace, so it compares that trace with a description of the last one.
    """

    def __init__(self) -> None:
        self.num_changes = 0
        self.is_demoted = False
        self._graph_hash = self._values_hash = ""
        self._guard: Guard | None = None
        # After a load: the index, the object and the identity of each guarded object found.
        self._loaded_objects: list[tuple[int, Any, Any]] = []
        self._was_object_replaced = False

    def add_trace(self, trace: Trace, num_rows: int | None) -> bool:
        """Count any change since the last trace. Return whether the graph is a different one."""
        guard = trace.guard
        graph_hash = hashlib.sha256(repr((trace.compute_fingerprint(), num_rows)).encode())
        hashes = graph_hash.hexdigest()[:32], guard.compute_digest()
        is_new_graph = self._graph_hash not in ("", hashes[0])
        if self._guard is not None:
            self.num_changes += 1
        elif self._graph_hash:
            identities = dict(enumerate(map(_get_identity, _list_objects(guard))))
            is_replaced = any(identities.get(index) != x for index, _, x in self._loaded_objects)
            is_changed = hashes != (self._graph_hash, self._values_hash)
            self.num_changes += is_changed or is_replaced or self._was_object_replaced
        self._graph_hash, self._values_hash = hashes
        self._guard, self._loaded_objects, self._was_object_replaced = guard, [], False
        return is_new_graph

    def is_change_frequent(self, total_rows: int) -> bool:
        return self.num_changes > NUM_FREE_CHANGES + total_rows // ROWS_PER_CHANGE

    def save_state(self, objects_by_path: Mapping[str, Any]) -> dict[str, Any]:
        paths = {id(x): path for path, x in objects_by_path.items()}
        objects = [(index, x) for index, x, _ in self._loaded_objects]
        is_replaced = self._was_object_replaced
        is_replaced |= any(_get_identity(x) != identity for _, x, identity in self._loaded_objects)
        if self._guard is not None:
            objects = list(enumerate(_list_objects(self._guard)))
            changes = self._guard.find_changes()
            is_replaced = any(x.kind == "data_pointer" or not is_plain_data(y) for x, y in changes)
        return {
            "num_changes": self.num_changes,
            "is_demoted": self.is_demoted,
            "hashes": [self._graph_hash, self._values_hash],
            "objects": [[index, paths[id(x)]] for index, x in objects if id(x) in paths],
            "is_object_replaced": is_replaced,
        }

    def load_state(self, state: Mapping[str, Any], objects_by_path: Mapping[str, Any]) -> None:
        self.num_changes, self.is_demoted = state["num_changes"], state["is_demoted"]
        self._graph_hash, self._values_hash = state["hashes"]
        self._guard, self._was_object_replaced = None, state["is_object_replaced"]
        objects = [(i, objects_by_path[x]) for i, x in state["objects"] if x in objects_by_path]
        self._loaded_objects = [(index, x, _get_identity(x)) for index, x in objects]


def find_objects_by_path(roots: Mapping[str, Any]) -> dict[str, Any]:
    """Return each object that is reachable from `roots` by attributes, with its shortest path."""
    objects, visited, queue = {}, set(), list(roots.items())
    for path, value in queue:
        if id(value) not in visited and not isinstance(value, SCALAR_TYPES):
            visited.add(id(value))
            objects[path] = value
            queue += [(f"{path}.{name}", x) for name, x in get_attributes(value).items()]
    return objects


def _list_objects(guard: Guard) -> list[Any]:
    """Return the guarded objects that are compared by identity, in the order of their reads."""
    objects = []
    for slot, value in guard.entries:
        values: Any = [slot.owner] if slot.kind == "data_pointer" else [value]
        values = value if isinstance(value, tuple) else values
        objects += [x for x in values if not is_plain_data(x)]
    return objects


def _get_identity(value: Any) -> Any:
    return id(value), value.data_ptr() if isinstance(value, Tensor) else None
