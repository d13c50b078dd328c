"""The `Backend` contract. Every entry of `BACKENDS` is tested, directly and through a `Runtime`."""

import copy
import gc
from collections import namedtuple

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rlzoo.core import Batch
from rlzoo.runtime import Runtime
from rlzoo.runtime.backends import BACKENDS
from rlzoo.runtime.trace import trace_function

Pair = namedtuple("Pair", "first second")
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")
# Without a GPU, the cuda_graph backends run on the CPU with a simulated capture.
CASES = [
    pytest.param((mode, backend, "cpu"), id=type(backend).__name__)
    for mode, backends in BACKENDS.items()
    for backend in backends
] + [
    pytest.param(
        ("cuda_graph", x, "cuda"), id=f"{type(x).__name__}-cuda_device", marks=requires_cuda
    )
    for x in BACKENDS["cuda_graph"]
]
GRAPH_CASES = [case for case in CASES if case.values[0][0] != "eager"]
graph_backends_only = pytest.mark.parametrize("case", GRAPH_CASES, indirect=True)


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture
def backend(case):
    return case[1]


@pytest.fixture
def runtime(case, request, monkeypatch):
    """A strict runtime that uses the backend under test for every function."""
    mode, backend, device = case
    if (mode, device) == ("cuda_graph", "cpu"):
        request.getfixturevalue("simulated_capture")
    if device == "cuda":
        gc.collect()  # destroying another test's CUDA graph would invalidate a capture
    monkeypatch.setitem(BACKENDS, mode, [backend])
    monkeypatch.setattr(backend, "supports_trace", lambda trace: True)
    runtime = Runtime(torch.device(device), mode, strict=True)
    yield runtime
    runtime.close()


@pytest.fixture
def tensor(runtime):
    """Create a float32 tensor on the device of the runtime."""
    return lambda values: torch.tensor(values, dtype=torch.float32, device=runtime.device)


@pytest.mark.parametrize("mode", BACKENDS)
def test_last_backend_of_each_mode_supports_any_trace(mode):
    assert BACKENDS[mode][-1].supports_trace(trace_function(torch.neg, [torch.ones(1)]))


@pytest.mark.parametrize("num_rows", [None, 1, 3])
def test_compile_trace_leaves_state_unchanged_until_executor_is_called(
    backend, runtime, tensor, num_rows
):
    total = tensor([10, 20])
    trace = trace_function(lambda x: total.add_(x) * 2, [tensor([1, 2])])
    with backend.compile_trace(trace, runtime, num_rows) as build_executor:
        executor = build_executor(num_rows)
    assert total.tolist() == [10, 20]
    result = executor(tensor([3, 4] if num_rows is None else [[3, 4]] * num_rows))
    num_calls = num_rows or 1
    assert total.tolist() == [10 + 3 * num_calls, 20 + 4 * num_calls]
    assert result.shape == ((2,) if num_rows is None else (num_rows, 2))
    assert_close(result.reshape(-1, 2)[-1], 2 * total)


def test_executors_of_one_compilation_share_state(backend, runtime, tensor):
    total = tensor([0])
    trace = trace_function(lambda x: total.add_(x).clone(), [tensor([1])])
    with backend.compile_trace(trace, runtime, 3) as build_executor:
        long_loop, short_loop = build_executor(3), build_executor(2)
    assert long_loop(tensor([[1]] * 3)).tolist() == [[1], [2], [3]]
    assert short_loop(tensor([[1]] * 2)).tolist() == [[4], [5]]


def test_gradient_steps_match_eager(runtime):
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
    network = torch.nn.Sequential(*layers).to(runtime.device)
    reference = copy.deepcopy(network)

    def apply_sgd_step(model, inputs):
        loss, parameters = model(inputs).square().mean(), list(model.parameters())
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.sub_(0.1 * gradient)
        return loss.detach()

    compiled_step = runtime.compile(lambda inputs: apply_sgd_step(network, inputs))
    for inputs in torch.randn(3, 5, 3).to(runtime.device):
        assert_close(compiled_step(inputs), apply_sgd_step(reference, inputs))
    assert_close(network.state_dict(), reference.state_dict())


def test_loop_carries_state_and_reads_current_scalar(runtime, tensor):
    total, weight = tensor([0, 0]), runtime.scalar(1)

    def accumulate(x):
        before = total.clone()
        total.add_(weight * x)
        return {"before": before, "after": total, "argument": x}

    loop, rows = runtime.loop(accumulate), tensor([[1, 2], [3, 4], [5, 6]])
    result = loop(rows)
    assert_close(result["after"], rows.cumsum(0))
    assert_close(result["before"], rows.cumsum(0) - rows)
    assert_close(result["argument"], rows)
    weight.fill_(-2)
    loop(rows.cpu().numpy())
    assert total.tolist() == [-9, -12]


@pytest.mark.parametrize("num_rows", [1, 3])
def test_loop_invariant_is_recomputed_on_each_call(runtime, tensor, num_rows):
    scale, total = tensor([1, 2]), tensor([0, 0])

    def accumulate(x):
        squared = scale * scale
        total.add_(squared * x)
        return squared, total

    loop, rows = runtime.loop(accumulate), tensor([[1, 1]] * num_rows)
    loop(rows)
    scale.fill_(3)
    squares, totals = loop(rows)
    assert squares.tolist() == [[9, 9]] * num_rows
    assert totals[-1].tolist() == [10 * num_rows, 13 * num_rows]


