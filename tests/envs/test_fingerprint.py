"""Fingerprints are equal only for equal envs, in any process."""

import functools
import sys
import threading
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from fault_envs import ConfiguredEnv, RewardConfig
from support import ROOT, run_command

from rlzoo.envs.fingerprint import compute_env_fingerprint

SCALE = 1
SCRIPT = """
import gymnasium as gym
from fault_envs import ConfiguredEnv, RewardConfig
from rlzoo.envs.fingerprint import compute_env_fingerprint

for make in (
    lambda: ConfiguredEnv([RewardConfig(1), set("abcdef")]),
    *(lambda x=x: gym.make(x) for x in ["Taxi-v4", "LunarLander-v3", "Hopper-v5"]),
):
    print(compute_env_fingerprint(make(), make))
"""


class GlobalScaleEnv(ConfiguredEnv):
    def compute_step_reward(self, action):
        return SCALE


class SlotsConfig:
    __slots__ = ("scale",)

    def __init__(self, scale):
        self.scale = scale


def get_fingerprint(make):
    return compute_env_fingerprint(make(), make)


def create_class(scale):
    return type("Config", (), {"get_scale": lambda _: scale})


@pytest.mark.parametrize(
    "create_config",
    [
        RewardConfig,
        SlotsConfig,
        Decimal,
        create_class,
        lambda x: SimpleNamespace(a={"b": [[[[{x}]]]]}, rng=np.random.default_rng()),
        lambda x: pd.DataFrame({"scale": [x], "name": ["a"]}),
        lambda x: torch.nn.ParameterList([torch.full([2], float(x))]),
        lambda x: functools.partial(max, x),
        lambda x: (threading.Lock(), x),
    ],
)
def test_fingerprint_depends_on_nested_objects(create_config):
    first, second, third = (
        get_fingerprint(lambda x=scale: ConfiguredEnv(create_config(x))) for scale in (1, 100, 1)
    )
    assert first == third != second


def test_fingerprint_depends_on_globals_and_file_contents(monkeypatch):
    def get_file_fingerprint(path):
        return get_fingerprint(lambda: GlobalScaleEnv(path))

    Path("a.txt").write_text("1")
    fingerprints = [get_file_fingerprint("a.txt"), get_file_fingerprint(Path("a.txt").absolute())]
    Path("a.txt").write_text("2")
    fingerprints.append(get_file_fingerprint("a.txt"))
    monkeypatch.setitem(globals(), "SCALE", 100)
    fingerprints.append(get_file_fingerprint("a.txt"))
    assert fingerprints[0] == fingerprints[1]
    assert len(set(fingerprints)) == 3


def test_fingerprint_of_a_frame_does_not_depend_on_its_memory_layout():
    frame = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=2), "a": [1.0, 2.0]})
    frame["b"] = frame["a"]
    expected = get_fingerprint(functools.partial(ConfiguredEnv, frame))
    assert get_fingerprint(functools.partial(ConfiguredEnv, frame.copy())) == expected


def test_envs_that_cannot_be_shown_equal_have_different_fingerprints():
    make = functools.partial(ConfiguredEnv, (scale for scale in [1]))
    assert get_fingerprint(make) != get_fingerprint(make)


def test_fingerprint_is_equal_in_two_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    first, second = (run_command([sys.executable, "-c", SCRIPT]) for _ in range(2))
    assert len(first.stdout.splitlines()) == 4, first.stderr
    assert first.stdout == second.stdout
    assert get_fingerprint(lambda: gym.make("Pendulum-v1", g=1)).startswith("Pendulum-v1#")
