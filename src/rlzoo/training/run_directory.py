"""A run directory: creating and locking it, and reading its config, result and checkpoints."""

import hashlib
import itertools
import json
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rlzoo.checkpoint import file as checkpoint_file
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.core import flatten_config
from rlzoo.errors import InputError, log
from rlzoo.files import check_no_symlinks, write_bytes_atomically
from rlzoo.training.run_files import read_config, read_result
from rlzoo.user_modules import remove_from_sys_path

LOCK_FILE = ".lock"
SWEEP_STATE_DIRECTORY = ".sweep"
FINISHED_DIRECTORY = "finished"
# What training writes, relative to the run directory. A directory precedes its contents.
WRITTEN_PATHS = (
    *("config.yaml", "result.json", "metrics.csv", "*.png", "events.out.tfevents.*"),
    *("checkpoints", "checkpoints/*.safetensors", "wandb", "wandb/run_id"),
    *(FINISHED_DIRECTORY, f"{FINISHED_DIRECTORY}/*"),
)


@dataclass(frozen=True)
class Run:
    """A run directory. It is accepted wherever a path is."""

    dir: Path

    def __fspath__(self) -> str:
        return str(self.dir)

    @property
    def result(self) -> dict[str, Any]:
        """The content of result.json. Raise InputError if it is missing or corrupt."""
        return read_result(self.dir / "result.json")

    @property
    def config(self) -> dict[str, Any]:
        """The stored config in the current format. Raise InputError if it is missing or corrupt.

        Interpolations are not resolved.
        """
        config = read_config(self.dir / "config.yaml")
        del config["extended_from"]
        return config

    def check_config_complete(self) -> None:
        """Raise InputError if config.yaml lacks a key that is needed to build the job."""
        read_config(self.dir / "config.yaml", require_all_keys=True)

    @property
    def extended_from(self) -> list[int]:
        """The step counts at which `total_steps` was changed."""
        return read_config(self.dir / "config.yaml")["extended_from"]

    @property
    def finished_steps(self) -> int | None:
        """The number of steps if the status is `finished`, else None."""
        with suppress(InputError):  # a killed run may have no result.json
            if (result := self.result)["status"] == "finished":
                return result["steps"]
        return None

    def list_finished_lengths(self) -> list["Run"]:
        """Return the run as it was at each earlier length at which it finished, shortest first."""
        paths = self.dir.glob(f"{FINISHED_DIRECTORY}/*/config.yaml")
        directories = {int(x.parent.name): x.parent for x in paths if x.parent.name.isdecimal()}
        return [Run(x) for steps, x in sorted(directories.items()) if steps != self.finished_steps]

    def get_checkpoint_path(self, name: str) -> Path:
        """Return the path of the `latest`, `previous` or `best` checkpoint."""
        return self.dir / "checkpoints" / f"{name}.safetensors"

    def has_checkpoint(self) -> bool:
        return any(self.get_checkpoint_path(x).exists() for x in ("latest", "previous"))

    def read_latest_section(self, section: str) -> CheckpointSection | None:
        """Return `section` of the newest valid checkpoint, or None if there is no checkpoint."""
        errors: list[InputError] = []
        for path in filter(Path.exists, map(self.get_checkpoint_path, ("latest", "previous"))):
            try:
                if section != "policy":  # a resume needs both sections valid
                    CheckpointSection(path, "policy").close()
                result = CheckpointSection(path, section)
            except checkpoint_file.CorruptCheckpointError as error:
                errors.append(error)
                continue
            if errors:
                log.warning("%s Using the previous checkpoint.", errors[0])
            elif path.stem == "previous":
                log.warning("%s has no latest checkpoint. Using the previous one.", self.dir)
            return result
        if errors:
            raise InputError(f"{errors[0]} No earlier checkpoint is valid. Copy the run again.")
        return None

    def remove_temporary_files(self) -> None:
        """Remove what a killed process was writing. The caller must hold the directory's lock."""
        for pattern in ".*.draft", "checkpoints/.*.draft", "checkpoints/.tmp??????":
            for path in self.dir.glob(pattern):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def write_config(self, config: Mapping[str, Any], extended_from: Sequence[int] = ()) -> None:
        """Write config.yaml. It holds `extended_from`, so that both change atomically."""
        config = {"format": checkpoint_file.FORMAT_VERSION, **config}
        config |= {"extended_from": list(extended_from)} if extended_from else {}
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_bytes_atomically(self.dir / "config.yaml", text.encode())

    def write_result(self, result: Mapping[str, Any]) -> None:
        text = json.dumps(result, indent=2) + "\n"
        write_bytes_atomically(self.dir / "result.json", text.encode())


