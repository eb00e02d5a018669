"""Has a second core import a slow library while this one does other work, and then runs its calls there."""

import gc
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

_SECONDS_TO_TIDY_UP = 0.5
_helpers: list[Connection] = []


@contextmanager
def preparing(library: str) -> Iterator[None]:
    if library in sys.modules:
        yield
        return
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    helper = context.Process(target=_serve, args=(theirs, library), daemon=True)
    helper.start()
    theirs.close()
    _helpers.append(ours)
    try:
        yield
    finally:
        _helpers.remove(ours)
        ours.close()
        helper.join(_SECONDS_TO_TIDY_UP)
        helper.kill()
        helper.join()


def call_prepared(function: Callable[..., Any], *arguments: object) -> Any:
    """For a pure function. Without a helper, or if that fails, it runs here, and any error is raised here."""
    if _helpers:
        with suppress(EOFError, OSError):
            _helpers[-1].send((function, arguments))
            return _helpers[-1].recv()
    return function(*arguments)


def _serve(connection: Connection, library: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # It lives for one command, and collecting would only slow the import.
    with suppress(Exception):
        import_module(library)
        gc.freeze()
        while True:
            function, arguments = connection.recv()
            connection.send(function(*arguments))
