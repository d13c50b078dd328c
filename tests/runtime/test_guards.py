"""Compiled functions give the results of eager ones when the Python values they read change."""

import functools
import gc
import itertools
import operator
import os
import random
import sys
import time
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import fx, nn
from torch.testing import assert_close

from rlzoo.runtime import Runtime, change_history
from rlzoo.runtime.backends import BACKENDS
from rlzoo.runtime.backends.eager import EagerBackend

CPU = torch.device("cpu")
INPUT = torch.tensor([-1.0, 2.0])
GLOBAL_WEIGHT = 1.0


class GraphBackend(EagerBackend):
    """Replays the traced operators on the traced memory, without the time that lowering takes."""

    def compile_trace(self, trace, runtime, num_rows):
        module, state = fx.GraphModule(nn.Module(), trace.graph), [x.detach() for x in trace.state]
        replay = lambda *args: trace.unflatten_outputs(module(*args, *state))  # noqa: E731
        return super().compile_trace(trace._replace(function=replay), runtime, num_rows)


@pytest.fixture(autouse=True)
def graph_backend(monkeypatch):
    monkeypatch.setitem(BACKENDS, "compiled", [GraphBackend()])
    monkeypatch.setitem(globals(), "GLOBAL_WEIGHT", 1.0)
    monkeypatch.setenv("TEST_WEIGHT", "1")


@dataclass(slots=True)
class Slotted:
    weight: float = 1.0


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * GLOBAL_WEIGHT


def create_owner():
    class Base:
        class_weight = 1.0

        @property
        def config(self):
            return self._config

        def get_weight(self):
            return 1.0

    cell_weight = 1.0

    def set_cell(value):
        nonlocal cell_weight
        cell_weight = value

    class Owner(Base):
        def get_inherited_weight(self):
            return super().class_weight

    owner = Owner()
    vars(owner).update(
        weight=1.0,
        size=0,
        _config=SimpleNamespace(weight=1.0),
        options={"weight": 1.0, "count": 0, "nested": [{"weight": 1.0}]},
        weights=[1.0, 1.0],
        history=deque([1.0]),
        parts=[SimpleNamespace(weight=1.0), SimpleNamespace(weight=1.0)],
        slotted=Slotted(),
        array=np.ones(2),
        tensor=torch.ones(2),
        network=nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(0.5)),
        read_cell=torch.no_grad()(lambda x: x * cell_weight),
        set_cell=set_cell,
        partial=functools.partial(torch.mul, other=1.0),
    )
    return owner


def match_weight(value):
    match value:
        case Slotted(weight=weight):
            return weight


def compute_custom_gradient(o, x):
    weight = o.network[0].bias
    return torch.autograd.grad((Scale.apply(weight) * x).sum(), weight)[0]


