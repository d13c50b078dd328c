import functools
import gc
import os
import random
from collections import defaultdict

import psutil
import pytest
import torch
from hypothesis import settings
from support import (
    CLASSICAL_ALGOS,
    SMALL_HYPERPARAMETERS,
    get_algo_defaults,
    get_applicable_overrides,
)

import rlzoo
from rlzoo.config import compose

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
torch.set_num_threads(1)
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Hydra takes longer to read the shipped configs than most tests take to train.
compose.compose_with_hydra = functools.cache(compose.compose_with_hydra)


def pytest_addoption(parser):
    description = "run every parameter combination of the tests marked each_value or sampled"
    parser.addoption("--all-combinations", action="store_true", help=description)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--all-combinations"):
        return
    cases_by_function, deselected = defaultdict(list), []
    for item in items:
        cases_by_function[item.function].append(item)
    for cases in cases_by_function.values():
        if cases[0].get_closest_marker("each_value"):
            deselected += find_redundant_cases(cases)
        elif cases[0].get_closest_marker("sampled"):
            deselected += [case for index, case in enumerate(cases) if index % 3]
    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if item not in deselected]


def find_redundant_cases(cases):
    """Return the cases that remain after greedily covering each value of each parameter."""
    random.Random(0).shuffle(cases)
    values = {x: {(k, repr(value)) for k, value in x.callspec.params.items()} for x in cases}
    uncovered = set().union(*values.values())
    while uncovered:
        uncovered -= values.pop(max(values, key=lambda case: len(values[case] & uncovered)))
    return list(values)


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture(autouse=True)
def sandbox(tmp_path, shared_cache, monkeypatch):
    monkeypatch.setenv("RLZOO_CACHE_DIR", str(shared_cache))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def freeze_surviving_objects():
    """Each full collection would otherwise traverse every imported library and collected test."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def list_new_children():
    """Return a function that lists the live child processes that this test has started."""
    earlier_children = set(psutil.Process().children())  # such as joblib's resource tracker
    return lambda: set(psutil.Process().children()) - earlier_children


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def compiled(request):
    return request.param


@pytest.fixture
def train():
    """`rlzoo.train` on a small job. Keyword `algo__lr` stands for the key `algo.lr`."""

    def train_small_job(algo="ppo", env="CartPole-v1", **keywords):
        overrides = {
            "preset": "none",
            "total_steps": 512,
            "device": "cpu",
            "threads": 1,
            "log.video": False,
            "eval.every": 0,
            "eval.episodes": 2,
            "network.hidden": [16],
        }
        if "network" in keywords or "network___target_" in keywords or algo in CLASSICAL_ALGOS:
            del overrides["network.hidden"]
        overrides |= get_applicable_overrides(algo, SMALL_HYPERPARAMETERS)
        if algo in CLASSICAL_ALGOS:
            overrides["compile"] = False  # numba takes seconds to compile
            overrides |= get_applicable_overrides(algo, {"samples": 100, "iterations": 3})
        elif "rollout_steps" in get_algo_defaults(algo):
            overrides["env.num_envs"] = 4
        overrides |= {key.replace("__", ".", 1): value for key, value in keywords.items()}
        return rlzoo.train(algo, env, overrides, quiet=True)

    return train_small_job
