"""The cache directory, and atomic writes for files that other processes may be reading."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from rlzoo.errors import InputError


def get_cache_directory() -> Path:
    return Path(os.environ.get("RLZOO_CACHE_DIR") or platformdirs.user_cache_dir("rlzoo"))


@contextmanager
def write_atomically(path: Path, backup: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write, then rename it to `path` and the old file to `backup`.

    Readers see the complete old file or the complete new one, even if the writer is killed.
    """
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        temporary_path.touch()
        mode = temporary_path.stat().st_mode
        yield temporary_path
        temporary_path.chmod(mode)  # a library that replaces the file may restrict its mode
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if backup is not None and path.exists():
            path.replace(backup)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def copy_atomically(source: Path, destination: Path) -> None:
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)


def check_no_symlinks(directory: Path, *patterns: str) -> None:
    """Raise InputError if a path under `directory` that matches one of `patterns` is a symlink."""
    for parent, _, name in (pattern.rpartition("/") for pattern in patterns):
        # Unlike a literal name, a wildcard also matches a dangling symlink.
        for path in (directory / parent).glob("*"):
            if path.match(name) and path.is_symlink():
                raise InputError(
                    f"{path} is a symlink, and rlzoo does not write through one. "
                    "Replace it with its target, or delete it."
                )
