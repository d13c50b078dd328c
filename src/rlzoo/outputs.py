"""Writes the outputs of commands, replacing only what the same command wrote earlier.

An output directory has a manifest of content hashes. A single file ends in a signature instead, so
that it needs no second file.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rlzoo.errors import InputError
from rlzoo.files import check_no_symlinks, write_atomically, write_bytes_atomically

SIGNATURES = {
    ".gif": b"rlzoo;",  # decoders stop at the trailer that precedes it
    ".mp4": b"\x00\x00\x00\x0dfreerlzoo",  # a `free` box
    ".onnx": b"\x12\x05rlzoo",  # the `producer_name` field; in protobuf, the last one wins
}


@contextmanager
def write_output_file(path: Path, *suffixes: str) -> Iterator[Path]:
    """Yield a temporary path to write, then sign that file and rename it to `path`.

    Raise InputError if `path` has none of `suffixes`, or is a file without rlzoo's signature.
    """
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}.")
    signature = SIGNATURES[path.suffix.lower()]
    with _translate_write_errors(path):
        _check_no_run_symlink(path.parent)
        if _is_occupied(path) and not (_is_regular_file(path) and _has_signature(path, signature)):
            raise _build_overwrite_error(path, "rlzoo command")
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            yield temporary_path
            with temporary_path.open("ab") as file:
                file.write(signature)


def write_output_directory(
    directory: Path, command: str, contents: Mapping[str, bytes], legacy_names: Collection[str] = ()
) -> None:
    """Write `contents`, and delete the other files that an earlier `command` wrote there.

    Raise InputError, before any change, if another file is in the way.

    Args:
        contents: Maps each path, relative to `directory` and joined with `/`, to its content.
        legacy_names: The paths of an earlier output from before manifests, if there is one.
    """
    manifest_path = directory / f".rlzoo_{command}.json"
    subdirectories = sorted({name.rpartition("/")[0] for name in contents} - {""})
    with _translate_write_errors(directory):
        _check_no_run_symlink(directory)
        check_no_symlinks(directory, *subdirectories)
        manifest = _read_manifest(manifest_path)
        # The manifest may come from someone else, so it only selects among the listed files.
        paths = (path for name in ("", *subdirectories) for path in (directory / name).glob("*"))
        owned: dict[str, list[str]] = {}
        for path in filter(_is_regular_file, paths):
            name = path.relative_to(directory).as_posix()
            is_legacy = not manifest and name in legacy_names
            if is_legacy or name in manifest or name in contents:
                digest = _compute_digest(content := path.read_bytes())
                if is_legacy or digest in manifest.get(name, ()) or content == contents.get(name):
                    owned[name] = [digest]
        for name in contents:
            if name not in owned and _is_occupied(directory / name):
                raise _build_overwrite_error(directory / name, command)

        for name in "", *subdirectories:
            (directory / name).mkdir(parents=True, exist_ok=True)
        # It lists the old and the new content, so that a killed command can be repeated.
        digests = {k: [*owned.get(k, ()), _compute_digest(x)] for k, x in contents.items()}
        write_bytes_atomically(manifest_path, json.dumps(owned | digests, indent=2).encode())
        for name, content in contents.items():
            write_bytes_atomically(directory / name, content)
        for name in owned.keys() - contents.keys():
            (directory / name).unlink()


def _read_manifest(path: Path) -> dict[str, list[str]]:
    if _is_regular_file(path):
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(path.read_bytes(), type=dict[str, list[str]])
    return {}


def _check_no_run_symlink(directory: Path) -> None:
    """Reject a path that passes through a symlink in a run directory, which anyone may have set."""
    directory = directory.absolute()
    for link in filter(Path.is_symlink, (directory, *directory.parents)):
        for parent in filter(_is_run_directory, link.parents):
            raise InputError(
                f"{link} is a symlink in the run directory {parent}, and rlzoo does not write "
                "through one. Delete it, or choose another --out."
            )


def _is_run_directory(directory: Path) -> bool:
    names = "result.json", "checkpoints/latest.safetensors", "checkpoints/best.safetensors"
    has_output = any((directory / name).exists() for name in names)
    return has_output and (directory / "config.yaml").exists()


def _is_occupied(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _is_regular_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _has_signature(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(signature), 0))
        return file.read() == signature


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _build_overwrite_error(path: Path, description: str) -> InputError:
    return InputError(
        f"{path} is not from an earlier {description}, or has been edited since. "
        "Delete it, or choose another --out."
    )


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
