"""Runs a generator one step ahead of its consumer, on another core."""

import gc
import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from agency_assets.core.errors import AgencyError

SESSIONS_WORTH_A_PROCESS = 600


def producer_for(sessions: int) -> Callable[..., AbstractContextManager[Iterator[Any]]]:
    return in_another_process if sessions >= SESSIONS_WORTH_A_PROCESS else in_this_process


@contextmanager
def in_this_process(generate: Callable[..., Any], *arguments: object) -> Iterator[Iterator[Any]]:
    with closing(generate(*arguments)) as items:
        yield items


@contextmanager
def in_another_process(generate: Callable[..., Any], *arguments: object) -> Iterator[Iterator[Any]]:
    """A pool's worker would outlive a killed parent; this one stops at its next item, on the broken pipe."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    helper = context.Process(target=_send_all, args=(sender, gc.get_threshold(), generate, arguments), daemon=True)
    helper.start()
    sender.close()
    try:
        yield _receive_all(receiver)
    finally:
        helper.kill()
        helper.join()


def _send_all(
    sender: Connection, gc_threshold: tuple[int, ...], generate: Callable[..., Any], arguments: tuple[object, ...]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(*gc_threshold)
    with suppress(BrokenPipeError):
        try:
            for item in generate(*arguments):
                sender.send(item)
            sender.send(None)
        except (AgencyError, OSError) as error:
            sender.send(error)


def _receive_all(receiver: Connection) -> Iterator[Any]:
    try:
        while (item := receiver.recv()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    except EOFError as error:
        raise AgencyError("The helper process stopped, perhaps for lack of memory. Nothing was changed.") from error
