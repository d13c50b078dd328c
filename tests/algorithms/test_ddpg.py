"""DDPG's exploration noise."""

import pytest
from algorithm_support import concatenate_rollouts, record_rollouts, run_iterations


@pytest.mark.parametrize("native", [True, False], ids=["tensor_env", "gymnasium_env"])
def test_ou_noise_is_correlated_only_within_an_episode(build_algorithm, native):
    overrides = {"env.num_envs": 500, "env.max_episode_steps": 8, "env.native": native}
    overrides["total_steps"] = 5000
    algorithm = build_algorithm("ddpg", "Pendulum-v1", overrides, noise="ou", learning_starts=4500)
    rollouts = record_rollouts(algorithm)
    run_iterations(algorithm, 4500)
    # Each env is one sample, so this also requires independent noise across envs.
    correlation = concatenate_rollouts(rollouts).action[..., 0].corrcoef()
    assert correlation[6, 7] > 0.7
    assert abs(correlation[7, 8]) < 0.15
