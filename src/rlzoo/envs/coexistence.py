"""Validates an env, and finds out whether two instances of it can be alive at the same time."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from rlzoo.envs.checks import are_models_different, check_env, get_transition_model
from rlzoo.envs.instances import InstanceConflict, rebuild_env
from rlzoo.envs.interference import detect_interference
from rlzoo.envs.masks import replace_mask_size
from rlzoo.envs.probe import EnvProbe
from rlzoo.envs.references import has_user_code
from rlzoo.envs.wrappers import Env
from rlzoo.errors import InputError
from rlzoo.file_access import FileAccessRecorder
from rlzoo.spaces import Spaces

MIN_TIMEOUT_SECONDS = 10.0  # for a second instance, which may wait for the first one to close
TIMEOUT_RATIO = 5  # to the time that the first instance took


class EnvValidation:
    """Checks one instance, then a second one beside it. Raises InputError if the env is invalid.

    Args:
        make_first: `make`, with errors translated for the user.
        use_masks: the value of `env.masks`.

    Attributes:
        env: a closed instance.
        conflict: None if instances are independent.
        output_files: the real paths of the files that a user's env wrote and did not read.
        has_random_model: whether each instance is built with different transitions.
    """

    env: Env
    spaces: Spaces
    output_files: frozenset[str] = frozenset()

    def __init__(
        self, name: str, make_first: Callable[[], Env], make: Callable[[], Env], use_masks: bool
    ) -> None:
        self._name, self._make, self._use_masks = name, make, use_masks
        self.conflict: InstanceConflict | None = None
        first_model = self._check_first_instance(make_first)
        if self.conflict:
            self._check_rebuild()
        self.has_random_model = are_models_different(first_model, get_transition_model(self.env))

    def _check_first_instance(self, make_first: Callable[[], Env]) -> Any:
        """Return its transition model. No reference to it remains, so its `__del__` can run."""
        start_time, env = time.perf_counter(), make_first()
        try:
            self.spaces = check_env(self._name, env, self._use_masks)
            timeout = max(MIN_TIMEOUT_SECONDS, TIMEOUT_RATIO * (time.perf_counter() - start_time))
            recorder = FileAccessRecorder() if has_user_code(env) else None
            self.conflict = self._find_conflict(env, timeout)
            if recorder:
                written_paths, read_paths = recorder.get_written_paths(), recorder.get_read_paths()
                self.output_files = frozenset(written_paths - read_paths)
        finally:
            # The second instance may have closed a resource that they share.
            with contextlib.suppress(*[Exception] if self.conflict else []):
                env.close()
        return get_transition_model(env)

    def _find_conflict(self, env: Env, timeout: float) -> InstanceConflict | None:
        mask_size = self.spaces.actions.num_choices if self._use_masks else 0
        first = EnvProbe(env, replace_mask_size(self.spaces, mask_size))
        is_probed = has_user_code(env)  # the envs of Gymnasium, ALE and rlzoo are independent
        with contextlib.ExitStack() as stack:
            try:
                with _raise_after(timeout):
                    self.env = stack.enter_context(contextlib.closing(self._make()))
                    second = EnvProbe(self.env, first.spaces)
                    if is_probed:
                        second.take_first_step()
            except Exception as error:
                return InstanceConflict(f"a second instance fails ({_describe(error)})", False)
            if env.unwrapped is self.env.unwrapped:
                remedy = "Build a new one on each call."
                raise InputError(f"{self._name} returns the same env each time. {remedy}")
            interferes = is_probed and detect_interference(first, second)
        if first.has_seen_mask or second.has_seen_mask:
            self.spaces = first.spaces
        if interferes:
            return InstanceConflict("its instances change each other's results", True)
        try:
            if is_probed:
                first.take_first_step()
        except Exception as error:
            return InstanceConflict(
                f"a second instance breaks the first ({_describe(error)})", True
            )
        return None

    def _check_rebuild(self) -> None:
        """Check that `close` releases whatever the next instance needs."""
        vars(self).pop("env", None)
        try:
            with contextlib.closing(rebuild_env(self._make)) as self.env:
                check_env(self._name, self.env, self._use_masks)
        except Exception as error:
            raise InputError(
                f"{self._name} cannot be built again after it was closed ({_describe(error)}). "
                "Make its close() release its connection, port or lock."
            ) from error


def _describe(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


@contextlib.contextmanager
def _raise_after(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the block after `seconds`, where SIGALRM is available to do so."""
    if not hasattr(signal, "SIGALRM") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def raise_timeout(*_: Any) -> None:
        raise TimeoutError(f"it blocked for {seconds:.0f} s")

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)
        signal.signal(signal.SIGALRM, previous_handler)
