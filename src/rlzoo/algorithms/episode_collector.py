"""Collects whole episodes, for methods that do not bootstrap."""

import numpy as np
import torch
from torch import Tensor

from rlzoo.algorithms.collector import Collector
from rlzoo.core import Episodes, Transitions
from rlzoo.errors import RunError


def collect_episodes(
    collector: Collector, steps: int, longest: float
) -> tuple[Transitions[Tensor], Tensor, Episodes]:
    """Play to its end every episode that starts within `steps`, so long ones count as fully as
    short ones. Also gives which transitions are theirs: copies that finish first play on."""
    chunks, episodes, played = [], [], 0
    ends = np.zeros(collector.copies, np.int64)  # of each copy's last episode that counts
    while (ends < steps).any():
        if played - ends[ends < steps].min() >= longest:
            raise RunError(
                f"This method needs whole episodes, but one of {collector.env_name} has not ended "
                f"in {longest:,} steps. Set env.max_episode_steps, raise "
                "algo.max_episode_length, or use algo=ppo."
            )
        batch, finished = collector.collect(), collector.episodes()
        chunks.append([field.clone() for field in batch])
        ended = np.argwhere((batch.terminated | batch.truncated).cpu().numpy()).tolist()
        for (t, copy), episode in zip(ended, finished, strict=True):
            if ends[copy] < steps:
                ends[copy] = played + t + 1
                episodes.append(episode)
        played += len(batch.reward)
    collector.restart()  # so that no episode is played by two policies
    joined = Transitions(*map(torch.cat, zip(*chunks, strict=True)))
    whole = torch.as_tensor(np.arange(played)[:, None] < ends, device=joined.reward.device)
    return joined, whole, np.array(episodes)
