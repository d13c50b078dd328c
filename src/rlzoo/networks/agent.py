"""The base class of agents, and its conversions between the env's and the networks' units."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlzoo.core import Array, PolicySpec, TorsoSpec
from rlzoo.networks.normalizers import LargeFeatureNormalizer, ObsNormalizer
from rlzoo.networks.torsos import CNN
from rlzoo.spaces import Actions, BoxActions, DiscreteActions, Observations, ObsPart, Spaces

CONV_TYPES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d)


class Agent(nn.Module):
    """All networks of a policy. `obs` is a batch of B packed observations (see `Observations`).

    Actions are in the agent's units until `decoder` converts them. A subclass passes its further
    constructor arguments as `options`, so that a checkpoint can rebuild it.
    """

    def __init__(
        self, spaces: Spaces, torso: TorsoSpec, normalize_obs: bool, **options: Any
    ) -> None:
        super().__init__()
        self.spec = PolicySpec(
            type(self), spaces, {"normalize_obs": normalize_obs} | options, torso
        )
        # A user's torso may call `view` on images, which needs the contiguous memory format.
        self.encoder = ObsEncoder(spaces.observations, normalize_obs, torso.build is CNN)
        self.decoder = ActionDecoder(spaces.actions)

    @property
    def is_convolutional(self) -> bool:
        return any(isinstance(module, CONV_TYPES) for module in self.modules())

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return the noise for `sample_action`, with the leading axes `shape`."""
        raise NotImplementedError

    def sample_action(self, obs: Tensor, noise: Tensor) -> Tensor:
        """Return exploratory actions: shape [B] if discrete, else [B, action_size]."""
        raise NotImplementedError

    def get_deterministic_action(self, obs: Tensor) -> Tensor:
        raise NotImplementedError

    def value(self, obs: Tensor) -> Tensor:
        """Return the expected discounted return in the env's reward units, shape [B]."""
        raise NotImplementedError

    @contextmanager
    def enter_train_mode(self) -> Iterator[None]:
        """Enable dropout and batch statistics. Outside gradient steps the agent is in eval mode."""
        self.train()
        try:
            yield
        finally:
            self.eval()


class UnpackedObs(NamedTuple):
    """Observations as separate tensors, because an ONNX model cannot reinterpret bytes."""

    images: list[Tensor]
    floats: Tensor | None  # the other parts, then the action mask


class ObsEncoder(nn.Module):
    """Maps packed observations to the inputs of a torso: a tensor, or a list if there are several.

    Each image becomes one input of shape [B, C, H, W], divided by its maximum. All other parts
    become one last input, with discrete values one-hot.
    """

    transient = ("source_columns", "category_values", "is_one_hot", "default_mask")
    source_columns: Tensor
    category_values: Tensor
    is_one_hot: Tensor
    default_mask: Tensor | None = None  # the action mask, if the observations contain none

    def __init__(self, space: Observations, normalize: bool, channels_last: bool = False) -> None:
        super().__init__()
        # With channels last, the gradient of the first convolution takes a quarter of the time.
        self._memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.space, self.has_categories = space, any(part.categories for part in space.vector_parts)
        if self.has_categories:
            self._register_one_hot_tables(space.vector_parts)
        self.normalizer: ObsNormalizer | None = None
        example = torch.zeros(1, *space.shape, dtype=getattr(torch, space.dtype))
        self.output_shapes = [tuple(x.shape[1:]) for x in self._encode_inputs(example)]
        # Pixels and one-hot vectors are already well scaled.
        if (normalize or space.scaling) and not all(x.categories for x in space.vector_parts):
            cls = ObsNormalizer if normalize else LargeFeatureNormalizer
            self.normalizer = cls(self.output_shapes[-1])

    def forward(self, obs: Tensor) -> Tensor | list[Tensor]:
        inputs = self._encode_inputs(obs)
        return inputs if len(inputs) > 1 else inputs[0]

    def get_action_mask(self, obs: Tensor) -> Tensor | None:
        """Return the mask of valid actions, shape [B, A], or None if all are valid."""
        size = self.space.mask_size
        return self._get_floats(obs)[:, -size:] > 0 if size else self.default_mask

    def needs_normalizer_update(self, obs: Tensor) -> bool:
        """Return whether `update_normalizer(obs)` can have an effect. It is much cheaper."""
        if not isinstance(normalizer := self.normalizer, LargeFeatureNormalizer):
            return normalizer is not None
        floats = self._get_floats(obs.flatten(0, 1)) if self.space.image_parts else obs
        return normalizer.is_affected_by(floats)

    def update_normalizer(self, obs: Tensor) -> None:
        """Add `obs`, shape [T, N, ...], to the statistics of the normalizer, if there is one."""
        if self.normalizer is not None:
            self.normalizer.update_statistics(self._encode_vector(obs.flatten(0, 1)))

    def _encode_inputs(self, obs: Tensor) -> list[Tensor]:
        inputs, start = [], 4 * self.space.num_floats
        for index, part in enumerate(self.space.image_parts):
            pixels = obs
            if isinstance(obs, UnpackedObs):
                pixels = obs.images[index].float()
            elif self.space.is_concatenated:
                pixels = _reinterpret_bytes(
                    obs[:, start : (start := start + part.nbytes)], part.dtype
                )
            images = to_channels_first(pixels.reshape(-1, *part.shape))
            if not isinstance(obs, UnpackedObs):  # ONNX has no memory formats
                images = images.contiguous(memory_format=self._memory_format)
            inputs.append(images.to(torch.float32, copy=True).div_(part.scale))
        if self.space.vector_parts:
            vector = self._encode_vector(obs)
            inputs.append(vector if self.normalizer is None else self.normalizer(vector))
        return inputs

    def _get_floats(self, obs: Tensor) -> Tensor:
        if isinstance(obs, UnpackedObs):
            return obs.floats
        num_bytes = 4 * self.space.num_floats
        return _reinterpret_bytes(obs[:, :num_bytes], "float32") if self.space.image_parts else obs

    def _encode_vector(self, obs: Tensor) -> Tensor:
        values = self._get_floats(obs)
        if self.has_categories:
            values = values.reshape(values.shape[0], -1)
            if self.space.num_floats - self.space.mask_size == 1:  # broadcasting is much cheaper
                return (values[:, :1] == self.category_values).float()
            values = values.index_select(1, self.source_columns)
            return torch.where(self.is_one_hot, (values == self.category_values).float(), values)
        if self.space.mask_size:
            return values[:, : -self.space.mask_size]
        return values.unsqueeze(1) if values.dim() == 1 else values

    def _register_one_hot_tables(self, parts: list[ObsPart]) -> None:
        """For each output feature: its packed column, and the value that sets it if one-hot."""
        ranges = [x for part in parts for x in part.categories or [None] * part.size]
        offsets = (self.space.scaling and self.space.scaling.offsets) or [0.0] * len(ranges)
        features = [
            (column, value - offsets[column], start_and_count is not None)
            for column, start_and_count in enumerate(ranges)
            for value in (
                range(start_and_count[0], sum(start_and_count)) if start_and_count else [0]
            )
        ]
        tables = (nn.Buffer(torch.tensor(x), persistent=False) for x in zip(*features, strict=True))
        self.source_columns, self.category_values, self.is_one_hot = tables


