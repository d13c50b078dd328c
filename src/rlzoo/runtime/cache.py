"""The on-disk cache of compiled graphs, shared by all runs of one user."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rlzoo.files import get_cache_directory, write_bytes_atomically

LOCK_TIMEOUT_SECONDS = 300


def read_entry(key: str) -> bytes | None:
    """Return the graph stored under `key`, or None if it is missing or corrupt."""
    with suppress(OSError):
        checksum, _, graph = _get_entry_path(key).read_bytes().partition(b"\n")
        return graph if checksum == _compute_checksum(key, graph) else None
    return None


def write_entry(key: str, graph: bytes) -> None:
    """Store `graph` under `key`. A read-only or full disk only makes the next run recompile."""
    with suppress(OSError):
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        write_bytes_atomically(_get_entry_path(key), _compute_checksum(key, graph) + b"\n" + graph)


@contextmanager
def lock_entry(key: str) -> Iterator[None]:
    """Lock the entry `key` if it is missing, so that concurrent jobs compile it only once."""
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # without a lock, each job compiles
            if not (path := _get_entry_path(key)).exists():
                from filelock import FileLock

                lock_path = path.parent / "locks" / path.stem
                stack.enter_context(FileLock(lock_path, LOCK_TIMEOUT_SECONDS))
        yield


def _get_entry_path(key: str) -> Path:
    return get_cache_directory() / f"{hashlib.sha256(key.encode()).hexdigest()}.graph"


def _compute_checksum(key: str, graph: bytes) -> bytes:
    return hashlib.sha256(key.encode() + graph).hexdigest().encode()
