"""The `state` section of a checkpoint: everything that a resumed run needs."""

from collections.abc import Mapping
from typing import Any

from rlzoo.checkpoint.attributes import AttributeCapture
from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.checkpoint.migrations import migrate_state
from rlzoo.checkpoint.serialization import StateReader, serialize_state
from rlzoo.checkpoint.stateful import Stateful, has_custom_state
from rlzoo.core import Algorithm, flatten_config
from rlzoo.envs.global_rng import GlobalGenerators
from rlzoo.errors import EnvRestoreError, InputError, log
from rlzoo.training.trainer_state import TrainerState

# The config keys that a resumed run may override, and those that hold paths, which may move.
MUTABLE_KEYS = (
    "total_steps",
    "device",
    "threads",
    "compile",
    "logger",
    "eval",
    "log",
    "checkpoint",
    "env.resume",
)
PATH_KEYS = ("run_dir", "init_from", "algo.target", "env.kwargs.path", "env.kwargs.data")


class RunState(Stateful):
    """Construct it directly after `algorithm.setup`."""

    # In load order: a user's `load_state` overrides the captured attributes, and replaying the
    # envs may draw from the global generators.
    state_keys = {
        "attributes": "_attributes",
        "algorithm": "algorithm",
        "trainer": "trainer_state",
        "global_rng": "_global_rng",
    }

    def __init__(self, algorithm: Algorithm, config: Mapping[str, Any]) -> None:
        self.algorithm, self._attributes = algorithm, AttributeCapture(algorithm)
        self.trainer_state, self._global_rng = TrainerState(), GlobalGenerators()
        fixed = flatten_config(
            {key: value for key, value in config.items() if key not in MUTABLE_KEYS}
        )
        self._settings = {
            key: repr(value) for key, value in fixed if key not in PATH_KEYS + MUTABLE_KEYS
        }

    def serialize_section(self) -> dict[str, Any]:
        # The settings hold no secret, and redaction would make them depend on its value.
        settings = {"dict": list(map(list, self._settings.items()))}
        section = serialize_state(self.save_state()) | {"settings": settings}
        unsaved_paths = sorted(self._attributes.unsaved_paths)
        return section | ({"unsaved": unsaved_paths} if unsaved_paths else {})

    def load_section(self, section: CheckpointSection) -> None:
        """Load `section`. Raise InputError if it lacks a key or has one that nothing reads."""
        try:
            migrated = migrate_state(section, self.save_state(), self.algorithm)
            state = StateReader(migrated, self.algorithm.runtime.device)
            self._check_settings(state["settings"])
            try:
                self.load_state(state)
            except EnvRestoreError as reason:
                log.warning("Starting new episodes, so this resume is not exact: %s.", reason)
                self.trainer_state.exact_resume = False
                self.algorithm.restart_episodes()
            for path in state.get("unsaved", ()):
                log.warning("%s was created after setup, so this resume is not exact.", path)
                self.trainer_state.exact_resume = False
            if state.unread and not has_custom_state(self.algorithm):
                raise ValueError(f"unexpected key {min(state.unread)!r}")
        except InputError:
            raise
        except (LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
            cause = f"missing key {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{section.path} does not match the run as it is built now ({cause}). "
                "Undo any change to the code of its env, network or algorithm."
            ) from error

    def _check_settings(self, stored_settings: Mapping[str, str]) -> None:
        for key, value in stored_settings.items():
            if self._settings.get(key, value) != value:
                raise InputError(
                    f"{key} was {value} when the checkpoint was saved, and cannot change. "
                    "Undo the edit to config.yaml, or start a new run with init_from."
                )
