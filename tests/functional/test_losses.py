"""Elementwise losses and their gradients."""

import torch
from torch.testing import assert_close

from rlzoo.functional.losses import huber


def test_huber_loss_and_gradient_match_hand_computed_values(call_function):
    def compute_loss_and_gradient(error):
        error = error.detach().requires_grad_()
        loss = huber(error)
        return loss.detach(), torch.autograd.grad(loss.sum(), error)[0]

    loss, gradient = call_function(compute_loss_and_gradient, [-3.0, 0.0, 0.5, 2.0])
    assert_close(loss, torch.tensor([2.5, 0.0, 0.125, 1.5]))
    assert_close(gradient, torch.tensor([-1.0, 0.0, 0.5, 1.0]))
