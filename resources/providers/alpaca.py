"""Alpaca's market data and asset list, through alpaca-py."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import requests
from alpaca.common.enums import Sort
from alpaca.common.rest import RESTClient
from alpaca.data.enums import Adjustment, DataFeed
from alpaca.data.historical.corporate_actions import CorporateActionsClient
from alpaca.data.historical.news import NewsClient
from alpaca.data.historical.stock import StockHistoricalDataClient
from alpaca.data.requests import CorporateActionsRequest, NewsRequest, StockBarsRequest, StockLatestQuoteRequest
from alpaca.data.timeframe import TimeFrame
from alpaca.trading.client import TradingClient
from alpaca.trading.enums import AssetClass, AssetStatus
from alpaca.trading.requests import GetAssetsRequest

from resources.providers.http import InvalidSymbolError, ProviderError, ProviderSession
from resources.providers.settings import ALPACA_KEYS, ProviderSettings
from resources.runtime.secrets import Secrets

Json = dict[str, Any]
_MAX_PAGES = 5000


def _symbols(tickers: Sequence[str]) -> list[str]:
    return [ticker.replace("-", ".") for ticker in tickers]


@contextmanager
def _naming_invalid(tickers: Sequence[str]) -> Iterator[None]:
    """One symbol that Alpaca takes for malformed fails the whole request."""
    try:
        yield
    except ProviderError as error:
        if not (found := re.search(r'invalid symbols?(?:: *([^"]*))?', error.complaint, re.IGNORECASE)):
            raise
        named = re.split(r"[,\s]+", found[1] or "")
        pairs = zip(tickers, _symbols(tickers), strict=True)
        raise InvalidSymbolError([ticker for ticker, symbol in pairs if symbol in named]) from None


def sdk_client(kind: Any, url: str, session: requests.Session, secrets: Secrets) -> Any:
    client = kind(*map(secrets.get, ALPACA_KEYS), raw_data=True, url_override=url)
    # The SDK has no timeout, and on its own sends even an order again; the session decides both.
    client._session, client._retry = session, 0
    return client


class Alpaca:
    def __init__(self, session: ProviderSession, settings: ProviderSettings, secrets: Secrets) -> None:
        self._stocks, self._news, self._actions = (
            sdk_client(kind, settings.alpaca_data_url, session, secrets)
            for kind in (StockHistoricalDataClient, NewsClient, CorporateActionsClient)
        )
        self._trading = sdk_client(TradingClient, settings.alpaca_trading_url, session, secrets)

    def bars(self, tickers: Sequence[str], start: datetime, end: datetime) -> dict[str, list[Json]]:
        """As traded, from all exchanges. The free plan allows that for an end 15 minutes past."""
        request = StockBarsRequest(
            symbol_or_symbols=_symbols(tickers),
            timeframe=TimeFrame.Day,
            start=start,
            end=end,
            adjustment=Adjustment.RAW,
            feed=DataFeed.SIP,
            limit=10_000,
        )
        with _naming_invalid(tickers):
            return _pages(self._stocks, "/stocks/bars", request.to_request_fields(), "bars")

    def corporate_actions(self, tickers: Sequence[str], start: date, end: date) -> dict[str, list[Json]]:
        fields = CorporateActionsRequest(start=start, end=end).to_request_fields() | {
            "symbols": ",".join(_symbols(tickers))
        }
        with _naming_invalid(tickers):
            return _pages(self._actions, "/corporate-actions", fields, "corporate_actions")

    def news(self, tickers: Sequence[str], start: datetime) -> list[Json]:
        request = NewsRequest(symbols=",".join(_symbols(tickers)), start=start, limit=50, sort=Sort.ASC.value)
        with _naming_invalid(tickers):
            return _pages(self._news, "/news", request.to_request_fields(), "news")["news"]

    def latest_quotes(self, tickers: Sequence[str], feed: str) -> dict[str, Json]:
        request = StockLatestQuoteRequest(symbol_or_symbols=_symbols(tickers), feed=DataFeed(feed))
        with _naming_invalid(tickers):
            return dict(self._stocks.get("/stocks/quotes/latest", request.to_request_fields())["quotes"] or {})

    def assets(self) -> list[Json]:
        return list(
            self._trading.get_all_assets(GetAssetsRequest(status=AssetStatus.ACTIVE, asset_class=AssetClass.US_EQUITY))
        )

    def clock(self) -> Json:
        return dict(self._trading.get_clock())


def _pages(client: RESTClient, path: str, fields: Json, name: str) -> dict[str, list[Json]]:
    """The SDK's own paging takes `limit` as a total and drops later symbols, and fails on a null page."""
    merged: dict[str, list[Json]] = defaultdict(list)
    tokens: list[str | None] = [None]
    while len(tokens) <= _MAX_PAGES:
        page: Any = client.get(path, fields | {"page_token": tokens[-1]})
        content = page[name] or {}
        for group, items in ({name: content} if isinstance(content, list) else content).items():
            merged[group] += items or []
        if not (token := page.get("next_page_token")):
            return merged
        if token in tokens:
            break
        tokens.append(token)
    raise ProviderError("Alpaca's pages do not end")
