"""Saves and loads built-in components under literal checkpoint keys."""

import operator
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from rlzoo.checkpoint.serialization import PrefixedState, is_array, is_tensor
from rlzoo.errors import EnvRestoreError

ClassT = TypeVar("ClassT", bound=type)
Accessors = tuple[Callable[[], Any], Callable[[Any], Any]]


class Stateful:
    """A component whose `state_keys` maps each checkpoint key to the attribute that holds it.

    The keys are part of the checkpoint format and the attribute names are not. A subclass adds to
    the keys of its bases. An attribute may hold an array, a scalar, a generator, an `nn.Module`,
    another component, or a list or dict that has the same arrays or components throughout a run.
    Arrays are loaded in place,
    because graphs refer to their memory.
    """

    state_keys: ClassVar[dict[str, str]] = {}

    def save_state(self) -> dict[str, Any]:
        """Return a flat dict whose keys are joined with `/`. Its arrays are not copies."""
        return _save_children(self)

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Load the result of `save_state`. Raise KeyError or ValueError if it does not match."""
        _load_children(self, state)


def declare_state(*transient: str, **state_keys: str) -> Callable[[ClassT], ClassT]:
    """Return a decorator that sets `transient` and `state_keys` on a NamedTuple class.

    Args:
        transient: The fields that are not saved.
        state_keys: For each checkpoint key, the field that holds it.
    """

    def decorate(cls: Any) -> Any:
        cls.transient, cls.state_keys = transient, state_keys
        return cls

    return decorate


def get_state_keys(component: Any) -> dict[str, str]:
    """Return the merged `state_keys` of the class of `component` and of its bases."""
    tables = (vars(cls).get("state_keys", {}) for cls in reversed(type(component).__mro__))
    return {key: name for table in tables for key, name in table.items()}


def has_custom_state(value: Any) -> bool:
    """Return whether `value` defines a `save_state` of its own."""
    return getattr(type(value), "save_state", Stateful.save_state) is not Stateful.save_state


def iterate_components(value: Any) -> Iterator[Any]:
    """Yield `value` and every object that is reachable through its `state_keys`."""
    yield value
    for child in (_get_children(value) or {}).values():
        yield from iterate_components(child)


def get_accessors(value: Any) -> Accessors | None:
    """Return the state getter and setter of another library's generator or optimizer."""
    if isinstance(value, np.random.Generator):
        return lambda: value.bit_generator.state, lambda x: setattr(value.bit_generator, "state", x)
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    torch = sys.modules.get("torch")
    if isinstance(value, np.random.RandomState) or (torch and type(value) is torch.Generator):
        return value.get_state, value.set_state
    if hasattr(type(value), "load_state_dict") and not hasattr(value, "named_parameters"):
        return value.state_dict, value.load_state_dict
    return None


def load_in_place(key: str, destination: Any, saved: Any) -> bool:
    """Copy `saved` into an array, generator or optimizer. Return False for any other object."""
    if accessors := get_accessors(destination):
        accessors[1](saved)
    elif not is_array(destination):
        return False
    elif tuple(destination.shape) != np.shape(saved):
        raise ValueError(f"{key} has shape {np.shape(saved)}, expected {tuple(destination.shape)}")
    elif is_tensor(destination):
        destination.detach().copy_(sys.modules["torch"].as_tensor(saved))
    else:
        destination[...] = saved
    return True


def _get_children(value: Any) -> Mapping[str, Any] | None:
    if hasattr(value, "named_parameters"):
        return value.state_dict(keep_vars=True)
    if keys := get_state_keys(value):
        return {key: operator.attrgetter(name)(value) for key, name in keys.items()}
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if type(value) is dict else None


def _save_children(parent: Any) -> dict[str, Any]:
    state: dict[str, Any] = {}
    for key, child in (_get_children(parent) or {}).items():
        if has_custom_state(child) or _get_children(child) is not None:
            nested = child.save_state() if has_custom_state(child) else _save_children(child)
            state |= {f"{key}/{name}": value for name, value in nested.items()}
        else:
            state[key] = accessors[0]() if (accessors := get_accessors(child)) else child
    return state


def _load_children(parent: Any, state: Mapping[str, Any]) -> None:
    restore_error = None
    for key, child in (_get_children(parent) or {}).items():
        try:
            if has_custom_state(child):
                child.load_state(PrefixedState(state, f"{key}/"))
            elif _get_children(child) is not None:
                _load_children(child, PrefixedState(state, f"{key}/"))
            elif not load_in_place(key, child, saved := state[key]):
                setattr(parent, get_state_keys(parent)[key], saved)
        except EnvRestoreError as error:  # the remaining components must still be loaded
            restore_error = error
    if restore_error:
        raise restore_error
