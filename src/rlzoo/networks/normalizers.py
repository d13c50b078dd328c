"""Modules that standardize the non-image features of observations with running statistics."""

import torch
from torch import Tensor, nn

from rlzoo.spaces.observations import MAX_RAW_MAGNITUDE

OBS_CLIP = 10.0  # in standard deviations
MAX_SMALL_MAGNITUDE = 10.0
MIN_LARGE_RATIO = 8  # of large to small values, for a feature to be standardized
COMPRESSION_EXPONENT = 0.2  # of the part of a value beyond its limit


class ObsNormalizer(nn.Module):
    """Standardizes each feature with the running mean and variance of all observations."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    scale: Tensor  # 1 / standard deviation

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.count, self.mean = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(shape))
        self.variance, self.scale = nn.Buffer(torch.ones(shape)), nn.Buffer(torch.ones(shape))

    def forward(self, obs: Tensor) -> Tensor:
        return ((obs - self.mean) * self.scale).clamp(-OBS_CLIP, OBS_CLIP)

    def update_statistics(self, batch: Tensor) -> None:
        """Merge in the moments of `batch`, shape [B, *shape]."""
        self.count.add_(len(batch))
        self._merge_moments(batch, len(batch) / self.count)
        self.scale.copy_((self.variance + 1e-8).rsqrt())

    def _merge_moments(self, batch: Tensor, weight: Tensor) -> None:
        """`weight` is the batch's fraction of all samples (Chan, Golub and LeVeque, 1979)."""
        delta = batch.mean(0) - self.mean
        previous_term = (1 - weight) * (self.variance + weight * delta * delta)
        self.variance.copy_(previous_term + weight * batch.var(0, correction=0))
        self.mean.add_(weight * delta)


class LargeFeatureNormalizer(ObsNormalizer):
    """Standardizes the features that are typically large, and compresses the outliers of others.

    The statistics of a feature start when it first exceeds MAX_RAW_MAGNITUDE. It is standardized
    only if its small values are rare, because standardizing would make those indistinguishable.
    Otherwise values up to MAX_RAW_MAGNITUDE pass unchanged, bit for bit. No feature is amplified.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self.count, self.shift = nn.Buffer(torch.zeros(shape)), nn.Buffer(torch.zeros(shape))
        self.num_large = nn.Buffer(torch.zeros(shape))
        self.num_small = nn.Buffer(torch.zeros(shape))
        self.limit = nn.Buffer(torch.full(shape, MAX_RAW_MAGNITUDE))  # where compression starts

    def forward(self, obs: Tensor) -> Tensor:
        values = (obs - self.shift) * self.scale
        return values * (values.abs() / self.limit).clamp(min=1).pow(COMPRESSION_EXPONENT - 1)

    def update_statistics(self, batch: Tensor) -> None:
        magnitudes = batch.abs()
        self.num_large.add_((magnitudes > MAX_RAW_MAGNITUDE).float().sum(0))
        is_tracked = (self.num_large > 0).float()
        is_small = (magnitudes > 0) & (magnitudes <= MAX_SMALL_MAGNITUDE)
        self.num_small.add_(is_small.float().sum(0) * is_tracked)
        self.count.add_(len(batch) * is_tracked)
        self._merge_moments(batch, len(batch) * is_tracked / self.count.clamp(min=1))
        # The ratio is halved for a standardized feature, so that one near it does not alternate.
        ratio = MIN_LARGE_RATIO * (1 - 0.5 * (self.limit == OBS_CLIP).float())
        is_standardized = self.num_large > ratio * (self.num_small + 2)
        self.shift.copy_(torch.where(is_standardized, self.mean, 0))
        self.scale.copy_(torch.where(is_standardized, self.variance.clamp(min=1).rsqrt(), 1))
        self.limit.copy_(torch.where(is_standardized, OBS_CLIP, MAX_RAW_MAGNITUDE))

    def is_affected_by(self, floats: Tensor) -> bool:
        """Return whether the raw values `floats` can change the statistics, without compiling."""
        is_active = self.count.cpu().numpy().any()  # NumPy is faster on a few values
        return bool(is_active or abs(floats.cpu().numpy()).max() > MAX_RAW_MAGNITUDE)
