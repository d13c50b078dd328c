"""The child process in which a sweep trains, so that a crash in native code ends only one job.

It is reused for later jobs, which then import nothing.
"""

import faulthandler
import gc
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import TypeVar

from rlzoo.envs.worker_process import WorkerProcess, connect_to_parent, write_message
from rlzoo.errors import Interrupted, RunError

ResultT = TypeVar("ResultT")
SAVE_TIMEOUT_SECONDS = 60  # for a job to save a checkpoint after its parent was killed
EXIT_TIMEOUT_SECONDS = 10

_workers: list[WorkerProcess] = []  # at most one
_busy_lock = threading.Lock()  # held while a job process runs a function


class ProcessCrashError(RunError):
    """The process of a job ended without reporting a result."""


def call_in_job_process(function: Callable[[], ResultT]) -> ResultT:
    """Return `function()`, which must be picklable and raise nothing but an interrupt.

    If this process is interrupted, wait until the job has saved a checkpoint.
    """
    if not _workers or _workers[0].process.poll() is not None:
        close_job_process()
        _workers.append(WorkerProcess(__name__))
    worker = _workers[0]
    try:
        worker.send_message((Path.cwd(), function))
        reply = worker.receive_message()
    except BaseException:
        worker.process.terminate()
        try:
            worker.process.wait()
        finally:
            close_job_process(timeout=0)
        raise
    if reply is not None and not isinstance(reply, Interrupted):
        return reply[0]
    close_job_process()
    if (status := worker.process.returncode) == -signal.SIGTERM or reply is not None:
        raise reply or Interrupted(signal.SIGTERM)
    cause = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
    raise ProcessCrashError(f"The job's process crashed with {cause}.")


def close_job_process(timeout: float = EXIT_TIMEOUT_SECONDS) -> None:
    """End the child process, if there is one. After `timeout` seconds it is killed."""
    if _workers:
        _workers.pop().close(timeout)


def serve_requests() -> None:
    """The main function of the child process."""
    requests, replies = connect_to_parent(grace_seconds=SAVE_TIMEOUT_SECONDS)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a trainer defers it while it runs
    start_parent_watchdog(os.getppid())
    faulthandler.enable()
    gc.set_threshold(200_000)  # as in `cli.main`
    with suppress(EOFError, BrokenPipeError):
        try:
            while True:
                working_directory, function = pickle.load(requests)
                with _busy_lock, chdir(working_directory):
                    write_message(replies, (function(),))
        except Interrupted as interrupt:
            write_message(replies, interrupt)
    gc.freeze()


def start_parent_watchdog(parent_pid: int) -> None:
    """Stop this process if it is a child of `parent_pid` and that process is killed."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)
        _busy_lock.acquire(timeout=SAVE_TIMEOUT_SECONDS)
        os._exit(1)

    if os.getppid() == parent_pid and all(x.name != "watchdog" for x in threading.enumerate()):
        threading.Thread(target=watch_parent, name="watchdog", daemon=True).start()
