"""What a sync fetches from Alpaca. Every request is for many tickers."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta

import pandas as pd

from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.ids import canonical_ticker
from agency_assets.ingest import kinds, replies
from agency_assets.ingest.sync.downloads import Downloads, in_batches
from resources.providers.http import ProviderError

_BAR_OVERLAP = timedelta(days=7)
"""Recent bars are asked for again, to pick up corrections."""
_PAYMENT_LAG = timedelta(days=90)
"""Actions are filed under the day on which they are paid, not under their ex-date."""
_FEATURE_WINDOW = timedelta(days=370)
"""How long a missing adjustment distorts the 252-bar features."""
_FAR_BEHIND, _FIRST_NEWS = timedelta(days=30), timedelta(days=7)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), NEW_YORK)


def _bars_key(downloads: Downloads, ticker: str) -> str:
    return f"bars/{downloads.providers.settings.history_years}y/{ticker}"


def _behind(downloads: Downloads, tickers: Sequence[str]) -> list[Sequence[str]]:
    """Batches of current tickers, then of the others, so that one newcomer does not refetch all history."""
    is_current = {
        ticker: downloads.session - (downloads.reached(_bars_key(downloads, ticker)) or date.min) < _FAR_BEHIND
        for ticker in tickers
    }
    return [
        batch
        for wanted in (True, False)
        for batch in in_batches([ticker for ticker in tickers if is_current[ticker] == wanted])
    ]


def _earliest(downloads: Downloads) -> date:
    return downloads.session - timedelta(days=366 * downloads.providers.settings.history_years)


def _start(downloads: Downloads, tickers: Sequence[str]) -> date:
    earliest = _earliest(downloads)
    return min(
        (reached - _BAR_OVERLAP if (reached := downloads.reached(_bars_key(downloads, ticker))) else earliest)
        for ticker in tickers
    )


def fetch_listings(downloads: Downloads) -> None:
    with downloads.attempt(downloads.priced):
        assets = {canonical_ticker(asset["symbol"]): asset for asset in downloads.providers.alpaca.assets()}
        if not assets:
            raise ProviderError("Alpaca's list of assets is empty")
        tradable = {ticker: str(assets.get(ticker, {}).get("tradable") is True) for ticker in downloads.priced}
        changed = {
            ticker: state for ticker, state in tradable.items() if downloads.progress.get(f"listed/{ticker}") != state
        }
        downloads.deliver(
            kinds.LISTINGS,
            pd.DataFrame(
                {"ticker": list(changed), "date": str(downloads.session), "is_tradable": list(changed.values())}
            ),
        )
        named = [
            (ticker, assets[ticker].get("name"), assets[ticker].get("exchange"))
            for ticker in changed
            if ticker in assets
        ]
        downloads.deliver(kinds.COMPANIES, pd.DataFrame(named, columns=["ticker", "name", "exchange"]))
        downloads.progress |= {f"listed/{ticker}": state for ticker, state in changed.items()}


def fetch_actions(downloads: Downloads) -> None:
    """The whole history every time: it is small, and a day's total or a new ticker's past needs all of it."""

    def fetch(tickers: Sequence[str]) -> None:
        def is_still_ahead(stored: pd.DataFrame) -> pd.Series:
            return stored["ticker"].isin(set(tickers) - downloads.invalid_symbols) & (
                stored["date"] > pd.Timestamp(downloads.session)
            )

        known, next_session = _with_former_tickers(downloads, tickers), nyse().shift(downloads.session, 1)
        usable = [
            _usable(downloads, action)
            for ticker in tickers
            for action in replies.company_actions(known, ticker, next_session)
            if action.day >= _earliest(downloads) and (action.kind != "spinoff" or action.day <= next_session)
        ]
        downloads.deliver(kinds.SPLITS, replies.splits(usable), tickers, is_still_ahead)
        downloads.deliver(kinds.DIVIDENDS, replies.dividends(usable), tickers, is_still_ahead)
        downloads.deliver(kinds.COMPANIES, replies.delistings(usable), tickers)
        changes = downloads.deliver(kinds.TICKER_CHANGES, replies.ticker_changes(known))
        downloads.priced = sorted({*downloads.priced, *changes["new_ticker"]})

    # Further rounds cover the new tickers that the earlier ones have found.
    asked: set[str] = set()
    while unasked := sorted(set(downloads.priced) - asked):
        asked.update(unasked)
        downloads.each(in_batches(unasked), fetch)


def _with_former_tickers(downloads: Downloads, tickers: Sequence[str]) -> list[replies.Action]:
    start, end = _earliest(downloads) - _PAYMENT_LAG, downloads.session + _PAYMENT_LAG
    alpaca, known, asked = downloads.providers.alpaca, list[replies.Action](), set[str]()
    while tickers:
        asked.update(tickers)
        for reply in downloads.ask_for_valid(tickers, lambda valid: alpaca.corporate_actions(valid, start, end)):
            known += replies.actions(reply, downloads.session)
        tickers = sorted({action.ticker for action in known if action.kind == "rename"} - asked)
    return list(dict.fromkeys(known))


def _ex_date_bars(downloads: Downloads, spin_off: replies.Action) -> replies.Actions:
    if not spin_off.new_ticker or spin_off.day > downloads.session:
        return {}
    start = _midnight(spin_off.day)
    try:
        return downloads.providers.alpaca.bars(
            [spin_off.ticker, spin_off.new_ticker], start, start + timedelta(hours=1)
        )
    except ProviderError as error:
        if error.is_outage:
            raise
        return {}


def _usable(downloads: Downloads, action: replies.Action) -> replies.Action:
    """With a spin-off priced. An action without a size blocks its ticker for as long as the features span its day."""
    ticker, day = action.ticker, action.day
    if action.kind == "spinoff":
        action = action._replace(size=replies.spin_off_ratio(action, _ex_date_bars(downloads, action)))
    is_ratio = action.kind in ("split", "spinoff")
    is_settled = action.size is not None or (is_ratio and (ticker, day) in downloads.imported_splits)
    if not is_settled and downloads.session < (until := day + _FEATURE_WINDOW):
        what = (
            f"spin-off of {day} cannot be priced" if action.kind == "spinoff" else f"{action.kind} of {day} is garbled"
        )
        remedy = "import that day's price ratio as a split and sync again" if is_ratio else "ask Alpaca to correct it"
        downloads.outcome.fail([ticker], f"{ticker}'s {what}, which blocks it until {until}: {remedy}")
    return action


def fetch_bars(downloads: Downloads) -> None:
    def ask(tickers: Sequence[str]) -> replies.Actions:
        start = _midnight(_start(downloads, tickers))
        return downloads.providers.alpaca.bars(tickers, start, nyse().close_of(downloads.session))

    def fetch(tickers: Sequence[str]) -> None:
        for reply in downloads.ask_for_valid(tickers, ask):
            newest = downloads.deliver(kinds.BARS, replies.bars(reply), tickers).groupby("ticker")["date"].max()
            downloads.progress |= {_bars_key(downloads, ticker): str(day.date()) for ticker, day in newest.items()}
            current.update(newest.index[newest == pd.Timestamp(downloads.session)])

    current: set[str] = set()
    trading = [ticker for ticker in downloads.priced if downloads.progress.get(f"listed/{ticker}") != "False"]
    ended = [ticker for ticker in downloads.priced if ticker not in trading and downloads.is_due(f"ended/{ticker}")]
    downloads.each(_behind(downloads, trading + ended), fetch)
    downloads.done(*(f"ended/{ticker}" for ticker in ended if ticker not in downloads.outcome.affected))
    if trading and not current:
        downloads.outcome.fail(trading, f"Alpaca sent no bars for {downloads.session}")


def fetch_news(downloads: Downloads) -> None:
    def fetch(tickers: Sequence[str]) -> None:
        start = min(downloads.reached(f"news/{ticker}") or downloads.session - _FIRST_NEWS for ticker in tickers)
        stories = downloads.providers.alpaca.news(tickers, _midnight(max(start, downloads.session - _FAR_BEHIND)))
        downloads.deliver(kinds.NEWS, replies.headlines(stories), tickers)
        downloads.done(*(f"news/{ticker}" for ticker in tickers))

    _for_valid(downloads, downloads.researched, fetch)


def fetch_quotes(downloads: Downloads) -> None:
    def fetch(tickers: Sequence[str]) -> None:
        for feed in ("delayed_sip", "iex"):
            downloads.deliver(
                kinds.QUOTES, replies.quotes(downloads.providers.alpaca.latest_quotes(tickers, feed), feed), tickers
            )

    _for_valid(downloads, downloads.reviewed, fetch)


def _for_valid(downloads: Downloads, tickers: Sequence[str], fetch: Callable[[Sequence[str]], None]) -> None:
    downloads.each(in_batches(tickers), lambda batch: downloads.ask_for_valid(batch, fetch))
