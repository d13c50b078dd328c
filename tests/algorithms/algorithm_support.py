"""Helpers that run an algorithm without a trainer, and compare it with a reference update."""

from collections import defaultdict

import torch
from torch.testing import assert_close

from rlzoo.core import Batch


def run_iterations(algorithm, total_steps=512):
    """Train for `total_steps` steps. Return the values of each metric, one per iteration."""
    history = defaultdict(list)
    while algorithm.steps < total_steps:
        algorithm.run_iteration(algorithm.steps / total_steps)
        for name, value in algorithm.get_metrics().items():
            history[name].append(value)
    return dict(history)


def record_rollouts(algorithm):
    """Return a list that receives a copy of each rollout that `algorithm` collects."""
    rollouts, collect_rollout = [], algorithm.collector.collect_rollout

    def collect_and_record():
        rollout = collect_rollout()
        rollouts.append(rollout.map(torch.clone))
        return rollout

    algorithm.collector.collect_rollout = collect_and_record
    return rollouts


def concatenate_rollouts(rollouts):
    return Batch({name: torch.cat([x[name] for x in rollouts]) for name in rollouts[0]})


def step_optimizer(optimizer, module, loss, max_grad_norm):
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(module.parameters(), max_grad_norm)
    optimizer.step()


def assert_parameters_close(actual, expected):
    assert_close(list(actual.parameters()), list(expected.parameters()), atol=1e-4, rtol=0)