# The expression that is compiled, and the statement that changes its value.
CHANGES = {
    "attribute": ("x * o.weight", "o.weight = v"),
    "branch": ("x if o.weight < 2.5 else -x", "o.weight = v"),
    "numpy_scalar": ("x * o.weight", "o.weight = np.float32(v)"),
    "property": ("x * o.config.weight", "o.config.weight = v"),
    "rebound_object": ("x * o.config.weight", "o._config = SimpleNamespace(weight=v)"),
    "base_class": ("x * o.class_weight", "type(o).__base__.class_weight = v"),
    "subclass": ("x * type(o).class_weight", "type(o).class_weight = v"),
    "shadowed_class": ("x * o.class_weight", "o.class_weight = v"),
    "method": ("x * o.get_weight()", "type(o).get_weight = lambda _, v=v: v"),
    "super": ("x * o.get_inherited_weight()", "type(o).__base__.class_weight = v"),
    "pattern": ("x * match_weight(o.slotted)", "o.slotted.weight = v"),
    "slots": ("x * o.slotted.weight", "o.slotted.weight = v"),
    "new_attribute": ("x * getattr(o, 'later', 1.0)", "o.later = v"),
    "computed_name": ("x * getattr(o, f'wei{\"ght\"}'.lower())", "o.weight = v"),
    "vars": ("x * vars(o)['weight']", "o.weight = v"),
    "conditional_owner": ("x * (o.config if x is not None else o).weight", "o.config.weight = v"),
    "dict_item": ("x * o.options['nested'][0]['weight']", "o.options['nested'][0]['weight'] = v"),
    "dict_get": ("x * o.options.get('later', 1.0)", "o.options['later'] = v"),
    "dict_iteration": ("x * len(o.options.items())", "o.options[v] = 0"),
    "list_item": ("x * o.weights[-1]", "o.weights.append(v)"),
    "list_sum": ("x * sum(o.weights)", "o.weights[0] = v"),
    "deque_mean": ("x * float(np.mean(o.history))", "o.history.append(v)"),
    "comprehension": ("sum([x * part.weight for part in o.parts])", "o.parts[1].weight = v"),
    "computed_index": ("x * o.parts[x.dim() - 1].weight", "o.parts[0].weight = v"),
    "array_item": ("x * o.array[1]", "o.array[1] = v"),
    "array_method": ("x * o.array.sum()", "o.array[:] = v"),
    "global": ("x * GLOBAL_WEIGHT", "globals()['GLOBAL_WEIGHT'] = v"),
    "module": ("x * sys.modules[__name__].GLOBAL_WEIGHT", "globals()['GLOBAL_WEIGHT'] = v"),
    "custom_backward": ("compute_custom_gradient(o, x)", "globals()['GLOBAL_WEIGHT'] = v"),
    "environment": ("x * float(os.getenv('TEST_WEIGHT'))", "os.environ['TEST_WEIGHT'] = str(v)"),
    "cell": ("o.read_cell(x)", "o.set_cell(v)"),
    "partial": ("o.partial(x)", "o.partial.keywords['other'] = v"),
    "rebound_tensor": ("x * o.tensor", "o.tensor = torch.full((2,), v)"),
    "rebound_data": ("o.network(x)", "o.network[0].bias.data = torch.full((2,), v)"),
    "rebound_parameter": ("o.network(x)", "o.network[0].bias = nn.Parameter(torch.full((2,), v))"),
    "rebound_module": ("o.network(x)", "o.network[0] = nn.Linear(2, 2)"),
    "appended_module": ("o.network(x)", "o.network.append(nn.Linear(2, 2))"),
    "module_attribute": ("o.network[1](x)", "o.network[1].negative_slope = v"),
    "module_hook": ("o.network(x)", "o.network.register_forward_hook(lambda *args: 2 * args[2])"),
}


def build_function(owner, expression):
    return functools.partial(eval(f"lambda o, x: {expression}"), owner)


@pytest.mark.parametrize(("expression", "statement"), CHANGES.values(), ids=CHANGES)
def test_changed_value_is_compiled_again(expression, statement, caplog):
    owner, runtime = create_owner(), Runtime(CPU, "compiled", strict=True)
    compiled = runtime.compile(function := build_function(owner, expression))
    first_result = compiled(INPUT).clone()
    for value in (2.0, 3.0):
        exec(statement, globals(), {"o": owner, "v": value, "os": os, "sys": sys})
        assert_close(compiled(INPUT), function(INPUT))
    assert not torch.equal(first_result, function(INPUT))
    assert (runtime.eager_functions, caplog.messages) == ([], [])


def test_values_that_are_unread_or_equal_cause_no_compilation():
    owner = create_owner()
    expression = "o.network(x * o.weight * o.options['weight'] * sum(o.weights)) * (x + 1).size(0)"
    compiled = Runtime(CPU, "compiled", strict=True).compile(build_function(owner, expression))
    for count in range(3):
        owner.size = owner.options["count"] = count
        owner.weight, owner.weights = float("1"), [float("1"), 1.0]
        owner.network[0].bias.data.fill_(count)
        compiled(INPUT)
    assert compiled.history.num_changes == 0


