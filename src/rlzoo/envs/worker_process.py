"""Worker processes that exchange pickled messages over their standard streams.

Each is a fresh interpreter. Unlike a `multiprocessing` child it imports neither torch nor the
user's script, it starts the same way from a notebook or a sweep job, and it exits when the parent
dies for any reason.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from io import BufferedReader
from typing import IO, Any


class WorkerProcess:
    """Runs `serve_requests()` of `module`. `popen_options` are passed to `subprocess.Popen`."""

    def __init__(self, module: str, **popen_options: Any) -> None:
        # The worker uses the parent's `sys.path`, so that it can unpickle the user's classes.
        code = f"import sys; sys.path[:] = sys.argv[1:]; import {module}; {module}.serve_requests()"
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", code, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # so that it does not receive the terminal's SIGINT
            **popen_options,
        )

    def send_message(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `receive_message` reports a dead process
            write_message(self.process.stdin, message)

    def receive_message(self, timeout: float | None = None) -> Any:
        """Return the next message, or None if the process has died.

        After `timeout` seconds, kill the process and raise TimeoutError.
        """
        if timeout is None:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                return pickle.load(self.process.stdout)
            return None
        deadline, timer = time.monotonic() + timeout, threading.Timer(timeout, self._kill_group)
        timer.start()
        try:
            message = self.receive_message()
        finally:
            timer.cancel()
        if message is None and time.monotonic() >= deadline:
            raise TimeoutError(f"no reply within {timeout:g} s")
        return message

    def close(self, timeout: float) -> None:
        """Close the worker's stdin, wait `timeout` seconds, then kill its process group."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.communicate(timeout=timeout)  # on EOF the worker closes its envs
        self._kill_group()
        self.process.communicate()

    def _kill_group(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError, AttributeError):  # Windows has no `killpg`
            os.killpg(self.process.pid, signal.SIGKILL)


def connect_to_parent(grace_seconds: float = 1) -> tuple[BufferedReader, IO[bytes]]:
    """Set up a worker process, and return its request stream and its reply stream.

    The process is killed `grace_seconds` after its parent has died.
    """
    # A scheduler signals every process of a job, but the parent decides when to stop.
    for name in {"SIGTERM", "SIGHUP", "SIGUSR2"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # redirect stdout to stderr, so that an env's prints cannot corrupt the replies
    if hasattr(os, "fork"):
        # A process forked by an env would keep the pipe open, and hide this worker's death.
        os.register_at_fork(after_in_child=lambda: os.dup2(2, replies.fileno()))
        arguments = os.getppid(), grace_seconds
        threading.Thread(target=_exit_with_parent, args=arguments, daemon=True).start()
    return requests, replies


def _exit_with_parent(parent_pid: int, grace_seconds: float) -> None:
    """Kill this process group once the parent has died, even if an env hangs."""
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    time.sleep(grace_seconds)  # for the envs to close
    os.killpg(0, signal.SIGKILL)


def write_message(stream: IO[bytes], message: Any) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()
