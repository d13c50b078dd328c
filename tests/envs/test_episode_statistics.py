"""Compares EpisodeStatistics with a naive reference."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlzoo.envs.episode_statistics import EpisodeStatistics


@given(st.integers(0, 1000), st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_episodes_match_reference_for_any_rollout_lengths(seed, rollout_lengths):
    rng = np.random.default_rng(seed)
    statistics, episode_rewards = EpisodeStatistics(2), [[], []]
    for num_steps in rollout_lengths:
        reward = rng.integers(-5, 5, (num_steps, 2)).astype(np.float32)
        terminated, truncated = rng.random((2, num_steps, 2)) < 0.15
        expected = []
        for t, index in np.ndindex(num_steps, 2):
            episode_rewards[index].append(reward[t, index])
            if terminated[t, index] or truncated[t, index]:
                expected.append([sum(episode_rewards[index]), len(episode_rewards[index])])
                episode_rewards[index] = []
        assert statistics.add_rollout(reward, terminated, truncated).tolist() == expected
