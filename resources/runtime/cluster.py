"""Runs independent trials: on every core, or on a Dask cluster if its address is set. The functions are the same."""

import copyreg
import gc
import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from io import BytesIO
from itertools import islice
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, TypeVar, cast

import psutil

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from resources.runtime.build_info import current_build, installed_versions
from resources.runtime.interrupts import ctrl_c_deferred
from resources.storage.checksums import checksum
from resources.storage.lake import ParquetLake

ADDRESS_VARIABLE = "AGENCY_DASK_ADDRESS"
CONNECT_SECONDS, WAIT_FOR_A_WORKER_SECONDS = 10, 60
SESSIONS_WORTH_A_WORKER = 2000
_WORKER_BYTES = 1 << 30
_HIDING_MAIN = threading.Lock()
Shared = TypeVar("Shared")
Name = TypeVar("Name")
Item = TypeVar("Item")
Result = TypeVar("Result")


def map_trials(
    function: Callable[[Shared, Item], Result], shared: Shared, items: Mapping[Name, Item], sessions_each: int = 0
) -> Generator[tuple[Name, Result], None, None]:
    """Yields each result as it comes, so that the caller can store it before the next."""
    if (address := os.environ.get(ADDRESS_VARIABLE)) and items:
        yield from _on_cluster(address, function, shared, items)
    elif (count := min(_cores(), len(items), len(items) * sessions_each // SESSIONS_WORTH_A_WORKER)) > 1:
        yield from _on_cores(count, function, shared, items)
    else:
        yield from ((name, function(shared, item)) for name, item in items.items())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_cores(
    count: int, function: Callable[[Shared, Item], Result], shared: Shared, items: Mapping[Name, Item]
) -> Iterator[tuple[Name, Result]]:
    context, waiting, working = multiprocessing.get_context("spawn"), iter(items.items()), dict[Any, Name]()
    pickler = pickle.Pickler(pickled := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {PortableLake: lambda one: (PortableLake, (one.lake,))}
    pickler.dump((function, shared))
    affordable = psutil.virtual_memory().available // (_WORKER_BYTES + 2 * pickled.tell())

    def give_next(connection: Connection) -> None:
        for name, item in islice(waiting, 1):
            connection.send(item)
            working[connection] = name

    resource_tracker.ensure_running()  # Its own start would unblock Ctrl-C.
    with ExitStack() as stack:
        connections = []
        for _ in range(max(min(count, affordable), 1)):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(theirs, gc.get_threshold()), daemon=True)
            with ctrl_c_deferred(), _main_hidden(), theirs:
                worker.start()
                stack.callback(worker.join)
                stack.callback(worker.kill)
            connections.append(stack.enter_context(ours))
        try:
            for connection in connections:
                connection.send_bytes(pickled.getbuffer())
                give_next(connection)
            del pickler, pickled
            while working:
                connection = cast(Connection, wait(list(working))[0])
                name, result = working.pop(connection), connection.recv()
                if isinstance(result, Exception):
                    raise result
                give_next(connection)
                yield name, result
        except (EOFError, ConnectionError):
            raise AgencyError(
                "A worker process stopped, perhaps for lack of memory. Finished trials are stored; run this again."
            ) from None


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned worker would run the user's script again, and needs nothing from it."""
    with _HIDING_MAIN:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def _work(connection: Connection, gc_threshold: tuple[int, ...]) -> None:
    """It ends with its parent, however that dies, even in the middle of a trial."""

    def end_with_parent() -> None:
        cast(BaseProcess, multiprocessing.parent_process()).join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.set_threshold(*gc_threshold)
    with suppress(EOFError, OSError):
        function, shared = connection.recv()
        gc.freeze()
        while True:
            item = connection.recv()
            try:
                result = function(shared, item)
            except (AgencyError, OSError) as error:
                result = error
            connection.send(result)


def _on_cluster(
    address: str, function: Callable[[Shared, Item], Result], shared: Shared, items: Mapping[Name, Item]
) -> Iterator[tuple[Name, Result]]:
    try:
        import dask
        import distributed
    except ImportError:
        raise AgencyError(
            f'{ADDRESS_VARIABLE} is set, but Dask is missing. In the checkout: pip install ".[cluster]"'
        ) from None
    build = current_build().code_version, installed_versions()
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise AgencyError(f"No Dask scheduler answers at {address}. Start it, or unset {ADDRESS_VARIABLE}.") from None
    with closing(client), dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}):
        try:
            client.wait_for_workers(1, WAIT_FOR_A_WORKER_SECONDS)
            # Scattered data would die with its worker. The scheduler keeps a task, and can run it again.
            held = client.submit(_checked, build, lambda: shared, pure=False)
            names = {
                client.submit(_checked, build, function, held, item, pure=False): name for name, item in items.items()
            }
            for future in distributed.as_completed(names, loop=client.loop):
                yield names[future], future.result()
        except (TimeoutError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise AgencyError(f"The cluster failed: {error}. Finished trials are stored; run this again.") from None


def _checked(build: tuple[str, dict[str, str]], function: Callable[..., Result], *arguments: Any) -> Result:
    """A package that only one side has, such as a notebook's, changes no result."""
    code_version, versions = build
    other = [name for name, version in installed_versions().items() if versions.get(name, version) != version]
    if other := ["agency"] * (current_build().code_version != code_version) + other:
        raise AgencyError(
            f"A Dask worker runs other code or dependencies than this machine: {', '.join(other)}. "
            "Install the same there."
        )
    return function(*arguments)


class PortableLake:
    """A lake whose raw tables travel with it when it is pickled, so that workers need no shared disk."""

    def __init__(self, source: ParquetLake | Mapping[str, bytes]) -> None:
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        if isinstance(source, ParquetLake):
            names = (source.name_of(path) for table in tables.RAW_TABLES for path in source.files(table))
            return PortableLake, ({name: content for name in names if (content := source.checksums.read(name))},)
        return PortableLake, (source,)

    @cached_property
    def lake(self) -> ParquetLake:
        if isinstance(self._source, ParquetLake):
            return self._source
        self._folder = folder = TemporaryDirectory(prefix="agency-lake-")
        for name, content in self._source.items():
            (path := Path(folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        lake = ParquetLake(Path(folder.name, "lake"))
        lake.checksums.begin({name: [checksum(content)] for name, content in self._source.items()})
        return lake
