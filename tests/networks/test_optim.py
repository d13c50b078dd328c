"""Adam and Polyak averaging, eager and compiled."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rlzoo.networks.optim import Adam, blend


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
@pytest.mark.parametrize("max_grad_norm", [None, 0.05])
@pytest.mark.parametrize("loss_scale", [1.0, 1e-7, 0.0], ids=["unit", "near_eps", "zero_gradient"])
def test_adam_matches_torch(runtime, activation, max_grad_norm, loss_scale):
    model = nn.Sequential(nn.Linear(3, 5), activation(), nn.Linear(5, 2))
    reference_model, batches = copy.deepcopy(model), torch.randn(20, 8, 3)
    optimizer, scale = Adam(model.parameters(), 0.01, max_grad_norm), runtime.scalar(loss_scale)
    runtime.loop(lambda batch: optimizer.minimize(scale * model(batch).square().mean()))(batches)

    reference_optimizer = torch.optim.Adam(reference_model.parameters(), 0.01)
    for batch in batches:
        reference_optimizer.zero_grad()
        (loss_scale * reference_model(batch).square().mean()).backward()
        if max_grad_norm:
            nn.utils.clip_grad_norm_(reference_model.parameters(), max_grad_norm)
        reference_optimizer.step()
    assert_close(model.state_dict(), reference_model.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("tau", [1.0, 0.25])
def test_blend_averages_parameters_and_copies_buffers(runtime, tau):
    target, source, tau_tensor = nn.BatchNorm1d(2), nn.BatchNorm1d(2), runtime.scalar(tau)
    nn.init.constant_(source.weight, 5)
    source.running_mean.fill_(3)
    runtime.compile(lambda: blend(target, source, tau_tensor))()
    assert target.weight.tolist() == [1 + 4 * tau] * 2
    assert target.running_mean.tolist() == [3, 3]
