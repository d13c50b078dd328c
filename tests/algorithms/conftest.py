from contextlib import ExitStack

import pytest
import torch
from support import SMALL_HYPERPARAMETERS, get_algo_defaults, get_applicable_overrides

from rlzoo.config.compose import compose_config
from rlzoo.experiment.job import build_job
from rlzoo.experiment.process_settings import set_up_algorithm
from rlzoo.runtime import Runtime


@pytest.fixture
def build_algorithm():
    """Return a function that sets up a small deep algorithm, without a trainer or a run directory.

    Its keyword arguments are hyperparameters, and `overrides` holds any other config keys.
    """

    def build(algo, env="CartPole-v1", overrides=None, **hyperparameters):
        values = {"total_steps": 512, "device": "cpu", "threads": 1, "network.hidden": [16]}
        values |= get_applicable_overrides(algo, SMALL_HYPERPARAMETERS)
        values |= {"env.num_envs": 4} if "rollout_steps" in get_algo_defaults(algo) else {}
        values |= {f"algo.{name}": value for name, value in hyperparameters.items()}
        groups = {"algo": algo, "env": env, "preset": "none"}
        job = build_job(compose_config(groups, values | (overrides or {})))
        return stack.enter_context(set_up_algorithm(job.build_algorithm, job.task))

    with ExitStack() as stack:
        yield build


@pytest.fixture
def runtime(compiled):
    torch.manual_seed(0)
    return Runtime(torch.device("cpu"), "compiled" if compiled else "eager", strict=True)
