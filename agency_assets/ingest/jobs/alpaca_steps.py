"""What a sync fetches from Alpaca. Every request is for many tickers."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta

import pandas as pd

from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.ids import canonical_ticker
from agency_assets.ingest import kinds, replies
from agency_assets.ingest.jobs.harvest import Harvest, in_batches
from resources.providers.http import ProviderError

_BAR_OVERLAP = timedelta(days=7)
"""Recent bars are asked for again, to pick up corrections."""
_LATE_ACTIONS, _ACTIONS_AHEAD = timedelta(days=30), timedelta(days=90)
"""Actions can be published late, and are filed under the day on which they are paid."""
_FAR_BEHIND, _FIRST_NEWS = timedelta(days=30), timedelta(days=7)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), NEW_YORK)


def _key(harvest: Harvest, dataset: str, ticker: str) -> str:
    return f"{dataset}/{harvest.providers.settings.history_years}y/{ticker}"


def _behind(harvest: Harvest, dataset: str, tickers: Sequence[str]) -> list[Sequence[str]]:
    """Batches of current tickers, then of the others, so that one newcomer does not refetch all history."""
    is_current = {
        ticker: harvest.session - (harvest.reached(_key(harvest, dataset, ticker)) or date.min) < _FAR_BEHIND
        for ticker in tickers
    }
    return [
        batch
        for wanted in (True, False)
        for batch in in_batches([ticker for ticker in tickers if is_current[ticker] == wanted])
    ]


def _start(harvest: Harvest, dataset: str, tickers: Sequence[str], overlap: timedelta) -> date:
    earliest = harvest.session - timedelta(days=366 * harvest.providers.settings.history_years)
    return min(
        (reached - overlap if (reached := harvest.reached(_key(harvest, dataset, ticker))) else earliest)
        for ticker in tickers
    )


def fetch_listings(harvest: Harvest) -> None:
    with harvest.attempt(harvest.priced):
        assets = {canonical_ticker(asset["symbol"]): asset for asset in harvest.providers.alpaca.assets()}
        if not assets:
            raise ProviderError("Alpaca's list of assets is empty")
        tradable = {ticker: str(bool(assets.get(ticker, {}).get("tradable"))) for ticker in harvest.priced}
        changed = {
            ticker: state for ticker, state in tradable.items() if harvest.progress.get(f"listed/{ticker}") != state
        }
        harvest.deliver(
            kinds.LISTINGS,
            pd.DataFrame(
                {"ticker": list(changed), "date": str(harvest.session), "is_tradable": list(changed.values())}
            ),
        )
        named = [
            (ticker, assets[ticker].get("name"), assets[ticker].get("exchange"))
            for ticker in changed
            if ticker in assets
        ]
        harvest.deliver(kinds.COMPANIES, pd.DataFrame(named, columns=["ticker", "name", "exchange"]))
        harvest.progress |= {f"listed/{ticker}": state for ticker, state in changed.items()}


def fetch_actions(harvest: Harvest) -> None:
    def fetch(tickers: Sequence[str]) -> None:
        start = _start(harvest, "actions", tickers, _LATE_ACTIONS)
        actions = harvest.providers.alpaca.corporate_actions(tickers, start, harvest.session + _ACTIONS_AHEAD)

        def is_still_ahead(stored: pd.DataFrame) -> pd.Series:
            return stored["ticker"].isin(tickers) & (stored["date"] > pd.Timestamp(harvest.session))

        spin_offs = list(_priced_spin_offs(harvest, actions.get("spin_offs", []), tickers))
        harvest.deliver(kinds.SPLITS, replies.splits(actions, spin_offs), tickers, is_still_ahead)
        harvest.deliver(kinds.DIVIDENDS, replies.dividends(actions), tickers, is_still_ahead)
        harvest.deliver(kinds.COMPANIES, replies.delistings(actions), tickers)
        changes = harvest.deliver(kinds.TICKER_CHANGES, replies.ticker_changes(actions))
        harvest.priced = sorted({*harvest.priced, *changes["new_ticker"]})
        harvest.done(*(_key(harvest, "actions", ticker) for ticker in tickers))

    # A second round covers the new tickers that the first one has found.
    known = harvest.priced
    harvest.each(_behind(harvest, "actions", known), fetch)
    harvest.each(in_batches(sorted(set(harvest.priced) - set(known))), fetch)


def _priced_spin_offs(
    harvest: Harvest, spin_offs: list[replies.Json], tickers: Sequence[str]
) -> Iterator[tuple[str, str, float]]:
    for spin_off in spin_offs:
        parent, day = canonical_ticker(spin_off["source_symbol"]), date.fromisoformat(spin_off["ex_date"])
        if parent not in tickers or day > nyse().shift(harvest.session, 1):
            continue
        pair = [spin_off["source_symbol"], spin_off["new_symbol"]]
        prices = (
            harvest.providers.alpaca.bars(pair, _midnight(day), _midnight(day) + timedelta(hours=1))
            if day <= harvest.session
            else {}
        )
        if ratio := replies.spin_off_ratio(spin_off, prices):
            yield parent, str(day), ratio
        elif harvest.session - day < _LATE_ACTIONS:
            harvest.outcome.fail([parent], f"{parent}'s spin-off of {day} cannot be priced yet")


def fetch_bars(harvest: Harvest) -> None:
    def fetch(tickers: Sequence[str]) -> None:
        start = _midnight(_start(harvest, "bars", tickers, _BAR_OVERLAP))
        reply = harvest.providers.alpaca.bars(tickers, start, nyse().close_of(harvest.session))
        newest = harvest.deliver(kinds.BARS, replies.bars(reply), tickers).groupby("ticker")["date"].max()
        harvest.progress |= {_key(harvest, "bars", ticker): str(day.date()) for ticker, day in newest.items()}
        current.update(newest.index[newest == pd.Timestamp(harvest.session)])

    current: set[str] = set()
    trading = [ticker for ticker in harvest.priced if harvest.progress.get(f"listed/{ticker}") != "False"]
    ended = [ticker for ticker in harvest.priced if ticker not in trading and harvest.is_due(f"ended/{ticker}")]
    harvest.each(_behind(harvest, "bars", trading + ended), fetch)
    harvest.done(*(f"ended/{ticker}" for ticker in ended if ticker not in harvest.outcome.affected))
    if trading and not current:
        harvest.outcome.fail(trading, f"Alpaca sent no bars for {harvest.session}")


def fetch_news(harvest: Harvest) -> None:
    def fetch(tickers: Sequence[str]) -> None:
        start = min(harvest.reached(f"news/{ticker}") or harvest.session - _FIRST_NEWS for ticker in tickers)
        stories = harvest.providers.alpaca.news(tickers, _midnight(max(start, harvest.session - _FAR_BEHIND)))
        harvest.deliver(kinds.NEWS, replies.headlines(stories), tickers)
        harvest.done(*(f"news/{ticker}" for ticker in tickers))

    harvest.each(in_batches(harvest.reviewed), fetch)


def fetch_quotes(harvest: Harvest) -> None:
    def fetch(tickers: Sequence[str]) -> None:
        for feed in ("delayed_sip", "iex"):
            harvest.deliver(
                kinds.QUOTES, replies.quotes(harvest.providers.alpaca.latest_quotes(tickers, feed), feed), tickers
            )

    harvest.each(in_batches(harvest.reviewed), fetch)
