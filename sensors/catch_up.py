"""While `agency up` runs, tells Dagster of whatever a replay, an import, a repair or an upgrade has stored."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import product

import dagster as dg

from agency_assets.compliance.assets import describe_tax_report, tax_outcome
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from agency_assets.decision.shadow_cio.assets import LEAVES
from agency_assets.execution.assets import CHAIN
from agency_assets.ingest.assets import FETCHED, INTACT, damage_of, fetch_outcome
from agency_assets.operations.background_threads import Round, repeat
from agency_assets.operations.jobs import DESCRIPTIONS
from agency_assets.pipeline.asset_factory import LEDGER
from agency_assets.pipeline.metadata import LEDGER_HEAD, ROW_COUNT, Metadata, describe_ledger, describe_table
from agency_assets.pipeline.stored_partitions import StoredPartitions, changed_at, tell_of_staleness
from agency_assets.reporting.assets import describe_kpis
from resources.runtime.asset_log import AssetLog
from resources.runtime.dagster_home import dagster_instance, reload_definitions
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

_STAGES = (*CHAIN, *LEAVES)
_DESCRIPTIONS: dict[Table, Callable[[ParquetLake], Metadata]] = {
    **{table: partial(describe_table, table=table) for table in tables.RAW_TABLES},
    tables.TAX: describe_tax_report,
    tables.KPIS: describe_kpis,
}
_WATCHED = (*_DESCRIPTIONS, tables.VERDICTS, *(stage.table for stage in _STAGES))
_SECONDS_BETWEEN_ROUNDS, _SECONDS_TO_END_A_MONTH = 2, 2
_LONGEST_WAIT_FOR_A_RUN = timedelta(minutes=15)


def catch_up(home: Home, log: AssetLog) -> Iterator[None]:
    """Yields wherever it may be stopped."""
    _tell_of_ledger(home, log)
    # Checks come after the rows, since Dagit shows only the results that follow an asset's last materialization.
    for tell, table in (
        *product([_tell_of_rows], _DESCRIPTIONS),
        *product([_tell_of_damage, _tell_of_fetch], tables.RAW_TABLES),
        (_tell_of_tax_sums, tables.TAX),
    ):
        with suppress(AgencyError):  # One damaged table must not hide the others.
            tell(home, log, table)
        yield
    yield from StoredPartitions(home.lake, log, _STAGES).tell()
    if home.mode != "paper":  # There each session is pinned, and checked by its own run.
        yield from tell_of_staleness(home, log, _STAGES, max(_change_times(home)))


def _change_times(home: Home) -> list[float]:
    policy = (home.policy_folder, *home.policy_folder.glob("*.yaml"))
    return [*(changed_at(home.lake, table) for table in _WATCHED), *(path.stat().st_ctime for path in policy)]


def _tell_of_ledger(home: Home, log: AssetLog) -> None:
    last, metadata = log.newest(LEDGER), describe_ledger(home.ledger)
    made = last and last.asset_materialization
    if not made or made.metadata[LEDGER_HEAD].value != metadata[LEDGER_HEAD]:
        log.report(dg.AssetMaterialization(LEDGER, metadata=metadata))


def _tell_of_rows(home: Home, log: AssetLog, table: Table) -> None:
    last = log.newest(table.name)
    if not last or last.timestamp < changed_at(home.lake, table):
        metadata = _DESCRIPTIONS[table](home.lake)
        # An empty table is only observed, so that Dagit does not call it materialized.
        event = dg.AssetMaterialization if metadata[ROW_COUNT] else dg.AssetObservation
        log.report(event(table.name, metadata=metadata))


def _tell_of_damage(home: Home, log: AssetLog, table: Table) -> None:
    if log.last_check(table.name, INTACT).at < changed_at(home.lake, table):
        damage = damage_of(home.lake, table)
        log.report(dg.AssetCheckEvaluation(dg.AssetKey(table.name), INTACT, not damage, description=damage))


def _tell_of_fetch(home: Home, log: AssetLog, table: Table) -> None:
    if log.last_check(table.name, FETCHED).at < changed_at(home.lake, tables.SYNC_STATUS):
        was_fetched, problem = fetch_outcome(home.lake, table)
        if was_fetched:
            key, warning = dg.AssetKey(table.name), dg.AssetCheckSeverity.WARN
            log.report(dg.AssetCheckEvaluation(key, FETCHED, not problem, severity=warning, description=problem))


def _tell_of_tax_sums(home: Home, log: AssetLog, table: Table) -> None:
    # A paper home's own run checks it. Between the close and that run, the table is rightly behind the ledger.
    is_due = home.mode != "paper" and home.lake.files(table)
    if is_due and log.last_check(table.name, "adds_up").at < changed_at(home.lake, table):
        log.report(dg.AssetCheckEvaluation(dg.AssetKey(table.name), "adds_up", *tax_outcome(home)))


def _following_files(home: Home, stopping: threading.Event) -> Round:
    """A round looks only at the files' times, unless they have changed."""
    started = datetime.now(UTC)  # Dagster stamps its runs with its own clock.
    told_files: list[float] | None = None
    told_head: tuple[int, str] | None = None

    def is_an_asset_run_under_way(instance: dg.DagsterInstance) -> bool:
        """It reports what it stores by itself. One that was killed stays under way for ever."""
        since = max(started, datetime.now(UTC) - _LONGEST_WAIT_FOR_A_RUN)
        runs = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], updated_after=since))
        return any(run.job_name not in DESCRIPTIONS for run in runs)

    def one_round() -> None:
        nonlocal told_files, told_head
        seen, head = _change_times(home), home.ledger.head()
        # A change that is being moved in is left to finish.
        if (seen, head) == (told_files, told_head) or stopping.wait(0.5) or _change_times(home) != seen:
            return
        with dg.DagsterInstance.from_config(str(home.dagster_folder)) as instance:
            if is_an_asset_run_under_way(instance):
                return
            if seen == told_files:
                _tell_of_ledger(home, AssetLog(instance))
            else:
                looked = time.monotonic()
                for _ in catch_up(home, AssetLog(instance)):
                    if stopping.is_set():
                        return
                    if time.monotonic() - looked > _SECONDS_BETWEEN_ROUNDS:
                        if _change_times(home) != seen:  # The next round begins anew, with the newest.
                            return
                        looked = time.monotonic()
        told_files, told_head = seen, head

    return one_round


def _following_prices(home: Home, port: int) -> Round:
    """Dagit loads the partitions once, and they follow the span of the prices. A paper home's have no end."""

    def span() -> tuple[date, ...] | None:
        with suppress(AgencyError):
            return home.lake.bar_span()[: 1 if home.mode == "paper" else 2]
        return None

    loaded = span()

    def one_round() -> None:
        nonlocal loaded
        if (found := span()) and found != loaded:
            reload_definitions(port)
            loaded = found

    return one_round


@contextmanager
def catching_up(home: Home, port: int, stopping: threading.Event) -> Iterator[None]:
    own = Home(home.root)  # With its own connection to the ledger.
    rounds = _following_files(own, stopping), _following_prices(own, port)

    def both() -> None:
        for one_round in rounds:
            one_round()

    def work() -> None:
        stopping.wait(_SECONDS_BETWEEN_ROUNDS)  # Dagster starts first.
        repeat(home.root, both, _SECONDS_BETWEEN_ROUNDS, stopping)

    with dagster_instance(home):  # Two that make a new home's databases at once would break each other's.
        thread = threading.Thread(target=work, name="dagster_catch_up", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_SECONDS_TO_END_A_MONTH)  # Python cannot end cleanly while Arrow reads a file.
