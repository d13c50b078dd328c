"""What the saved state of every built-in algorithm must satisfy."""

import functools
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from support import ALL_ALGOS, DEEP_ALGOS, get_applicable_overrides, get_env_id
from toy_envs import AnySpaces

import rlzoo
from rlzoo.algorithms.sac import SAC
from rlzoo.checkpoint.attributes import get_attributes
from rlzoo.checkpoint.file import CheckpointSection, write_checkpoint
from rlzoo.checkpoint.serialization import SCALAR_TYPES, is_array, is_tensor
from rlzoo.checkpoint.stateful import get_accessors
from rlzoo.config.compose import compose_config
from rlzoo.config.import_allowlist import find_external_classes
from rlzoo.config.registry import BUILTIN_CLASSES, get_stored_name, import_class
from rlzoo.experiment.job import build_job
from rlzoo.experiment.process_settings import set_up_algorithm
from rlzoo.training.run_state import RunState

SMALL = {"rollout_steps": 8, "epochs": 1, "batch_size": 8, "learning_starts": 4, "cg_steps": 2}
SMALL |= {"train_every": 8, "buffer_size": 20, "normalize_obs": True, "lr_schedule": "linear"}
SMALL |= {"samples": 20, "iterations": 2, "target_update_every": 16, "tolerance": 1e-30}
MIXED = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)])
IMAGE_ENV = functools.partial(
    AnySpaces, spaces.Box(0, 255, (1, 6, 6), np.uint8), spaces.Discrete(2)
)
JOBS = {algo: (algo, {}) for algo in ALL_ALGOS} | {
    "ou_noise": ("td3", {"algo.noise": "ou", "algo.prioritized": True, "env.native": False}),
    "value_baseline": ("pg", {"algo.baseline": "value"}),
    "mixed_spaces": ("ppo", {"env.id": functools.partial(AnySpaces, MIXED, MIXED)}),
    "images": ("dqn", {"env.id": IMAGE_ENV, "network.features": 4, "algo.n_step": 2}),
    "gymnasium_table": ("td_lambda", {"algo.offline": True, "env.native": False}),
}
every_job = pytest.mark.parametrize(("algo", "overrides"), JOBS.values(), ids=JOBS)


@contextmanager
def start_run(algo, overrides=None, num_iterations=0):
    """Yield the RunState of a small job, after `num_iterations` iterations."""
    values = {"total_steps": 4000, "compile": False, "env.max_episode_steps": 12}
    values |= get_applicable_overrides(algo, SMALL) | (overrides or {})
    if algo in DEEP_ALGOS and "network.features" not in values:
        values["network.hidden"] = [4]
    job = build_job(
        compose_config({"algo": algo, "env": get_env_id(algo), "preset": "none"}, values)
    )
    with set_up_algorithm(job.build_algorithm, job.task) as algorithm:
        run_state = RunState(algorithm, {})
        for iteration in range(num_iterations):
            algorithm.run_iteration(iteration / 10)
        yield run_state


def write_section(state):
    write_checkpoint(Path("state.safetensors"), 0, {"state": state})
    return CheckpointSection(Path("state.safetensors"), "state")


def collect_values(value, path="", visited=None):
    """Return every array, scalar and generator state under `value`, whatever its `save_state`."""
    visited = {} if visited is None else visited
    if isinstance(value, SCALAR_TYPES):
        return {path: value}
    if is_array(value):
        return {path: (value.detach().numpy() if is_tensor(value) else value).copy()}
    if accessors := get_accessors(value):
        return {path: accessors[0]()}
    if visited.setdefault(id(value), (path, value))[0] != path:
        return {}
    values = {}
    for name, child in get_attributes(value).items():
        values |= collect_values(child, f"{path}.{name}", visited)
    return values


@every_job
def test_attribute_capture_finds_no_state_without_a_literal_key(algo, overrides):
    with start_run(algo, overrides, num_iterations=4) as run_state:
        keys = run_state.serialize_section().keys()
    assert [key for key in keys if key.startswith("attributes/") or "/_" in key] == []


@every_job
def test_restored_algorithm_equals_the_original_after_one_more_iteration(algo, overrides):
    def continue_run(run_state):
        run_state.algorithm.run_iteration(0.5)
        values = collect_values(run_state.algorithm)
        return {path: x for path, x in values.items() if "seconds" not in path}

    with start_run(algo, overrides, num_iterations=4) as original:
        section = write_section(original.serialize_section())
        expected = continue_run(original)
    with start_run(algo, overrides) as restored:
        restored.load_section(section)
        np.testing.assert_equal(continue_run(restored), expected)


@pytest.mark.parametrize("algo", ["sac", "sarsa_lambda"])
def test_missing_key_is_rejected_by_name(algo):
    with start_run(algo, num_iterations=2) as run_state:
        state = dict(write_section(run_state.serialize_section()))
        for key in (key for key in state if not key.startswith(("#", "algorithm/metrics/"))):
            section = write_section({k: x for k, x in state.items() if k != key})
            with pytest.raises(rlzoo.InputError, match=f"missing key '{key}'"):
                run_state.load_section(section)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("algorithm/log_alpha", 1.0, "unexpected key 'algorithm/log_alpha'"),
        ("algorithm/log_temperature", np.zeros(2), r"log_temperature has shape \(2,\)"),
    ],
)
def test_unexpected_key_or_shape_is_rejected(key, value, message):
    with start_run("sac") as run_state, pytest.raises(rlzoo.InputError, match=message):
        run_state.load_section(write_section(run_state.serialize_section() | {key: value}))


@dataclass
class RenamedSAC(SAC):
    """Holds the temperature in another attribute, and compiles one more function."""

    state_keys = {"log_temperature": "log_alpha"}

    def setup(self, task):
        super().setup(task)
        self.log_alpha = vars(self).pop("log_temperature")
        self.compiled_identity = self.runtime.compile(lambda x: x)


def test_renaming_an_attribute_or_compiling_another_function_keeps_checkpoints_loadable():
    with start_run("sac", num_iterations=4) as original:
        section = write_section(original.serialize_section())
        expected = original.algorithm.log_temperature.item()
    with start_run("sac", {"algo._target_": f"{__name__}.RenamedSAC"}) as renamed:
        assert renamed.algorithm.log_alpha.item() != expected
        renamed.load_section(section)
        assert renamed.algorithm.log_alpha.item() == expected


def test_attribute_without_a_literal_key_is_captured():
    with start_run("ppo") as run_state:
        run_state.algorithm.collector.num_calls = 3
        assert run_state.serialize_section()["attributes/collector.num_calls"] == [3]


@pytest.mark.parametrize("name", BUILTIN_CLASSES)
def test_registry_name_round_trips(name):
    assert get_stored_name(import_class("algo", name)) == name


def test_stored_run_names_no_import_path(train):
    run = train(network___target_="rlzoo.networks.torsos.MLP", logger="tensorboard")
    spec = CheckpointSection(run.get_checkpoint_path("latest"), "policy")["spec"]
    assert (spec["target"], spec["torso"]["target"]) == ("actor_critic", "mlp")
    assert "rlzoo." not in (run.dir / "config.yaml").read_text()


def test_registry_name_does_not_allow_an_env_module_of_that_name(train):
    Path("mlp.py").write_text("open('imported', 'w')")
    run = train()
    run.write_config(run.config | {"env": run.config["env"] | {"wrappers": ["mlp"]}})
    with pytest.raises(rlzoo.InputError, match="allow_code"):
        rlzoo.evaluate(run)
    assert not Path("imported").exists()
    assert find_external_classes(["mlp", "wandb"]) == ["wandb"]
