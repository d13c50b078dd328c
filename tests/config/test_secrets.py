"""A string that user code takes from the environment reaches that code, and no output."""

import operator
import shutil
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from gymnasium.envs.toy_text import FrozenLakeEnv

import rlzoo
from rlzoo.algorithms.ppo import PPO
from rlzoo.config.compose import compose_from_arguments
from rlzoo.experiment import job_process
from rlzoo.experiment.job import build_job
from rlzoo.experiment.launch import run_job
from rlzoo.experiment.sweep import run_jobs
from rlzoo.redaction import clear_secrets, redact_secrets, register_secret, restore_secrets

SECRET, REFERENCE = "sk-first-0123456789", "${oc.env:MY_KEY}"
SMALL_JOB = ["total_steps=64", "eval.episodes=1", "compile=false", "preset=none", "log.video=false"]
TOKEN_ENV = [f"env={__name__}:TokenEnv", f"env.kwargs.token={REFERENCE}"]
received_tokens = set()


class TokenEnv(FrozenLakeEnv):
    def __init__(self, token, failing_step=None):
        super().__init__()
        received_tokens.add(token)
        self.token, self.failing_step, self.step_count, self.url = token, failing_step, 0, ""

    def step(self, action):
        self.step_count += 1
        self.url = f"/step/{self.step_count}?key={self.token}"
        if self.step_count == self.failing_step:
            raise ConnectionError(f"403 for {self.url}")
        return super().step(action)


class TokenWrapper(gym.Wrapper):
    def __init__(self, env, headers):
        super().__init__(env)
        received_tokens.add(headers["authorization"].removeprefix("Bearer "))


class TokenTorso(torch.nn.Linear):
    def __init__(self, input_shape, token: str):
        super().__init__(input_shape[0], 4)
        received_tokens.add(token)


class TokenPPO(PPO):
    def run_iteration(self, progress):
        self.last_request = f"{self.steps}?key={next(iter(received_tokens))}"
        return super().run_iteration(progress)


@pytest.fixture(autouse=True)
def set_secret(monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRET)
    monkeypatch.setattr(job_process, "call_in_job_process", operator.call)
    received_tokens.clear()
    yield
    clear_secrets()
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert [x for x in files if SECRET.encode() in x.read_bytes() + bytes(x)] == []


def compose(*arguments):
    return compose_from_arguments([*SMALL_JOB, *arguments], {})


def run_sweep(*arguments):
    swept = {"env.kwargs.token": REFERENCE}
    composed = compose_from_arguments([*SMALL_JOB, "algo=q_learning", *TOKEN_ENV, *arguments], {})
    return run_jobs(Path("sweep"), lambda x: x.run_job(0, "job", swept, lambda: composed))[0]


def test_run_stores_references_and_reads_them_again_only_with_allow_code(monkeypatch):
    monkeypatch.setenv("SEED", "7")
    headers = "{authorization:'Bearer ${env.kwargs.token}'}"
    composed = compose(
        *TOKEN_ENV,
        f"env.wrappers=[{{_target_:{__name__}.TokenWrapper,headers:{headers}}}]",
        *(f"network._target_={__name__}.TokenTorso", f"network.token={REFERENCE}"),
        *(f"algo._target_={__name__}.TokenPPO", "algo.epochs=${oc.env:SEED}"),
        *("algo.rollout_steps=64", "seed=${oc.env:SEED}"),
    )
    run = run_job(build_job(composed), quiet=True)
    assert received_tokens == {SECRET}
    assert run.config["env"]["kwargs"] == {"token": REFERENCE}
    assert (run.config["seed"], run.config["algo"]["epochs"]) == (7, 7)
    rlzoo.export(run, allow_code=True)
    for command in rlzoo.evaluate, lambda run: rlzoo.resume(run, total_steps=512):
        with pytest.raises(rlzoo.InputError, match=r"environment variables: \$\{oc.env:MY_KEY"):
            command(run)

    monkeypatch.setenv("MY_KEY", "sk-second-0123456789")
    received_tokens.clear()
    assert rlzoo.resume(run, total_steps=512, allow_code=True, quiet=True).finished_steps == 512
    assert received_tokens == {"sk-second-0123456789"}
    monkeypatch.delenv("MY_KEY")
    with pytest.raises(rlzoo.InputError, match="needs the environment variable MY_KEY"):
        rlzoo.evaluate(run, allow_code=True)


def test_sweep_that_stored_the_resolved_value_is_not_retrained():
    run = rlzoo.Run(Path(run_sweep().run_directory))
    (config := run.config)["env"]["kwargs"]["token"] = SECRET
    run.write_config(config)
    assert run_sweep().status == "skipped"
    shutil.rmtree(run.dir)


def test_changed_secret_does_not_retrain_a_sweep(monkeypatch):
    assert run_sweep().status == "finished"
    monkeypatch.setenv("MY_KEY", "sk-second-0123456789")
    assert run_sweep().status == "skipped"


@pytest.mark.parametrize("failing_step", [1, 60], ids=["env_check", "training"])
def test_stored_error_is_redacted(failing_step):
    outcome = run_sweep(f"env.kwargs.failing_step={failing_step}")
    assert f"403 for /step/{failing_step}?key=<env:MY_KEY>" in outcome.error


def test_defaults_numbers_and_arguments_of_builtin_code_are_resolved(monkeypatch):
    monkeypatch.setenv("SIZE", "8")
    kwargs = ["env.kwargs.size='${oc.decode:${oc.env:SIZE}}'", "env.kwargs.x=${oc.env:UNSET,low}"]
    expected = {"token": REFERENCE, "size": 8, "x": "low"}
    assert compose(*TOKEN_ENV, *kwargs).values["env"]["kwargs"] == expected
    composed = compose("env=FrozenLake-v1", "env.kwargs.map_name=${oc.env:SIZE}x8")
    assert composed.values["env"]["kwargs"] == {"map_name": "8x8"}


def test_string_computed_from_a_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("KEYS", "[first,second]")
    with pytest.raises(rlzoo.InputError, match=r"env\.kwargs\.keys\.0 is computed from"):
        compose(*TOKEN_ENV, "env.kwargs.keys='${oc.decode:${oc.env:KEYS}}'")


def test_short_secret_is_redacted_as_a_word_and_restored():
    register_secret("PIN", "64")
    assert redact_secrets("PCG64 pin=64") == "PCG64 pin=<env:PIN>"
    assert restore_secrets("pin=<env:PIN>") == "pin=64"
