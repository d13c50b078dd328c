"""Sparse eligibility traces.

Only traces above MIN_TRACE are visited, so the cost of a step does not depend on the table's size.
"""

from typing import NamedTuple

import numpy as np

from rlzoo.checkpoint.stateful import declare_state
from rlzoo.classical.jit import mark_jitable
from rlzoo.core import Array

MIN_TRACE = 1e-9


@declare_state(values="values", is_active="is_active", active_indices="indices", num_active="size")
class Traces(NamedTuple):
    values: Array  # shaped like the parameters
    is_active: Array  # of the same shape: whether the entry is listed in `indices`
    indices: Array  # [num_parameters, 2]; the first `size` rows are the active entries
    size: Array  # [1]

    def clear_state(self) -> None:
        apply_traces(self, self.values, 0.0, 0.0)


def create_traces(shape: tuple[int, ...]) -> Traces:
    """Return zero traces for a two-dimensional parameter array of `shape`."""
    indices = np.zeros((shape[0] * shape[1], 2), np.int32)
    return Traces(np.zeros(shape), np.zeros(shape, bool), indices, np.zeros(1, np.int64))


@mark_jitable
def add_to_trace(traces: Traces, index: tuple[int, int], increment: float) -> None:
    """traces[index] += increment."""
    if not traces.is_active[index]:
        traces.indices[traces.size[0], 0], traces.indices[traces.size[0], 1] = index
        traces.size[0] += 1
        traces.is_active[index] = True
    traces.values[index] += increment


@mark_jitable
def apply_traces(traces: Traces, parameters: Array, scale: float, decay: float) -> None:
    """parameters += scale * traces, and then traces *= decay."""
    num_active = 0
    for row in range(traces.size[0]):
        index = traces.indices[row, 0], traces.indices[row, 1]
        parameters[index] += scale * traces.values[index]
        traces.values[index] *= decay
        if abs(traces.values[index]) > MIN_TRACE:
            traces.indices[num_active, 0], traces.indices[num_active, 1] = index
            num_active += 1
        else:
            traces.values[index], traces.is_active[index] = 0.0, False
    traces.size[0] = num_active
