"""Finds a home's damaged files, mends each from the sources, and names what it cannot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import date
from functools import partial
from pathlib import Path

from agency_assets.compliance.tax_report import store_tax_report, tax_history
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.kept_conditions import keep_conditions
from agency_assets.core.schema import Table
from agency_assets.decision.shadow_cio.assets import LEAVES
from agency_assets.decision.shadow_cio.war_room import rebuilt_rows
from agency_assets.execution.assets import CHAIN
from agency_assets.ingest.rebuild import RAW_DATA, derive_raw_files
from agency_assets.lab.attribution.store import store_attribution
from agency_assets.pipeline.asset_factory import Store
from agency_assets.pipeline.batch import Batch, Stage
from agency_assets.pipeline.mending import mend_stages
from agency_assets.reporting.kpis import store_kpis
from resources.models.call_log_recovery import CALLS_FOLDER, mend_call_log
from resources.storage import import_store, locks, staging
from resources.storage.checksums import SPARE_FOLDER, has_spare
from resources.storage.copies import forget, keep_aside, renew_spares, restore_from_copies
from resources.storage.damage import Repair, missing_or_altered
from resources.storage.first_checksums import mend_lists, restore_without_checksums
from resources.storage.home import Home
from resources.storage.import_store import give_up_imports
from resources.storage.layout import FORMAT_VERSION, LEDGER_FILE, read_settings
from resources.storage.ledger_recovery import mend_ledger
from resources.storage.side_files import has_every_view, mend_dagster_storage, mend_replies, mend_schema_files
from resources.storage.spare_settings import mend_settings

_NO_COPY = "No copy of it is whole, and it cannot be computed."


def repair_home(
    root: Path, backups: Sequence[Path] = (), accept_loss: bool = False, is_attended: bool = True
) -> list[Repair]:
    """It begins with what a home needs in order to open.

    Unattended, it leaves the settings, which may be being edited, and the files that Dagster has open.
    """
    repairs = [*mend_settings(root)] if is_attended and root.is_dir() else []
    read_settings(root)
    with locks.WRITING.held(root):
        if read_settings(root).format_version == FORMAT_VERSION:
            repairs += mend_lists(root)
        of_ledger = mend_ledger(root, accept_loss)
        # A running job may be just about to mirror its record, which is no damage to alert for.
        repairs += [one for one in of_ledger if is_attended or one.file == LEDGER_FILE or one.damage != "truncated"]
        if any(not repair.is_mended for repair in of_ledger):
            return repairs
        home = Home(root, read_only=True)
        if of_ledger and accept_loss:  # If the kept policies are lost, today's may be one of them.
            with suppress(AgencyError), home.ledger.transaction():
                keep_conditions(home.ledger, home.conditions())
        repairs += mend_schema_files(home.lake)
        staging.settle(root, home.ledger)
        repairs += mend_lake(home, backups, accept_loss, is_thorough=True)
        repairs += mend_replies(home.lake, [*backups, *home.backups()], accept_loss)
        repairs += mend_dagster_storage(root) if is_attended else ()
        if not has_every_view(home.database):
            what = missing_or_altered(home.database)
            repairs.append(Repair(home.database.name, what, True, "Written again. It holds only views."))
            home.database.unlink(missing_ok=True)
        Home(root)  # Which writes the views.
    with closing(home):
        home.note_repairs(repairs)
    return repairs


def mend_lake(
    home: Home, backups: Sequence[Path] = (), accept_loss: bool = False, is_thorough: bool = False
) -> list[Repair]:
    """Sources first, then each table after those that it is built from. For use under the home's lock.

    A thorough repair also looks for damage that is older than the checksums.
    """
    # Other homes may share the nightly folder, so its files count only where a checksum or hash proves them.
    checksums, named, backups = home.lake.checksums, backups, [*backups, *home.backups()]
    repairs = [
        *restore_from_copies(home.root, checksums.damage(), backups),
        *restore_without_checksums(home.root, named),
    ]
    if is_thorough or checksums.damage(CALLS_FOLDER):
        repairs += mend_call_log(home.root)
    if accept_loss:
        repairs += give_up_imports(home.root, checksums.damage(f"{import_store.FOLDER}/"))
    if (damage := checksums.damage(RAW_DATA)) or is_thorough:
        repairs += derive_raw_files(home, damage, backups, accept_loss)
    repairs += _give_up(home, repairs, accept_loss, [name for name in checksums.damage() if _is_source(name)])
    builds = {stage: stage.build for stage in CHAIN} | {stage: partial(rebuilt_rows, home, stage) for stage in LEAVES}
    repairs += mend_stages(home, builds, backups, accept_loss, is_thorough)
    repairs += _mend_reports(home)
    repairs += _give_up(home, repairs, accept_loss, [*checksums.damage()])
    renewed = renew_spares(home.root)
    return repairs + [
        Repair(f"{SPARE_FOLDER}/{name}", "missing or altered", True, "Copied again from its original.")
        for name in renewed
    ]


def _is_source(name: str) -> bool:
    return has_spare(name) and not name.startswith(f"lake/{tables.VERDICTS.name}/")


def _give_up(home: Home, so_far: Sequence[Repair], accept_loss: bool, names: Sequence[str]) -> list[Repair]:
    """A lost file stays on the list, and so is refused, until the user accepts the loss."""
    unnamed = tuple(sorted(set(names) - {repair.file for repair in so_far}))
    damage = home.lake.checksums.damage(unnamed) if unnamed else {}
    for name in damage if accept_loss else ():
        forget(home.root, name)
    outcome = "Given up as lost." if accept_loss else _NO_COPY
    return [Repair(name, what, accept_loss, outcome) for name, what in damage.items()]


def _mend_reports(home: Home) -> Iterator[Repair]:
    builds: dict[Table, Callable[[], object]] = {
        tables.TAX: lambda: store_tax_report(home.lake, tax_history(home.lake, home.ledger)),
        tables.KPIS: lambda: store_kpis(home),
        **{table: partial(store_attribution, home, [table]) for table in tables.ATTRIBUTION_TABLES},
    }
    for table, build in builds.items():
        for name, what in home.lake.checksums.damage(f"lake/{table.name}/").items():
            keep_aside(home.root, name)
            try:
                build()
                yield Repair(name, what, True, "Computed again.")
            except AgencyError as error:
                yield Repair(name, what, False, f"It cannot be computed yet: {error}")


def mending_first(store: Store) -> Store:
    """So that materializing a partition mends the files that it needs."""

    def store_or_mend(home: Home, sessions: Sequence[date], stage: Stage) -> Iterator[Batch]:
        with suppress(DamagedFileError):
            yield from store(home, sessions, stage)
            return
        with home.locked():
            home.note_repairs(mend_lake(home))
        yield from store(home, sessions, stage)

    return store_or_mend
