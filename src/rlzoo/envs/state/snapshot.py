"""Encodes the objects that are reachable from an env as JSON data.

A snapshot is a list with one node per object, so shared references and cycles survive. An object
that existed when the env was constructed has an `origin`, its path at that time, by which a new
env finds its counterpart. In a node's `children`, a value is a JSON scalar or one of:

    [index]             another node
    {"string": origin}  a string that the constructor set, which may be a secret
    {"constant": int}   an attribute that the constructor set, which may be a handle or a port
"""

import base64
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rlzoo.checkpoint.serialization import is_tensor
from rlzoo.checkpoint.stateful import get_accessors
from rlzoo.envs.state import objects
from rlzoo.envs.state.frames import split_pandas_data
from rlzoo.envs.state.objects import JSON_TYPES, get_children, get_kind, get_qualified_name

Node = dict[str, Any]
MAX_BASE_BYTES = 2**20  # a view of a larger array that has no origin is stored as a copy
# `save_state` need not return these.
GYMNASIUM_GENERATORS = ("_np_random", "action_space", "observation_space")


def walk_objects(roots: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Yield (path, object, kind) once for each reachable object, and for each scalar.

    The items of large containers are not visited.
    """
    visited = {}  # holding an object keeps its id unique
    for root in roots.items():
        queue = deque([root])
        while queue:
            path, value = queue.popleft()
            if type(value) in JSON_TYPES:
                yield path, value, "scalar"
            elif id(value) not in visited:
                visited[id(value)] = value
                yield path, value, (kind := get_kind(value))
                if kind == "array" and type(getattr(value, "base", None)) is np.ndarray:
                    queue.append((f"{path}.base", value.base))
                if not objects.is_bulk(value, kind):
                    queue += ((f"{path}.{k}", x) for k, x in get_children(value, kind).items())


class Origins:
    """The objects that are reachable from `roots` now, by path."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {}
        self.paths: dict[int | str, str] = {}  # by the id of an object, or by a string's value
        self.checksums: dict[str, int | None] = {}  # of large arrays and containers
        for path, value, kind in walk_objects(roots):
            self.values[path] = value
            if kind != "scalar" or type(value) is str:
                self.paths.setdefault(value if type(value) is str else id(value), path)
            if objects.is_bulk(value, kind):
                self.checksums[path] = objects.compute_checksum(value)


def encode_objects(
    roots: Mapping[str, Any], origins: Origins, is_excluded: Callable[[Any], bool] | None = None
) -> list[Node]:
    """Return the snapshot of `roots`. Its first node has the roots as children."""
    indices: dict[int, tuple[int, Any]] = {}
    nodes: list[Node] = [{"kind": "roots", "children": {}}]
    queue: deque[tuple[Node, Any]] = deque()

    def encode_child(path: str, value: Any) -> Any:
        if type(value) is str and value in origins.paths:
            return {"string": origins.paths[value]}
        if type(value) in JSON_TYPES:
            return value
        if id(value) not in indices:
            indices[id(value)] = len(nodes), value
            nodes.append({"path": path, "origin": origins.paths.get(id(value))})
            queue.append((nodes[-1], value))
        return [indices[id(value)][0]]

    for name, root in roots.items():
        nodes[0]["children"][name] = encode_child(name, root)
        while queue:
            node, value = queue.popleft()
            if is_excluded and is_excluded(value):
                continue
            try:
                children = _fill_node(node, value, origins)
            except (TypeError, RuntimeError):  # such as a sparse tensor, or `SystemRandom`
                if node["kind"] == "custom":
                    raise
                node.update(kind="opaque", data=None, children={})
                continue
            node["children"] = {
                key: {"constant": x}
                if _is_constant_attribute(node, key, x, origins)
                else encode_child(f"{node['path']}.{key}", x)
                for key, x in children.items()
            }
    return nodes


def _is_constant_attribute(node: Node, name: str, value: Any, origins: Origins) -> bool:
    if type(value) is not int or node["kind"] != "object" or not node["origin"]:
        return False
    initial_value = origins.values.get(f"{node['origin']}.{name}")
    return type(initial_value) is int and initial_value == value


def _fill_node(node: Node, value: Any, origins: Origins) -> dict[str, Any]:
    """Add the kind, class and data of `value` to `node`. Return the children to encode."""
    node["kind"] = kind = get_kind(value)
    node["class"] = get_qualified_name(type(value))
    checksum = origins.checksums.get(node["origin"])
    if checksum is not None and checksum == objects.compute_checksum(value):
        node.update(kind="opaque", data=checksum)
        return {}
    if kind == "array":
        return _fill_array_node(node, value, origins)
    if kind == "frame":
        return split_pandas_data(value)
    if kind == "generator":
        return {"state": get_accessors(value)[0]()}  # type: ignore[index]
    if kind == "custom":
        attributes = getattr(value, "__dict__", {})
        generators = {name: attributes[name] for name in GYMNASIUM_GENERATORS if name in attributes}
        return {"state": value.save_state(), **generators}
    if kind == "opaque":
        node["data"] = objects.compute_checksum(value)
    elif kind == "value" and not node["origin"]:
        node["data"] = objects.VALUE_CODECS[type(value)][0](value)
    elif kind == "enum":
        node["data"] = value._name_
    elif kind in ("code", "class"):
        node["data"] = get_qualified_name(value)
    elif kind == "bound":
        node["data"] = getattr(value, "__name__", None)
    elif isinstance(value, deque | np.ndarray):
        node["data"] = value.maxlen if isinstance(value, deque) else value.shape
    return get_children(value, kind)


def _fill_array_node(node: Node, value: Any, origins: Origins) -> dict[str, Any]:
    array = objects.to_numpy(value)
    base: Any = getattr(value, "base", None)
    node.update(dtype=np.lib.format.dtype_to_descr(array.dtype), shape=array.shape)
    is_view = type(base) is np.ndarray and base.flags.c_contiguous and not node["origin"]
    if is_view and array.size and (id(base) in origins.paths or base.nbytes <= MAX_BASE_BYTES):
        node.update(kind="view", offset=array.ctypes.data - base.ctypes.data, strides=array.strides)
        return {"base": base}
    node.update(data=base64.b64encode(array.tobytes()).decode())
    node.update(
        is_scalar=isinstance(value, np.generic),
        device=str(value.device) if is_tensor(value) else None,
    )
    return (
        {"grad": value.grad} if is_tensor(value) and value.is_leaf and value.requires_grad else {}
    )
