"""The callable that `Runtime.compile` and `Runtime.loop` return."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from rlzoo.core import Array, Batch
from rlzoo.guards.guard import Guard
from rlzoo.runtime.backends.base import ArgumentShapeError, Executor
from rlzoo.runtime.change_history import ChangeHistory
from rlzoo.runtime.torch_internals import pytree

Result = TypeVar("Result")


class CompiledFunction(Generic[Result]):
    """A function that is compiled on its first call. A result is valid until the next call.

    The arguments and the result are pytrees: tensors, nested in any tuples, lists, dicts and
    `Batch`es. NumPy arrays are accepted as arguments too. The first call fixes their structure and
    shapes. Executors only receive the leaves.

    Each call first checks `guard`, and compiles again if a Python value has changed.
    """

    transient = (
        *("name", "function", "executor", "guard", "history", "num_calls", "allows_new_shapes"),
        *("_build", "_spec", "_is_flat", "_batch_keys"),
    )

    def __init__(self, name: str, function: Callable[..., Result], build: Callable[..., Any]):
        """`build(self, flat_function, leaves)` returns an executor and its guard."""
        self.name, self.function, self._build = name, function, build
        self.executor: Executor | None = None
        self.guard, self.history = Guard([]), ChangeHistory()
        self.num_calls, self.allows_new_shapes = 0, False

    def __call__(self, *args: Any) -> Result:
        if (executor := self.executor) is None or not self.guard.is_valid():
            executor = self._compile_for_arguments(args)
        try:
            result: Any = executor(*(args if self._is_flat else self._flatten_arguments(args)))
        except Exception as error:
            # Structures are compared only after a failure, which keeps valid calls fast.
            if (spec := pytree.tree_structure(args)) != self._spec:
                expected, actual = map(pytree.treespec_pprint, (self._spec, spec))
                message = (
                    f"{self.name} was compiled for arguments {expected}, but received {actual}."
                )
                raise TypeError(
                    f"{message} Keep the container types, keys and key order."
                ) from error
            if not (isinstance(error, ArgumentShapeError) and self.allows_new_shapes):
                raise
            result = self._compile_for_arguments(args)(*pytree.tree_leaves(args))
        self.num_calls += 1
        # Executors reuse their result, so a field that the caller assigns would persist.
        return Batch(result) if type(result) is Batch else result  # type: ignore[return-value]

    def call_on_host(self, *args: Array) -> list[Array]:
        """Call the function with NumPy arrays, and return its result's leaves as NumPy arrays."""
        if (executor := self.executor) is None or not self.guard.is_valid():
            executor = self._compile_for_arguments(args)
        self.num_calls += 1
        return executor.call_on_host(*args)

    def _compile_for_arguments(self, args: tuple[Any, ...]) -> Executor:
        leaves, spec = pytree.tree_flatten(args)
        self._spec, self._is_flat = spec, all(map(pytree.tree_is_leaf, args))
        keys = list(args[0]) if args and type(args[0]) is Batch else []
        # Not None if the only argument is a Batch of leaves.
        self._batch_keys = keys if spec == pytree.tree_structure((Batch.fromkeys(keys),)) else None
        function = self.function
        flat_function = function if self._is_flat else lambda *x: function(*spec.unflatten(x))
        executor, self.guard = self._build(self, flat_function, leaves)
        self.executor = executor
        return executor

    def _flatten_arguments(self, args: tuple[Any, ...]) -> Iterable[Any]:
        if len(args) == 1 and type(args[0]) is Batch and list(args[0]) == self._batch_keys:
            return args[0].values()  # the common case, without the cost of the pytree library
        return self._spec.flatten_up_to(args)
