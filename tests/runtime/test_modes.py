"""Complete training runs in each mode. Without a GPU, a simulated capture tests the CUDA path."""

import functools
import itertools
import signal

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import (
    DEEP_ALGOS,
    accepts_spaces,
    get_applicable_overrides,
    load_parameters,
    read_metric,
)
from toy_envs import AnySpaces

import rlzoo
from rlzoo.algorithms import deep, on_policy
from rlzoo.runtime import CompiledFunction, Runtime, auto_config
from rlzoo.runtime.backends import cuda_graph
from rlzoo.runtime.torch_internals import DispatchMode, pytree
from rlzoo.training.trainer import Trainer

aten = torch.ops.aten
# With these, schedules change during each run. An off-policy run also wraps around its replay
# buffer and updates its target network.
HYPERPARAMETERS = {
    "lr_schedule": "linear",
    "clip_schedule": "cosine",
    "entropy_coef": 0.01,
    "buffer_size": 150,
    "epsilon_fraction": 0.8,
    "cg_steps": 4,
}
DQN_OPTIONS = {"n_step": 3, "double": True, "dueling": True, "gradient_steps": 2, "lr": 1e-3}
TD3_OPTIONS = {"noise": "ou", "prioritized": True, "n_step": 2, "normalize_obs": True}
TUPLE_SPACE = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)])
IMAGE_DICT_SPACE = spaces.Dict(
    camera=spaces.Box(0, 255, (5, 5, 3), np.uint8),
    depth=spaces.Box(0, 1, (1, 6, 6)),
    speed=spaces.Box(0, 1, (2,)),
)


def build_job(algo, env, hyperparameters):
    overrides = get_applicable_overrides(algo, hyperparameters)
    return {"algo": algo, "env": env, "env__max_episode_steps": 30, **overrides}


def build_image_job(algo, action_space):
    env = functools.partial(AnySpaces, IMAGE_DICT_SPACE, action_space)
    return {"algo": algo, "env": env, "network": "auto", "network__features": 8, "total_steps": 80}


JOBS = {
    **{
        f"{algo}-{env}": build_job(algo, env, HYPERPARAMETERS)
        for algo in DEEP_ALGOS
        for env, space in [("CartPole-v1", spaces.Discrete(2)), ("Pendulum-v1", spaces.Box(-1, 1))]
        if accepts_spaces(algo, space)
    },
    "ppo-nested": {"algo": "ppo", "env": lambda: AnySpaces(TUPLE_SPACE, TUPLE_SPACE)},
    "dqn-options": build_job("per_dqn", "Taxi-v4", HYPERPARAMETERS | DQN_OPTIONS),
    "td3-options": build_job("td3", "Pendulum-v1", TD3_OPTIONS),
    "dqn-images": build_image_job("dqn", spaces.Discrete(2)),
    "ppo-images": build_image_job("ppo", TUPLE_SPACE),
    "sac-images": build_image_job("sac", spaces.Box(-1, 1, (1,))),
}
OTHER_TENSOR_ENVS = ("Acrobot-v1", "MountainCarContinuous-v0", "MountainCar-v0")
ALL_ENV_JOBS = JOBS | {f"ppo-{env}": {"env": env} for env in OTHER_TENSOR_ENVS}
parametrize_jobs = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")


def assert_runs_close(actual, expected):
    np.testing.assert_allclose(
        load_parameters(actual), load_parameters(expected), atol=2e-4, rtol=1e-4
    )
    for name in ("loss/value", "loss/grad_norm", "train/return", "schedule/lr"):
        expected_values = pytest.approx(read_metric(expected, name), rel=2e-3, abs=1e-5)
        assert read_metric(actual, name) == expected_values


def force_runtime(monkeypatch, device, mode):
    monkeypatch.setattr(deep, "choose_runtime", lambda *_: Runtime(torch.device(device), mode))


@parametrize_jobs
def test_compiled_run_matches_eager(train, job):
    run = train(**job, compile=True)
    assert run.result["mode"] == "compiled"
    assert_runs_close(run, train(**job, compile=False))


