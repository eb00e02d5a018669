"""Ctrl-C, which libraries swallow or turn into errors of their own."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def noticing_ctrl_c() -> Iterator[Callable[[], bool]]:
    """Yields whether it has been pressed. The wakeup descriptor hears of a signal whoever handles it."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda: False
        return
    heard, (reader, writer) = bytearray(), os.pipe()

    def was_pressed() -> bool:
        with suppress(BlockingIOError):
            heard.extend(os.read(reader, 65536))
        return signal.SIGINT in heard

    for end in (reader, writer):
        os.set_blocking(end, False)
    earlier = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield was_pressed
    finally:
        signal.set_wakeup_fd(earlier)
        if was_pressed() and earlier >= 0:  # An outer block listens too.
            os.write(earlier, bytes([signal.SIGINT]))
        os.close(reader)
        os.close(writer)


@contextmanager
def ended_by_ctrl_c() -> Iterator[None]:
    """However the block ends after a Ctrl-C, KeyboardInterrupt is what comes out of it."""
    with noticing_ctrl_c() as was_pressed:
        try:
            yield
        finally:
            if was_pressed():
                raise KeyboardInterrupt


@contextmanager
def ctrl_c_past_finalizers() -> Iterator[None]:
    """Python prints a Ctrl-C that lands in a finalizer, and carries on. This sends it again instead."""
    usual = sys.unraisablehook

    def send_again(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            usual(lost)

    sys.unraisablehook = send_again
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """A process that is started meanwhile never gets the signal, not even before it could ignore it."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
