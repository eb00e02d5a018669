"""Fetches what is new from each configured provider, and stores it all at once."""

from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Position
from agency_assets.ingest.holdings import is_in_lists
from agency_assets.ingest.kinds import KINDS, Kind
from agency_assets.ingest.options import Basis
from agency_assets.ingest.rebuild import mend_raw_data
from agency_assets.ingest.source import Source
from agency_assets.ingest.source_store import Sources
from agency_assets.ingest.sync import alpaca_steps, company_steps, file_steps
from agency_assets.ingest.sync.downloads import Downloads, Forget, Outcome
from agency_assets.ingest.sync.filing_texts import fetch_filing_texts
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.funds import ReferenceFunds
from resources.providers.clients import Providers
from resources.providers.replies import ReplyStore
from resources.runtime import clock
from resources.storage import locks
from resources.storage.home import Home
from resources.storage.import_store import ImportStore
from resources.storage.lake import ParquetLake
from resources.storage.watchlists import read_watchlists

SIP_DELAY = timedelta(minutes=16)


class Step(NamedTuple):
    provider: str
    dataset: str
    fetch: Callable[[Downloads], None]
    tables: str
    """Those that it fills, and those that are wrong without it, as bars are without their splits."""
    blocks_tickers: bool = True


STEPS = (
    Step("issuers", "holdings", file_steps.fetch_holdings, "holdings", blocks_tickers=False),
    Step("alpaca", "corporate_actions", alpaca_steps.fetch_actions, "splits dividends companies ticker_changes bars"),
    Step("alpaca", "assets", alpaca_steps.fetch_listings, "listings companies bars"),
    Step("alpaca", "bars", alpaca_steps.fetch_bars, "bars"),
    Step("sec", "filings", company_steps.fetch_filings, "companies filings fundamentals earnings"),
    Step("financialdatasets", "statements", company_steps.fetch_statements, "fundamentals segments"),
    Step("finnhub", "earnings_calendar", company_steps.fetch_earnings_calendar, "earnings"),
    Step("second_source", "second_prices", file_steps.fetch_second_prices, "reference_closes"),
    Step("alpaca", "news", alpaca_steps.fetch_news, "news", blocks_tickers=False),
    Step("alpaca", "quotes", alpaca_steps.fetch_quotes, "quotes", blocks_tickers=False),
    Step("cboe", "vix", file_steps.fetch_vix, "vix", blocks_tickers=False),
    Step("fed", "fomc_dates", file_steps.fetch_fed_calendar, "macro_events", blocks_tickers=False),
    Step("bls", "release_dates", file_steps.fetch_bls_calendar, "macro_events", blocks_tickers=False),
    Step("ecb", "euro_rates", file_steps.fetch_euro_rates, "fx", blocks_tickers=False),
    Step("sec", "filing_texts", fetch_filing_texts, "filing_texts", blocks_tickers=False),
)
_RANKS = {step.provider: rank for rank, step in reversed(list(enumerate(STEPS, 1)))}


class SyncResult(NamedTuple):
    session: date
    outcomes: dict[Step, Outcome]
    skipped: dict[Step, str]
    remarks: list[str]

    @property
    def is_degraded(self) -> bool:
        return any(outcome.problem for outcome in self.outcomes.values())


def last_closed_session(now: datetime) -> date:
    """The last one whose bars the free plan already serves."""
    return nyse().last_closed(now - SIP_DELAY)


def sync(
    home: Home, now: datetime, on_step: Callable[[str], None], wanted_tables: Collection[str] = tuple(KINDS)
) -> SyncResult:
    if home.mode == "demo":
        raise AgencyError("A demo home holds only synthetic data. First run: agency init --mode paper")
    with locks.SYNCING.held(home.root):
        mend_raw_data(home)
        watched, remarks = _watched(home)
        downloads = _start(home, now, watched)
        outcomes, skipped = _fetch(
            downloads, [step for step in STEPS if set(step.tables.split()) & set(wanted_tables)], on_step
        )
        on_step("Storing")
        remarks += downloads.remarks + _invalid_symbol_remarks(downloads) + _store(home, downloads, outcomes, skipped)
        downloads.replies.finish()
    return SyncResult(downloads.session, outcomes, skipped, remarks)


