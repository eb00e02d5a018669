"""Everything that Dagster loads, assembled in one place."""

import warnings
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_duckdb import DuckDBResource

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
from agency_assets.pipeline.asset_factory import session_partitions
from agency_assets.pipeline.batches import plannable_span
from agency_assets.replay import chain
from agency_assets.research import assets as research
from agency_assets.universe import assets as universe
from agency_assets.validation import assets as validation
from resources.providers.settings import ALPACA_KEYS
from resources.runtime.dagster_home import QUIET_CONSOLE, HomeResource
from resources.runtime.secrets import Secrets
from resources.storage.home import Home, locate, read_settings
from sensors.daily import PLAN_JOB, RECORD_JOB, SHADOW_JOB, SYNC_JOB
from sensors.paper import paper_sensors
from sensors.schedules import RESEARCH_JOB, VALIDATION_JOB, morning_plan, watchlist_research, weekly_validation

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


def _paper_jobs(raw: list[dg.AssetSpec | dg.AssetsDefinition]) -> list[Any]:
    fetched = [one for one in raw if isinstance(one, dg.AssetsDefinition)]
    sync = dg.define_asset_job(
        SYNC_JOB, fetched, config=QUIET_CONSOLE, description="Fetches what is new from each provider."
    )
    records = dg.define_asset_job(
        RECORD_JOB,
        dg.AssetSelection.assets(*(stage.table.name for stage in chain.PROJECTIONS), *REPORT_KEYS),
        config=QUIET_CONSOLE,
        description="Restates a closed session's orders, holdings, trades, cash, tax lines and KPIs.",
    )
    return [sync, records]


def _monitor_seconds(root: Path) -> int:
    with suppress(AgencyError):  # The sensors then say what is wrong with the file.
        return Home(root).operations().monitor_seconds
    return Operations().monitor_seconds


def build_definitions(root: Path) -> dg.Definitions:
    partitions = session_partitions(*partition_span(root))
    job = dg.define_asset_job(
        PLAN_JOB,
        dg.AssetSelection.assets(*(table.name for table in tables.CHAIN_TABLES)),
        config=QUIET_CONSOLE,
        description="One session from universe to sized orders, with the ledger's projections. Sends nothing.",
    )
    shadow = dg.define_asset_job(
        SHADOW_JOB,
        dg.AssetSelection.assets(*(table.name for table in tables.WAR_ROOM_TABLES)),
        config=QUIET_CONSOLE,
        description="What the war room would have decided on a planned session. Changes no plan and no order.",
    )
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        folders = universe, features, llm, decision, execution, validation, research
        chain = [one for folder in folders for one in folder.assets(partitions)]
    home, raw = HomeResource(path=str(root)), ingest.assets(_can_sync(root))
    is_paper = _is_paper(root)
    jobs = {one.name: one for one in (job, shadow, *(_paper_jobs(raw) if is_paper else ()))}
    validate = dg.define_asset_job(
        VALIDATION_JOB, validation.KEYS, config=QUIET_CONSOLE, description="The backtest report and its verdict."
    )
    reports = dg.define_asset_job(
        RESEARCH_JOB, [research.KEY], config=QUIET_CONSOLE, description="Reports on some tickers or the due watchlists."
    )
    return dg.Definitions(
        assets=[*raw, *chain, *compliance.assets()],
        jobs=[*jobs.values(), validate, reports],
        sensors=paper_sensors(root, _monitor_seconds(root), jobs) if is_paper else [],
        schedules=[
            watchlist_research(reports, is_paper),
            weekly_validation(validate, is_paper),
            *([] if is_paper else [morning_plan(job)]),
        ],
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
