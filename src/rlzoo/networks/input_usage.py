"""Finds whether a user's torso depends on the units of its input."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from rlzoo.core import TorsoSpec
from rlzoo.networks.agent import ObsEncoder
from rlzoo.spaces import Observations

# These rearrange values without changing them.
LAYOUT_FUNCTIONS = {"__getitem__", "cat", "chunk", "contiguous", "flatten", "float", "permute"}
LAYOUT_FUNCTIONS |= {"reshape", "split", "squeeze", "stack", "transpose", "unsqueeze", "view"}
# These learn or compute their own scale and shift.
AFFINE_FUNCTIONS = {"linear", "conv1d", "layer_norm", "batch_norm"}


def needs_raw_input(torso: TorsoSpec, space: Observations) -> bool:
    """Return whether `torso` does anything to its vector input but pass it to affine layers.

    Such a torso may look up ids or divide by known bounds, which rescaled features would break.
    """
    input_shape = ObsEncoder(space, normalize=False).output_shapes[-1]
    try:
        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            module, vector = torso.build(input_shape, **torso.options), torch.zeros(2, *input_shape)
            with InputTracker(vector) as tracker:
                module(vector)
    except Exception:  # the torso reads values, or has an error that setup will report
        return True
    return tracker.has_other_use


class InputTracker(TorchFunctionMode):
    """Sets `has_other_use` if `vector`, or a view of it, reaches a function that is not affine."""

    def __init__(self, vector: torch.Tensor) -> None:
        super().__init__()
        self._views, self.has_other_use = [vector], False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        outputs = [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]
        if outputs and any(x is view for x in tree_leaves((args, kwargs)) for view in self._views):
            if func.__name__ in LAYOUT_FUNCTIONS:
                self._views += outputs
            elif func.__name__ not in AFFINE_FUNCTIONS:
                self.has_other_use = True
        return result
