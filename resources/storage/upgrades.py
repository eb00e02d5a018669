"""Brings a home of an earlier release up to this one.

The home is copied first. Then its files and its ledger change together or not at all, so a kill
leaves it in one format or the other.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError, BusyError, DamagedFileError
from agency_assets.core.kept_conditions import keep_columns
from agency_assets.core.policy.bundle import RULES_VERSION
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.records import Terms
from agency_assets.core.schema import Columns, Table, covers
from agency_assets.core.suspect_bars import judge_bars
from resources.runtime import clock
from resources.storage import locks, policy_files, staging
from resources.storage.archive import copy_home
from resources.storage.checksums import LIST_FILES
from resources.storage.copies import renew_spares
from resources.storage.first_checksums import list_as_found
from resources.storage.lake import ParquetLake
from resources.storage.layout import (
    DAGSTER_FILE,
    EARLIER_FORMATS,
    FORMAT_VERSION,
    LEDGER_FILE,
    SETTINGS_FILE,
    TEMPLATES,
    Settings,
    read_settings,
)
from resources.storage.ledger import SqliteLedger
from resources.storage.ledger_recovery import open_ledger
from resources.storage.staging import Staging

_RUN_QUEUE = {"agency_assets.run_coordinator": "agency_assets.pipeline.run_queue", "AtOnce": "BackfillQueue"}
_THESE_RULES = {"rules_version": RULES_VERSION}


def _from_format_1(root: Path, ledger: SqliteLedger, change: Staging) -> None:
    """It lacks checksums, judged bars and strategy.yaml. Its hashes cover fewer columns, and dagster.yaml is old."""
    list_as_found(root)
    lake = ParquetLake(root / "lake")
    _judge_bars(lake, change)
    stored = {table.name: lake.first_columns(table) for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES)}
    keep_columns(ledger, Terms.model_fields["columns_id"].default, stored)
    if not (strategy := root / "policy" / "strategy.yaml").exists():
        change.put_text(strategy, policy_files.render(Strategy()))
    path = root / DAGSTER_FILE
    text = (path if path.exists() else TEMPLATES / path.name).read_text("utf-8")
    change.put_text(path, re.sub("|".join(_RUN_QUEUE), lambda found: _RUN_QUEUE[found[0]], text))


def _judge_bars(lake: ParquetLake, change: Staging) -> None:
    from resources.storage.raw_writer import replace_raw_table  # It loads pandas, which most commands do without.

    with suppress(DamagedFileError):  # The repair of those files judges them.
        suspects = judge_bars(*map(lake.everything, (tables.BARS, tables.SPLITS, tables.DIVIDENDS)))
        replace_raw_table(lake, change, tables.SUSPECT_BARS, suspects, None)


_STEP_FROM = {1: _from_format_1}


def upgraded(root: Path) -> Settings:
    """The settings of the home, once it has this release's format."""
    if (settings := read_settings(root)).format_version < FORMAT_VERSION:
        settings = _migrated(root)
    if settings.rules_version < RULES_VERSION:
        with locks.WRITING.held(root):
            if read_settings(root).rules_version < RULES_VERSION:
                with _without_an_older_release(root):
                    policy_files.write_section(root / SETTINGS_FILE, settings.model_copy(update=_THESE_RULES))
    return settings


def _migrated(root: Path) -> Settings:
    with locks.WRITING.held(root), closing(open_ledger(root)) as ledger:
        staging.settle(root, ledger)
        # Another process may have upgraded it while this one waited.
        if (found := read_settings(root).format_version) < FORMAT_VERSION:
            with _without_an_older_release(root):
                _keep_a_copy(root, found)
                for version in range(found, FORMAT_VERSION):
                    with staging.staged_change(root, ledger) as change:
                        if step := _STEP_FROM.get(version):
                            step(root, ledger, change)
                        after = read_settings(root).model_copy(update={"format_version": version + 1})
                        change.put_text(root / SETTINGS_FILE, policy_files.edited(root / SETTINGS_FILE, after))
            renew_spares(root)
    return read_settings(root)


def add_new_columns(root: Path, lake: ParquetLake) -> None:
    """Only each table's empty file gets them. The others stay as they are, and read as null there."""

    def outdated() -> dict[Table, Columns]:
        return {table: found for table in tables.ALL_TABLES if (found := lake.stored_columns(table)) != table.columns}

    if newer := [table.name for table, found in outdated().items() if not covers(table.columns, found)]:
        raise AgencyError(f"A newer release has added columns to {newer[0]} in {root}. Upgrade Agency.")
    with locks.WRITING.held(root) if any(outdated().values()) else nullcontext():
        found = outdated()
        with _without_an_older_release(root) if any(found.values()) else nullcontext():
            lake.create(found)


@contextmanager
def _without_an_older_release(root: Path) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(locks.SERVING.held(root))
        except BusyError:
            raise BusyError(
                "This home needs an upgrade, and agency up of an older release still runs it. "
                "Stop that, and try again. agency halt and agency freeze work meanwhile."
            ) from None
        with locks.SYNCING.held(root), locks.TRADING.held(root):
            yield


def _keep_a_copy(root: Path, version: int) -> None:
    unfinished = root / EARLIER_FORMATS / "unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    for name in LIST_FILES if version == 1 else ():  # Left by an upgrade that was killed.
        (root / name).unlink(missing_ok=True)
    copy_home(root, unfinished, shutil.copy2, [LEDGER_FILE])
    for calls in root.glob("llm.sqlite*"):  # As they are, since exits do not need them whole.
        shutil.copy2(calls, unfinished)
    os.sync()
    unfinished.rename(unfinished.with_name(f"format-{version}-{clock.now():%Y%m%dT%H%M%S%f}"))