class ActionDecoder(nn.Module):
    """Maps an agent's actions to the env's: discrete ones from 0, and bounded ones from [-1, 1]."""

    transient = ("low", "high", "center", "half_range")

    def __init__(self, space: Actions) -> None:
        super().__init__()
        self.space = space
        if isinstance(space, DiscreteActions):
            return
        box, discrete = (
            (space, ()) if isinstance(space, BoxActions) else (space.continuous, space.discrete)
        )
        # A discrete component is only shifted by its start, like a range with no upper bound.
        lows, highs = (
            [*(x.start for x in discrete), *box.low],
            [*(None for _ in discrete), *box.high],
        )
        low = torch.tensor([-math.inf if x is None else float(x) for x in lows])
        high = torch.tensor([math.inf if x is None else x for x in highs])
        is_bounded = low.isfinite() & high.isfinite()
        finite_bound = torch.where(low.isfinite(), low, torch.where(high.isfinite(), high, 0.0))
        center = torch.where(is_bounded, (low + high) / 2, finite_bound)
        half_range = torch.where(is_bounded, (high - low) / 2, 1.0)
        buffers = (nn.Buffer(x, persistent=False) for x in (low, high, center, half_range))
        self.low, self.high, self.center, self.half_range = buffers

    def forward(self, action: Tensor) -> Tensor:
        if isinstance(self.space, DiscreteActions):
            return action + self.space.start if self.space.start else action
        action = (self.center + self.half_range * action).maximum(self.low).minimum(self.high)
        return (
            action.reshape(-1, *self.space.shape) if isinstance(self.space, BoxActions) else action
        )


def to_channels_first(images: Tensor) -> Tensor:
    """Return [B, C, H, W] for a batch of grayscale images, color images or frame stacks."""
    if images.dim() == 3:
        return images.unsqueeze(1)
    first, middle, last = images.shape[-3:]
    # Two equal sizes are the height and width. Otherwise, channels are at the shorter end.
    if middle != last and (first == middle or last < first):
        # The TorchScript ONNX exporter mistranslates negative axes.
        images = images.movedim(images.dim() - 1, images.dim() - 3)
    return images.flatten(1, -3)


def _reinterpret_bytes(rows: Tensor, dtype: str) -> Tensor:
    """View rows of bytes as `dtype`, uint8 or float32. The clone aligns the memory."""
    return (
        rows if dtype == "uint8" else rows.flatten().clone().view(torch.float32).view(len(rows), -1)
    )
