"""An env that a config names is identified by its code and constants, not by its running state."""

import sys
from pathlib import Path

import pytest

import rlzoo
from rlzoo.envs.factory import build_env_factory

SOURCE = """
import time
from fault_envs import RepeatBitEnv

SCALE = 1
SETTINGS = {"bonus": 0}
START_TIME = time.time()
CACHE = {}
step_count = 0

class ScaledEnv(RepeatBitEnv):
    penalty = 0
    instance_count = 0

    def __init__(self):
        ScaledEnv.instance_count += 1
        self.age = time.time() - START_TIME

    def compute_step_reward(self, action):
        global step_count
        step_count += 1
        CACHE[step_count] = action
        return SCALE + SETTINGS["bonus"] - self.penalty
"""


@pytest.fixture
def get_digest(monkeypatch):
    def write_and_hash(source):
        Path("scaled_env.py").write_text(source)
        monkeypatch.delitem(sys.modules, "scaled_env", raising=False)
        return build_env_factory("scaled_env:ScaledEnv").definition_digest

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write_and_hash
    sys.modules.pop("scaled_env", None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 1", "SCALE = 100"),
        ('"bonus": 0', '"bonus": 10'),
        ("penalty = 0", "penalty = 10"),
        ("return SCALE", "return 2 * SCALE"),
    ],
)
def test_edit_changes_the_digest(get_digest, old, new):
    assert get_digest(SOURCE) != get_digest(SOURCE.replace(old, new))


def test_comments_counters_and_caches_do_not_change_the_digest(get_digest):
    expected = get_digest(SOURCE)
    assert build_env_factory("scaled_env:ScaledEnv").definition_digest == expected
    assert get_digest("# A comment.\n" + SOURCE) == expected


def test_report_separates_runs_with_a_patched_constant(get_digest, train):
    get_digest(SOURCE)
    runs = []
    for seed, scale in enumerate([1, 1, 100]):
        sys.modules["scaled_env"].SCALE = scale
        runs.append(train("linear_sarsa", "scaled_env:ScaledEnv", seed=seed, total_steps=50))
    first, second, third = (run.result["env_fingerprint"] for run in runs)
    assert first == second != third
    assert len(rlzoo.report(*(run.dir for run in runs)).summaries) == 2
