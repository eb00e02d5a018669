"""Everything that Dagster loads, assembled in one place."""

import warnings
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_duckdb import DuckDBResource

from agency_assets import stages
from agency_assets.asset_factory import session_partitions
from agency_assets.compliance import assets as compliance
from agency_assets.compliance.assets import REPORT_KEYS
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Operations
from agency_assets.decision import assets as decision
from agency_assets.execution import assets as execution
from agency_assets.features import assets as features
from agency_assets.ingest import assets as ingest
from agency_assets.llm import assets as llm
from agency_assets.universe import assets as universe
from agency_assets.wiring import plannable_span
from resources.dagster_home import QUIET_CONSOLE, HomeResource
from resources.home import Home, locate, read_settings
from resources.providers.settings import ALPACA_KEYS
from resources.secrets import Secrets
from sensors.daily import PLAN_JOB, RECORD_JOB, SYNC_JOB
from sensors.paper import paper_sensors
from sensors.schedules import morning_plan

_FIRST_SESSION_WITHOUT_DATA = date(2016, 1, 4)


def partition_span(root: Path) -> tuple[date, date | None]:
    """Replay and demo homes end where their prices do, so that "latest" in Dagit can be materialized."""
    # The graph loads without a home or prices too; materializing then says what is missing.
    with suppress(AgencyError):
        home = Home(root)
        first, last = plannable_span(home)
        if home.settings.first_session != "auto":
            first = min(home.settings.first_session, last)
        return first, None if home.mode == "paper" else last
    return _FIRST_SESSION_WITHOUT_DATA, None


def _can_sync(root: Path) -> bool:
    with suppress(AgencyError):
        settings = read_settings(root)
        return settings.mode == "paper" or (settings.mode == "replay" and Secrets(settings.id).has(*ALPACA_KEYS))
    return False


def _is_paper(root: Path) -> bool:
    with suppress(AgencyError):
        return read_settings(root).mode == "paper"
    return False


def _unattended(root: Path, plan: Any, raw: list[dg.AssetSpec | dg.AssetsDefinition]) -> dict[str, Any]:
    fetched = [one for one in raw if isinstance(one, dg.AssetsDefinition)]
    sync = dg.define_asset_job(
        SYNC_JOB, fetched, config=QUIET_CONSOLE, description="Fetches what is new from each provider."
    )
    records = dg.define_asset_job(
        RECORD_JOB,
        dg.AssetSelection.assets(*(stage.table.name for stage in stages.PROJECTIONS), *REPORT_KEYS),
        config=QUIET_CONSOLE,
        description="Restates a closed session's orders, holdings, trades, cash, tax lines and KPIs.",
    )
    monitor_seconds = Operations().monitor_seconds
    with suppress(AgencyError):  # The sensors then say what is wrong with the file.
        monitor_seconds = Home(root).operations().monitor_seconds
    jobs = {job.name: job for job in (plan, sync, records)}
    return {"jobs": list(jobs.values()), "sensors": paper_sensors(root, monitor_seconds, jobs)}


def build_definitions(root: Path) -> dg.Definitions:
    partitions = session_partitions(*partition_span(root))
    job = dg.define_asset_job(
        PLAN_JOB,
        dg.AssetSelection.assets(*(table.name for table in tables.CHAIN_TABLES)),
        config=QUIET_CONSOLE,
        description="One session from universe to sized orders, with the ledger's projections. Sends nothing.",
    )
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        folders = universe, features, llm, decision, execution
        chain = [one for folder in folders for one in folder.assets(partitions)]
    home, raw = HomeResource(path=str(root)), ingest.assets(_can_sync(root))
    return dg.Definitions(
        assets=[*raw, *chain, *compliance.assets()],
        **(_unattended(root, job, raw) if _is_paper(root) else {"jobs": [job], "schedules": [morning_plan(job)]}),
        resources={
            "home": home,
            "providers": ingest.ProvidersResource(home=home),
            "duckdb": DuckDBResource(database=":memory:"),
        },
        # A process per step would spend longer on imports than on the work.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(locate())
