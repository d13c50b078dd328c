"""Custom torsos, each with a feature that affects tracing, export or checkpoints."""

import torch
from torch import nn


class LayerNormTorso(nn.Module):
    """Has a constructor option, and a parameter that receives no gradient."""

    def __init__(self, input_shape, width: int = 8):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(input_shape[0], width), nn.LayerNorm(width))
        self.unused = nn.Parameter(torch.ones(3))

    def forward(self, obs):
        return self.layers(obs).tanh()


class BranchingTorso(LayerNormTorso):
    """Has data-dependent control flow."""

    def forward(self, obs):
        return super().forward(obs if obs.abs().max() < 100 else obs / 100)


class DropoutTorso(LayerNormTorso):
    """Uses dropout, which draws from torch's global generator."""

    def forward(self, obs):
        return nn.functional.dropout(super().forward(obs), 0.5, self.training)


class BatchNormTorso(nn.Sequential):
    """Has buffers that change in training mode."""

    def __init__(self, input_shape):
        super().__init__(nn.Linear(input_shape[0], 8), nn.BatchNorm1d(8))


class InitiallyFrozenTorso(LayerNormTorso):
    """Detaches its output until a Python counter reaches 50."""

    call_count = 0

    def forward(self, obs):
        self.call_count += self.training
        features = super().forward(obs)
        return features.detach() if self.call_count < 50 else features


class ViewTorso(nn.Module):
    """Calls `view`, which fails on images in channels-last memory format."""

    def __init__(self, input_shape):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(input_shape[0], 4, 3), nn.BatchNorm2d(4))

    def forward(self, images):
        return self.layers(images).view(len(images), -1)
