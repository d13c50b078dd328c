"""Errors for invalid envs, before and during training."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import ROOT, run_command
from toy_envs import AnySpaces, OneReward, make_obs

import rlzoo

SHARED_ENV = OneReward()


def define_env(**attributes):
    return type("CustomEnv", (OneReward,), attributes)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (
            define_env(step=lambda self, a: (make_obs(0), 0.0, True, {})),
            "terminated, truncated, info",
        ),
        (
            define_env(step=lambda self, a: (make_obs(0), make_obs(1), True, False, {})),
            "Return one float",
        ),
        (define_env(reset=lambda self: make_obs(0)), "takes no seed"),
        (define_env(reset=lambda self, **_: make_obs(0)), r"must return \(obs, info\)"),
        (define_env(action_space=None), "has no action_space"),
        (define_env(action_space=spaces.Text(3)), "not supported"),
        (define_env(observation_space=spaces.MultiDiscrete([3], start=[1])), "0 is not in 1..3"),
        (
            lambda: gym.wrappers.TimeLimit(
                define_env(step=lambda *_: (make_obs(0), 0, True, {}))(), 5
            ),
            "not Gym's",
        ),
        (define_env(action_masks=lambda _: [1, 0, 1]), "3 entries, not 2.*env.masks=false"),
        (define_env(action_masks=lambda _: {"a": [1, 0]}), "is a dict"),
        (lambda: SHARED_ENV, "the same env each time"),
    ],
)
def test_invalid_env_is_rejected_before_training(train, env, message):
    with pytest.raises(rlzoo.InputError, match=message):
        train(env=env)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("nan_obs", 1, "Faulty returned a NaN or infinite observation at step 9"),
        ("inf_reward", 1, "Faulty returned a NaN or infinite reward at step 9"),
        ("shape", 1, r"Faulty at step 9: the observation has shape \(2,\), not \(1,\)"),
        ("shape", 2, r"^toy_envs:Faulty at step 9: the observation has shape"),
        ("reward_shape", 1, r"Faulty at step 9: the reward has shape \(2,\)"),
        ("fork_and_exit", 2, "died with exit status 7"),
        ("raise", 2, r"(?s)toy_envs\.py.*ZeroDivisionError: in the env"),
        ("exit", 2, "died with exit status 7"),
    ],
)
def test_env_failure_is_reported_and_workers_exit(
    train, fault, workers, message, list_new_children
):
    with pytest.raises(rlzoo.RunError, match=message):
        train(env="toy_envs:Faulty", env__kwargs={"fault": fault}, env__workers=workers)
    assert not list_new_children()


@pytest.mark.parametrize(
    ("overrides", "location"),
    [
        ({"algo": "linear_sarsa"}, "at step 3"),
        ({"algo": "dqn", "total_steps": 1, "algo__train_every": 1}, "in evaluation at step 3"),
    ],
)
@pytest.mark.parametrize(
    ("fault", "field"),
    [
        ("nan_obs", "observation"),
        ("shape", "observation"),
        ("inf_reward", "reward"),
        ("reward_shape", "reward"),
    ],
)
def test_classical_loop_and_evaluation_report_bad_output(train, overrides, location, fault, field):
    kwargs = {"fault": fault, "terminates": False}
    with pytest.raises(rlzoo.RunError, match=f"Faulty {location}: the {field}"):
        train(env="toy_envs:Faulty", env__kwargs=kwargs, run_dir="run", **overrides)
    has_checkpoint = rlzoo.Run(Path("run")).get_checkpoint_path("latest").exists()
    assert has_checkpoint == ("evaluation" in location)


@pytest.mark.parametrize("nan_key", ["depth", "speed"])
def test_nan_is_detected_in_observation_packed_as_bytes(train, nan_key):
    space = spaces.Dict(
        camera=spaces.Box(0, 255, (5, 5), np.uint8),
        depth=spaces.Box(0, 1, (1, 6, 6)),
        speed=spaces.Box(0, 1, (2,)),
    )

    class NanAtThirdStep(AnySpaces):
        def step(self, action):
            obs, *rest = super().step(action)
            obs[nan_key].flat[-1] = np.nan if self.t == 3 else 0
            return obs, *rest

    with pytest.raises(rlzoo.RunError, match="NaN or infinite observation at step 3"):
        train("dqn", lambda: NanAtThirdStep(space, spaces.Discrete(2)), network="auto")


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [
        ("ALE/Pong-v5", "ale_py", "atari"),
        ("LunarLander-v3", "Box2D", "box2d"),
        ("Hopper-v5", "mujoco", "mujoco"),
    ],
)
def test_missing_extra_error_contains_install_command(env, module, extra):
    script = f"import sys; sys.modules['{module}'] = None; from rlzoo.cli.main import main; main()"
    stderr = run_command([sys.executable, "-c", script], "train", f"env={env}").stderr
    assert stderr.endswith(f'pip install -e "rlzoo[{extra}] @ {ROOT.as_uri()}"\n')
