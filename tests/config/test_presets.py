"""The built-in presets, and how an env's preset extends that of its family."""

import contextlib
import dataclasses

import pytest
import yaml

from rlzoo.config.compose import CONFIG_DIR, compose_config
from rlzoo.config.family_presets import get_family_preset
from rlzoo.core import flatten_config
from rlzoo.experiment.job import build_job

PRESET_DIR = CONFIG_DIR / "preset"
PRESET_NAMES = sorted(
    path.relative_to(PRESET_DIR).with_suffix("").as_posix()
    for path in PRESET_DIR.glob("*/**/*.yaml")
)
FAMILY_EXAMPLES = {"mujoco": "Reacher-v5", "atari": "ALE/Pong-v5"}  # envs without their own preset


def compose_values(algo, env, **groups):
    return compose_config({"algo": algo, "env": env, **groups}, {}).values


@pytest.mark.parametrize("name", PRESET_NAMES)
@pytest.mark.sampled
def test_preset_builds_and_has_no_redundant_keys(name):
    algo, env = name.split("/", 1)
    composed = compose_config({"algo": algo, "env": FAMILY_EXAMPLES.get(env, env)}, {})
    job = build_job(composed)
    with contextlib.closing(job.build_algorithm()) as algorithm:
        algorithm.setup(dataclasses.replace(job.task, compile=False))
    preset = yaml.safe_load((PRESET_DIR / f"{name}.yaml").read_text())
    base_name = preset.pop("defaults", [get_family_preset(name)])[0].removeprefix("/preset/")
    values = dict(flatten_config(composed.values))
    base_values = dict(flatten_config(compose_values(algo, "CartPole-v1", preset=base_name)))
    assert not [key for key, _ in flatten_config(preset) if values[key] == base_values.get(key)]


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("sac/Ant-v5", "sac/mujoco"),
        ("sac/Pusher-v4", "sac/mujoco"),
        ("dqn/ALE/Breakout-v5", "dqn/atari"),
        ("dqn/BreakoutNoFrameskip-v4", "dqn/atari"),
        ("dqn/ale_py:ALE/Breakout-v5", "dqn/atari"),
        ("ppo/CartPole-v1", "none"),
        ("ppo/Mistyped-v5", "none"),
        ("ppo/never_imported:Ant-v5", "none"),
        ("none", "none"),
    ],
)
def test_family_is_determined_by_the_entry_point(preset, expected):
    assert get_family_preset(preset) == expected


def test_env_preset_extends_family_preset_and_none_disables_both():
    def get_values(env, **groups):
        algo = compose_values("ppo", env, **groups)["algo"]
        return algo["lr_schedule"], algo["batch_size"]

    assert get_values("Ant-v5") == get_values("my:Robot", preset="ppo/mujoco") == ("linear", 64)
    assert get_values("Hopper-v5") == ("linear", 128)
    assert get_values("my:Robot", preset="ppo/Hopper-v5") == ("linear", 128)
    assert get_values("Hopper-v5", preset="none") == get_values("my:Robot") == ("constant", 64)
