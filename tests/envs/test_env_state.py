"""The four methods by which a resume restores Gymnasium instances."""

import copy
import dataclasses
import functools
import json
import zlib
from contextlib import closing
from pathlib import Path

import fault_envs
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import stateful_envs

from rlzoo.envs import action_log
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.state.loader import SnapshotLoader
from rlzoo.envs.state.snapshot import Origins, encode_objects
from rlzoo.envs.subproc import SubprocBatchEnv
from rlzoo.envs.training_batch import SyncBatchEnv
from rlzoo.errors import EnvRestoreError

NORMALIZE_REWARD = "gymnasium.wrappers.NormalizeReward"
ANNEALED_ACTION = "stateful_envs.AnnealedActionWrapper"


def build_factory(env, **options):
    factory = build_env_factory(*((env,) if isinstance(env, str) else ("env", env)), **options)
    return dataclasses.replace(factory, reseed_after=15)


def collect_steps(envs, num_steps):
    space = envs.factory.spaces.actions
    actions = np.ones((len(envs.observe()), *space.shape), space.packed_dtype)
    return [copy.deepcopy((envs.observe(), dict(envs.step(actions)))) for _ in range(num_steps)]


def save_after_steps(factory, cls=SyncBatchEnv, seeds=(1, 2)):
    """Return the state after 27 steps, and the next 25 steps."""
    with closing(cls(factory, seeds)) as envs:
        collect_steps(envs, 27)
        return copy.deepcopy(envs.save_state()), collect_steps(envs, 25)


def assert_exact_restore(factory, cls=SyncBatchEnv, seeds=(1, 2)):
    state, expected = save_after_steps(factory, cls, seeds)
    with closing(cls(factory, seeds)) as envs:
        envs.load_state(state)
        envs.load_state(copy.deepcopy(envs.save_state()))
        np.testing.assert_equal(collect_steps(envs, 25), expected)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (stateful_envs.SelfSavingEnv, {}),
        (stateful_envs.InventoryEnv, {}),
        (stateful_envs.ClassCounterEnv, {}),
        (stateful_envs.DataWindowEnv, {}),
        ("CartPole-v1", {"wrappers": [NORMALIZE_REWARD]}),
        ("Taxi-v4", {"wrappers": ["gymnasium.wrappers.RecordEpisodeStatistics"], "masks": False}),
        ("rlzoo/Trading-v0", {"wrappers": [NORMALIZE_REWARD]}),
        ("Hopper-v5", {"wrappers": [NORMALIZE_REWARD, ANNEALED_ACTION], "max_episode_steps": 9}),
        ("LunarLander-v3", {"wrappers": [NORMALIZE_REWARD], "max_episode_steps": 9}),
        (fault_envs.CurriculumEnv, {"resume": "replay"}),
    ],
)
def test_restored_envs_repeat_the_original_steps(env, options):
    assert_exact_restore(build_factory(env, **options))


@pytest.mark.parametrize("index_name", ["date", "item", ["item", "count"]])
def test_pandas_objects_survive_a_snapshot(index_name):
    dates = pd.date_range("2020-03-28", periods=3, tz="Europe/Paris")
    columns = {
        "date": dates,
        "item": ["a", None, "c"],
        "count": [1, 2, 3],
        "delay": dates - dates[0],
    }
    frame = pd.DataFrame(columns).set_index(index_name)
    nodes = encode_objects({"frame": frame, "dates": dates}, Origins({}))
    loaded = SnapshotLoader(json.loads(json.dumps(nodes)), Origins({}), (), False).load_roots()
    pd.testing.assert_frame_equal(loaded["frame"], frame)
    pd.testing.assert_index_equal(loaded["dates"], dates)


def test_workers_restore_attributes_and_global_generators():
    factory = build_factory(stateful_envs.GlobalRandomEnv, workers=2, wrappers=[NORMALIZE_REWARD])
    assert_exact_restore(factory, SubprocBatchEnv, seeds=(1, 2, 3))


