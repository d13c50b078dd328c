"""Makes an assignment to a hyperparameter reach the components that hold a copy of it."""

from collections.abc import Callable
from typing import Any, ClassVar

from rlzoo.errors import InputError


class HyperparameterOwner:
    """The base class of algorithms. `setup` binds or fixes each hyperparameter that it copies."""

    transient: ClassVar[tuple[str, ...]] = ("_hyperparameter_callbacks", "_fixed_hyperparameters")
    # Both are replaced and never mutated, so instances can share these initial values.
    _hyperparameter_callbacks: dict[str, tuple[Callable[[Any], Any], ...]] = {}
    _fixed_hyperparameters: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed_hyperparameters and value != getattr(self, name):
            raise InputError(
                f"algo.{name} cannot change from {getattr(self, name)!r} to {value!r}, because "
                f"setup has built components from it. Set algo.{name} in the config instead."
            )
        object.__setattr__(self, name, value)
        for callback in self._hyperparameter_callbacks.get(name, ()):
            callback(value)

    def bind_hyperparameter(self, name: str, callback: Callable[[Any], Any]) -> None:
        """Call `callback(value)` after each assignment to the hyperparameter `name`."""
        callbacks = self._hyperparameter_callbacks
        self._hyperparameter_callbacks = callbacks | {name: (*callbacks.get(name, ()), callback)}

    def fix_hyperparameters(self, *names: str) -> None:
        """Reject any later change to those of `names` that the algorithm has."""
        self._fixed_hyperparameters |= frozenset(vars(self).keys() & names)

    def unbind_hyperparameters(self) -> None:
        """Break the reference cycles through the callbacks."""
        self._hyperparameter_callbacks = {}
