"""Envs written as tensor code, which can be compiled into the rollout and run on a GPU."""

from rlzoo.envs.tensor.batch import TensorBatchEnv

__all__ = ["TensorBatchEnv"]