def _watched(home: Home) -> tuple[set[str], list[str]]:
    """The watchlists' tickers, and any remark. Research's file must not keep trading from its data."""
    try:
        return {ticker for one in read_watchlists(home.root).values() for ticker in one.tickers}, []
    except AgencyError as error:
        return set(), [f"The watchlists were not synced: {error}"]


def _start(home: Home, now: datetime, watched: set[str]) -> Downloads:
    policy, session = home.policy(), last_closed_session(now)
    replies = ReplyStore(home.root, str(session))
    ethics = EthicsScreen(policy, *map(home.lake.everything, (tables.COMPANIES, tables.TICKER_CHANGES)))
    reviewed = [ticker for ticker in policy.candidates.reviews if not ethics.list_or_code(ticker)]
    # Without a theme a company is never bought, so it needs only its industry code.
    themed = [ticker for ticker in reviewed if policy.candidates.reviews[ticker].themes]
    funds = ReferenceFunds(holdings := home.lake.everything(tables.HOLDINGS), policy.universe)
    # Today's lists count only from tomorrow, New York time.
    holders = funds.holders(np.array([np.datetime64(now.date() + timedelta(days=2), "us")]), funds.tickers)
    constituents = [funds.tickers[place] for holds in holders.values() for place in np.flatnonzero(holds)]
    renamed = [change["new_ticker"] for change in ethics.changes.values()]
    held = [position.ticker for position in home.ledger.still_open(Position)]
    addresses = home.provider_settings().holdings_urls
    return Downloads(
        providers=Providers(
            home.provider_settings(), home.secrets, replies, home.root if home.mode == "paper" else None
        ),
        replies=replies,
        progress=ImportStore(home.root).sync_progress(),
        session=session,
        now=now,
        funds=[*policy.universe.reference_funds, *(one for one in reviewed if one in addresses)],
        watched=watched,
        reviewed=sorted({*themed, *held}),
        priced=sorted({*reviewed, *held, *watched, *constituents, *renamed, policy.data.benchmark}),
        on_item=lambda _: None,
        stored=home.lake.everything,
        excluded=set(policy.candidates.exclusions) - set(held),
        known_funds=ethics.funds.union(addresses, holdings["fund"].unique().to_pylist()),
        imported_splits={
            (split["ticker"], split["date"])
            for split in home.lake.everything(tables.SPLITS).to_pylist()
            if split["source"] not in _RANKS
        },
    )


def _fetch(
    downloads: Downloads, steps: list[Step], on_step: Callable[[str], None]
) -> tuple[dict[Step, Outcome], dict[Step, str]]:
    outcomes, skipped = dict[Step, Outcome](), dict[Step, str]()
    for step in steps:
        if why := downloads.providers.why_off(step.provider):
            skipped[step] = why
            continue
        on_step(step.dataset)
        downloads.provider, downloads.outcome = step.provider, outcomes.setdefault(step, Outcome())
        downloads.on_item = lambda item, dataset=step.dataset: on_step(f"{dataset}: {item}")  # type: ignore[misc]
        refused_before = set(downloads.invalid_symbols)
        step.fetch(downloads)
        if refused := sorted(_invalid_but_wanted(downloads) - refused_before):
            downloads.outcome.fail(
                refused,
                f"Alpaca does not accept the symbol {', '.join(refused)}: "
                f"correct it in policy/candidates.yaml, or run agency universe exclude {refused[0]} --reason TEXT",
            )
    return outcomes, skipped


def _invalid_but_wanted(downloads: Downloads) -> set[str]:
    return downloads.invalid_symbols.intersection(downloads.reviewed).difference(downloads.excluded)


