"""Isolates rlzoo from the caller's torch settings, and the caller's generators from rlzoo."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


class _Float32Default:
    """Sets the default dtype, which all threads share, until the last of them exits."""

    def __init__(self) -> None:
        self._lock, self._num_entries, self._caller_dtype = threading.Lock(), 0, torch.float32

    def __enter__(self) -> None:
        with self._lock:
            if (dtype := torch.get_default_dtype()) != torch.float32 or not self._num_entries:
                self._caller_dtype = dtype
                torch.set_default_dtype(torch.float32)
            self._num_entries += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._num_entries -= 1
            if not self._num_entries and self._caller_dtype != torch.float32:
                torch.set_default_dtype(self._caller_dtype)


_FLOAT32_DEFAULT = _Float32Default()


@contextmanager
def use_torch_defaults() -> Iterator[None]:
    """Default to float32 on the CPU, without autocast or inference mode. Restore all on exit."""
    with _FLOAT32_DEFAULT, ExitStack() as stack:
        if torch.is_inference_mode_enabled():
            is_grad_enabled = torch.is_grad_enabled()  # which leaving inference mode would set
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(is_grad_enabled))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


@contextmanager
def fork_device_rng(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the global generator of `device`, and restore its state on exit."""
    if device.type not in ("cuda", "mps"):
        yield
        return
    module = torch.get_device_module(device)
    caller_state = module.get_rng_state(device)
    module.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
    try:
        yield
    finally:
        module.set_rng_state(caller_state, device)
