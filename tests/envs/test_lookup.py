"""Resolving `env=` to a registered id or a class."""

import sys
from pathlib import Path

import gymnasium as gym
import pytest
from support import run_command

import rlzoo
from rlzoo.envs.lookup import find_env

REGISTRATION = """
import gymnasium

def register_envs():
    gymnasium.register("Mock/Game-v1", "mock_games.gym:Game")
"""


def test_atari_id_without_a_namespace_is_found():
    """It needs a new process, in which ale_py has not registered its games."""
    code = "from rlzoo.config.family_presets import *; print(get_family_preset('ppo/Pong-v4'))"
    assert run_command([sys.executable], "-c", code).stdout == "ppo/atari\n"


def test_package_is_asked_to_register_its_ids(monkeypatch):
    Path("mock_games").mkdir()
    Path("mock_games/__init__.py").touch()
    Path("mock_games/gym.py").write_text(REGISTRATION)
    monkeypatch.setattr(gym, "registry", {})
    monkeypatch.setattr(gym.envs.registration, "registry", gym.registry)
    assert find_env("mock_games:Mock/Game-v1").entry_point == "mock_games.gym:Game"


def test_missing_class_error_lists_the_envs_of_the_module():
    message = "fault_envs neither defines nor registers 'CuriculumEnv'. It has: CurriculumEnv, "
    with pytest.raises(rlzoo.InputError, match=message):
        find_env("fault_envs:CuriculumEnv")
