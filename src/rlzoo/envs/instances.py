"""Limits on the live instances of an env: a distinct index for each, or only one at a time."""

import gc
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym

from rlzoo.envs.wrappers import Env, ResetResult
from rlzoo.errors import RunError

_live_indices: set[int] = set()  # of this process and its workers
_index_lock = threading.Lock()


class ManagedInstance(gym.Wrapper[Any, Any, Any, Any]):
    """Calls `on_reset` before each reset, and `on_close` in place of the env's first `close`."""

    transient = ("_on_close", "_on_reset")  # a checkpoint does not follow these

    def __init__(
        self, env: Env, on_close: Callable[[], None], on_reset: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(env)
        self._on_close, self._on_reset = on_close, on_reset

    def reset(self, **options: Any) -> ResetResult:
        self._on_reset()
        return self.env.reset(**options)

    def close(self) -> None:
        on_close, self._on_close = self._on_close, lambda: None
        on_close()


class IndexedInstances:
    """An `EnvFactory.make` that passes the first free one of `indices` as the argument `kwarg`."""

    def __init__(self, make: Callable[..., Env], kwarg: str, indices: Sequence[int]) -> None:
        self._make, self._kwarg, self._indices = make, kwarg, indices

    def __call__(self, **kwargs: Any) -> Env:
        (index,) = self._acquire_indices(1)
        try:
            env = self._make(**kwargs, **{self._kwarg: index})
        except BaseException:
            _live_indices.discard(index)
            raise

        def close_env() -> None:
            try:
                env.close()
            finally:
                _live_indices.discard(index)

        return ManagedInstance(env, close_env)

    @contextmanager
    def reserve_indices(self, count: int) -> Iterator["IndexedInstances"]:
        """Yield a copy for a worker process, with `count` indices that this process then skips."""
        indices = self._acquire_indices(count)
        try:
            yield IndexedInstances(self._make, self._kwarg, indices)
        finally:
            _live_indices.difference_update(indices)

    def _acquire_indices(self, count: int) -> list[int]:
        with _index_lock:
            free_indices = (index for index in self._indices if index not in _live_indices)
            _live_indices.update(indices := list(itertools.islice(free_indices, count)))
        return indices


def rebuild_env(make: Callable[..., Env], **kwargs: Any) -> Env:
    """Return `make(**kwargs)`, after a closed instance that may hold resources until `__del__`."""
    try:
        return make(**kwargs)
    except Exception:  # a collection is too slow to run every time
        gc.collect()
    return make(**kwargs)


class InstanceConflict(NamedTuple):
    """Why only one instance of an env may be alive."""

    reason: str  # a clause about the env
    shares_state: bool  # whether the instances drive one simulator, which holds their state


class SingleInstance:
    """An `EnvFactory.make` for an env of which only one instance may be alive.

    Attributes:
        is_in_episode: whether the owner of the live instance has started an episode on it.
        before_next_episode: called once, when that owner has ended its episode and resets.
    """

    def __init__(self, make: Callable[..., Env], conflict: InstanceConflict) -> None:
        self._make, self.conflict = make, conflict
        self._env: Env | None = None
        self.is_in_episode = False
        self.before_next_episode: Callable[[], None] | None = None

    def __call__(self, **kwargs: Any) -> Env:
        if self._env is not None:
            raise RunError(f"The env already has a live instance, and {self.conflict.reason}.")
        self._env = rebuild_env(self._make, **kwargs)
        return ManagedInstance(self._env, self.close_instance, self._start_episode)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make, self.conflict)

    def borrow_instance(self) -> Env:
        """Return the live instance, which the borrower cannot close, or else a new one."""
        return self() if self._env is None else ManagedInstance(self._env, lambda: None)

    def close_instance(self) -> None:
        """Close the live instance, if there is one."""
        env, self._env = self._env, None
        self.is_in_episode, self.before_next_episode = False, None
        if env is not None:
            env.close()

    def _start_episode(self) -> None:
        function, self.before_next_episode = self.before_next_episode, None
        self.is_in_episode = True
        if function is not None:
            function()
