"""Brings vendors' prices, dividends and share counts back to what was traded, paid and filed.

A file is either adjusted for every split up to its last row, or for none. Its values on both
sides of large splits say which: an adjusted series runs on, and a raw one jumps by the ratio.
An adjusted close beside the close shows even a small split, since the day's move cancels out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.options import Basis

_TELLING_RATIO, _LARGE_RATIO = np.log(1.2), np.log(1.5)
_MAX_DISSENT = 0.25
_SHARES_TOLERANCE = np.log(1.5)
"""Buybacks and new issues move a count by less than this; a split that nobody recorded, by more."""
_SHARES_ABSURD = np.log(10)


class Split(NamedTuple):
    row: int
    ticker: str
    date: Any
    ratio: float


class Evidence(NamedTuple):
    split: Split
    basis: Basis
    jump_date: Any = None


def places_by_ticker(rows: pd.DataFrame, tickers: Iterable[str], date_column: str) -> Iterator[tuple[str, Array]]:
    """For those of the tickers that have rows, the places of these in date order."""
    codes, names = rows["ticker"].factorize()
    days, wanted = rows[date_column].to_numpy(), set(tickers)
    for code, ticker in enumerate(names):
        if ticker in wanted:
            places = np.flatnonzero(codes == code)
            yield ticker, places[np.argsort(days[places], kind="stable")]


class SplitIndex:
    def __init__(self, splits: pd.DataFrame) -> None:
        self._of: dict[str, list[Split]] = defaultdict(list)
        for split in map(Split, splits.index, splits["ticker"], splits["date"].to_numpy(), splits["ratio"]):
            self._of[split.ticker].append(split)

    def of(self, ticker: str) -> list[Split]:
        return self._of.get(ticker, [])

    def tickers_after(self, day: pd.Timestamp) -> set[str]:
        moment = day.to_datetime64()
        return {ticker for ticker, own in self._of.items() if any(split.date > moment for split in own)}

    def evidence(self, rows: pd.DataFrame, column: str) -> list[Evidence]:
        days, amounts = rows["date"].to_numpy(), rows[column].to_numpy()
        adjusted = rows["adj_close"].to_numpy() if "adj_close" in rows else np.full(len(rows), np.nan)
        return [
            item
            for ticker, places in places_by_ticker(rows, self._of, "date")
            for split in self._of[ticker]
            if (item := _evidence_at(split, days[places], amounts[places], adjusted[places]))
        ]

    def in_adjusted_close(self, rows: pd.DataFrame, *, inside: bool) -> Array:
        """Per row, the splits by which its adjusted close is below its raw one. `inside` includes the file's own."""
        factor, days = np.ones(len(rows)), rows["date"].to_numpy()
        gaps = (rows["close"] / rows["adj_close"].where(rows["adj_close"] > 0)).fillna(1).to_numpy()
        for ticker, places in places_by_ticker(rows, self._of, "date"):
            own, last = sorted(self._of[ticker], key=lambda split: split.date), places[-1]
            products = np.cumprod([1.0, *(split.ratio for split in own if split.date > days[last])])
            factor[places] = products[np.abs(np.log(products / gaps[last])).argmin()]
            for split in own:
                if inside and split.date <= days[last]:
                    factor[places[days[places] < split.date]] *= split.ratio
        return factor

    def later_factor(self, rows: pd.DataFrame, date_column: str, through: date) -> Array:
        """Per row, the product of the ratios of its ticker's splits after its date."""
        factor, days = np.ones(len(rows)), rows[date_column].to_numpy()
        for ticker, places in places_by_ticker(rows, self._of, date_column):
            for split in self._of[ticker]:
                if split.date <= np.datetime64(through):
                    factor[places[days[places] < split.date]] *= split.ratio
        return factor


def _evidence_at(split: Split, days: Array, amounts: Array, adjusted: Array) -> Evidence | None:
    after = int(days.searchsorted(split.date))
    if after in (0, len(days)):
        return None
    # Some vendors date a split one session early, so the next move is looked at too, if a dividend cannot explain it.
    is_telling = abs(np.log(split.ratio)) >= _TELLING_RATIO
    near = slice(after - 1, after + 1 + is_telling)
    by_prices = _shown_by(amounts[near], split, days[near]) if is_telling else None
    if not (adjusted[near] > 0).all():
        return by_prices
    gaps = amounts[near] / adjusted[near]
    by_gaps = _shown_by(gaps, split, days[near])
    # Both columns jump where one is a mere copy of the other, or where the vendor has missed the split.
    if by_prices and by_prices.basis is Basis.AS_TRADED and (np.allclose(gaps, 1) or _large([by_prices])):
        return by_prices
    return by_gaps or by_prices


