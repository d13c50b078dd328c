"""Action spaces, and the conversion of an agent's packed actions to arguments of `env.step`.

Every space has:
    num_choices: the total number of options of its discrete entries, the length of an action mask.
    shape, packed_dtype: the layout of one packed action.
    unpack(actions): converts an array of shape [N, *shape] to N actions for `env.step`.
"""

from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class DiscreteActions(Struct, frozen=True, tag="discrete"):
    """The integers in `range(start, start + count)`."""

    count: int
    start: int = 0

    shape = ()
    packed_dtype = np.dtype(np.int64)

    def __str__(self) -> str:
        return "discrete"

    @property
    def num_choices(self) -> int:
        return self.count

    def unpack(self, actions: NDArray[Any]) -> list[int]:
        return actions.tolist()


class BoxActions(Struct, frozen=True, tag="box"):
    """A float array. `low` and `high` are flattened, exact in float32, and None if unbounded."""

    shape: tuple[int, ...]
    dtype: str
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    num_choices = 0
    packed_dtype = np.dtype(np.float32)

    def __str__(self) -> str:
        return "continuous" if self.is_bounded else "unbounded continuous"

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def is_bounded(self) -> bool:
        return None not in self.low + self.high

    def unpack(self, actions: NDArray[Any]) -> NDArray[Any]:
        return actions.astype(self.dtype)  # a copy, because the env may keep a reference


class ActionPart(Struct, frozen=True):
    """A node of a nested action: a Dict or Tuple of `children`, or a leaf read from `columns`."""

    kind: Literal["dict", "tuple", "int", "array"]
    children: tuple[tuple[str | int, "ActionPart"], ...] = ()
    columns: tuple[int, int] = (0, 0)  # (start, stop) in the packed action
    shape: tuple[int, ...] = ()
    dtype: str = ""

    def build_action(self, row: NDArray[Any]) -> Any:
        """Return the value of this node, given one packed action."""
        if self.kind == "dict":
            return {key: child.build_action(row) for key, child in self.children}
        if self.kind == "tuple":
            return tuple(child.build_action(row) for _, child in self.children)
        leaf = row[slice(*self.columns)]
        return int(leaf[0]) if self.kind == "int" else leaf.astype(self.dtype).reshape(self.shape)


class MixedActions(Struct, frozen=True, tag="mixed"):
    """Several entries packed into one float row: first the discrete, then the continuous ones."""

    discrete: tuple[DiscreteActions, ...]
    continuous: BoxActions
    layout: ActionPart

    packed_dtype = np.dtype(np.float32)

    def __str__(self) -> str:
        return "multi-part"

    @property
    def num_choices(self) -> int:
        return sum(entry.count for entry in self.discrete)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def size(self) -> int:
        return len(self.discrete) + self.continuous.size

    def unpack(self, actions: NDArray[Any]) -> list[Any]:
        return [self.layout.build_action(row) for row in actions]


Actions = DiscreteActions | BoxActions | MixedActions
