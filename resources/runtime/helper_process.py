"""Work on a second core: a generator that runs ahead of its consumer, or a slow library imported in the meantime."""

import gc
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from agency_assets.core.errors import AgencyError
from resources.runtime.interrupts import ctrl_c_deferred
from resources.runtime.memory import loading, return_freed_memory, reuse_freed_memory

SESSIONS_WORTH_A_PROCESS = 600
_SECONDS_FOR_A_LIBRARY_TO_TIDY_UP = 0.5


class HelperProcess:
    """A pool's worker would outlive a killed parent; this one stops at its next item, on the broken pipe."""

    def __init__(self, library: str | None = None, module: str | None = None) -> None:
        context, self._library = multiprocessing.get_context("spawn"), library
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, gc.get_threshold(), library, module), daemon=True)
        resource_tracker.ensure_running()  # Its own start would unblock the signal.
        with ctrl_c_deferred():
            self._process.start()
        theirs.close()

    def iterate(self, generate: Callable[..., Any], *arguments: object) -> Iterator[Any]:
        """The generator starts at once, and not when its first item is asked for."""
        with suppress(ConnectionError):  # Reading then says that the helper has stopped.
            self._connection.send((generate, arguments))
        return iter(self._receive, None)

    def _receive(self) -> Any:
        try:
            item = self._connection.recv()
        except (EOFError, OSError) as error:
            raise AgencyError("The helper process stopped, perhaps for lack of memory. Nothing was changed.") from error
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        self._connection.close()
        self._process.join(_SECONDS_FOR_A_LIBRARY_TO_TIDY_UP if self._library else 0)
        self._process.kill()
        self._process.join()


def _serve(connection: Connection, gc_threshold: tuple[int, ...], library: str | None, module: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(*gc_threshold)
    if not library:
        reuse_freed_memory()
    else:
        gc.disable()  # It lives for one command, and collecting would only slow the import.
    if name := library or module:
        with loading():
            import_module(name)
    with suppress(EOFError, ConnectionError):
        while True:
            generate, arguments = connection.recv()
            try:
                for item in generate(*arguments):
                    connection.send(item)
                connection.send(None)
            except (AgencyError, OSError) as error:
                connection.send(error)


@contextmanager
def running_ahead(sessions: int, generate: Callable[..., Any], *arguments: object) -> Iterator[Iterator[Any]]:
    """In a helper, if there are enough sessions to pay for its start."""
    if sessions < SESSIONS_WORTH_A_PROCESS:
        with closing(generate(*arguments)) as items:
            yield items
    else:
        with closing(HelperProcess()) as helper:
            yield helper.iterate(generate, *arguments)


Begin = Callable[..., Callable[[], Any]]
"""Begins a call, and gives the function that waits for its result. That must be called before the next begins."""
_resident: list[Any] = []
_at_hand: list[HelperProcess] = []


@contextmanager
def helper_at_hand(sessions: int, module: str | None = None) -> Iterator[None]:
    """One helper for the whole block, if enough sessions pay for its start. It imports the module at once."""
    if _at_hand or sessions < SESSIONS_WORTH_A_PROCESS:
        yield
        return
    with closing(HelperProcess(module=module)) as helper:
        _at_hand.append(helper)
        try:
            yield
        finally:
            _at_hand.clear()


def _call(function: Callable[..., Any], arguments: tuple[object, ...]) -> Iterator[tuple[Any]]:
    yield (function(*arguments),)  # A bare None would end the items.


def _begin(function: Callable[..., Any], *arguments: object) -> Callable[[], Any]:
    items = _at_hand[0].iterate(_call, function, arguments)
    return lambda: [*items][0][0]  # noqa: RUF015 (The end of the items must be read too.)


def begin_or_redo(function: Callable[..., Any], *arguments: object) -> Callable[[], Any]:
    """A `Begin` for a function that only reads. Without a helper at hand, or if that fails, it runs here."""
    waits = [_begin(function, *arguments)] if _at_hand else []

    def result() -> Any:
        for wait in waits:
            with suppress(AgencyError):
                return wait()
        return function(*arguments)

    return result


def _call_resident(make: Callable[[], Any], *arguments: object) -> Any:
    if not _resident:
        _resident.append(make())
    return _resident[0](*arguments)


def _dismiss_resident() -> None:
    _resident.clear()
    return_freed_memory()


@contextmanager
def working_beside(sessions: int, make: Callable[[], Callable[..., Any]]) -> Iterator[Begin]:
    """Calls what `make` gives, which keeps its state. In a helper, if enough sessions pay for its start."""
    with helper_at_hand(sessions):
        if not _at_hand:
            yield partial(partial, make())
            return
        try:
            yield partial(_begin, _call_resident, make)
        except BaseException:
            _at_hand.pop().close()  # It may be writing files that the caller is about to discard.
            raise
        _begin(_dismiss_resident)()


_prepared: list[HelperProcess] = []


@contextmanager
def preparing(library: str) -> Iterator[None]:
    if library not in sys.modules:
        _prepared.append(HelperProcess(library))
    try:
        yield
    finally:
        while _prepared:
            _prepared.pop().close()


def call_prepared(function: Callable[..., Any], *arguments: object) -> Any:
    """For a pure function. Without a helper, or if that fails, it runs here, and any error is raised here."""
    with suppress(AgencyError):
        if _prepared and (results := list(_prepared[-1].iterate(_result, function, arguments))):
            return results[0][0]
    return function(*arguments)


def _result(function: Callable[..., Any], arguments: tuple[object, ...]) -> Iterator[tuple[Any]]:
    with suppress(Exception):
        yield from _call(function, arguments)
