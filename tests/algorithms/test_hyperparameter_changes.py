"""A subclass that changes a hyperparameter or any other value gets one result in every mode."""

import signal
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from algorithm_support import assert_parameters_close, run_iterations
from support import load_parameters, read_metric

import rlzoo
from rlzoo.algorithms.dqn import DQN
from rlzoo.algorithms.ppo import PPO
from rlzoo.experiment import guard_selection
from rlzoo.runtime import auto_config
from rlzoo.runtime.backends.torch_replay import TorchReplayBackend


@dataclass
class AnnealedPPO(PPO):
    interrupt_step = None

    def train(self, rollout, progress):
        self.aux_weight, self.lr = progress, 1e-3 * (1 + progress)
        super().train(rollout, progress)
        if self.steps == self.interrupt_step:
            signal.raise_signal(signal.SIGINT)

    def prepare_rollout(self, rollout):
        metrics = super().prepare_rollout(rollout)
        self.rollout_buffer.data.advantage.mul_(rollout.obs[..., 0] * self.aux_weight + 1)
        return metrics | {"aux_weight": rollout.reward.mean() * self.aux_weight}


@pytest.fixture(autouse=True)
def replay_backend(monkeypatch):
    """It compiles much faster than ONNX Runtime, and also rounds differently from eager code."""
    monkeypatch.setattr(TorchReplayBackend, "supports_trace", lambda *_: True)


def test_annealed_attribute_is_logged_and_resumes_exactly(train, monkeypatch, tmp_path, caplog):
    job = {"algo___target_": f"{__name__}.AnnealedPPO", "compile": True, "total_steps": 640}
    expected = train(**job, algo__rollout_steps=32, log__every=128)
    weights = list(read_metric(expected, "aux_weight").values())
    assert weights == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    assert expected.result["eager_functions"] == ["AnnealedPPO.prepare_rollout"]
    assert "self.aux_weight keeps changing" in caplog.text

    monkeypatch.setattr(AnnealedPPO, "interrupt_step", 256)
    with pytest.raises(KeyboardInterrupt):
        train(**job, run_dir=str(tmp_path / "run"))
    actual = rlzoo.resume(tmp_path / "run", allow_code=True, quiet=True)
    np.testing.assert_array_equal(load_parameters(actual), load_parameters(expected))


def test_only_a_run_without_user_code_skips_guards(train, monkeypatch):
    runtimes, build_runtime = [], auto_config.Runtime
    monkeypatch.setattr(
        auto_config, "Runtime", lambda *args: runtimes.append(build_runtime(*args)) or runtimes[-1]
    )
    train(total_steps=1)
    train(total_steps=1, network___target_="toy_networks.DropoutTorso")
    assert [runtime.uses_guards for runtime in runtimes] == [False, True]
    monkeypatch.setattr(PPO, "train", AnnealedPPO.train)
    assert guard_selection._is_rlzoo_patched()


ON_POLICY_VALUES = {"gamma": 0.5, "gae_lambda": 0.3, "entropy_coef": 0.5, "max_grad_norm": 1e-7}
OFF_POLICY_VALUES = {"gamma": 0.5, "tau": 0.3, "lr": 0.01, "batch_size": 8, "max_grad_norm": 1e-7}


@pytest.mark.parametrize(
    ("algo", "env", "values"),
    [
        ("ppo", "CartPole-v1", ON_POLICY_VALUES | {"clip_range": 0.01, "value_coef": 2.0}),
        ("ppo", "CartPole-v1", {"lr": 0.01, "lr_schedule": "constant", "epochs": 1}),
        ("dqn", "CartPole-v1", OFF_POLICY_VALUES),
        ("td3", "Pendulum-v1", {"noise_std": 0.7, "lr": 0.01}),
        ("sac", "Pendulum-v1", {"temperature": 0.1, "target_entropy": 3.0}),
    ],
)
def test_assignment_after_setup_equals_configured_value(build_algorithm, algo, env, values):
    expected = build_algorithm(algo, env, {"compile": False}, **values)
    actual = build_algorithm(algo, env, {"compile": False})
    for name, value in values.items():
        setattr(actual, name, value)
    assert run_iterations(actual, 80) == run_iterations(expected, 80)


def test_compiled_ppo_follows_new_coefficient_and_batch_size(build_algorithm):
    algorithms = [build_algorithm("ppo", overrides={"compile": x}) for x in (True, False)]
    for algorithm in algorithms:
        run_iterations(algorithm, 128)
        algorithm.entropy_coef = 0.5  # from 0, which has no backward pass
        run_iterations(algorithm, 256)
        algorithm.epochs = 3
        run_iterations(algorithm, 384)
    assert algorithms[0].runtime.eager_functions == []
    assert_parameters_close(*(algorithm.agent for algorithm in algorithms))


@pytest.mark.parametrize(
    ("algo", "name", "value"),
    [("ppo", "rollout_steps", 8), ("ppo", "normalize_obs", False), ("dqn", "n_step", 3)],
)
def test_structural_hyperparameter_is_rejected_by_name(build_algorithm, algo, name, value):
    algorithm = build_algorithm(algo)
    setattr(algorithm, name, getattr(algorithm, name))
    with pytest.raises(rlzoo.InputError, match=f"algo.{name} cannot change from .* to {value}"):
        setattr(algorithm, name, value)


class ReplacesActivation(DQN):
    def setup(self, task):
        super().setup(task)
        self.agent.torso[2] = torch.nn.Tanh()


def test_module_replaced_in_setup_is_rejected_by_name(build_algorithm):
    with pytest.raises(rlzoo.InputError, match=r"setup changes agent\.torso\.2, but a loaded"):
        build_algorithm("dqn", _target_=f"{__name__}.ReplacesActivation")
