"""The action distributions against `torch.distributions`."""

import math

import numpy as np
import pytest
from torch import distributions, tensor
from torch.testing import assert_close

from rlzoo.functional.distributions import Categorical, Gaussian


def test_categorical_matches_torch(call_function):
    def evaluate_actions(logits, action):
        return Categorical(logits).log_prob(action), Categorical(logits).entropy()

    logits, action = [[0.1, 2.0, -1.0], [3.0, 0.0, 0.5]], [2, 0]
    reference = distributions.Categorical(logits=tensor(logits))
    expected = reference.log_prob(tensor(action)), reference.entropy()
    assert_close(call_function(evaluate_actions, logits, action), expected)


def test_gaussian_matches_torch(call_function):
    def evaluate_actions(mean, log_std, action):
        return Gaussian(mean, log_std).log_prob(action), Gaussian(mean, log_std).entropy()

    mean, log_std, action = [[0.5, -1.0]], [0.3, -0.7], [[1.0, 2.0]]
    reference = distributions.Normal(tensor(mean), tensor(log_std).exp())
    expected = reference.log_prob(tensor(action)).sum(-1), reference.entropy().sum()
    assert_close(call_function(evaluate_actions, mean, log_std, action), expected)


def test_categorical_sample_frequencies_match_probabilities():
    probs = tensor([0.7, 0.25, 0.05])
    noise = Categorical.sample_noise(np.random.default_rng(0), (100_000, 3))
    actions = Categorical(probs.log()).sample(tensor(noise))
    assert_close(actions.bincount() / 100_000, probs, atol=0.005, rtol=0)


def test_gaussian_sample_moments_match_parameters():
    noise = Gaussian.sample_noise(np.random.default_rng(0), (100_000, 1))
    samples = Gaussian(tensor([2.0]), tensor([math.log(3)])).sample(tensor(noise))
    assert (samples.mean().item(), samples.std().item()) == pytest.approx((2, 3), abs=0.03)


def test_squashed_log_prob_matches_torch_and_is_finite_at_saturation(call_function):
    def sample_squashed(mean, log_std, noise):
        return Gaussian(mean, log_std).sample_squashed(noise)

    mean, log_std, noise = [[0.2, -0.5], [30.0, -30.0]], [0.1, -1.0], [[1.0, -0.3], [0.0, 0.0]]
    action, log_prob = call_function(sample_squashed, mean, log_std, noise)
    normal = distributions.Normal(tensor(mean[0]), tensor(log_std).exp())
    reference = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    assert_close(log_prob[0], reference.log_prob(action[0]).sum())
    assert log_prob.isfinite().all()
