"""A run that is stopped and resumed ends with the same parameters and output as one that is not."""

import functools
import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from fault_envs import CurriculumEnv
from gymnasium import spaces
from resume_support import (
    FREQUENT_OUTPUT,
    SMALL_CNN,
    assert_runs_equal,
    make_image_env,
    read_csv_rows,
    resume_run,
    send_sigint,
    stop_run,
)
from support import (
    ALL_ALGOS,
    DEEP_ALGOS,
    get_algo_defaults,
    get_applicable_overrides,
    get_env_id,
    load_parameters,
    read_metric,
)
from toy_envs import AnySpaces, NonTerminating, ProbeEnv

from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.envs import atari

# With these, schedules and normalizers change and the replay buffer wraps within a short run.
HYPERPARAMETERS = {"lr_schedule": "linear", "buffer_size": 200, "epsilon_fraction": 0.8}
HYPERPARAMETERS |= {"cg_steps": 3, "normalize_obs": True, "tolerance": 1e-4}
# 12 does not divide `buffer_size`, and one resume falls between two of TD3's actor updates.
HYPERPARAMETERS |= {"train_every": 12}
NESTED_SPACE = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)])
DROPOUT = {"network___target_": "toy_networks.DropoutTorso"}

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA device")


@pytest.fixture
def assert_exact_resume(train, caplog):
    """Return a function that kills a run at 40%, interrupts it at 70%, and compares its end."""

    def check_resume(algo, env, overrides):
        overrides = FREQUENT_OUTPUT | get_applicable_overrides(algo, HYPERPARAMETERS) | overrides
        start_run = functools.partial(train, algo, env, **overrides)
        expected, make_env = start_run(), env if callable(env) else None
        steps = expected.result["steps"]
        run = stop_run(start_run, 0.4 * steps, before="log")
        stop_run(lambda: resume_run(run, env=make_env), 0.7 * steps, send_sigint, before="log")
        assert_runs_equal(resume_run(run, env=make_env), expected)
        assert "new episodes" not in caplog.text
        return run

    return check_resume


@pytest.mark.parametrize("native", [True, False], ids=["native_env", "gymnasium_env"])
@pytest.mark.parametrize("algo", ALL_ALGOS)
@pytest.mark.each_value
def test_resume_is_exact_for_every_algorithm(assert_exact_resume, algo, native, compiled):
    overrides = {"env.native": native, "compile": compiled, "env.max_episode_steps": 30}
    if "tolerance" in get_algo_defaults(algo):  # a planning method converges in few iterations
        options = {"evaluation": "iterative", "evaluation_sweeps": 3}
        overrides |= {"log.every": 1, "checkpoint.every": 1}
        overrides |= get_applicable_overrides(algo, options)
    if algo == "pg":
        overrides["total_steps"] = 1500
    assert_exact_resume(algo, get_env_id(algo), overrides)


OPTION_CASES = {
    "n_step": ("per_dqn", "Taxi-v4", {"algo.n_step": 3, "env.num_envs": 3, "eval.max_steps": 9}),
    "ou_noise": (
        "td3",
        "Pendulum-v1",
        {"algo.noise": "ou", "algo.prioritized": True, "env.native": False},
    ),
    "mujoco_workers": ("ppo", "Hopper-v5", {"env.workers": 2}),
    "box2d": ("ppo", "LunarLander-v3", {"env.num_envs": 1}),
    "nested_spaces": ("ppo", functools.partial(AnySpaces, NESTED_SPACE, NESTED_SPACE), {}),
    "images": ("per_dqn", make_image_env, SMALL_CNN),
    "dropout": ("ppo", "CartPole-v1", DROPOUT),
    "batch_norm": ("ppo", "CartPole-v1", {"network___target_": "toy_networks.BatchNormTorso"}),
    "global_rng": ("dqn", "toy_envs:UsesGlobalRandom", {}),
    "classical_curriculum": ("linear_sarsa", CurriculumEnv, {"total_steps": 2000}),
    "tuple_states": ("mc_control", "Blackjack-v1", {}),
    "offline_traces": ("td_lambda", "Taxi-v4", {"algo.offline": True, "env.native": False}),
}


@pytest.mark.parametrize("case", OPTION_CASES)
def test_resume_is_exact_for_options_and_envs(assert_exact_resume, case):
    assert_exact_resume(*OPTION_CASES[case])


def test_resume_is_exact_if_only_the_gradient_step_is_eager(assert_exact_resume, monkeypatch):
    monkeypatch.setattr("rlzoo.runtime.auto_config.MIN_COMPILED_CALLS", 0)
    result = assert_exact_resume("ppo", "CartPole-v1", DROPOUT).result
    assert (result["mode"], result["eager_functions"]) == ("compiled", ["PPO.gradient_step"])


def test_resume_is_exact_for_atari(assert_exact_resume, monkeypatch):
    monkeypatch.setattr(atari, "RESEED_AFTER", 60)
    overrides = {"total_steps": 320, "eval.every": 0, "eval.episodes": 1, "algo.train_every": 40}
    overrides |= {"env.num_envs": 2, "env.max_episode_steps": 45}
    assert_exact_resume("dqn", "ALE/Breakout-v5", SMALL_CNN | overrides)


CUDA_CASES = {algo: (algo, get_env_id(algo), {"env.max_episode_steps": 30}) for algo in DEEP_ALGOS}
CUDA_CASES |= {"mujoco": ("ppo", "Hopper-v5", {})}
CUDA_CASES |= {case: OPTION_CASES[case] for case in ("images", "dropout")}


