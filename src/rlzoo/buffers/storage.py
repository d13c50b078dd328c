"""Preallocated storage for transitions."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from rlzoo.core import Batch
from rlzoo.runtime.memory import check_memory
from rlzoo.spaces import DiscreteActions, Spaces

Field = tuple[tuple[int, ...], torch.dtype]  # the shape and dtype for one transition
SCALAR_FIELD: Field = (), torch.float32
FLAG_FIELD: Field = (), torch.bool


def get_transition_fields(spaces: Spaces) -> dict[str, Field]:
    """Return the fields that the collector fills and that a replay buffer stores."""
    obs = spaces.observations.shape, getattr(torch, spaces.observations.dtype)
    space = spaces.actions
    action = (
        ((), torch.int64) if isinstance(space, DiscreteActions) else ((space.size,), torch.float32)
    )
    flags = {"terminated": FLAG_FIELD, "truncated": FLAG_FIELD}
    return {"obs": obs, "action": action, "next_obs": obs, "reward": SCALAR_FIELD, **flags}


def allocate_batch(
    fields: Mapping[str, Field], batch_shape: tuple[int, ...], device: torch.device, config_key: str
) -> Batch[Tensor]:
    """Return zeros for `fields`, written now so that memory cannot run out during training.

    Raise InputError if they do not fit, advising a lower `config_key`.
    """
    shapes = Batch(fields).map(lambda field: ((*batch_shape, *field[0]), field[1]))
    required = sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes.values())
    check_memory(required, "The stored transitions", config_key, device)
    return shapes.map(lambda field: torch.zeros(field[0], dtype=field[1], device=device))
