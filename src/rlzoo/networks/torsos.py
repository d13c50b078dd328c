"""A torso maps encoded observations, shape [B, *input_shape], to features, shape [B, F]."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from rlzoo.core import Count, TorsoSpec
from rlzoo.errors import InputError

Activation = Literal["tanh", "relu", "elu", "gelu", "silu"]
ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "gelu": nn.GELU, "silu": nn.SiLU}

# (channels, kernel size, stride). The first is from Mnih et al. (2015), and needs 36 pixels a side.
NATURE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
SMALL_LAYERS = ((16, 3, 1), (32, 3, 2))
# For an observation with several inputs: the MLP for its vector, and the layer that merges them.
VECTOR_HIDDEN_SIZES, MERGED_FEATURES = [64, 64], 256


class MLP(nn.Sequential):
    """A multilayer perceptron. With no `hidden` layers, the agent is linear in its observation."""

    def __init__(
        self,
        input_shape: tuple[int, ...],
        hidden: Sequence[Count],
        activation: Activation,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(nn.Flatten())
        for in_size, out_size in pairwise([math.prod(input_shape), *hidden]):
            self.extend(_build_dense_layer(in_size, out_size, activation, layer_norm))


class CNN(nn.Sequential):
    """Convolutions chosen by the image size, then one dense layer of size `features`."""

    def __init__(
        self,
        input_shape: tuple[int, ...],
        features: Count = 512,
        layer_norm: bool = False,
        pad_edges: bool = True,
    ) -> None:
        if len(input_shape) not in (2, 3):
            raise InputError(
                f"network=cnn needs images, but observations have shape {input_shape}. "
                "Set network=mlp."
            )
        super().__init__()
        channels, *sizes = (1, *input_shape)[-3:]
        layers, padding = (NATURE_LAYERS, 0) if min(sizes) >= 36 else (SMALL_LAYERS, 1)
        # The strides of NATURE_LAYERS reach the last pixels only of sizes 36 + 8n.
        self.edge_padding = [(36 - n) % 8 if pad_edges and not padding else 0 for n in sizes]
        sizes = [n + extra for n, extra in zip(sizes, self.edge_padding, strict=True)]
        for filters, kernel, stride in layers:
            self.extend([nn.Conv2d(channels, filters, kernel, stride, padding), nn.ReLU(True)])
            channels, sizes = filters, [(n + 2 * padding - kernel) // stride + 1 for n in sizes]
        self.append(nn.Flatten())
        self.extend(_build_dense_layer(channels * math.prod(sizes), features, "relu", layer_norm))

    def forward(self, images: Tensor) -> Tensor:
        if any(self.edge_padding):
            images = nn.functional.pad(images, (0, self.edge_padding[1], 0, self.edge_padding[0]))
        return super().forward(images.unsqueeze(1) if images.dim() == 3 else images)


class MultiInputTorso(nn.ModuleList):
    """Applies one torso to each input, and concatenates their features."""

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return torch.cat([torso(x) for torso, x in zip(self, inputs, strict=True)], dim=1)


def build_torso(spec: TorsoSpec, input_shapes: Sequence[tuple[int, ...]]) -> tuple[nn.Module, int]:
    """Return a new torso for inputs of `input_shapes`, and its number of output features."""
    torsos = [
        MLP(shape, VECTOR_HIDDEN_SIZES, "relu")
        if len(input_shapes) > 1 and len(shape) == 1
        else spec.build(shape, **spec.options)
        for shape in input_shapes
    ]
    num_features = 0
    for torso, shape in zip(torsos, input_shapes, strict=True):
        with torch.no_grad():
            output_shape = tuple(torso.eval()(torch.zeros(2, *shape)).shape)
        if len(output_shape) != 2 or output_shape[0] != 2:
            raise InputError(
                f"{spec.name} must return [batch, features], but returned shape {output_shape} "
                "for a batch of 2."
            )
        num_features += output_shape[1]
    if len(torsos) == 1:
        return torsos[0], num_features
    # Heads are linear, so without this layer the inputs could not interact.
    merge = MLP((num_features,), [MERGED_FEATURES], "relu")
    return nn.Sequential(MultiInputTorso(torsos), merge), MERGED_FEATURES


def _build_dense_layer(
    in_size: int, out_size: int, activation: Activation, layer_norm: bool
) -> list[nn.Module]:
    norm = [nn.LayerNorm(out_size)] if layer_norm else []
    return [nn.Linear(in_size, out_size), *norm, ACTIVATIONS[activation]()]
