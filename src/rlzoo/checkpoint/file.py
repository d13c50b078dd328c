"""A checkpoint is one safetensors file with up to two sections: `policy` and `state`.

The arrays of a section are stored as `<section>/<key>`. The header holds its other values as JSON
and a checksum of both, so that a policy loads without reading a replay buffer.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from rlzoo.errors import InputError
from rlzoo.files import write_atomically

FORMAT_VERSION = 2


class CorruptCheckpointError(InputError):
    """A checkpoint cannot be read. An earlier one may be valid."""


def write_checkpoint(
    path: Path,
    steps: int,
    sections: Mapping[str, Mapping[str, Any]],
    backup: Path | None = None,
    version: int | None = None,
) -> None:
    """Write `sections`, which hold NumPy arrays and JSON data, atomically to `path`.

    The file that was at `path` moves to `backup` once the new one is complete. `version` is the
    format of `sections`, if it is not the current one.
    """
    header = {"format": str(version or FORMAT_VERSION), "steps": str(steps)}
    tensors: dict[str, Any] = {}
    for section, content in sections.items():
        arrays = {
            k: np.asarray(x, order="C") for k, x in content.items() if isinstance(x, np.ndarray)
        }
        header[section] = json.dumps({k: x for k, x in content.items() if k not in arrays})
        checksum = _compute_checksum(header, section, sorted(arrays), arrays.__getitem__)
        header[f"{section}_checksum"] = checksum
        tensors |= {f"{section}/{key}": array for key, array in arrays.items()}
    with write_atomically(path, backup) as temporary_path:
        try:
            safetensors.numpy.save_file(tensors, temporary_path, header)
        except SafetensorError as error:
            raise OSError(str(error)) from error


def copy_policy_section(source: Path, destination: Path) -> None:
    """Write a checkpoint that holds only the policy of `source`, in the same format."""
    with CheckpointSection(source, "policy") as policy:
        write_checkpoint(destination, policy.steps, {"policy": dict(policy)}, None, policy.version)


class CheckpointSection(Mapping[str, Any]):
    """One section of a checkpoint with a valid checksum, as stored. Arrays are read on access.

    The file is memory-mapped until `close`, or the end of a `with` block. Until then, deleting it
    frees no disk space, and Windows cannot replace it.
    """

    def __init__(self, path: Path, section: str) -> None:
        self.path, self._prefix = path, f"{section}/"
        self._file: Any = None
        try:
            self._file = safe_open(path, "numpy")
            header = self._file.metadata()
            self.version = int(header["format"])
            if self.version <= FORMAT_VERSION:
                if section not in header:
                    raise ValueError(f"it has no {section} section")
                names = filter(lambda name: name.startswith(self._prefix), self._file.keys())
                self.array_keys = dict.fromkeys(sorted(x.removeprefix(self._prefix) for x in names))
                checksum = _compute_checksum(header, section, self.array_keys, self._read_array)
                if header[f"{section}_checksum"] != checksum:
                    raise ValueError("checksum mismatch")
                self.steps = int(header["steps"])
                self._values = json.loads(header[section])
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            self.close()
            raise CorruptCheckpointError(f"The checkpoint {path} is corrupt ({error}).") from error
        check_format_version(path, self.version)

    def close(self) -> None:
        """Release the memory map. Arrays that were read are copies, and stay valid."""
        self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, key: str) -> Any:
        return self._read_array(key) if key in self.array_keys else self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._values, *self.array_keys])

    def __len__(self) -> int:
        return len(self._values) + len(self.array_keys)

    def _read_array(self, key: str) -> Any:
        return self._file.get_tensor(self._prefix + key)


def check_format_version(path: Path, version: Any) -> None:
    """Raise InputError unless this release can read the file at `path`."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {version}, but this rlzoo reads formats 1 to {FORMAT_VERSION}. "
            "Upgrade rlzoo."
        )


def _compute_checksum(
    header: Mapping[str, str], section: str, keys: Iterable[str], read_array: Callable[[str], Any]
) -> str:
    checksum = zlib.crc32("\n".join(header[key] for key in ("format", "steps", section)).encode())
    for key in keys:
        array = read_array(key)
        checksum = zlib.crc32(f"{key}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1), checksum)
    return f"{checksum:08x}"
