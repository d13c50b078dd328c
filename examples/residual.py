"""A custom network: rlzoo train network._target_=residual.Residual network.width=32"""

from torch import nn


class Residual(nn.Module):
    """A torso maps [batch, *input_shape] to [batch, features]. rlzoo adds the heads."""

    def __init__(self, input_shape: tuple[int, ...], width: int = 64):
        super().__init__()
        self.entry = nn.Linear(input_shape[0], width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Tanh(), nn.Linear(width, width))

    def forward(self, obs):
        features = self.entry(obs)
        return (features + self.block(features)).tanh()
