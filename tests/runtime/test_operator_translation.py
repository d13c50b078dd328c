"""Translated operators agree with torch on signed inputs, or are detected."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rlzoo
from rlzoo.policy import export
from rlzoo.runtime.onnx_session import run_model
from rlzoo.runtime.trace import aten

SIGNED_VALUES = torch.tensor([-1e4, -7.5, -3, -1, -0.3, 0, 0.3, 1, 2.5, 3, 1e4])


def compute_divisions(x):
    integers, in_place = x.long(), x.clone()
    in_place //= 0.3
    floats = x // 0.5, x // -0.1, x % 0.1, x % -2, x.fmod(0.7), 7 // (x + 0.01), 2 % (x + 0.01)
    modes = [torch.div(a, 3, rounding_mode=b) for a in (x, integers) for b in ("floor", "trunc")]
    return torch.stack(
        [y.float() for y in (*floats, *modes, in_place, integers // 2, integers % -2)]
    )


class DivisionTorso(nn.Module):
    def __init__(self, input_shape):
        super().__init__()

    def forward(self, obs):
        return torch.cat([obs // 0.5, obs % 0.3, (obs.long() // 2).float()], 1)


def test_compiled_divisions_equal_eager(call_compiled):
    actual = call_compiled(compute_divisions, SIGNED_VALUES)
    assert_close(actual, compute_divisions(SIGNED_VALUES), rtol=0, atol=0)


def test_act_and_exported_model_equal_act_batch(train, monkeypatch):
    job = {"network___target_": f"{__name__}.DivisionTorso", "total_steps": 1}
    run = train("ppo", "Pendulum-v1", **job)
    policy, obs = rlzoo.load(run, allow_code=True), np.float32([[-0.7, -0.2, -3.3]])
    expected = policy.act_batch(obs)
    np.testing.assert_allclose([policy.act(obs[0])], expected, atol=1e-6)
    model = rlzoo.export(run, allow_code=True).read_bytes()
    np.testing.assert_allclose(run_model(model, {"obs": obs})[0], expected, atol=1e-6)

    # Without the rewrite, and with only the TorchScript exporter, the check must fail.
    convert_to_onnx = export.convert_to_onnx
    monkeypatch.setattr(export.DivisionRewriter, "__torch_function__", call_unchanged)
    monkeypatch.setattr(export, "convert_to_onnx", lambda x, _: convert_to_onnx(x, False))
    with pytest.raises(rlzoo.RunError, match="cannot be exported"):
        export.export_agent(policy.agent)


def call_unchanged(self, function, types, args=(), kwargs=None):
    return function(*args, **(kwargs or {}))


def test_act_follows_changed_module(train):
    policy = rlzoo.load(train("ppo", "Pendulum-v1", total_steps=1))
    obs = np.float32([0.5, -0.5, 1])
    policy.act(obs)
    policy.agent.decoder.center = policy.agent.decoder.center + 1
    np.testing.assert_allclose(policy.act(obs), policy.act_batch([obs])[0], atol=1e-6)


def test_error_on_negative_arguments_is_detected(call_compiled, override_decomposition):
    override_decomposition(aten.abs.default, torch.clone)
    with pytest.raises(rlzoo.RunError, match="disagrees with eager execution on the output"):
        call_compiled(torch.abs, torch.ones(3))


def test_error_on_values_that_state_takes_later_is_detected(call_compiled, override_decomposition):
    override_decomposition(aten.trunc.default, lambda x: x.floor())
    total = torch.ones(3)
    with pytest.raises(rlzoo.RunError, match=r"on the operator aten\.trunc"):
        call_compiled(lambda x: total.add_(total.trunc() * x), torch.ones(3))
