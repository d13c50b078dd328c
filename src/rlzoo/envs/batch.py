"""Selects the `BatchEnv` implementation for training."""

from typing import Any

import torch

from rlzoo.core import BatchEnv, EnvFactory, SeedStream, derive_seeds
from rlzoo.envs.atari import AtariBatchEnv
from rlzoo.envs.subproc import SubprocBatchEnv
from rlzoo.envs.tensor import TensorBatchEnv, classic_control
from rlzoo.envs.training_batch import SyncBatchEnv


def build_batch_env(
    factory: EnvFactory, seed: int, device: torch.device, threads: int = 1
) -> BatchEnv[Any]:
    """Return `factory.num_envs` instances for the run's `seed`.

    Only tensor envs use `device`, and only Atari games use `threads`.
    """
    seeds = derive_seeds(seed, SeedStream.TRAINING_ENVS, factory.num_envs)
    if factory.tensor_env is not None:
        dynamics = getattr(classic_control, factory.tensor_env)(device)
        return TensorBatchEnv(dynamics, factory.max_episode_steps, seeds, device)
    if factory.atari_options is not None:
        return AtariBatchEnv(factory, seeds, threads)
    return SubprocBatchEnv(factory, seeds) if factory.workers > 1 else SyncBatchEnv(factory, seeds)