def compute_config_hash(config: Mapping[str, Any]) -> str:
    """Return a hash of all keys except `run_dir`."""
    items = sorted((key, repr(value)) for key, value in flatten_config(config) if key != "run_dir")
    return hashlib.sha256(repr(items).encode()).hexdigest()


def sanitize_directory_name(name: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", name).encode()[:150].decode(errors="ignore")


def open_run(directory: Path) -> Run:
    """Return the run in `directory`. Raise InputError if it holds none."""
    if not (directory / "checkpoints").is_dir() and not (directory / LOCK_FILE).exists():
        configs = sorted(directory.glob("*/config.yaml"), key=lambda path: path.stat().st_mtime)
        hint = f" The newest run inside it is {configs[-1].parent}." if configs else ""
        problem = "has no checkpoints directory" if directory.exists() else "does not exist"
        raise InputError(f"{directory} is not a run directory: it {problem}.{hint}")
    remove_from_sys_path(directory)  # a notebook may have been started in it
    return Run(directory.absolute())


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold a lock on `directory`, which the system releases however this process ends."""
    import filelock

    check_no_symlinks(directory, LOCK_FILE)
    with ExitStack() as stack:
        with translate_os_errors(directory):
            try:
                stack.enter_context(filelock.FileLock(directory / LOCK_FILE, blocking=False))
            except filelock.Timeout:
                message = f"Another process is training in {directory}. Stop it, or let it finish."
                raise InputError(message) from None
        yield


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` for training. Raise InputError if that would write through a symlink."""
    check_no_symlinks(directory, *WRITTEN_PATHS)
    with lock_directory(directory):
        with translate_os_errors(directory):
            (directory / "checkpoints").mkdir(exist_ok=True)
        yield


@contextmanager
def create_run_directory(directory: Path, config: Mapping[str, Any]) -> Iterator[Run]:
    """Lock `directory`, which must be new or empty, and write `config` to it."""
    with translate_os_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "config.yaml").exists():  # an unrelated directory must not get a lock file
        _check_empty(directory)
    with lock_run_directory(directory):
        _check_empty(directory)
        (run := Run(directory.absolute())).write_config(config)
        yield run


def create_unique_directory(parent: Path, name: str) -> Path:
    """Create a directory for `name` under `parent`, safely against concurrent runs."""
    stem = sanitize_directory_name(name) + time.strftime("_%Y%m%d-%H%M%S")
    with translate_os_errors(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (directory := parent / (stem if number == 1 else f"{stem}-{number}")).mkdir()
                break
    return directory


def _check_empty(directory: Path) -> None:
    """Reject any file except those that a killed `create_run_directory` leaves."""
    if (directory / "config.yaml").exists() and (directory / "checkpoints").is_dir():
        raise InputError(
            f"{directory} is not empty: it holds a run. Continue it with resume={directory}, "
            "or choose another run_dir."
        )
    paths = [*directory.iterdir(), *directory.glob("checkpoints/*")]
    if any(x.name not in (LOCK_FILE, "checkpoints") and not x.match(".*.draft") for x in paths):
        raise InputError(f"{directory} is not empty. Choose another run_dir, or leave it unset.")


@contextmanager
def translate_os_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = (
            f"Cannot write to the run directory {directory}: {error.strerror}. Choose another."
        )
        raise InputError(message) from error
