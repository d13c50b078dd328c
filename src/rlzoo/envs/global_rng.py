"""Keeps runs reproducible when an env draws from `random`, `np.random` or torch's generator."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np


def seed_global_rng(seed: int) -> None:
    """Seed `random` and `np.random`."""
    random.seed(seed)
    np.random.seed(seed)


@contextmanager
def fork_global_rng(seed: int) -> Iterator[None]:
    """Seed the global generators, including torch's if it is imported, and restore them on exit."""
    with ExitStack() as stack:
        stack.callback(GlobalGenerators().load_state, GlobalGenerators().save_state())
        seed_global_rng(seed)
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield


class GlobalGenerators:
    """Saves and loads the Mersenne Twister states of `random` and `np.random`."""

    def save_state(self) -> dict[str, Any]:
        version, key, cached_gaussian = random.getstate()
        numpy_state: Any = np.random.get_state()  # (name, key, pos, has_gauss, cached_gaussian)
        state = {"python": [version, cached_gaussian], "python_key": np.array(key, np.uint32)}
        return state | {"numpy": numpy_state[2:], "numpy_key": numpy_state[1]}

    def load_state(self, state: Mapping[str, Any]) -> None:
        version, cached_gaussian = state["python"]
        random.setstate((version, tuple(state["python_key"].tolist()), cached_gaussian))
        np.random.set_state(("MT19937", state["numpy_key"], *state["numpy"]))  # type: ignore[arg-type]
