"""Observation encoding and normalization, and action decoding."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

from rlzoo.envs.gym_spaces import describe_actions, describe_observations
from rlzoo.networks.agent import ActionDecoder, ObsEncoder
from rlzoo.networks.normalizers import ObsNormalizer


def encode_obs(space, obs):
    observations = describe_observations(space)
    encoder = ObsEncoder(observations, normalize=False)
    return encoder(torch.tensor(observations.pack_batch([obs])))[0]


def test_normalizer_uses_moments_of_all_batches(runtime):
    batch_means = torch.arange(6.0)[:, None, None]
    batches = torch.randn(6, 10, 3) * torch.tensor([1.0, 0.01, 0.0]) + batch_means
    batches[..., 2] = 4  # a feature with zero variance
    normalizer = ObsNormalizer((3,))
    runtime.loop(normalizer.update_statistics)(batches)
    obs = batches.flatten(0, 1)
    expected = (obs - obs.mean(0)) / (obs.var(0, correction=0) + 1e-8).sqrt()
    assert_close(normalizer(obs), expected)


def test_discrete_parts_are_one_hot_and_box_parts_are_unchanged():
    space = spaces.Dict(
        a=spaces.Discrete(3, start=-1),
        b=spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.MultiDiscrete([2, 2], start=[4, 0])]),
    )
    obs = {"b": (np.array([7.0, 0.0]), np.array([5, 0])), "a": -1}
    assert encode_obs(space, obs).tolist() == [1, 0, 0, 7, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)], ids=["channels_first", "channels_last"])
def test_images_are_encoded_channels_first(axes):
    image = np.random.default_rng(0).integers(256, size=(3, 8, 9), dtype=np.uint8)
    obs = image.transpose(axes)
    actual = encode_obs(spaces.Box(0, 255, obs.shape, np.uint8), obs)
    assert_close(actual, torch.tensor(image) / 255)


def test_dict_observation_packs_uint8_pixels_with_exact_floats_and_mask():
    image_space = spaces.Box(0, 255, (5, 5), np.uint8)
    space = spaces.Dict(a=image_space, b=spaces.Box(-9, 9, (2,)))
    observations = describe_observations(space, mask_size=2)
    obs = {"a": image_space.sample(), "b": [0.1, -7.0]}
    packed = torch.tensor(observations.pack_batch([obs], [[0, 1]]))
    assert (packed.dtype, packed.shape) == (torch.uint8, (1, 25 + 4 * 4))

    encoder = ObsEncoder(observations, normalize=False)
    expected = [torch.tensor(obs["a"])[None, None] / 255, torch.tensor([obs["b"]])]
    assert_close(encoder(packed), expected)
    assert encoder.get_action_mask(packed).tolist() == [[False, True]]


def test_decoder_scales_bounded_actions_and_clips_to_space():
    low, high = np.array([0.1, -np.inf, 2.0]), np.array([0.3, np.inf, np.inf])
    space = spaces.Box(low, high, dtype=np.float64)
    actions = describe_actions(space)
    agent_actions = torch.tensor([[0.5] * 3, [-9.0] * 3, [9.0] * 3])
    decoded = actions.unpack(ActionDecoder(actions)(agent_actions).numpy())
    np.testing.assert_allclose(decoded, [[0.25, 0.5, 2.5], [0.1, -9, 2], [0.3, 9, 11]], rtol=1e-6)
    assert all(space.contains(action) for action in decoded)
