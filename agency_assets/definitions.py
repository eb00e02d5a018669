"""Everything that Dagster loads, assembled in one place."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_duckdb import DuckDBResource

from agency_assets.compliance.assets import ProvidersThenTax, tax_report, tax_report_adds_up
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.operations import Operations
from agency_assets.decision.shadow_cio.assets import LEAVES
from agency_assets.decision.shadow_cio.war_room import store_shadow_sessions
from agency_assets.execution.assets import CHAIN, PROJECTIONS, SIZED_ORDER
from agency_assets.execution.planning.sessions import record_plans, store_sessions
from agency_assets.ingest import assets as ingest
from agency_assets.lab.assets import attribution, bridge_adds_up
from agency_assets.operations.plan_problems import PLAN_JOB, SYNC_JOB
from agency_assets.operations.repair import mending_first
from agency_assets.pipeline.asset_factory import LEDGER, ledger_step, session_partitions, stage_assets
from agency_assets.pipeline.batch import Stage
from agency_assets.pipeline.batches import plannable_span
from agency_assets.reporting.assets import kpis
from agency_assets.research import assets as research
from agency_assets.validation import assets as validation
from resources.providers.settings import ALPACA_KEYS
from resources.runtime.dagster_home import QUIET_CONSOLE, HomeResource
from resources.runtime.secrets import Secrets
from resources.storage.home import Home
from resources.storage.layout import locate, read_settings
from sensors.daily import RECORD_JOB, SHADOW_JOB
from sensors.paper import paper_sensors
from sensors.schedules import RESEARCH_JOB, VALIDATION_JOB, morning_plan, watchlist_research, weekly_validation

_FIRST_SESSION_WITHOUT_DATA = date(2016, 1, 4)
_LEDGER = dg.AssetSpec(
    LEDGER,
    description="Plans, approvals, orders, fills and exits, hash-chained. Jobs append to it, and tables restate it.",
    group_name="account",
    kinds={"sqlite"},
)


def partition_span(root: Path) -> tuple[date, date | None]:
    """Replay and demo homes end where their prices do, so that "latest" in Dagit can be materialized."""
    # The graph loads without a home or prices too; materializing then says what is missing.
    with suppress(AgencyError):
        home = Home(root)
        first, last = plannable_span(home.lake)
        if home.settings.first_session != "auto":
            first = min(home.settings.first_session, last)
        return first, None if home.mode == "paper" else last
    return _FIRST_SESSION_WITHOUT_DATA, None


def _mode_and_can_sync(root: Path) -> tuple[Mode | None, bool]:
    with suppress(AgencyError):
        settings = read_settings(root)
        has_keys = settings.mode == "replay" and Secrets(settings.id).has(*ALPACA_KEYS)
        return settings.mode, settings.mode == "paper" or has_keys
    return None, False


def _monitor_seconds(root: Path) -> int:
    with suppress(AgencyError):  # The sensors then say what is wrong with the file.
        return Home(root).operations().monitor_seconds
    return Operations().monitor_seconds


def _job(name: str, assets: Sequence[Any], description: str) -> Any:
    keys = [one.table.name if isinstance(one, Stage) else one for one in assets]
    return dg.define_asset_job(name, dg.AssetSelection.assets(*keys), config=QUIET_CONSOLE, description=description)


def build_definitions(root: Path) -> dg.Definitions:
    partitions, (mode, can_sync) = session_partitions(*partition_span(root)), _mode_and_can_sync(root)
    home, raw, is_paper = HomeResource(path=str(root)), ingest.assets(can_sync), mode == "paper"
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        recording = [ledger_step("recorded_plan", SIZED_ORDER, partitions, record_plans)] * is_paper
        partitioned = [
            *(one for stage in CHAIN for one in stage_assets(stage, partitions, mending_first(store_sessions))),
            *(one for stage in LEAVES for one in stage_assets(stage, partitions, mending_first(store_shadow_sessions))),
            *validation.assets(partitions),
            *research.assets(partitions),
        ]
    planning = "One session from universe to sized orders, with the ledger's projections. Sends nothing."
    jobs = [
        plan := _job(PLAN_JOB, [*CHAIN, *recording], planning),
        _job(SHADOW_JOB, LEAVES, "What the war room would have decided on a planned session. Changes no order."),
        validate := _job(VALIDATION_JOB, validation.KEYS, "The backtest report and its verdict."),
        reports := _job(RESEARCH_JOB, [research.KEY], "Reports on some tickers or the due watchlists."),
        _job("attribute_profit", [attribution], "Where the money of the whole account history went."),
    ]
    if is_paper:
        fetched = [one for one in raw if isinstance(one, dg.AssetsDefinition)]
        restating = "Restates a closed session's orders, holdings, trades, cash, tax lines and KPIs."
        jobs.append(_job(SYNC_JOB, fetched, "Fetches what is new from each provider."))
        jobs.append(_job(RECORD_JOB, [*PROJECTIONS, tax_report, kpis], restating))
    return dg.Definitions(
        assets=[
            *raw,
            ingest.raw_files_are_intact,
            _LEDGER,
            *partitioned,
            *recording,
            tax_report,
            tax_report_adds_up,
            kpis,
            attribution,
            bridge_adds_up,
        ],
        jobs=jobs,
        sensors=paper_sensors(root, _monitor_seconds(root), {job.name: job for job in jobs}) if is_paper else [],
        schedules=[
            watchlist_research(reports, is_paper),
            weekly_validation(validate, is_paper),
            *([] if is_paper else [morning_plan(plan)]),
        ],
        resources={
            "home": home,
            "providers": ProvidersThenTax(home=home),
            "duckdb": DuckDBResource(database=":memory:"),
        },
        # A process per step would spend longer on imports than on the work.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(locate())
