"""Records one call of a function: its ATen operators, its state, and its contract violations.

`make_fx` is not suitable: it turns the tensors that a function reaches through `self` into
constants, and its imports take as long as importing torch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import getitem
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from rlzoo.guards.guard import Guard, Slot, is_equal
from rlzoo.guards.read_log import ReadLog
from rlzoo.guards.recorder import record_reads, skip_recording
from rlzoo.runtime.torch_internals import (
    DispatchMode,
    get_mutated_tensors,
    get_storage_id,
    pytree,
    summarize_module_frame,
)

aten = torch.ops.aten
TensorFunction = Callable[..., Any]  # takes tensors, and returns None or a pytree of tensors


class TraceError(Exception):
    """The function cannot run as a graph. The message gives the reason."""


class Trace(NamedTuple):
    """The recording of `function(*args)`."""

    function: TensorFunction
    graph: fx.Graph  # (*args, *state) -> outputs, including any backward pass
    args: list[Tensor]
    state: list[Tensor]  # every other tensor that the function reads
    mutated_state: dict[int, Tensor]  # the tensors that it writes, by index in `state`
    outputs: list[Tensor]
    output_spec: pytree.TreeSpec | None  # None if the function returns None
    macs: int  # multiply-accumulates in its matrix products and forward convolutions
    guard: Guard = Guard([])  # on the Python values that are constants in `graph`

    def compute_fingerprint(self) -> str:
        """Return a string that changes with the computation, whichever source file defines it."""
        inputs = [(tuple(tensor.shape), tensor.dtype) for tensor in (*self.args, *self.state)]
        nodes = [(str(node.target), node.args, node.kwargs) for node in self.graph.nodes]
        return repr((inputs, list(self.mutated_state), nodes))

    def unflatten_outputs(self, outputs: Sequence[Tensor]) -> Any:
        """Return `outputs` in the pytree structure of the function's result."""
        return None if self.output_spec is None else self.output_spec.unflatten(outputs)


@contextmanager
def preserve_values(tensors: Iterable[Tensor]) -> Iterator[None]:
    """Restore the current values of `tensors` in place on exit."""
    snapshots = [(tensor, tensor.detach().clone()) for tensor in tensors]
    try:
        yield
    finally:
        for tensor, snapshot in snapshots:
            tensor.detach().copy_(snapshot)


def trace_function(
    function: TensorFunction, args: Sequence[Tensor], uses_guard: bool = True
) -> Trace:
    """Record `function(*args)`; with `uses_guard`, also the Python values that it reads.

    For the guard it runs twice, to tell temporary objects from those that outlive a call. Tensors
    are left unchanged. If it raises TraceError, Python values are left unchanged too.
    """
    args = [arg.clone() for arg in args]  # a call may overwrite the memory that they came from
    if not uses_guard:
        return record_call(function, args, {})
    with ExitStack() as rollback:
        first, first_log = _record_call_and_reads(function, args, rollback)
        values = {key: slot.read_value() for key, (slot, _) in first_log.entries.items()}
        second, second_log = _record_call_and_reads(function, args, rollback)
        slots = [slot for key, (slot, _) in second_log.entries.items() if key in values]
        for slot in slots:
            value = slot.read_value()
            if isinstance(value, Iterator) or not is_equal(value, values[slot.identity]):
                raise TraceError(f"it changes the Python value {slot.label}")
        has_same_state = list(map(id, first.state)) == list(map(id, second.state))
        if not has_same_state or first.compute_fingerprint() != second.compute_fingerprint():
            raise TraceError("its operators differ between two calls")
        rollback.pop_all()
    for tensor in first.state:
        label = f"a tensor of shape {tuple(tensor.shape)}"
        slots.append(Slot("data_pointer", tensor, None, f"the `data` of {label}"))
        if isinstance(tensor, nn.Parameter):
            slots.append(Slot("requires_grad", tensor, None, f"`requires_grad` of {label}"))
    return first._replace(guard=Guard(slots))


def _record_call_and_reads(
    function: TensorFunction, args: Sequence[Tensor], rollback: ExitStack
) -> tuple[Trace, ReadLog]:
    # On a GPU, a custom backward function would otherwise run in another thread, unrecorded.
    single_thread = torch.autograd.set_multithreading_enabled(False)
    with single_thread, record_reads(function, summarize_module_frame) as log:
        rollback.callback(log.undo_writes)
        return record_call(function, args, {}), log


