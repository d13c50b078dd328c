"""The CPUs and memory that this process may use, and its memory allocator."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # glibc's mallopt parameters


def get_core_count() -> int:
    """Return the number of usable CPUs, given the affinity mask and any cgroup quota."""
    import joblib

    return joblib.cpu_count()


def get_available_memory() -> int:
    """Return the bytes that can still be allocated, within any cgroup and `ulimit -v` limits."""
    limits = [psutil.virtual_memory().available, *read_cgroup_headroom(Path("/"))]
    if psutil.LINUX and (limit := (process := psutil.Process()).rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - process.memory_info().vms)
    return max(min(limits), 0)


def read_cgroup_headroom(root: Path) -> Iterator[int]:
    """Yield limit minus usage for each cgroup, under the file system `root`, that limits memory.

    Slurm sets the limit on an ancestor of the process's cgroup. The page cache does not count as
    usage, because it can be reclaimed.
    """
    listing = root / "proc/self/cgroup"
    groups = re.findall(r":(memory|):/(.*)", listing.read_text()) if listing.exists() else []
    for controller, path in groups:
        limit_file = "memory.limit_in_bytes" if controller else "memory.max"  # version 1 or 2
        for group in (Path(path), *Path(path).parents):
            directory = root / "sys/fs/cgroup" / controller / group
            with suppress(OSError, ValueError):  # the cgroup is not mounted, or its limit is "max"
                statistics = (directory / "memory.stat").read_text()
                usage = re.findall(r"^(?:anon|total_rss) (\d+)", statistics, re.M)
                yield int((directory / limit_file).read_text()) - sum(map(int, usage))


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Stop glibc from returning large freed blocks to the system.

    A CNN allocates the same blocks in every step, and their page faults can take as long as its
    convolutions.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**30)
    try:
        yield
    finally:  # glibc's dynamic thresholds reach these values in a program with large arrays
        libc.mallopt(M_MMAP_MAX, 2**16)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
