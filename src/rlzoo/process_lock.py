"""Serializes the threads that use process-wide state, above all the global random generators."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.05
MIN_BLOCKED_POLLS = 20


class ProcessLock:
    """A reentrant lock that a run holds from start to end, and lends out between its iterations.

    A run uses `with lock`. A shorter operation uses `with lock.borrow()`, and must restore the
    process-wide state before it exits. An owner that is blocked in a `threading` primitive for a
    second lends the lock too, because it may be waiting for the very thread that needs the lock.
    """

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._owners: list[int | None] = []  # a stack of thread ids; None while the lock is lent
        self._waiting_borrowers: set[int] = set()
        self._admitted_borrowers: set[int] = set()
        self._next_lend_time = 0.0

    def __enter__(self) -> None:
        self._acquire(is_borrower=False)

    def __exit__(self, *_: object) -> None:
        self._remove_owner(threading.get_ident())

    @contextmanager
    def borrow(self) -> Iterator[None]:
        """Hold the lock, after waiting for the end of a run's iteration instead of the run's."""
        self._acquire(is_borrower=True)
        try:
            yield
        finally:
            self._remove_owner(threading.get_ident())

    def lend(self) -> None:
        """Let the waiting borrowers run. They get at most half of the owner's time."""
        if not self._waiting_borrowers or (start_time := time.monotonic()) < self._next_lend_time:
            return
        with self._condition:
            self._admitted_borrowers = set(self._waiting_borrowers)
            self._owners.append(None)
            self._condition.notify_all()
            try:
                self._condition.wait_for(
                    lambda: not self._admitted_borrowers and self._owners[-1] is None
                )
            finally:
                self._remove_owner(None)
        self._next_lend_time = 2 * time.monotonic() - start_time

    def _acquire(self, is_borrower: bool) -> None:
        thread_id, num_blocked_polls = threading.get_ident(), 0
        with self._condition:
            if is_borrower:
                self._waiting_borrowers.add(thread_id)
            try:
                while self._owners and (owner := self._owners[-1]) != thread_id:
                    is_admitted = owner is None and thread_id in self._admitted_borrowers
                    if is_admitted or num_blocked_polls >= MIN_BLOCKED_POLLS:
                        break
                    is_timeout = not self._condition.wait(POLL_SECONDS)
                    is_blocked = is_timeout and owner is not None and _is_thread_blocked(owner)
                    num_blocked_polls = num_blocked_polls + 1 if is_blocked else 0
                self._owners.append(thread_id)
            finally:
                self._waiting_borrowers.discard(thread_id)
                self._admitted_borrowers.discard(thread_id)
                self._condition.notify_all()

    def _remove_owner(self, owner: int | None) -> None:
        with self._condition:
            del self._owners[-1 - self._owners[::-1].index(owner)]
            self._condition.notify_all()


def _is_thread_blocked(thread_id: int) -> bool:
    frame = sys._current_frames().get(thread_id)  # None in a forked child process
    return frame is None or frame.f_globals is vars(threading)


PROCESS_LOCK = ProcessLock()
