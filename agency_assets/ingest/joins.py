"""Joins older bars to a series that they disagree with, without a jump where the two meet."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from agency_assets.ingest.source import Source

_PRICES = ["open", "high", "low", "close"]
_SESSIONS_COMPARED = 5
"""Enough that one bad print does not set the scale, and so few that a dividend hardly falls among them."""
_TICKERS_NAMED = 20


class Join(NamedTuple):
    source: Source
    rival: str
    ticker: str
    date: pd.Timestamp
    """The rival's first."""
    price_factor: float
    volume_factor: float


def joins_of(source: Source, rival: str, ours: pd.DataFrame, theirs: pd.DataFrame, starts: pd.Series) -> list[Join]:
    """`ours` and `theirs` are the same tickers and days, as the two sources give them."""
    ratios = (theirs[["close", "volume"]].astype(float) / ours[["close", "volume"]]).replace([0, np.inf], np.nan)
    first = ratios.assign(ticker=ours["ticker"], date=ours["date"]).sort_values("date").groupby("ticker")
    factors = first.head(_SESSIONS_COMPARED).groupby("ticker")[["close", "volume"]].median().fillna(1.0)
    return [Join(source, rival, ticker, starts[ticker], *pair) for ticker, *pair in factors.itertuples()]


def rescaled(bars: pd.DataFrame, sources: list[Source], owners: np.ndarray, joins: list[Join]) -> pd.DataFrame:
    """Every bar before a join is scaled, whichever file it is from, or the jump would only move to that file's end."""
    price, volume, days = np.ones(len(bars)), np.ones(len(bars)), bars["date"].to_numpy()
    places_of, made = bars.groupby("ticker").indices, dict[tuple[Source, str], list[str]]()
    for join in joins:
        places = places_of[join.ticker]
        older = places[days[places] < join.date]
        if len(older) and sources[owners[older[days[older].argmax()]]] is join.source:
            price[older] *= join.price_factor
            volume[older] *= join.volume_factor
            made.setdefault((join.source, join.rival), []).append(
                f"{join.ticker} {len(older):,} bars before {join.date:%Y-%m-%d}, "
                f"prices times {join.price_factor:.4g} and volumes times {join.volume_factor:.4g}"
            )
    for (source, rival), named in made.items():
        more = f"; and {len(named) - _TICKERS_NAMED:,} more tickers" * (len(named) > _TICKERS_NAMED)
        source.joined.append(
            f"Kept the older bars of {source.name} that {rival} lacks, and scaled them to meet {rival}'s first bars, "
            f"so that the join shows no false jump ({'; '.join(named[:_TICKERS_NAMED])}{more})."
        )
    prices = {name: np.where(price == 1, bars[name], (bars[name] * price).round(4).clip(1e-4)) for name in _PRICES}
    return bars.assign(**prices, volume=(bars["volume"] * volume).round().astype("int64"))
