"""The `BatchEnv` contract, for every implementation that training uses."""

import copy
from contextlib import ExitStack, closing

import numpy as np
import pytest
import torch
import toy_envs  # noqa: F401 (registers ToyCounter-v0)

from rlzoo.core import Batch
from rlzoo.envs.atari import AtariBatchEnv
from rlzoo.envs.batch import build_batch_env
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.subproc import SubprocBatchEnv
from rlzoo.envs.tensor import TensorBatchEnv
from rlzoo.envs.training_batch import SyncBatchEnv

NUM_ENVS = 3
MAX_STEPS = 5  # no episode of these envs terminates earlier
CPU = torch.device("cpu")
IMPLEMENTATIONS = {
    SyncBatchEnv: ("CartPole-v1", {"native": False}),
    SubprocBatchEnv: ("CartPole-v1", {"workers": 2}),
    TensorBatchEnv: ("CartPole-v1", {}),
    AtariBatchEnv: ("ALE/Breakout-v5", {"kwargs": {"noop_max": 0, "use_fire_reset": False}}),
}


@pytest.fixture(scope="module", params=IMPLEMENTATIONS, ids=lambda cls: cls.__name__)
def env_class(request):
    return request.param


@pytest.fixture(scope="module")
def factory(env_class):
    env_id, options = IMPLEMENTATIONS[env_class]
    return build_env_factory(env_id, num_envs=NUM_ENVS, max_episode_steps=MAX_STEPS, **options)


@pytest.fixture
def build_envs(factory, list_new_children):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(build_batch_env(factory, 0, CPU)))
    assert not list_new_children()


def to_numpy(array):
    """Return a copy, because a `BatchEnv` may overwrite its arrays in the next step."""
    return torch.as_tensor(array).cpu().numpy().copy()


def collect_steps(envs, num_steps):
    """Return a batch of shape [num_steps, N, ...], with the observations that were acted on."""
    steps = []
    for t in range(num_steps):
        actions, obs = (np.arange(NUM_ENVS) + t) % 2, to_numpy(envs.observe())
        if envs.device is not None:
            actions = torch.as_tensor(actions, device=envs.device)
        steps.append({"obs": obs, **envs.step(actions).map(to_numpy)})
    return Batch({name: np.stack([step[name] for step in steps]) for name in steps[0]})


def test_capabilities_match_array_types(env_class, factory, build_envs):
    envs, space = build_envs(), factory.spaces.observations
    assert type(envs) is env_class
    assert (envs.device, envs.traceable) == ((CPU, True) if factory.tensor_env else (None, False))
    assert hasattr(envs, "sample_noise") == envs.traceable

    actions = np.zeros(NUM_ENVS, np.int64)
    batch = envs.step(actions if envs.device is None else torch.from_numpy(actions))
    assert isinstance(batch, Batch)
    arrays = Batch(obs=envs.observe(), **batch)
    array_type = np.ndarray if envs.device is None else torch.Tensor
    assert all(isinstance(array, array_type) for array in arrays.values())
    assert {name: (x.shape, x.dtype.name) for name, x in arrays.map(to_numpy).items()} == {
        "obs": ((NUM_ENVS, *space.shape), space.dtype),
        "next_obs": ((NUM_ENVS, *space.shape), space.dtype),
        "reward": ((NUM_ENVS,), "float32"),
        "terminated": ((NUM_ENVS,), "bool"),
        "truncated": ((NUM_ENVS,), "bool"),
    }


def test_autoreset_returns_true_next_obs(factory, build_envs):
    rollout = collect_steps(build_envs(), 2 * MAX_STEPS + 1)
    assert not rollout.terminated.any()
    for t, index in np.ndindex(2 * MAX_STEPS, NUM_ENVS):
        obs, next_obs = rollout.obs[t, index], rollout.next_obs[t, index]
        assert rollout.truncated[t, index] == ((t + 1) % MAX_STEPS == 0)
        assert np.array_equal(rollout.obs[t + 1, index], next_obs) != rollout.truncated[t, index]
        if factory.frame_stack > 1:
            np.testing.assert_array_equal(next_obs[:-1], obs[1:])
        else:  # CartPole's position advances by its velocity times 0.02
            assert next_obs[0] == pytest.approx(obs[0] + 0.02 * obs[1], abs=1e-6)


def test_restart_starts_new_episodes(build_envs):
    envs = build_envs()
    last_obs = collect_steps(envs, MAX_STEPS - 2).next_obs[-1]
    envs.restart()
    rollout = collect_steps(envs, MAX_STEPS)
    assert not any(map(np.array_equal, rollout.obs[0], last_obs))
    assert rollout.truncated.sum(1).tolist() == [0] * (MAX_STEPS - 1) + [NUM_ENVS]


@pytest.mark.parametrize("num_steps", [0, MAX_STEPS + 2])
def test_state_round_trip_reproduces_later_steps(build_envs, num_steps):
    envs, restored_envs = build_envs(), build_envs()
    if num_steps:
        envs.restart()
        collect_steps(envs, num_steps)
    collect_steps(restored_envs, 1)
    restored_envs.load_state(copy.deepcopy(envs.save_state()))
    expected, actual = (collect_steps(x, 2 * MAX_STEPS) for x in (envs, restored_envs))
    np.testing.assert_equal(dict(actual), dict(expected))


@pytest.mark.parametrize("workers", [1, 2])
def test_next_obs_is_copied_from_env_that_reuses_its_array(workers):
    factory = build_env_factory("ToyCounter-v0", num_envs=3, workers=workers, max_episode_steps=3)
    outcomes = set()
    with closing(build_batch_env(factory, 0, CPU)) as envs:
        for _ in range(20):
            obs = envs.observe().copy()
            batch = envs.step(np.zeros(3, int))
            np.testing.assert_array_equal(batch.next_obs, obs + 1)
            done = (batch.terminated | batch.truncated)[:, None]
            np.testing.assert_array_equal(envs.observe(), np.where(done, 0, batch.next_obs))
            outcomes |= set(
                zip(batch.next_obs[:, 0], batch.terminated, batch.truncated, strict=True)
            )
    assert outcomes == {(1, False, False), (2, False, False), (2, True, False), (3, False, True)}


def test_workers_forward_extra_fields_and_method_calls():
    class ShardWithSeedField(SyncBatchEnv):
        def __init__(self, factory, seeds):
            super().__init__(factory, seeds)
            self.seeds = np.array(seeds)

        def step(self, actions):
            return Batch(seed=self.seeds, **super().step(actions))

        def sum_seeds(self, initial):
            return initial + self.seeds.sum()

    factory = build_env_factory("CartPole-v1", workers=2)
    with closing(SubprocBatchEnv(factory, [5, 6, 7], ShardWithSeedField)) as envs:
        assert envs.step(np.zeros(3, int)).seed.tolist() == [5, 6, 7]
        assert list(envs.call_shards("sum_seeds", 100)) == [111, 107]
