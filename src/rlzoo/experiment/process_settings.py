"""The process-wide state that rlzoo changes: random generators, torch's settings and malloc."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from rlzoo.core import Algorithm, SeedStream, Task, derive_seeds
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.process_lock import PROCESS_LOCK
from rlzoo.system import retain_freed_memory
from rlzoo.training.callbacks import Callback


class ProcessLockLender(Callback):
    """Lets other threads load, evaluate and export between the iterations of a run."""

    def on_iteration_end(self, trainer: Any) -> None:
        PROCESS_LOCK.lend()


@contextmanager
def isolate_process(seed: int = 0) -> Iterator[None]:
    """Use the global generators, seeded with `seed`, and torch's defaults. Restore both on exit.

    It also decorates functions. Users' envs and networks can only draw from the global generators,
    so a run in another thread is paused meanwhile.
    """
    with PROCESS_LOCK.borrow(), fork_global_rng(seed), _isolate_torch(seed):
        yield


@contextmanager
def _isolate_torch(seed: int) -> Iterator[None]:
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # otherwise the caller has changed no setting
            from rlzoo.runtime.torch_defaults import fork_device_rng, use_torch_defaults

            stack.enter_context(use_torch_defaults())
            for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
                stack.enter_context(fork_device_rng(torch.device("cuda", index), seed))
        yield


@contextmanager
def set_up_algorithm(build_algorithm: Callable[[], Algorithm], task: Task) -> Iterator[Any]:
    """Yield an algorithm that is set up for `task`. On exit, close it and restore the process."""
    with ExitStack() as stack:
        stack.enter_context(isolate_process(derive_seeds(task.seed, SeedStream.GLOBAL)[0]))
        algorithm: Any = stack.enter_context(closing(build_algorithm()))
        if not algorithm.uses_network:
            algorithm.setup(task)
            yield algorithm
            return
        import torch

        stack.enter_context(torch.enable_grad())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # the initial parameters must not depend on the thread count
        # `torch.manual_seed` would also overwrite the caller's seeds on unused devices.
        torch.default_generator.manual_seed(derive_seeds(task.seed, SeedStream.PARAMETERS)[0])
        algorithm.setup(task)
        algorithm.check_agent_structure()
        torch.set_num_threads(algorithm.runtime.threads)
        if algorithm.runtime.device.type == "cuda":
            # The fastest cuDNN kernels sum in no fixed order, so a seed would not repeat a run.
            cudnn = torch.backends.cudnn
            for name, value in {"deterministic": True, "benchmark": False}.items():
                stack.callback(setattr, cudnn, name, getattr(cudnn, name))
                setattr(cudnn, name, value)
        elif algorithm.agent.is_convolutional:
            stack.enter_context(retain_freed_memory())
        yield algorithm