def test_env_with_side_effects_gets_no_replayed_action():
    factory = build_factory(fault_envs.SideEffectEnv)
    state, _ = save_after_steps(factory)
    orders = Path("orders.log").read_text()
    SyncBatchEnv(factory, (1, 2)).load_state(state)
    assert Path("orders.log").read_text() == orders


def test_wrapper_of_replayed_simulator_gets_no_replayed_action(capsys):
    factory = build_factory("Hopper-v5", wrappers=[ANNEALED_ACTION])
    state, _ = save_after_steps(factory)
    capsys.readouterr()
    SyncBatchEnv(factory, (1, 2)).load_state(state)
    assert capsys.readouterr().out == ""


def test_snapshot_omits_constructor_strings_and_large_constants():
    state, _ = save_after_steps(build_factory(stateful_envs.InventoryEnv))
    text = zlib.decompress(state["snapshots"])
    assert b"secret-token" not in text
    assert len(text) < stateful_envs.InventoryEnv().prices.nbytes / 4
    envs = SyncBatchEnv(build_factory(functools.partial(stateful_envs.InventoryEnv, "new")), (1, 2))
    envs.load_state(state)
    assert envs.get_observations().shape == (2, 1)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (stateful_envs.OpaqueEnv, {}, r"OpaqueEnv.rewards \(generator\)"),
        (stateful_envs.GlobalCounterEnv, {}, "stateful_envs.STEP_COUNTS"),
        (stateful_envs.make_closure_env, {}, "add_to_total.total"),
        ("Hopper-v5", {"wrappers": [stateful_envs.HeavierEachEpisodeWrapper]}, "MjModel"),
        (stateful_envs.OpaqueEnv, {"resume": "replay"}, "did not repeat itself"),
        (fault_envs.RepeatBitEnv, {"resume": "reset"}, "env.resume=reset"),
        ("CartPole-v1", {"resume": "reset"}, "env.resume=reset"),
    ],
)
def test_state_that_cannot_be_saved_is_reported(env, options, message):
    factory = build_factory(env, max_episode_steps=9, **options)
    state, _ = save_after_steps(factory)
    envs = SyncBatchEnv(factory, (1, 2))
    with pytest.raises(EnvRestoreError, match=message):
        envs.load_state(state)
    envs.restart()
    assert len(collect_steps(envs, 2)) == 2


def test_new_episodes_keep_plain_counters():
    instances = []
    factory = build_factory(lambda: instances.append(stateful_envs.OpaqueEnv()) or instances[-1])
    state, _ = save_after_steps(factory)
    with pytest.raises(EnvRestoreError):
        SyncBatchEnv(factory, (1, 2)).load_state(state)
    assert [env.total_steps for env in instances[-2:]] == [27, 27]


@pytest.mark.parametrize(
    ("env", "resume", "is_replayed"),
    [
        (fault_envs.RepeatBitEnv, "auto", False),
        (fault_envs.RepeatBitEnv, "replay", True),
        (lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 1), "auto", True),
    ],
)
def test_action_log_alone_is_replayed_only_if_safe_or_requested(env, resume, is_replayed):
    factory = build_factory(env, resume=resume)
    state, expected = save_after_steps(factory)
    del state["snapshots"]  # as in format 1
    envs = SyncBatchEnv(factory, (1, 2))
    if is_replayed:
        envs.load_state(state)
        np.testing.assert_equal(collect_steps(envs, 25), expected)
    else:
        with pytest.raises(EnvRestoreError, match=r"env\.resume=replay"):
            envs.load_state(state)


def test_action_log_over_the_limit_is_not_replayed(monkeypatch):
    monkeypatch.setattr(action_log, "MAX_LOGGED_STEPS", 20)
    factory = build_factory("Pendulum-v1")
    state, _ = save_after_steps(factory)
    with pytest.raises(EnvRestoreError, match="over 20 steps into an episode"):
        SyncBatchEnv(factory, (1, 2)).load_state(state)