@parametrize_jobs
@pytest.mark.sampled
def test_simulated_capture_run_matches_eager(train, job, monkeypatch, simulated_capture):
    expected = train(**job, compile=False)
    force_runtime(monkeypatch, "cpu", "cuda_graph")
    run = train(**job)
    assert (run.result["mode"], run.result["eager_functions"]) == ("cuda_graph", [])
    assert_runs_close(run, expected)


def capture_with_driver_error(function, device):
    function()
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def capture_empty_graph(function, device):
    return lambda: None


@pytest.mark.parametrize(
    ("capture_graph", "reason"),
    [(capture_with_driver_error, "not permitted"), (capture_empty_graph, "eager execution")],
)
def test_failed_capture_warns_and_matches_eager_exactly(
    train, monkeypatch, caplog, capture_graph, reason
):
    expected = train(compile=False)
    force_runtime(monkeypatch, "cpu", "cuda_graph")
    monkeypatch.setattr(cuda_graph, "capture_graph", capture_graph)
    run = train()
    assert run.result["mode"] == "eager"
    assert reason in caplog.text
    np.testing.assert_array_equal(load_parameters(run), load_parameters(expected))


@requires_cuda
@parametrize_jobs
def test_cuda_graph_run_matches_eager_on_cuda_device(train, job):
    run = train(**job, device="cuda", compile=True)
    assert run.result["mode"] == "cuda_graph"
    assert_runs_close(run, train(**job, device="cuda", compile=False))