def test_write_through_view_updates_state(runtime, tensor):
    state = tensor([[0, 0], [0, 0]])
    runtime.compile(lambda x: state[1].copy_(x))(tensor([1, 1]))
    assert state.tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("method", ["compile", "loop"])
def test_function_may_return_none(runtime, tensor, method):
    total = tensor([0, 0])

    def accumulate(x):
        total.add_(x)

    assert getattr(runtime, method)(accumulate)(tensor([1, 1])) is None
    assert total.tolist() == ([1, 1] if method == "compile" else [2, 2])


@pytest.mark.parametrize("method", ["compile", "loop"])
def test_call_on_host_returns_result_leaves_as_arrays(runtime, tensor, method):
    count = tensor(0)

    def compute_fields(x):
        count.add_(1)
        return Batch(doubled=x * 2, is_positive=x > 0)

    function = getattr(runtime, method)(compute_fields)
    for values in ([1, -2, 3], [-4, 5, 6]):
        doubled, is_positive = function.call_on_host(np.array(values, np.float32))
        assert (doubled.dtype, is_positive.dtype) == (np.float32, np.bool_)
        assert doubled.tolist() == [2 * x for x in values]
        assert is_positive.tolist() == [x > 0 for x in values]
    assert count.item() == (2 if method == "compile" else 6)


@pytest.mark.parametrize("method", ["compile", "loop"])
def test_batch_is_accepted_and_returned(runtime, tensor, method):
    function = getattr(runtime, method)(lambda batch: Batch(z=batch.x - batch.y, x=batch.x * 2))
    for x in (1, 5):
        result = function(Batch(y=tensor([1, 2, 3]), x=np.full(3, x, np.float32)))
        assert type(result) is Batch
        assert list(result) == ["z", "x"]
        assert result.z.tolist() == [x - 1, x - 2, x - 3]
        result["z"] = result["extra"] = None  # must not affect the next result


@pytest.mark.parametrize("method", ["compile", "loop"])
def test_nested_pytrees_are_accepted_and_returned(runtime, tensor, method):
    def combine(batch, scale, extra):
        return Pair([batch.pair.first * scale], {"sum": Batch(x=batch.pair.second + extra["x"][0])})

    function = getattr(runtime, method)(combine)
    for x in (1, 5):
        batch = Batch(pair=Pair(tensor([x, 2]), tensor([3, 4])))
        result = function(batch, tensor([10, 20]), {"x": [tensor([x, x])]})
        assert result.first[0].tolist() == [10 * x, 40]
        assert result.second["sum"].x.tolist() == [3 + x, 4 + x]


@pytest.mark.parametrize("method", ["compile", "loop"])
@pytest.mark.parametrize(
    ("build_first", "build_second"),
    [
        (lambda x: [Batch(a=x, b=x)], lambda x: [Batch(a=x)]),
        (lambda x: [Batch(a=x, b=x)], lambda x: [Batch(a=x, c=x)]),
        (lambda x: [Batch(a=x, b=x)], lambda x: [Batch(b=x, a=x)]),
        (lambda x: [Batch(a=x)], lambda x: [Batch(a=(x, x))]),
        (lambda x: [Batch(a=x)], lambda x: [Batch(a=x), x]),
        (lambda x: [Batch(a=x)], lambda x: [x]),
        (lambda x: [x], lambda x: [Batch(a=x)]),
        (lambda x: [(x, x)], lambda x: [(x, x, x)]),
    ],
    ids=["missing", "renamed", "reordered", "nested", "extra", "to_leaf", "from_leaf", "length"],
)
def test_changed_argument_structure_raises_type_error(
    runtime, tensor, method, build_first, build_second
):
    count = tensor(0)
    function = getattr(runtime, method)(lambda argument: count.add_(1))
    function(*build_first(tensor([1, 2])))
    expected_count = count.item()
    with pytest.raises(TypeError, match=r"<lambda> was compiled for arguments \(.*, but received"):
        function(*build_second(tensor([1, 2])))
    assert count.item() == expected_count


@graph_backends_only
def test_changed_argument_shape_raises_value_error(runtime, tensor):
    function = runtime.compile(torch.neg)
    function(tensor([1, 1, 1]))
    with pytest.raises(ValueError, match="shape"):
        function(tensor([1]))
    with pytest.raises(ValueError, match="shape"):
        function.call_on_host(np.ones(1, np.float32))


@graph_backends_only
def test_compiled_function_shares_state_with_function_that_fell_back(runtime, tensor):
    runtime.strict = False
    total, weight = tensor([0, 0]), tensor([2, 2]).requires_grad_()
    eager = runtime.compile(lambda: weight * total.add_(1).sum().item())
    accumulate = runtime.compile(lambda x: total.add_(x))
    for _ in range(2):
        accumulate(eager())  # a result that required grad would be rejected
    assert total.tolist() == [30, 30]
    assert runtime.eager_functions == [eager.name]
    assert runtime.mode != "eager"


def test_fetch_returns_arrays(runtime, tensor):
    wait_for_arrays = runtime.fetch_async([tensor([1, 2]), tensor([3])])
    assert [array.tolist() for array in wait_for_arrays()] == [[1, 2], [3]]