def _shown_by(amounts: Array, split: Split, days: Array) -> Evidence | None:
    moves, jump = np.diff(np.log(amounts)), np.log(split.ratio)
    if (is_jump := np.abs(moves + jump) < abs(jump) / 3).any():
        return Evidence(split, Basis.AS_TRADED, days[2] if is_jump.argmax() else None)
    return Evidence(split, Basis.ADJUSTED) if abs(moves[0]) < abs(jump) / 3 else None


def _large(evidence: list[Evidence]) -> list[Evidence]:
    return [item for item in evidence if abs(np.log(item.split.ratio)) >= _LARGE_RATIO - 1e-9]


def decide_basis(evidence: list[Evidence]) -> Basis | None:
    votes = Counter(item.basis for item in _large(evidence) or evidence)
    if not votes:
        return None
    [(basis, count)] = votes.most_common(1)
    if count < votes.total() * (1 - _MAX_DISSENT):
        examples = {item.basis: f"{item.split.ticker} on {str(item.split.date)[:10]}" for item in evidence}
        raise AgencyError(
            f"it is adjusted for some splits ({examples[Basis.ADJUSTED]}) but not for others "
            f"({examples[Basis.AS_TRADED]}). Import the two kinds of ticker as separate files."
        )
    return basis


def dissenting_tickers(evidence: list[Evidence], basis: Basis | None) -> list[str]:
    return [item.split.ticker for item in _large(evidence) if item.basis != basis]


def dividend_factor(bars: pd.DataFrame, closes: Array, dividends: pd.DataFrame) -> Array:
    """Undoes, newest first, the vendor's scaling of earlier prices by 1 - dividend / close before."""
    factor, days = np.ones(len(bars)), bars["date"].to_numpy()
    for ticker, places in places_by_ticker(bars, dividends["ticker"].unique(), "date"):
        own = dividends[dividends["ticker"] == ticker].sort_values("date", ascending=False)
        for ex_date, amount in zip(own["date"].to_numpy(), own["amount"], strict=True):
            if 0 < (count := int(days[places].searchsorted(ex_date))) < len(places):
                eve = places[count - 1]
                factor[places[:count]] *= 1 + amount / (closes[eve] * factor[eve])
    return factor


def bars_as_traded(bars: pd.DataFrame, factor: Array, volume_factor: Array, split_factor: Array) -> pd.DataFrame:
    # Vendors keep about seven digits; past the fourth decimal there is only their rounding.
    prices = {name: (bars[name].to_numpy() * factor).round(4).clip(1e-4) for name in ("open", "high", "low", "close")}
    volume = (bars["volume"].to_numpy() / volume_factor).round().astype("int64")
    paid = {"dividend": (bars["dividend"].to_numpy() * split_factor).round(6)} if "dividend" in bars else {}
    kept = {name: bars[name].array for name in ("ticker", "date", "available_at")}
    return pd.DataFrame(kept | prices | {"volume": volume} | paid, bars.index)


def shares_as_filed(
    filings: pd.DataFrame, splits: pd.DataFrame, companies: pd.DataFrame, restated_through: date
) -> pd.Series:
    """Each share count on the split basis of its filing day. Vendors may or may not restate them for later splits.

    For each ticker and period type, the reading that fits today's known count better wins. Where
    neither fits, the count is left out, and market cap is not evaluated.
    """
    today = companies.set_index("ticker")
    known = filings["ticker"].map((today["market_cap"] / today["last_sale"]).where(today["last_sale"] > 0))
    known = known.astype(float).where(lambda count: count > 0)
    index = SplitIndex(splits)
    factor = index.later_factor(filings, "filed", through=restated_through)
    # The known count may be older or newer than any split after that.
    since = index.later_factor(filings, "filed", through=date(2200, 1, 1)) / factor

    def misfit_of(shares: pd.Series) -> pd.Series:
        return np.minimum(np.log(shares / known).abs(), np.log(shares * since / known).abs())

    misfit = pd.DataFrame({"restated": misfit_of(filings["shares"]), "as_filed": misfit_of(filings["shares"] * factor)})
    series = [filings["ticker"], filings["period"]]
    average = misfit.groupby(series).transform("mean")
    is_restated = average["restated"] < average["as_filed"]
    chosen = misfit["restated"].where(is_restated, misfit["as_filed"])
    rejected = misfit["as_filed"].where(is_restated, misfit["restated"])

    newest = chosen.loc[filings["filed"].sort_values(kind="stable").index].groupby(series).transform("last")
    is_outlier = (chosen > _SHARES_ABSURD) | ((chosen > _SHARES_TOLERANCE) & (rejected < chosen))
    is_settled = (newest.reindex(filings.index) <= _SHARES_TOLERANCE) & ~is_outlier
    return (filings["shares"] / np.where(is_restated, factor, 1)).round().where(is_settled)
