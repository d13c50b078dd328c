"""Rejects allocations that cannot fit, before they are made."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rlzoo.errors import InputError
from rlzoo.system import get_available_memory

CPU = torch.device("cpu")


def check_memory(num_bytes: float, purpose: str, config_keys: str, device: torch.device) -> None:
    """Raise InputError, advising lower `config_keys`, if `num_bytes` do not fit on `device`."""
    if device.type == "cuda":
        torch.cuda.empty_cache()  # blocks cached from an earlier run would count as used
    available = (
        torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else get_available_memory()
    )
    if num_bytes > available:
        raise InputError(
            f"{purpose} would take {num_bytes / 1e9:,.1f} GB, but the limit is the "
            f"{available / 1e9:,.1f} GB available on {device}. Lower {config_keys}."
        )


class ParameterMemoryCheck(TorchFunctionMode):
    """Checks the memory for each layer that is constructed in this context, before it allocates.

    `bytes_per_parameter` includes whatever training will allocate for each parameter.
    """

    def __init__(self, bytes_per_parameter: int) -> None:
        super().__init__()
        self._bytes_per_parameter, self._num_bytes, self._checked_bytes = bytes_per_parameter, 0, 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.empty and args:  # how every torch.nn layer creates its parameters
            shape = args[0] if isinstance(args[0], Sequence) else args
            self._num_bytes += self._bytes_per_parameter * math.prod(shape)
            if self._num_bytes > self._checked_bytes + 2**26:  # a check reads several files
                check_memory(
                    self._num_bytes, "Training the network", "the sizes under network", CPU
                )
                self._checked_bytes = self._num_bytes
        return func(*args, **(kwargs or {}))
