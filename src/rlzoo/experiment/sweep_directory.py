"""A sweep's directory: the run directory of each job, and the state files that jobs share.

Its `.sweep/` subdirectory is stored data:
    NAME.lock       a file lock: for a run, for a local rank, or for assigning run directories
    RUN.promised    the identity hash for which the run directory RUN is reserved
    HASH.failed     the error of a job that failed before it had a run directory
"""

import contextlib
import itertools
import socket
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from rlzoo.checkpoint.migrations import to_format_1_config
from rlzoo.config.identity import get_identity
from rlzoo.config.input_files import INPUT_HASHES_KEY
from rlzoo.config.secrets import resolve_references
from rlzoo.core import flatten_config
from rlzoo.errors import InputError
from rlzoo.files import write_bytes_atomically
from rlzoo.training import run_directory
from rlzoo.training.run_directory import Run, compute_config_hash, sanitize_directory_name


class SweepDirectory:
    """Assigns run directories under `path`. It is pickled to jobs, which may be on other hosts."""

    def __init__(self, path: Path) -> None:
        self.path, self.state_path = path, path / run_directory.SWEEP_STATE_DIRECTORY
        # With these, a job keeps its directory even if a later sweep varies other keys.
        self._paths_by_hash: dict[str, Path] = {}
        self._hashed_key_sets: set[frozenset[str]] = set()
        for run in map(Run, sorted(path.glob("*/"))):
            for length in run, *run.list_finished_lengths():
                if config := _read_config(length):
                    self._paths_by_hash[_hash_identity(config)] = length.dir
                    self._hashed_key_sets.add(frozenset(config.get(INPUT_HASHES_KEY, ())))

    def find_run_directory(self, config: Mapping[str, Any]) -> Path | None:
        """Return the directory in which an earlier launch ran `config`, if there is one."""
        for hashed_keys in sorted(self._hashed_key_sets, key=len, reverse=True):
            for form in config, resolve_references(config):  # format 1 stored resolved values
                if path := self._paths_by_hash.get(_hash_identity(form, hashed_keys)):
                    return path
        return None

    def has_only_format_1_protocol(self, config: Mapping[str, Any]) -> bool:
        """Return whether `config` was run here, but before its preset set `env.episodic_life`."""
        path = self.find_run_directory({**config, "env": config["env"] | {"episodic_life": False}})
        if path is None or self.find_run_directory(config):
            return False
        return b"episodic_life" not in (path / "config.yaml").read_bytes()

    def assign_run_directory(self, config: Mapping[str, Any], swept: Mapping[str, Any]) -> Path:
        """Return the directory for `config`. A new one is named after the overrides in `swept`."""
        if path := self.find_run_directory(config):
            return path
        flat_config = dict(flatten_config(config))
        keys = [key for key in swept if key not in ("algo", "env", "seed")]
        labels = [f"{key.rpartition('.')[2]}={flat_config.get(key, swept[key])}" for key in keys]
        stem = sanitize_directory_name(
            "_".join([config["algo_name"], config["env"]["id"], *labels])
        )
        tag = f"_{_hash_identity(config)[:8]}"
        tags = itertools.chain(["", tag], (f"{tag}-{number}" for number in itertools.count(2)))
        names = (f"{stem}{tag}_seed{config['seed']}" for tag in tags)
        return self.path / next(name for name in names if self._try_reserve(name, config))

    def update_failure_record(self, config: Mapping[str, Any], message: str | None) -> None:
        """Store `message` for `rlzoo report` as the error of `config`. None removes the record."""
        paths = [self.state_path / f"{x}.failed" for x in _compute_hash_aliases(config)]
        for path in paths:
            path.unlink(missing_ok=True)
        if message is not None:
            write_bytes_atomically(paths[0], message.encode())

    @contextlib.contextmanager
    def acquire_local_rank(self) -> Iterator[int]:
        """Hold the lowest index that no other job on this host holds. It selects the job's GPU."""
        with contextlib.ExitStack() as stack:
            for rank in itertools.count():
                with contextlib.suppress(filelock.Timeout):
                    stack.enter_context(self.get_lock(f"{socket.gethostname()}.{rank}", timeout=0))
                    break
            yield rank

    def get_lock(self, name: str, timeout: float = -1) -> filelock.BaseFileLock:
        """Return the file lock `name`. With a negative `timeout`, it blocks until it is free."""
        return filelock.FileLock(self.state_path / f"{name}.lock", timeout)

    def _try_reserve(self, name: str, config: Mapping[str, Any]) -> bool:
        """Return whether run directory `name` belongs to `config`, and reserve it if it is free."""
        hashes = _compute_hash_aliases(config)
        with self.get_lock("assignment"):
            if (self.path / name / "config.yaml").exists():
                stored = _read_config(Run(self.path / name))
                return stored is not None and _hash_identity(stored) == hashes[0]
            if not (reservation := self.state_path / f"{name}.promised").exists():
                reservation.write_text(hashes[0])
            return reservation.read_text() in hashes


def _read_config(run: Run) -> dict[str, Any] | None:
    """Return the config of `run`, with `extended_from`, which no job's config has."""
    with contextlib.suppress(InputError):  # config.yaml is missing or corrupt
        return run.config | ({"extended_from": steps} if (steps := run.extended_from) else {})
    return None


def _hash_identity(config: Mapping[str, Any], hashed_keys: Container[str] | None = None) -> str:
    """Files outside `hashed_keys` count by path, as in a run that stores no hash for them."""
    if hashed_keys is not None:
        hashes = {k: x for k, x in config.get(INPUT_HASHES_KEY, {}).items() if k in hashed_keys}
        config = {**config, INPUT_HASHES_KEY: hashes}
    return compute_config_hash(get_identity(config))


def _compute_hash_aliases(config: Mapping[str, Any]) -> list[str]:
    """Return the identity hash of `config`, then its config hash in format 1."""
    return [_hash_identity(config), compute_config_hash(to_format_1_config(config))]
