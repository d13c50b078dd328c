"""Defers termination signals to a point from which the run can be resumed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rlzoo.errors import Interrupted

# SIGHUP comes from a closed terminal, unless the run is under nohup. Windows has neither signal.
OPTIONAL_SIGNALS = [getattr(signal, x) for x in ("SIGHUP", "SIGUSR2") if hasattr(signal, x)]
REQUEUE_SIGNAL = getattr(signal, "SIGUSR2", None)  # submitit requeues a job that receives it


class StopRequest:
    """Defers signals to `raise_if_requested`. Only a repeated SIGINT raises at once.

    `Interrupted` carries the first signal, or SIGUSR2 if it arrived at any time, because a
    scheduler sends both that and SIGTERM, in either order.
    """

    def __init__(self) -> None:
        self.is_forced = False  # whether SIGINT was repeated
        self._is_deferring = True
        self._signal_numbers: list[int] = []

    def raise_if_requested(self) -> None:
        if self._signal_numbers:
            self._is_deferring = True  # a further signal must not interrupt the save
            raise Interrupted(self._signal_numbers[0])

    @contextmanager
    def allow_interrupts(self) -> Iterator[None]:
        """Let the first signal raise immediately, during slow work that changes no state."""
        try:
            self._is_deferring = False
            self.raise_if_requested()
            yield
        finally:
            self._is_deferring = True

    @contextmanager
    def install_handlers(self) -> Iterator[None]:
        """Install the signal handlers, if this is the main thread."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM]
        numbers += [x for x in OPTIONAL_SIGNALS if signal.getsignal(x) != signal.SIG_IGN]
        previous = {x: signal.signal(x, self._handle_signal) for x in numbers if is_main_thread}
        interrupt = None
        try:
            yield
        except Interrupted as error:
            interrupt = error
            raise
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            if interrupt is not None and REQUEUE_SIGNAL in self._signal_numbers:
                interrupt.signal_number = REQUEUE_SIGNAL
            del interrupt  # its traceback refers to this frame

    def _handle_signal(self, number: int, frame: object) -> None:
        is_repeated_sigint = number == signal.SIGINT and number in self._signal_numbers
        self._signal_numbers.append(number)
        self.is_forced |= is_repeated_sigint
        if is_repeated_sigint or not self._is_deferring:
            self.raise_if_requested()
