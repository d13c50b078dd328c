"""Deferred handling of termination signals, which the tests raise in their own process."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlzoo.errors import Interrupted
from rlzoo.training.signals import StopRequest


@pytest.fixture
def stop_request():
    with (request := StopRequest()).install_handlers():
        yield request


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=lambda x: x.name)
def test_first_signal_is_deferred_until_check(stop_request, signal_number):
    stop_request.raise_if_requested()
    signal.raise_signal(signal_number)
    with pytest.raises(Interrupted) as error:
        stop_request.raise_if_requested()
    assert (error.value.signal_number, stop_request.is_forced) == (signal_number, False)


def test_second_sigint_raises_immediately(stop_request):
    signal.raise_signal(signal.SIGINT)
    with pytest.raises(Interrupted):
        signal.raise_signal(signal.SIGINT)
    assert stop_request.is_forced


def test_first_signal_raises_immediately_in_interruptible_block(stop_request):
    with stop_request.allow_interrupts(), pytest.raises(Interrupted):
        signal.raise_signal(signal.SIGINT)
    assert not stop_request.is_forced


def test_pending_signal_raises_on_entering_interruptible_block(stop_request):
    with stop_request.allow_interrupts():
        pass
    signal.raise_signal(signal.SIGINT)
    with pytest.raises(Interrupted), stop_request.allow_interrupts():
        pytest.fail("the block must not start")


def test_handlers_are_installed_only_in_main_thread_and_are_restored():
    def get_handler_while_listening():
        with StopRequest().install_handlers():
            return signal.getsignal(signal.SIGINT)

    original_handler = signal.getsignal(signal.SIGINT)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_handler_while_listening).result() is original_handler
    assert get_handler_while_listening() is not original_handler
    assert signal.getsignal(signal.SIGINT) is original_handler


@pytest.mark.parametrize("names", ["TERM USR2", "USR2 TERM", "TERM TERM USR2", "USR2 INT HUP"])
@pytest.mark.parametrize("is_interruptible", [False, True])
def test_scheduler_signals_in_any_order_allow_the_save_and_request_a_requeue(
    names, is_interruptible
):
    first_signal, *later_signals = (getattr(signal, f"SIG{name}") for name in names.split())
    request, is_saved = StopRequest(), False
    with pytest.raises(Interrupted) as error, request.install_handlers():
        try:
            with request.allow_interrupts() if is_interruptible else contextlib.nullcontext():
                signal.raise_signal(first_signal)
            request.raise_if_requested()
        finally:
            for number in later_signals:
                signal.raise_signal(number)
            is_saved = True
    assert (error.value.signal_number, is_saved, request.is_forced) == (signal.SIGUSR2, True, False)
