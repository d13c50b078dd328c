"""Loads a snapshot into the objects of a newly constructed env."""

import base64
import contextlib
import random
import re
import sys
import types
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.checkpoint.stateful import get_accessors, load_in_place
from rlzoo.envs.state import objects
from rlzoo.envs.state.frames import join_pandas_data
from rlzoo.envs.state.objects import get_children, get_kind, get_qualified_name
from rlzoo.envs.state.snapshot import Node, Origins

GENERATOR_CLASSES = (random.Random, np.random.RandomState, np.random.Generator)
KNOWN_CODE = (*objects.BUILTIN_CLASSES, *objects.VALUE_CODECS, *GENERATOR_CLASSES)
HANDLE_NAME = re.compile(r"(^|_)(fd|fileno|handle|pid|port)$")  # valid in one process only


class MissingObjectError(Exception):
    """An object cannot be rebuilt, so the attribute that refers to it keeps its value."""


class SnapshotLoader:
    """Updates each object that has an origin in place, and builds the others.

    Args:
        code: the classes and functions that the env uses. A snapshot can name no others, so loading
            one imports nothing and calls only the env's own `load_state`.
        has_handles: whether an integer that a constructor set may name something outside Python,
            so that it must keep its new value.

    Attributes:
        failures: the nodes that were not restored.
    """

    def __init__(
        self, nodes: list[Node], origins: Origins, code: Iterable[Any], has_handles: bool
    ) -> None:
        self._nodes, self._origins, self._has_handles = nodes, origins, has_handles
        known: Any = (*KNOWN_CODE, np.ndarray, types.SimpleNamespace, *code)
        self._code = {get_qualified_name(x): x for x in known if "<lambda>" not in x.__name__}
        self._loaded: dict[int, Any] = {}
        self.failures: list[Node] = []

    def load_roots(self) -> dict[str, Any]:
        """Restore everything that can be restored. Return the roots that were, by name."""
        return self._load_attributes(self._nodes[0])

    def _load_attributes(self, node: Node) -> dict[str, Any]:
        attributes = {}
        for name, child in node["children"].items():
            if isinstance(child, dict) and "constant" in child:
                attributes[name] = self._load_constant(node, name, child["constant"])
                continue
            with contextlib.suppress(MissingObjectError):
                attributes[name] = self._load_child(child)
        return attributes

    def _load_constant(self, node: Node, name: str, saved: int) -> Any:
        current = self._origins.values.get(f"{node['origin']}.{name}")
        if HANDLE_NAME.search(name):
            return current
        if self._has_handles and current != saved:
            self.failures.append({"path": f"{node['path']}.{name}", "class": "builtins:int"})
        return current if self._has_handles else saved

    def _load_child(self, child: Any) -> Any:
        if isinstance(child, dict):
            if child["string"] not in self._origins.values:
                self.failures.append({"path": child["string"], "class": "builtins:str"})
                raise MissingObjectError
            return self._origins.values[child["string"]]
        if not isinstance(child, list):
            return child
        if (index := child[0]) not in self._loaded:
            node, num_failures = self._nodes[index], len(self.failures)
            current = self._origins.values.get(node["origin"])
            if get_qualified_name(type(current)) != node["class"]:
                current = None
            try:
                self._loaded[index] = getattr(self, f"_load_{node['kind']}")(index, node, current)
            except (MissingObjectError, RecursionError):
                self._loaded[index] = MissingObjectError()
                if len(self.failures) == num_failures and node["kind"] != "stateless":
                    self.failures.append(node)
        if isinstance(self._loaded[index], MissingObjectError):
            raise MissingObjectError
        return self._loaded[index]

    def _load_children(self, node: Node) -> dict[str, Any]:
        """Load every child, and then raise MissingObjectError if any is missing."""
        if len(children := self._load_attributes(node)) < len(node["children"]):
            raise MissingObjectError
        return children

    def _get_code(self, name: str) -> Any:
        if name not in self._code:
            raise MissingObjectError
        return self._code[name]

    def _load_object(self, index: int, node: Node, current: Any) -> Any:
        if is_new := current is None:
            if not objects.is_python_class(cls := self._get_code(node["class"])):
                raise MissingObjectError
            current = cls.__new__(cls)
        self._loaded[index] = current  # before its children, which may refer to it
        attributes = self._load_children(node) if is_new else self._load_attributes(node)
        for name in get_children(current, "object").keys() - node["children"].keys():
            if get_kind(getattr(current, name)) != "opaque":
                object.__delattr__(current, name)
        for name, value in attributes.items():
            if name in getattr(current, "__dict__", ()):  # a property may have the same name
                vars(current)[name] = value
            else:
                object.__setattr__(current, name, value)
        return current

    def _load_class(self, index: int, node: Node, current: Any) -> Any:
        self._loaded[index] = cls = current or self._get_code(node["data"])
        if get_kind(cls) != "class":
            raise MissingObjectError
        for name, value in self._load_attributes(node).items():
            if vars(cls).get(name, cls) is not value:
                setattr(cls, name, value)
        return cls

    def _load_custom(self, index: int, node: Node, current: Any) -> Any:
        if current is None:
            raise MissingObjectError
        self._loaded[index] = current
        generators = self._load_children(node)
        current.load_state(generators.pop("state"))
        for name, value in generators.items():
            setattr(current, name, value)
        return current

    def _load_container(self, index: int, node: Node, current: Any) -> Any:
        cls: Any = self._get_code(node["class"]) if current is None else type(current)
        if issubclass(cls, tuple | frozenset):
            items = self._load_children(node).values()
            base: Any = tuple if issubclass(cls, tuple) else frozenset
            return base.__new__(cls, items) if current is None else current
        if current is None and cls in (deque, np.ndarray):
            current = deque(maxlen=node["data"]) if cls is deque else np.empty(node["data"], object)
        elif current is None and issubclass(cls, objects.CONTAINER_TYPES):
            current = cls.__new__(cls)
        elif current is None:
            raise MissingObjectError
        self._loaded[index] = current
        children = self._load_children(node)
        if isinstance(current, defaultdict):
            current.default_factory = children.pop("default_factory")
        _refill_container(current, list(children.values()))
        return current

    def _load_array(self, index: int, node: Node, current: Any) -> Any:
        dtype = np.lib.format.descr_to_dtype(node["dtype"])
        array = np.frombuffer(base64.b64decode(node["data"]), dtype).reshape(node["shape"]).copy()
        if node["is_scalar"]:
            return array[()]
        if current is None or tuple(current.shape) != array.shape:
            return (
                sys.modules["torch"].tensor(array, device=node["device"])
                if node["device"]
                else array
            )
        if objects.to_numpy(current).tobytes() != array.tobytes():  # a constant may be read-only
            if node["device"]:
                load_in_place(node["path"], current, array)
            else:
                current[...] = array
        if "grad" in node["children"]:
            current.grad = self._load_children(node)["grad"]
        return current

    def _load_view(self, index: int, node: Node, current: Any) -> Any:
        dtype, base = np.lib.format.descr_to_dtype(node["dtype"]), self._load_children(node)["base"]
        if dtype.hasobject or base.dtype.hasobject:
            raise MissingObjectError
        return np.ndarray(node["shape"], dtype, base, node["offset"], node["strides"])

    def _load_frame(self, index: int, node: Node, current: Any) -> Any:
        return join_pandas_data(self._load_children(node))

    def _load_iterator(self, index: int, node: Node, current: Any) -> Any:
        children = self._load_children(node)
        iterator = iter(children["sequence"])
        iterator.__setstate__(children["index"])
        return iterator

    def _load_generator(self, index: int, node: Node, current: Any) -> Any:
        state = self._load_children(node)["state"]
        if current is None:
            if (cls := self._get_code(node["class"])) is np.random.Generator:
                bit_generators = {x.__name__: x for x in np.random.BitGenerator.__subclasses__()}
                current = cls(bit_generators[state["bit_generator"]](0))
            elif cls in GENERATOR_CLASSES or node["class"].endswith(":Generator"):
                current = cls()
            else:
                raise MissingObjectError
        get_accessors(current)[1](state)  # type: ignore[index]
        return current

    def _load_bound(self, index: int, node: Node, current: Any) -> Any:
        owner = self._load_children(node).get("__self__")
        if current is None and not (isinstance(owner, gym.Env) and hasattr(owner, node["data"])):
            raise MissingObjectError
        return getattr(owner, node["data"]) if current is None else current

    def _load_distribution(self, index: int, node: Node, current: Any) -> Any:
        if current is None:
            raise MissingObjectError
        current.random_state = self._load_children(node)["random_state"]
        return current

    def _load_opaque(self, index: int, node: Node, current: Any) -> Any:
        """An object that cannot be written is restored only if it already has the saved content."""
        if current is None:
            raise MissingObjectError
        if node["data"] is None or node["data"] != objects.compute_checksum(current):
            self.failures.append(node)
        return current

    def _load_stateless(self, index: int, node: Node, current: Any) -> Any:
        if current is None:
            raise MissingObjectError
        return current

    def _load_value(self, index: int, node: Node, current: Any) -> Any:
        if "data" not in node:
            return self._load_stateless(index, node, current)
        return objects.VALUE_CODECS[self._get_code(node["class"])][1](node["data"])

    def _load_enum(self, index: int, node: Node, current: Any) -> Any:
        if node["data"] not in (members := self._get_code(node["class"]).__members__):
            raise MissingObjectError
        return members[node["data"]]

    def _load_code(self, index: int, node: Node, current: Any) -> Any:
        return self._get_code(node["data"]) if current is None else current


def _refill_container(container: Any, items: list[Any]) -> None:
    """Replace the content of a mutable `container`. For a dict, keys and values alternate."""
    if isinstance(container, np.ndarray):
        for index, item in zip(np.ndindex(container.shape), items, strict=True):
            container[index] = item
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(items[::2], items[1::2], strict=True):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(items)
