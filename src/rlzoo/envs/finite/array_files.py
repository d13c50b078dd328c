"""Reads a user's .npy and .npz files, after checking the sizes that their headers declare."""

import contextlib
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from rlzoo.core import Array
from rlzoo.errors import InputError

MAX_ARRAY_BYTES = 10**9  # of all arrays in a file, after decompression and conversion to float64


def load_npy(path: Path) -> Array:
    """Return the array in the .npy file `path`."""
    with _translate_errors(path, ".npy", "numpy.save"), path.open("rb") as file:
        _check_size(path, _read_byte_count(file))
        return np.load(path)


def load_npz(path: Path) -> dict[str, Array]:
    """Return the arrays in the .npz file `path`, by name."""
    with _translate_errors(path, ".npz", "numpy.savez"), zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        _check_size(path, sum(_read_byte_count(archive.open(x)) for x in archive.infolist()))
        with np.load(path) as arrays:
            return dict(arrays)


def _read_byte_count(file: IO[bytes]) -> int:
    """Return the size as float64 of the array in `file`, from its .npy header."""
    if npy_format.read_magic(file) == (1, 0):
        shape, _, dtype = npy_format.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy_format.read_array_header_2_0(file)
    if dtype.kind not in "biuf":
        raise ValueError(f"the dtype is {dtype}")
    return math.prod(shape) * max(8, dtype.itemsize)


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_ARRAY_BYTES:
        raise InputError(
            f"The arrays in {path} take {byte_count / 10**9:,.1f} GB, over the limit of "
            f"{MAX_ARRAY_BYTES / 10**9:g} GB. Use fewer states or actions."
        )


@contextlib.contextmanager
def _translate_errors(path: Path, suffix: str, writer_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, tokenize and NumPy each raise their own types
        reason = getattr(error, "strerror", None) or f"it is not a valid {suffix} file of numbers"
        raise InputError(f"Cannot read {path}: {reason}. Write it with {writer_name}.") from error
