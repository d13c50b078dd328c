"""Uniform and prioritized replay, with and without frame storage."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlzoo import InputError
from rlzoo.buffers.prioritized import PrioritizedReplayBuffer
from rlzoo.buffers.replay import ReplayBuffer
from rlzoo.core import Batch, EnvFactory
from rlzoo.spaces import DiscreteActions, Observations, ObsPart, Spaces

CPU = torch.device("cpu")


def build_env_factory(num_envs=1, frame_stack=None, image_size=1):
    """The observations are vectors if `frame_stack` is None, else stacks of square images."""
    if frame_stack is None:
        part = ObsPart((), (1,))
    else:
        part = ObsPart((), (frame_stack, image_size, image_size), image=True, dtype="uint8")
    spaces = Spaces(Observations((part,)), DiscreteActions(2))
    return EnvFactory("", None, spaces, num_envs, frame_stack=frame_stack or 1)


def generate_rollout(rng, num_steps, env, done_probability=0.2):
    """Return transitions whose action is their flat index, and whose frames shift each step."""
    shape, space = (num_steps, env.num_envs), env.spaces.observations
    terminated, truncated = rng.random((2, *shape)) < done_probability / 2
    obs, next_obs = rng.integers(256, size=(2, *shape, *space.shape)).astype(space.dtype)
    for t in range(num_steps):
        if t:
            continues = ~(terminated | truncated)[t - 1]
            obs[t, continues] = next_obs[t - 1, continues]
        next_obs[t, :, :-1] = obs[t, :, 1:]
    action, reward = np.arange(np.prod(shape)).reshape(shape), rng.random(shape, np.float32)
    rollout = Batch(obs=obs, action=action, next_obs=next_obs, reward=reward)
    return Batch(rollout, terminated=terminated, truncated=truncated).map(torch.tensor)


def slice_rollout(rollout, start, stop):
    return rollout.map(lambda field: field[start:stop])


@given(
    capacity=st.integers(1, 12),
    num_envs=st.integers(1, 3),
    n_step=st.integers(1, 4),
    frame_stack=st.sampled_from([None, 1, 3]),
    prioritized=st.booleans(),
    chunk_sizes=st.lists(st.integers(1, 9), min_size=1, max_size=8),
)
def test_samples_match_naive_reference(
    capacity, num_envs, n_step, frame_stack, prioritized, chunk_sizes
):
    env, rng = build_env_factory(num_envs, frame_stack), np.random.default_rng(capacity)
    if prioritized:
        replay = PrioritizedReplayBuffer(env, capacity, n_step, 0.5, CPU, alpha=0.6, beta=0.4)
    else:
        replay = ReplayBuffer(env, capacity, n_step, 0.5, CPU)
    rollout, num_steps = generate_rollout(rng, sum(chunk_sizes), env, done_probability=0.4), 0
    for chunk_size in chunk_sizes:
        replay.add_rollout(slice_rollout(rollout, num_steps, num_steps + chunk_size))
        num_steps += chunk_size
        batch = replay[torch.tensor(replay.sample_indices(rng, (400,), 0)[0]).unique()]
        assert sorted(batch.action.tolist()) == list(range(num_steps * num_envs))[-replay.size :]
        assert frame_stack or replay.size >= min(capacity, num_steps * num_envs)
        for row, flat_index in enumerate(batch.action.tolist()):
            first, env_index = divmod(flat_index, num_envs)
            for last in range(first, min(first + n_step, num_steps)):
                if rollout.terminated[last, env_index] or rollout.truncated[last, env_index]:
                    break
            rewards = rollout.reward[first : last + 1, env_index].tolist()
            n_step_return = sum(reward * 0.5**k for k, reward in enumerate(rewards))
            assert batch.reward[row].item() == pytest.approx(n_step_return)
            assert batch.discount[row] == 0.5 ** len(rewards) * ~rollout.terminated[last, env_index]
            assert torch.equal(batch.obs[row], rollout.obs[first, env_index])
            assert torch.equal(batch.next_obs[row], rollout.next_obs[last, env_index])


def test_each_frame_is_stored_once_as_uint8():
    env = build_env_factory(2, frame_stack=4, image_size=20)
    replay = ReplayBuffer(env, 2000, 1, 0.9, CPU)
    replay.add_rollout(generate_rollout(np.random.default_rng(0), 3000, env, done_probability=0.01))
    assert replay.size == 2000
    # The frame buffer has wrapped around, so its state holds all of its memory.
    chunks = [x for key, x in replay.save_state().items() if key.startswith("frames/chunks/")]
    assert 1 <= sum(chunk.nbytes for chunk in chunks) / (2000 * 20 * 20) < 1.1


@pytest.mark.parametrize("frame_stack", [None, 1])
def test_partly_filled_buffer_samples_uniformly(frame_stack):
    env, rng = build_env_factory(frame_stack=frame_stack), np.random.default_rng(0)
    replay = ReplayBuffer(env, 100, 1, 0.9, CPU)
    replay.add_rollout(generate_rollout(rng, 5, env))
    counts = np.bincount(replay.sample_indices(rng, (500, 100), 0)[0].ravel())
    np.testing.assert_allclose(counts / 50_000, [0.2] * 5, atol=0.01)


@pytest.mark.parametrize("frame_stack", [None, 4])
def test_capacity_beyond_free_memory_is_rejected_on_construction(frame_stack):
    with pytest.raises(InputError, match=r"GB.*algo\.buffer_size"):
        ReplayBuffer(build_env_factory(1, frame_stack, image_size=84), 10**12, 1, 0.9, CPU)


@pytest.mark.parametrize(("progress", "beta"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_sampling_frequencies_and_importance_weights_follow_priorities(progress, beta):
    env, rng = build_env_factory(), np.random.default_rng(0)
    replay = PrioritizedReplayBuffer(env, 7, 1, 0.9, CPU, alpha=0.5, beta=0.4)
    rollout = generate_rollout(rng, 5, env)
    replay.add_rollout(slice_rollout(rollout, 0, 4))
    replay.update_priorities(np.array([0, 1, 1, 2, 3]), torch.tensor([1.0, -4, -4, 9, 16]))
    replay.add_rollout(slice_rollout(rollout, 4, 5))  # it gets the maximum priority
    priorities = np.array([1, 2, 3, 4, 4])
    indices, weights = replay.sample_indices(rng, (100_000,), progress)
    np.testing.assert_allclose(np.bincount(indices) / 100_000, priorities / 14, atol=0.005)
    np.testing.assert_allclose(weights, priorities[indices] ** -float(beta), rtol=1e-4)
