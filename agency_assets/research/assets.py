"""The research report in Dagster: a leaf that no other asset reads."""

import dagster as dg
from pydantic import Field

from agency_assets.core import tables
from agency_assets.pipeline.asset_factory import sessions_of, table_asset
from agency_assets.pipeline.metadata import describe_partitions
from resources.runtime.dagster_home import HomeResource
from resources.storage.watchlists import read_research_settings

KEY = dg.AssetKey(tables.RESEARCH.name)
_SOURCES = (tables.BARS, tables.DIVIDENDS, tables.FILINGS, tables.FILING_TEXTS, tables.FUNDAMENTALS, tables.NEWS)


class ResearchConfig(dg.Config):
    tickers: list[str] = Field(default=[], description="Without any, the watchlists that are due in the session.")
    skip_unknown: bool = Field(default=False, description="Pass over tickers without recent prices, as watchlists do.")


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    # The features and votes are built afresh by those stages' code, since they cover only reviewed tickers.
    deps = [table.name for table in (*_SOURCES, tables.SNAPSHOT, tables.SCREEN)]

    @table_asset(tables.RESEARCH, deps, "research", partitions)
    def research_report(context: dg.AssetExecutionContext, config: ResearchConfig, home: HomeResource) -> None:
        from agency_assets.research.reports import run_research

        with home.open() as opened:
            settings = read_research_settings(opened.root)
            sessions = sessions_of(context, opened.lake)
            for session in sessions:
                if not (tickers := config.tickers or settings.due(session)):
                    continue
                # One delisted ticker must not end a watchlist's reports.
                reports = run_research(opened, tickers, session, skip_unknown=config.skip_unknown or not config.tickers)
                if not config.tickers and (skipped := set(tickers) - {report.ticker for report in reports}):
                    context.log.warning(f"No recent prices before {session}: {', '.join(sorted(skipped))}.")
            describe_partitions(context, opened.lake, tables.RESEARCH, sessions)

    return [research_report]