class MetaDeviceGuard(DispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        tensors = filter(torch.is_tensor, pytree.tree_leaves((args, kwargs, result)))
        assert all(tensor.is_meta for tensor in tensors), f"{op} uses a tensor on another device"
        return result


def spy_on_method(patch, cls, name, callback):
    """Call `callback(self, args, result)` after each call of the method `cls.name`."""
    method = getattr(cls, name)

    def call_and_notify(self, *args):
        result = method(self, *args)
        callback(self, args, result)
        return result

    patch.setattr(cls, name, call_and_notify)


@pytest.mark.parametrize("job", ALL_ENV_JOBS.values(), ids=ALL_ENV_JOBS)
@pytest.mark.sampled
def test_compiled_functions_only_use_runtime_device(train, job, monkeypatch):
    arguments, functions = {}, {}  # by function name

    def store_arguments(function, args, result):
        arguments[function.name] = pytree.tree_map(lambda x: torch.as_tensor(x).to("meta"), args)

    def store_function(runtime, args, function):
        functions[function.name] = function

    def call_functions(trainer):
        for name in list(arguments):
            with MetaDeviceGuard():
                functions[name](*arguments.pop(name))
        raise StopIteration

    with monkeypatch.context() as patch:
        for method in ("__call__", "call_on_host"):
            spy_on_method(patch, CompiledFunction, method, store_arguments)
        train(**job, compile=False)
    assert len(arguments) >= 2

    for method in ("compile", "loop"):
        spy_on_method(monkeypatch, Runtime, method, store_function)
    force_runtime(monkeypatch, "meta", "eager")
    monkeypatch.setattr(Trainer, "train", call_functions)
    with pytest.raises(StopIteration):
        train(**job)
    assert not arguments


def test_chunked_value_estimation_matches_unchunked(train, monkeypatch):
    expected = train(compile=False)
    monkeypatch.setattr(on_policy, "CHUNK_BYTES", 700)  # three chunks, the last one shorter
    assert_runs_close(train(compile=False), expected)


@pytest.mark.parametrize("shape", [(3, 6, 6), (6, 6, 3)])
def test_custom_convolutional_network_compiles_for_either_channel_order(train, shape):
    env = functools.partial(AnySpaces, spaces.Box(0, 255, shape, np.uint8), spaces.Box(-1, 1))
    job = {"env": env, "network___target_": "toy_networks.ViewTorso", "total_steps": 80}
    assert train("sac", **job, compile=True).result["mode"] == "compiled"


def test_compiled_nature_cnn_matches_eager(train):
    env = functools.partial(AnySpaces, spaces.Box(0, 255, (4, 44, 44), np.uint8), TUPLE_SPACE)
    job = {"env": env, "network": "cnn", "total_steps": 128, "algo__epochs": 1}
    assert_runs_close(train(**job, compile=True), train(**job, compile=False))


@pytest.mark.parametrize(
    ("name", "options"), [("LayerNormTorso", {"network__width": 5}), ("BatchNormTorso", {})]
)
def test_compiled_custom_network_matches_eager(train, name, options):
    job = {"network___target_": f"toy_networks.{name}", **options}
    assert_runs_close(train(**job, compile=True), train(**job, compile=False))


@pytest.mark.parametrize(("normalize_obs", "expected_mode"), [(False, "eager"), (True, "compiled")])
def test_untraceable_network_falls_back_unless_compile_is_true(
    train, monkeypatch, caplog, normalize_obs, expected_mode
):
    # The normalizer's update is the only compiled function that does not call the network.
    job = {"network___target_": "toy_networks.BranchingTorso", "algo__normalize_obs": normalize_obs}
    monkeypatch.setattr(auto_config, "MIN_COMPILED_CALLS", 0)
    result = train(**job).result
    assert result["mode"] == expected_mode
    assert len(caplog.messages) == len(result["eager_functions"]) > 0
    assert all(f"Running {name} eagerly" in caplog.text for name in result["eager_functions"])
    with pytest.raises(rlzoo.RunError, match="reads a tensor's value"):
        train(**job, compile=True)


def test_dropout_makes_only_the_gradient_step_eager(train, monkeypatch, caplog):
    monkeypatch.setattr(auto_config, "MIN_COMPILED_CALLS", 0)
    run = train(network___target_="toy_networks.DropoutTorso")
    assert run.result["mode"] == "compiled"
    assert len(run.result["eager_functions"]) == len(caplog.messages) == 1
    assert_runs_close(run, train(network___target_="toy_networks.DropoutTorso", compile=False))


def test_resume_with_partial_fallback_is_bit_exact(train, monkeypatch, tmp_path):
    monkeypatch.setattr(auto_config, "MIN_COMPILED_CALLS", 0)
    call_indices = itertools.count()

    def interrupt_once(*_):
        if next(call_indices) == 6:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        spy_on_method(patch, CompiledFunction, "__call__", interrupt_once)
        train(network___target_="toy_networks.DropoutTorso")
    (checkpoint_directory,) = tmp_path.rglob("checkpoints")
    actual = rlzoo.resume(checkpoint_directory.parent, quiet=True, allow_code=True)
    expected = train(network___target_="toy_networks.DropoutTorso")
    assert actual.result["eager_functions"] == expected.result["eager_functions"] != []
    np.testing.assert_array_equal(load_parameters(actual), load_parameters(expected))


def test_module_that_mutates_python_attributes_is_rejected_by_name(train):
    with pytest.raises(rlzoo.RunError, match=r"changes the Python value self\.call_count"):
        train(network___target_="toy_networks.InitiallyFrozenTorso", compile=True)


@pytest.mark.parametrize(
    ("algo", "function_name", "op", "incorrect_rule"),
    [
        ("dqn", "act_and_step", aten.relu.default, lambda x: -x),
        ("ppo", "act_and_step", aten.tanh.default, lambda x: -x.sigmoid()),
        ("ppo", "gradient_step", aten.lt.Tensor, lambda a, b: b + 1e9 > a),
    ],
)
def test_perturbed_parity_check_detects_errors_masked_at_initialization(
    train, override_decomposition, algo, function_name, op, incorrect_rule
):
    override_decomposition(op, incorrect_rule)
    with pytest.raises(rlzoo.RunError, match=f"{function_name}: its graph disagrees"):
        train(algo, compile=True)
