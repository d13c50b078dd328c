"""`evaluate_policy`, called directly with stub and classical policies."""

import random
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import run_command
from toy_envs import Faulty, Masked, NonTerminating, OneReward, StepCounter, make_obs

from rlzoo.classical.policies.kernel import KernelQ
from rlzoo.classical.policies.linear import LinearQ
from rlzoo.classical.policies.table import QTable
from rlzoo.core import EnvData, SeedStream, derive_seeds
from rlzoo.envs.factory import build_env_factory
from rlzoo.errors import EnvOutputError
from rlzoo.training.evaluation import MAX_ENVS, evaluate_policy

STREAM = SeedStream.FINAL_EVALUATION


class ConstantPolicy:
    def __init__(self, action=0):
        self.action, self.batch_sizes = action, []

    def act_packed(self, obs):
        self.batch_sizes.append(len(obs))
        return np.full(len(obs), self.action)


def evaluate_env(make_env, episodes, policy=None, max_steps=100, **options):
    factory = build_env_factory("env", make_env, **options)
    return evaluate_policy(policy or ConstantPolicy(), factory, episodes, max_steps, 0, STREAM)


def test_each_episode_runs_to_its_end_with_its_own_seed():
    env, expected = StepCounter(), []
    for seed in derive_seeds(0, STREAM, 50):
        env.reset(seed=seed)
        expected.append(3 + env.sign)
    policy = ConstantPolicy()
    result = evaluate_env(StepCounter, 50, policy)
    assert result.returns == result.lengths == expected
    assert (policy.batch_sizes[0], sum(policy.batch_sizes)) == (MAX_ENVS, sum(expected))
    assert policy.batch_sizes == sorted(policy.batch_sizes, reverse=True)
    assert result.num_capped == 0


def test_returns_are_summed_in_float64():
    class TinyReward(OneReward):
        def step(self, action):
            return make_obs(0), 1 + 1e-12, True, False, {}

    assert evaluate_env(TinyReward, 2).returns == [1 + 1e-12] * 2


def test_returns_exclude_reward_wrappers():
    wrappers = [lambda env: gym.wrappers.ClipReward(env, max_reward=0.5)]
    assert evaluate_env(OneReward, 20, wrappers=wrappers).returns == [3] * 20


@pytest.mark.parametrize(("time_limit", "length", "capped"), [(None, 7, 20), (9, 9, 0), (5, 5, 0)])
def test_max_steps_applies_only_without_time_limit(time_limit, length, capped):
    result = evaluate_env(NonTerminating, 20, max_steps=7, max_episode_steps=time_limit)
    assert (result.lengths, result.num_capped) == ([length] * 20, capped)
    assert ("20 truncated at eval.max_steps" in str(result)) == bool(capped)


def test_global_generators_are_seeded_and_restored():
    class GlobalRandomEnv(OneReward):
        def reset(self, **options):
            self.reset_value = random.random()
            return super().reset(**options)

        def step(self, action):
            return make_obs(0), self.reset_value + 2 * random.random(), True, False, {}

    # An instance resets right after its last step, before the next instance steps.
    rng = random.Random(derive_seeds(0, STREAM)[0])
    reset_values, expected = [rng.random() for _ in range(MAX_ENVS)], []
    for episode in range(MAX_ENVS + 2):
        expected.append(reset_values[episode] + 2 * rng.random())
        if episode < 2:
            reset_values.append(rng.random())

    factory = build_env_factory("env", GlobalRandomEnv)
    state = random.getstate()
    result = evaluate_policy(ConstantPolicy(), factory, MAX_ENVS + 2, 100, 0, STREAM)
    assert result.returns == expected
    assert random.getstate() == state


def test_dataset_env_runs_one_uncapped_episode_in_evaluation_mode():
    class DatasetEnv(OneReward):
        length = 1

        def describe_data(self):
            return EnvData("data.csv", "hash", "summary")

        def enter_evaluation_mode(self):
            self.length = 30
            return self.length

        def step(self, action):
            self.t += 1
            return make_obs(0), 1.0, False, self.t == self.length, {}

    result = evaluate_env(DatasetEnv, 10, max_steps=5)
    assert (result.lengths, result.num_capped) == ([30], 0)


@pytest.mark.parametrize("fault", ["nan_obs", "shape", "inf_reward", "reward_shape"])
def test_invalid_output_raises_with_step_and_closes_instances(fault):
    open_envs = set()

    class TrackedEnv(Faulty):
        def __init__(self):
            super().__init__(fault, terminates=False)
            open_envs.add(self)

        def close(self):
            open_envs.remove(self)

    with pytest.raises(EnvOutputError, match=r"^env in evaluation at step 3: the "):
        evaluate_env(TrackedEnv, 4)
    assert not open_envs


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("policy_class", [LinearQ, KernelQ])
def test_classical_policy_reads_observations_in_float64(policy_class, has_mask):
    class NearlyEqualObservations(gym.Env):
        """Action 0 is correct for the observation 1, and action 1 for 1 + 1e-9."""

        observation_space, action_space = spaces.Box(0, 2, (1,), np.float64), spaces.Discrete(2)
        info = {"action_mask": [1, 1]} if has_mask else {}

        def reset(self, *, seed=None, options=None):
            self.label = seed % 2
            return np.array([1 + 1e-9 * self.label]), self.info

        def step(self, action):
            return np.ones(1), float(action == self.label), True, False, self.info

    env_spaces = build_env_factory("env", NearlyEqualObservations).spaces
    if policy_class is LinearQ:
        arrays = {"centre": [1 + 5e-10], "radius": [5e-10], "bounded": [True]}
        arrays = {name: np.array(x) for name, x in arrays.items()} | {"weights": np.eye(2)}
        policy = LinearQ(env_spaces, arrays, "rbf", 1, 1)
    else:
        arrays = {"centres": np.array([[1], [1 + 1e-9]]), "widths": np.array([1e-9])}
        policy = KernelQ(env_spaces, arrays | {"weights": np.eye(2), "offsets": np.zeros(2)})
    assert evaluate_env(NearlyEqualObservations, 20, policy).returns == [1] * 20


def test_env_mask_overrides_stored_mask_of_table():
    class DiscreteMasked(Masked):
        observation_space = spaces.Box(-1, 1, (1,), np.int64)

    arrays = {"q": np.tile([0.0, 1.0, 5.0], (3, 1)), "allowed": np.ones((3, 3), bool)}
    policy = QTable(build_env_factory("env", DiscreteMasked).spaces, arrays)
    assert evaluate_env(DiscreteMasked, 3, policy).returns == [5 + 1] * 3


def test_evaluation_of_classical_policy_does_not_import_torch():
    script = """
import sys, numpy as np
from rlzoo.classical.policies.table import QTable
from rlzoo.envs.factory import build_env_factory
from rlzoo.training.evaluation import evaluate_policy
factory = build_env_factory("FrozenLake-v1")
policy = QTable(factory.spaces, {"q": np.zeros((16, 4)), "allowed": np.ones((16, 4), bool)})
evaluate_policy(policy, factory, 2, 100, 0, 0)
print("torch" in sys.modules)
"""
    assert run_command([sys.executable, "-c", script]).stdout == "False\n"
