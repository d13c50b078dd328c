"""Scores a policy by running complete episodes on the Gymnasium env."""

import dataclasses
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rlzoo.core import Array, Batch, BatchEnv, EnvFactory, Policy, SeedStream, derive_seeds
from rlzoo.envs.episodic import EpisodicBatchEnv
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.envs.instances import SingleInstance

MAX_ENVS = 16  # concurrent episodes, so that the policy acts on batches
# An env with more states gets one instance, because each may build its own transition table.
MAX_BATCHED_STATES = 10_000
SUMMARY_KEYS = ("eval_return_mean", "eval_return_std", "eval_episodes", "eval_capped")


@dataclasses.dataclass(frozen=True)
class EvaluationResult:
    returns: list[float]
    lengths: list[int]
    num_capped: int  # the number of episodes that were truncated at `eval.max_steps`

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    def get_summary(self) -> dict[str, float]:
        """Return the entries for result.json."""
        values = self.mean, self.std, len(self.returns), self.num_capped
        return dict(zip(SUMMARY_KEYS, values, strict=True))

    def as_dict(self) -> dict[str, Any]:
        """Return the summary, with the return and the length of each episode."""
        return {**self.get_summary(), "returns": self.returns, "lengths": self.lengths}

    def __str__(self) -> str:
        decimals = 1 if abs(self.mean) >= 5 else 3
        spread = f"+/- {self.std:.{decimals}f} over {len(self.returns)} episodes"
        text = f"{self.mean:.{decimals}f} {spread if len(self.returns) > 1 else 'in one episode'}"
        return (
            f"{text} ({self.num_capped} truncated at eval.max_steps)" if self.num_capped else text
        )


def run_policy(policy: Policy, envs: BatchEnv[Array]) -> Iterator[Batch[Array]]:
    """Step `envs` with deterministic actions, and yield each result, while it has instances."""
    while len(obs := envs.observe()):
        yield envs.step(policy.act_packed(obs))


def evaluate_policy(
    policy: Policy, env: EnvFactory, episodes: int, max_steps: int, seed: int, stream: SeedStream
) -> EvaluationResult:
    """Run `episodes` episodes, each to its end, so that short ones are not overrepresented.

    Args:
        max_steps: the length at which an episode is truncated, unless the env's limit is higher.
        seed, stream: determine one seed per episode. The global generators are left unchanged.
    """
    seeds = derive_seeds(seed, stream, 1 if env.data else episodes)  # a dataset has one episode
    num_envs = 1 if (env.spaces.observations.num_states or 0) > MAX_BATCHED_STATES else MAX_ENVS
    env = dataclasses.replace(env, name=f"{env.name} in evaluation", num_envs=num_envs)
    if isinstance(env.make, SingleInstance):
        env = dataclasses.replace(env, make=env.make.borrow_instance, num_envs=1)
    with fork_global_rng(seeds[0]), closing(EpisodicBatchEnv(env, seeds, max_steps)) as envs:
        for _ in run_policy(policy, envs):
            pass
    return EvaluationResult(envs.returns, envs.lengths, envs.num_capped)
