"""Stores the attributes of an agent's modules that training changes outside of `state_dict`.

A loaded agent is built by its constructor, so it would otherwise act with their initial values.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from torch import nn

from rlzoo.checkpoint import serialization

KEY_PREFIX = "attributes/"
BASE_ATTRIBUTES = frozenset(vars(nn.Module()))


def compute_signatures(agent: nn.Module) -> dict[str, Any]:
    """Return a comparable form of each serializable attribute, by dotted path."""
    signatures = {}
    for path, value in _iterate_attributes(agent):
        with suppress(TypeError):  # no JSON form, or a dtype that NumPy lacks
            signatures[path] = [serialization.encode_value(value, _compute_checksum)]
    return signatures


def serialize_changes(agent: nn.Module, initial_signatures: Mapping[str, Any]) -> dict[str, Any]:
    """Return the checkpoint entries of the attributes that differ from `initial_signatures`."""
    values = dict(_iterate_attributes(agent))
    changes = {
        KEY_PREFIX + path: [values[path]]  # in a list, a tensor keeps its type
        for path, signature in compute_signatures(agent).items()
        if signature != initial_signatures.get(path)
    }
    return serialization.serialize_state(changes)


def is_attribute_key(key: str) -> bool:
    """Return whether a checkpoint key comes from `serialize_changes`."""
    return key.startswith((KEY_PREFIX, "#"))


def load_changes(agent: nn.Module, entries: Mapping[str, Any]) -> None:
    """Assign the attributes that `serialize_changes` returned."""
    modules = dict(agent.named_modules())
    for key, (value,) in serialization.StateReader(entries, "cpu").items():
        module_path, _, name = key.removeprefix(KEY_PREFIX).rpartition(".")
        if name not in BASE_ATTRIBUTES:
            vars(modules[module_path])[name] = value


def _iterate_attributes(agent: nn.Module) -> Iterator[tuple[str, Any]]:
    for module_path, module in agent.named_modules():
        for name, value in vars(module).items():
            # torch's recurrent layers keep aliases of their parameters in private attributes.
            is_torch_internal = name[0] == "_" and type(module).__module__.startswith("torch.")
            if name not in BASE_ATTRIBUTES and not is_torch_internal:
                yield f"{module_path}.{name}", value


def _compute_checksum(array: Any) -> str:
    if isinstance(array, nn.Parameter):  # an alias, which `state_dict` has
        raise serialization.SerializationError
    (values,) = serialization.serialize_state({"array": array}).values()
    return f"{values.shape} {zlib.crc32(values.tobytes())}"