def record_call(function: TensorFunction, args: Sequence[Tensor], rules: dict[Any, Any]) -> Trace:
    """Record `function(*args)` once, leaving all tensors unchanged.

    `rules` maps operators to decompositions. Such an operator is recorded as the operators that its
    decomposition calls, unless that returns NotImplemented.
    """
    args = [arg.detach() for arg in args]  # new objects, so that no argument is mistaken for state
    with ExitStack() as rollback:
        recorder = _Recorder(args, rules, rollback)
        with _HostReadGuard(), recorder:
            result = function(*args)
        outputs, spec = ([], None) if result is None else pytree.tree_flatten(result)
        recorder.graph.output([recorder.get_node(output) for output in outputs])
        outputs = [output.detach().clone() for output in outputs]
    state, mutated = recorder.state, dict(sorted(recorder.mutated_state.items()))
    storage_ids = [get_storage_id(tensor) for tensor in state]
    if any(storage_ids.count(storage_ids[index]) > 1 for index in mutated):
        raise TraceError("it writes a tensor that shares its storage with another")
    return Trace(function, recorder.graph, args, state, mutated, outputs, spec, recorder.macs)


class _Recorder(DispatchMode):
    """Builds the graph, and registers the restoration of each mutated tensor with `rollback`."""

    def __init__(self, args: Sequence[Tensor], rules: dict[Any, Any], rollback: ExitStack) -> None:
        super().__init__()
        self._rules, self._rollback = rules, rollback
        self.graph = fx.Graph()
        self.state: list[Tensor] = []
        self.mutated_state: dict[int, Tensor] = {}
        self.macs = 0
        self._arg_storage_ids = {get_storage_id(arg) for arg in args}
        # By tensor id. Holding the tensor keeps its id unique.
        self._nodes = {id(x): (x, self.graph.placeholder(f"arg{i}")) for i, x in enumerate(args)}

    def get_node(self, tensor: Tensor) -> fx.Node:
        """Return the node that produces `tensor`. An unknown tensor is added to `state`."""
        if id(tensor) not in self._nodes:
            self._nodes[id(tensor)] = tensor, self.graph.placeholder(f"state{len(self.state)}")
            self.state.append(tensor)
        return self._nodes[id(tensor)][1]

    @skip_recording
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in self._rules:
            with self:
                if (result := self._rules[op](*args, **kwargs)) is not NotImplemented:
                    return result
        _check_capturable(op, args)
        node_args, node_kwargs = pytree.tree_map_only(Tensor, self.get_node, (args, kwargs))
        node = self.graph.call_function(op, node_args, node_kwargs)
        node.meta["dtypes"] = [x.dtype if isinstance(x, Tensor) else None for x in args]
        for tensor in get_mutated_tensors(op, args, kwargs):
            if (storage_id := get_storage_id(tensor)) in self._arg_storage_ids:
                raise TraceError("it writes to one of its arguments")
            for index, state in enumerate(self.state):
                if index not in self.mutated_state and get_storage_id(state) == storage_id:
                    self.mutated_state[index] = state
                    self._rollback.enter_context(preserve_values([state]))
        result = op(*args, **kwargs)
        if op in (aten.mm.default, aten.addmm.default, aten.bmm.default):
            self.macs += result.numel() * args[-1].shape[-2]
        elif op is aten.convolution.default:
            self.macs += result.numel() * args[1].shape[1:].numel()
        if isinstance(result, Tensor):
            self._nodes[id(result)] = result, node
        for index, item in enumerate(result if isinstance(result, list | tuple) else ()):
            if isinstance(item, Tensor):
                self._nodes[id(item)] = item, self.graph.call_function(getitem, (node, index))
        return result


class _HostReadGuard(TorchFunctionMode):
    """Rejects the methods that read tensor memory without a dispatch that the recorder sees."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__):
            raise TraceError("it reads a tensor's values into Python or NumPy")
        return func(*args, **(kwargs or {}))


def _check_capturable(op: Any, args: Sequence[Any]) -> None:
    """Enforce the restrictions of CUDA graph capture, on every device."""
    if torch.Tag.data_dependent_output in op.tags:
        raise TraceError("it reads a tensor's value, in `.item()` or an `if`")
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise TraceError(f"it draws random numbers ({op})")
    if op is aten.lift_fresh.default:
        raise TraceError("it creates a tensor from Python data, which should be a module buffer")
    has_dynamic_shape = torch.Tag.dynamic_output_shape in op.tags
    if op is aten.index.Tensor:  # always has that tag, but only a boolean mask is dynamic
        has_dynamic_shape = any(x is not None and x.dtype == torch.bool for x in args[1])
    if has_dynamic_shape:
        raise TraceError(f"a shape depends on a tensor's values ({op})")
