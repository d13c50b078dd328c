"""Estimates the memory that a deep method needs, so that a job that cannot fit is rejected.

The estimates are lower bounds. Buffers check their own exact sizes when they are allocated.
"""

import contextlib
import math

import psutil
import torch

from rlzoo.core import EnvFactory, TorsoSpec
from rlzoo.networks.agent import Agent
from rlzoo.networks.torsos import CNN, MLP
from rlzoo.runtime.memory import CPU, ParameterMemoryCheck, check_memory

# In float32: a gradient, its flat copy, two Adam moments and the update.
OPTIMIZER_BYTES_PER_PARAMETER = 20
BYTES_PER_INDEX = 16  # an int64 array of minibatch indices, and one temporary
BYTES_PER_WORKER = 30e6  # an interpreter that has imported NumPy and Gymnasium
NUM_MEASURED_ENVS, MIN_ENVS_TO_MEASURE = 8, 256


def check_env_memory(env: EnvFactory) -> None:
    """Raise InputError if the instances and worker processes of `env` cannot fit."""
    num_bytes = BYTES_PER_WORKER * (min(env.workers, env.num_envs) - 1)
    if env.tensor_env is None and env.num_envs >= MIN_ENVS_TO_MEASURE:
        process, instances = psutil.Process(), contextlib.ExitStack()
        with instances:
            resident_bytes = process.memory_info().rss
            for _ in range(NUM_MEASURED_ENVS):
                instances.enter_context(contextlib.closing(env.make()))
            instance_bytes = (process.memory_info().rss - resident_bytes) / NUM_MEASURED_ENVS
        num_bytes += env.num_envs * max(instance_bytes, 2000)
    check_memory(num_bytes, f"The instances of {env.name}", "env.num_envs or env.workers", CPU)


def check_parameter_memory(torso: TorsoSpec) -> ParameterMemoryCheck:
    """Return a context in which building a network that cannot fit raises InputError."""
    is_trainable = torso.build in (MLP, CNN)  # a user's torso may be frozen
    return ParameterMemoryCheck(4 + OPTIMIZER_BYTES_PER_PARAMETER * is_trainable)


def check_update_memory(
    agent: Agent, batch_size: int, num_minibatches: float, device: torch.device
) -> None:
    """Raise InputError if a gradient step, or the indices of `num_minibatches`, cannot fit."""
    num_trainable = sum(x.numel() for x in agent.parameters() if x.requires_grad)
    num_bytes = OPTIMIZER_BYTES_PER_PARAMETER * num_trainable
    check_memory(num_bytes, "The optimizer", "the sizes under network", device)
    layer_widths = [len(x) for x in agent.parameters() if x.dim() > 1]
    input_size = sum(map(math.prod, agent.encoder.output_shapes))
    num_bytes = 2 * 4 * batch_size * (input_size + sum(layer_widths))  # with their gradients
    check_memory(num_bytes, f"A batch of {batch_size:,}", "algo.batch_size", device)
    keys = "algo.epochs or algo.gradient_steps"
    check_memory(BYTES_PER_INDEX * batch_size * num_minibatches, "The minibatch indices", keys, CPU)
