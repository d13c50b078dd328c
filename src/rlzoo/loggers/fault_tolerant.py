"""Prevents an exception in an optional logger from terminating a run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rlzoo.core import Array
from rlzoo.errors import log
from rlzoo.loggers.base import Logger


class FaultTolerantLogger(Logger):
    """Forwards to the logger that `build` returns, and disables it at its first exception.

    `build` returns a Logger, or any object with `log(step, metrics)`. `name` identifies it in the
    warning. A disabled logger is still closed.
    """

    def __init__(self, name: str, build: Callable[[], Any]) -> None:
        self._name = name
        # The two are the same object until a failure replaces `_target` with a no-op Logger.
        self._logger = self._target = Logger()
        with self._disable_on_error():
            logger = build()
            self._logger = self._target = logger if isinstance(logger, Logger) else _Adapter(logger)

    def start(self, step: int) -> None:
        with self._disable_on_error():
            self._target.start(step)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        with self._disable_on_error():
            self._target.log(step, metrics)

    def log_image(self, step: int, name: str, image: bytes) -> None:
        with self._disable_on_error():
            self._target.log_image(step, name, image)

    def log_histograms(self, step: int, arrays: Mapping[str, Array]) -> None:
        with self._disable_on_error():
            self._target.log_histograms(step, arrays)

    def close(self) -> None:
        with self._disable_on_error():
            self._logger.close()

    @property
    def supports_images(self) -> bool:
        return self._target.supports_images

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if self._target is self._logger:
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                log.warning("The %s logger failed and is disabled: %s", self._name, reason)
                self._target = Logger()


class _Adapter(Logger):
    """Adapts a duck-typed logger, which has `log` and may have `start` and `close`."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger

    def start(self, step: int) -> None:
        if hasattr(self._logger, "start"):
            self._logger.start(step)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._logger.log(step, metrics)

    def close(self) -> None:
        if hasattr(self._logger, "close"):
            self._logger.close()
