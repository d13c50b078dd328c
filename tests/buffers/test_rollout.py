"""Minibatch sampling from the rollout buffer."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rlzoo.buffers.rollout import RolloutBuffer
from rlzoo.buffers.storage import SCALAR_FIELD
from rlzoo.core import Batch
from rlzoo.runtime import Runtime

CPU = torch.device("cpu")


@given(size=st.integers(1, 40), batch_size=st.integers(1, 50))
def test_epoch_covers_every_index_in_equal_minibatches(size, batch_size):
    buffer = RolloutBuffer({"advantage": SCALAR_FIELD}, (size, 1), CPU)
    minibatches = buffer.sample_indices(np.random.default_rng(0), batch_size)
    assert minibatches.shape == (-(-size // batch_size), min(size, batch_size))
    assert set(minibatches.ravel()) == set(range(size))
    assert all(len(set(indices)) == len(indices) for indices in minibatches)


def test_custom_field_is_sampled_in_alignment_with_standard_fields(compiled):
    runtime = Runtime(CPU, "compiled" if compiled else "eager", strict=True)
    fields = {"advantage": SCALAR_FIELD, "info/goal": ((2,), torch.int64)}
    buffer = RolloutBuffer(fields, (3, 4), CPU)
    flat_index = torch.arange(12).view(3, 4)
    rollout = Batch(advantage=flat_index.float(), reward=torch.zeros(3, 4))
    rollout["info/goal"] = torch.stack([flat_index, -flat_index], dim=-1)

    runtime.compile(buffer.store_rollout)(rollout)
    batch = runtime.compile(buffer.__getitem__)(torch.tensor([7, 0, 11]))
    assert isinstance(batch, Batch)
    assert batch.keys() == fields.keys()  # `reward` is not one of the buffer's fields
    assert_close(batch.advantage, torch.tensor([7.0, 0.0, 11.0]))
    assert_close(batch["info/goal"], torch.tensor([[7, -7], [0, 0], [11, -11]]))
