"""Runs independent trials: here, or on a Dask cluster if its address is set. The functions are the same."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from resources.runtime.build_info import current_build, installed_versions
from resources.storage.checksums import checksum
from resources.storage.lake import ParquetLake

ADDRESS_VARIABLE = "AGENCY_DASK_ADDRESS"
CONNECT_SECONDS, WAIT_FOR_A_WORKER_SECONDS = 10, 60
Shared = TypeVar("Shared")
Name = TypeVar("Name")
Item = TypeVar("Item")
Result = TypeVar("Result")


def map_trials(
    function: Callable[[Shared, Item], Result], shared: Shared, items: Mapping[Name, Item]
) -> Iterator[tuple[Name, Result]]:
    """Yields each result as it comes, so that the caller can store it before the next."""
    if (address := os.environ.get(ADDRESS_VARIABLE)) and items:
        return _on_cluster(address, function, shared, items)
    return ((name, function(shared, item)) for name, item in items.items())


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