@requires_cuda
@pytest.mark.parametrize("case", CUDA_CASES)
def test_resume_is_exact_on_cuda_device(assert_exact_resume, case):
    algo, env, overrides = CUDA_CASES[case]
    overrides = overrides | ({"total_steps": 1500} if algo == "pg" else {})
    assert_exact_resume(algo, env, overrides | {"device": "cuda"})


@requires_cuda
@pytest.mark.parametrize(("old_device", "new_device"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("algo", ["ppo", "per_dqn", "sac"])
def test_resume_moves_run_between_cpu_and_cuda_device(train, algo, old_device, new_device):
    start_run = functools.partial(train, algo, get_env_id(algo), device=old_device)
    run = resume_run(stop_run(start_run, 256, send_sigint), overrides={"device": new_device})
    assert run.result["device"] == new_device
    np.testing.assert_allclose(load_parameters(run), load_parameters(start_run()), atol=2e-4)


def test_curriculum_equals_the_uninterrupted_run(train):
    start_run = functools.partial(train, "ppo", CurriculumEnv, env__num_envs=1, total_steps=1792)
    run = resume_run(stop_run(start_run, 1200, send_sigint), env=CurriculumEnv)
    assert_runs_equal(run, start_run())
    assert run.result["exact_resume"] is True


def test_extension_sends_no_old_action_to_the_env(train):
    run = train("ppo", "fault_envs:SideEffectEnv", env__max_episode_steps=1000, eval__episodes=1)
    num_orders = len(Path("orders.log").read_text().split())
    resume_run(run, total_steps=1024)
    # Each process also validates the env and evaluates the policy.
    assert len(Path("orders.log").read_text().split()) == 2 * num_orders


class OpaqueObservations(ProbeEnv):
    def __init__(self):
        super().__init__()
        self.observations = (x % 7 / 7 for x in itertools.count())

    def get_transition(self, action):
        return next(self.observations), 1.0, False


class OpaqueRewards(gym.Env):
    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self):
        self.rewards = (x % 7 for x in itertools.count())

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, next(self.rewards), False, False, {}


gym.register("ToyNondeterministic-v0", NonTerminating, nondeterministic=True)


@pytest.mark.parametrize(
    ("algo", "env", "reason"),
    [
        ("per_dqn", OpaqueObservations, "OpaqueObservations.observations"),
        ("ppo", "ToyNondeterministic-v0", "registered as nondeterministic"),
        ("sarsa_lambda", OpaqueRewards, "OpaqueRewards.rewards"),
        ("mc_control", OpaqueRewards, "OpaqueRewards.rewards"),
        ("fitted_q", OpaqueObservations, "OpaqueObservations.observations"),
    ],
)
def test_env_that_cannot_be_restored_starts_new_episodes(train, caplog, algo, env, reason):
    overrides = {"env.max_episode_steps": 45, "log.every": 1, "total_steps": 900}
    run = resume_run(stop_run(lambda: train(algo, env, **overrides), 200, send_sigint))
    (message,) = caplog.messages
    assert reason in message
    assert run.result["exact_resume"] is False
    assert set(read_metric(run, "train/length").values()) == {45}
    if algo == "per_dqn":  # the fifth episode is truncated by the resume, at step 204
        state = CheckpointSection(run.get_checkpoint_path("latest"), "state")
        (truncated_indices,) = state["algorithm/replay/fields/truncated"].nonzero()
        assert truncated_indices[:6].tolist() == [44, 89, 134, 179, 203, 248]


def test_exact_resume_stays_false_after_a_later_exact_resume(train):
    run = train("sarsa", "Taxi-v4", env__native=False, total_steps=100)
    assert run.result["exact_resume"] is True
    resume_run(run, total_steps=200, overrides={"env.resume": "reset"})
    assert resume_run(run, total_steps=300).result["exact_resume"] is False


@pytest.mark.parametrize(
    ("algo", "env", "overrides"),
    [
        ("ppo", "CartPole-v1", {}),
        ("per_dqn", "CartPole-v1", {"algo.n_step": 2, "algo.priority_beta": 1}),
        ("sac", "Pendulum-v1", {}),
        ("sarsa", "Taxi-v4", {}),
    ],
    ids=["ppo", "per_dqn", "sac", "sarsa"],
)
def test_extended_run_with_constant_schedules_equals_longer_run(
    train, caplog, algo, env, overrides
):
    schedules = get_applicable_overrides(algo, {"lr_schedule": "constant", "epsilon_fraction": 0})
    start_run = functools.partial(train, algo, env, **schedules, **overrides, log__every=128)
    run, expected = start_run(total_steps=256), start_run(total_steps=640)
    initial_rows = read_csv_rows(run)
    run = resume_run(run, total_steps=640)
    np.testing.assert_array_equal(load_parameters(run), load_parameters(expected))
    assert read_csv_rows(run)[: len(initial_rows)] == initial_rows
    assert (run.config["total_steps"], run.result["steps"]) == (640, 640)
    assert "values at 40%" in caplog.text


def test_extended_run_keeps_frames_in_larger_buffer(train):
    run = train("dqn", make_image_env, **SMALL_CNN, total_steps=100)
    resume_run(run, total_steps=104, env=make_image_env)

    def read_frames_by_id(checkpoint_name):
        state = CheckpointSection(run.get_checkpoint_path(checkpoint_name), "state")
        prefix = "algorithm/replay/frames/chunks/"
        return {
            frame_id: frame.tobytes()
            for key in state
            if key.startswith(prefix)
            for frame_id, frame in enumerate(state[key], int(key.removeprefix(prefix)))
        }

    old_frames, new_frames = read_frames_by_id("previous"), read_frames_by_id("latest")
    common_ids = old_frames.keys() & new_frames.keys()
    assert len(common_ids) > 90
    assert all(old_frames[frame_id] == new_frames[frame_id] for frame_id in common_ids)