def _invalid_symbol_remarks(downloads: Downloads) -> list[str]:
    """What could not be bought anyway is no failure, since a failure is tried again all day."""
    return [
        f"Set aside {ticker}: Alpaca does not accept that symbol. It could not be bought anyway, so no trade is lost."
        for ticker in sorted(downloads.invalid_symbols.intersection(downloads.priced) - _invalid_but_wanted(downloads))
    ]


def _store(home: Home, downloads: Downloads, outcomes: dict[Step, Outcome], skipped: Collection[Step]) -> list[str]:
    with home.locked():
        sources, stored_at = Sources(home.root, home.lake, home.mode), clock.now()
        for (provider, kind_name), deliveries in downloads.deliveries.items():
            source_id, kind = f"{provider}-{kind_name}", KINDS[kind_name]
            stored = sources.get(source_id).rows if source_id in sources.stored else None
            if len(rows := _updated(kind, stored, deliveries)):
                sources.put(source_id, Source(provider, kind, rows, stated_basis=Basis.AS_TRADED), _RANKS[provider])
            elif stored is not None:
                sources.drop(source_id)
        derived = sources.derive((kind_name for _, kind_name in downloads.deliveries), downloads.now)
        suspects = sources.new_suspects()
        with home.change() as change:
            sources.save(change, stored_at)
            ImportStore(home.root).save_sync_progress(change, downloads.progress)
            statuses = _statuses(home.lake, downloads.session, outcomes, skipped)
            sources.write_raw(change, tables.SYNC_STATUS, statuses, stored_at)
            if received := list(downloads.replies.received.values()):
                change.put_table(
                    home.lake.root / tables.REPLIES.name / f"{stored_at:%Y%m%dT%H%M%S%f}.parquet",
                    tables.REPLIES.from_rows(received),
                )
    return [remark for source in derived for remark in _remarks(source)] + suspects


def _remarks(source: Source) -> Iterator[str]:
    if source.kind.name == "companies" and source.name not in _RANKS:  # Every vendor spells names its own way.
        return
    for finding in source.rejected.set_aside:
        extent = f" ({finding.extent})" * bool(finding.extent)
        yield f"Set aside {finding.rows:,} of {source.name}'s {source.kind.name}{extent}: {finding.reason}."
    yield from source.joined


def _updated(
    kind: Kind, stored: pd.DataFrame | None, deliveries: list[tuple[pd.DataFrame, Forget | None]]
) -> pd.DataFrame:
    """A provider's newer row replaces its own older one; a company's row is updated column by column."""
    for _, forget in deliveries:
        if forget and stored is not None:
            stored = stored[~forget(stored)]
    key = list(kind.table.key)
    if kind.name == "holdings" and stored is not None:
        stored = stored[~is_in_lists(stored, pd.concat([rows for rows, _ in deliveries]))]
    rows = pd.concat([stored, *(rows for rows, _ in deliveries)], ignore_index=True)
    rows = (
        rows.groupby(key, as_index=False).last() if kind.name == "companies" else rows.drop_duplicates(key, keep="last")
    )
    return rows.sort_values(key, ignore_index=True)


def _statuses(lake: ParquetLake, session: date, outcomes: dict[Step, Outcome], off: Collection[Step]) -> pd.DataFrame:
    fresh = {
        (session, step.dataset): {
            "date": session,
            "dataset": step.dataset,
            "status": "FAILED" if outcome.problem else "OK",
            "detail": outcome.problem,
            "held_tickers": sorted(outcome.affected) if step.blocks_tickers else [],
            "source": step.provider,
            "available_at": nyse().close_of(session),
        }
        for step, outcome in outcomes.items()
    }
    stored = {(row["date"], row["dataset"]): row for row in lake.everything(tables.SYNC_STATUS).to_pylist()}
    # Bars that came without their splits stay in doubt, even once their provider is off.
    lapsed = {(session, step.dataset, "FAILED") for step in off if step.dataset != "corporate_actions"}
    statuses = {key: row for key, row in stored.items() if (*key, row["status"]) not in lapsed} | fresh
    return pd.DataFrame([statuses[key] for key in sorted(statuses)], columns=tables.SYNC_STATUS.schema.names)
