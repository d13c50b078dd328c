"""Backend selection, the fallback to eager execution, and the runtime's saved state."""

import functools
import gc
import json
import weakref
from types import SimpleNamespace

import pytest
import torch

from rlzoo import RunError
from rlzoo.checkpoint.attributes import AttributeCapture, get_attributes
from rlzoo.core import Batch
from rlzoo.runtime import Runtime
from rlzoo.runtime.backends import BACKENDS
from rlzoo.runtime.backends.eager import EagerBackend

CPU = torch.device("cpu")
ONES = torch.ones(2)


def negate(x):
    return -x


def scale_by_sum(x):
    """Violates the runtime contract."""
    return x * x.sum().item()


class SpyBackend(EagerBackend):
    """Supports traces of up to `max_size` elements, and counts its compilations and calls."""

    def __init__(self, max_size=100):
        self.max_size, self.num_compilations, self.num_calls = max_size, 0, 0

    def supports_trace(self, trace):
        return trace.args[0].numel() <= self.max_size

    def compile_trace(self, trace, runtime, num_rows):
        def count_and_call(*args):
            self.num_calls += 1
            return trace.function(*args)

        self.num_compilations += 1
        return super().compile_trace(trace._replace(function=count_and_call), runtime, num_rows)


@pytest.fixture
def backend(monkeypatch):
    backend = SpyBackend()
    monkeypatch.setitem(BACKENDS, "compiled", [backend])
    return backend


def create_runtime(*functions, mode="compiled", strict=False):
    runtime = Runtime(CPU, mode, strict=strict)
    return runtime, [runtime.compile(function) for function in functions]


def call_and_save_state(*functions, **options):
    runtime, compiled_functions = create_runtime(*functions, **options)
    for function in compiled_functions:
        function(ONES)
    return runtime.save_state()


def test_each_function_uses_first_backend_that_supports_its_trace(monkeypatch):
    backends = [SpyBackend(max_size=2), SpyBackend()]
    monkeypatch.setitem(BACKENDS, "compiled", backends)
    _, functions = create_runtime(negate, negate, negate)
    for function, size in zip(functions, (3, 2, 3), strict=True):
        function(torch.ones(size))
    assert [backend.num_compilations for backend in backends] == [1, 2]


@pytest.mark.parametrize(("is_perturbed", "num_checks"), [(False, 1), (True, 5)])
def test_backend_selects_perturbed_parity_check(backend, is_perturbed, num_checks):
    backend.needs_perturbed_parity = is_perturbed
    call_and_save_state(negate)
    assert backend.num_calls == num_checks + 1


def test_eager_mode_does_not_trace(caplog):
    runtime, (function,) = create_runtime(scale_by_sum, mode="eager", strict=True)
    assert function(ONES).tolist() == [2, 2]
    assert (runtime.eager_functions, runtime.compile_seconds, caplog.messages) == ([], 0, [])


def test_fallback_warns_once_and_applies_each_call_once(caplog):
    count = torch.zeros(())
    runtime, (function,) = create_runtime(lambda: count.add_(1) * count.item())
    assert [function().item() for _ in range(3)] == [1, 4, 9]
    assert runtime.mode == "eager"
    assert len(caplog.messages) == 1
    assert ".item()" in caplog.text


def test_fallback_affects_only_failing_function(backend, caplog):
    runtime, (before, failing, after) = create_runtime(negate, scale_by_sum, torch.abs)
    for function in (before, failing, after):
        function(ONES)
    backend.num_calls = 0
    assert [f(ONES).tolist() for f in (before, failing, after)] == [[-1, -1], [2, 2], [1, 1]]
    assert backend.num_calls == 2
    assert (runtime.mode, runtime.eager_functions) == ("compiled", ["scale_by_sum"])
    (message,) = caplog.messages
    assert "scale_by_sum" in message


def test_mode_is_eager_only_while_all_called_functions_fell_back(backend):
    runtime, (failing, valid) = create_runtime(scale_by_sum, negate)
    assert runtime.mode == "compiled"
    failing(ONES)
    assert runtime.mode == "eager"
    valid(ONES)
    assert runtime.mode == "compiled"


def test_function_exception_propagates_unchanged():
    _, (function,) = create_runtime(lambda batch: batch.missing)
    with pytest.raises(AttributeError, match="no field 'missing'"):
        function(Batch(obs=ONES))


def test_function_names_are_unique_and_independent_of_addresses():
    _, functions = create_runtime(negate, functools.partial(negate), negate, negate)
    assert [x.name for x in functions] == ["negate", "partial", "negate#2", "negate#3"]


def test_saved_parity_entry_is_plain_data(backend):
    state = call_and_save_state(negate, scale_by_sum)
    assert set(state) == {"parity", "cpu_rng", "cuda_rng"}
    assert json.loads(json.dumps(state["parity"])) == state["parity"]
    assert state["parity"]["passed"] == {"negate": True, "scale_by_sum": False}


def test_resume_keeps_parity_results_of_functions_with_same_name(backend, caplog):
    state = call_and_save_state(lambda x: scale_by_sum(x), lambda x: -x)
    caplog.clear()
    runtime, (first, second) = create_runtime(lambda x: 2 * x, lambda x: -x)  # both would pass
    runtime.load_state(state)
    assert runtime.eager_functions == [first.name]
    assert runtime.save_state()["parity"] == state["parity"]
    backend.num_calls = 0
    first(ONES)
    assert backend.num_calls == 0
    second(ONES)
    assert backend.num_calls == 1  # a parity check would be a second call
    assert (runtime.mode, caplog.messages) == ("compiled", [])


def test_stored_fallback_applies_to_function_called_before_load(backend):
    state = call_and_save_state(lambda x: scale_by_sum(x))
    runtime, (function,) = create_runtime(lambda x: 2 * x)
    function(ONES)
    runtime.load_state(state)
    backend.num_calls = 0
    function(ONES)
    assert (backend.num_calls, runtime.mode) == (0, "eager")


def test_resume_ignores_unknown_name_and_checks_missing_name(backend):
    runtime, (function,) = create_runtime(negate)
    runtime.load_state(call_and_save_state(scale_by_sum))
    assert (runtime.mode, runtime.eager_functions) == ("compiled", [])
    function(ONES)
    assert backend.num_calls == 2


def test_resume_with_other_torch_version_checks_again(backend, monkeypatch):
    state = call_and_save_state(negate)
    monkeypatch.setattr(torch, "__version__", "0.1")
    runtime, (function,) = create_runtime(negate)
    runtime.load_state(state)
    backend.num_calls = 0
    function(ONES)
    assert backend.num_calls == 2


def test_strict_resume_does_not_accept_stored_fallback():
    runtime, (function,) = create_runtime(scale_by_sum, strict=True)
    runtime.load_state(call_and_save_state(scale_by_sum))
    with pytest.raises(RunError, match="Cannot compile scale_by_sum"):
        function(ONES)


def test_attribute_capture_skips_runtime_internals():
    runtime, (function,) = create_runtime(lambda batch: -batch.obs)
    capture = AttributeCapture(SimpleNamespace(function=function, runtime=runtime))
    function(Batch(obs=ONES))
    assert get_attributes(function) == {}
    assert set(capture.save_state()) == {f"runtime/{key}" for key in runtime.save_state()}


def test_close_releases_state_without_garbage_collection():
    module = torch.nn.Identity()
    reference = weakref.ref(module)
    runtime, (module.compiled,) = create_runtime(module, mode="eager")
    module.compiled(ONES)
    gc.disable()
    try:
        runtime.close()
        del module
        assert reference() is None
    finally:
        gc.enable()