@pytest.mark.parametrize("mode", ["compiled", "cuda_graph"])
def test_annealed_value_makes_only_its_function_eager(mode, simulated_capture, caplog, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # which takes most of the time of a small capture
    owner, runtime = create_owner(), Runtime(CPU, mode, strict=True)
    annealed = runtime.compile(build_function(owner, "x * o.weight"))
    constant = runtime.compile(torch.neg)
    for owner.weight in range(6):
        assert annealed.call_on_host(INPUT.numpy())[0].tolist() == [-owner.weight, 2 * owner.weight]
        constant(INPUT)
    assert (runtime.mode, runtime.eager_functions) == (mode, [annealed.name])
    (message,) = caplog.messages
    assert "o.weight keeps changing" in message
    assert "self.scalars" in message


def test_rare_changes_keep_a_function_compiled(monkeypatch):
    monkeypatch.setattr(change_history, "ROWS_PER_CHANGE", 10)
    owner, runtime = create_owner(), Runtime(CPU, "compiled")
    compiled = runtime.loop(build_function(owner, "x * o.weight"))
    for owner.weight in range(6):
        assert compiled(torch.ones(10)).tolist() == [owner.weight] * 10
    assert runtime.eager_functions == []


class Counter:
    def __init__(self):
        self.count, self.values, self.weight, self.tensor = 0, [], 1.0, torch.ones(2)
        self.rng, self.iterator = random.Random(0), itertools.count()

    def increment(self, x):
        self.count += 1
        return x * (self.count > 3)

    def append(self, x):
        self.values.append(1)
        return x * (len(self.values) > 3)

    def stash(self, x):
        self.tensor = x + 1
        return x

    def draw(self, x):
        return x * (self.rng.random() < 0.3)

    def advance(self, x):
        return x * (next(self.iterator) > 3)

    def scale(self, x):
        return x * self.weight * self.tensor


@pytest.mark.parametrize("name", ["increment", "append", "stash", "draw", "advance"])
def test_python_side_effects_happen_once_per_call(name, caplog):
    actual, expected, runtime = Counter(), Counter(), Runtime(CPU, "compiled")
    compiled = runtime.compile(getattr(actual, name))
    for x in torch.arange(12.0).view(6, 2):
        assert_close(compiled(x), getattr(expected, name)(x))
        assert_close(actual.tensor, expected.tensor)
    assert (actual.count, actual.values) == (expected.count, expected.values)
    assert "self." in caplog.text


@pytest.mark.parametrize(
    "statement",
    [
        "o.weight = i",
        "o.weight = i // 2",
        "o.tensor = o.tensor + 1",
        "o.tensor.data = o.tensor + 1",
    ],
)
@pytest.mark.parametrize("is_changed_before_call", [False, True])
def test_resume_demotes_at_the_same_call(statement, is_changed_before_call):
    def run_calls(resume_index):
        owner, modes, state = Counter(), [], None
        for index in range(7):
            if index in (0, resume_index):
                runtime = Runtime(CPU, "compiled", strict=True)
                compiled = runtime.compile(owner.scale)
                if state:
                    runtime.load_state(state)
            for is_change in (is_changed_before_call, not is_changed_before_call):
                exec(statement, {"o": owner, "i": index}) if is_change else compiled(INPUT)
            modes.append(runtime.mode)
            state = runtime.save_state()
        return modes

    expected = run_calls(None)
    assert (expected[2], expected[-1]) == ("compiled", "eager")
    for resume_index in (1, 2, 6):
        assert run_calls(resume_index) == expected


def test_tracing_restores_the_callers_trace_function():
    previous, tracer = sys.gettrace(), lambda *_: None
    sys.settrace(tracer)
    try:
        Runtime(CPU, "compiled", strict=True).compile(torch.neg)(INPUT)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(previous)


def test_garbage_collection_is_not_recorded():
    def allocate_and_negate(x):
        return torch.neg(x) * len([[] for _ in range(3 * gc.get_threshold()[0])])

    gc.callbacks.append(lambda *_: time.perf_counter())
    try:
        actual = Runtime(CPU, "compiled", strict=True).compile(allocate_and_negate)(INPUT)
    finally:
        gc.callbacks.pop()
    assert_close(actual, allocate_and_negate(INPUT))


def test_change_is_seen_through_an_attrgetter():
    owner, get_weight = SimpleNamespace(weight=1.0), operator.attrgetter("weight")
    compiled = Runtime(CPU, "compiled", strict=True).compile(lambda x: x * get_weight(owner))
    compiled(INPUT)
    owner.weight = 3.0
    assert_close(compiled(INPUT), 3 * INPUT)
