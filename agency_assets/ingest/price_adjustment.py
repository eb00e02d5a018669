"""Brings vendors' prices, dividends and share counts back to what was traded, paid and filed.

A file is either adjusted for every split up to its last row, or for none. Its values on both
sides of large splits say which: an adjusted series runs on, and a raw one jumps by the ratio.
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


def _places_by_ticker(rows: pd.DataFrame, tickers: Iterable[str], date_column: str) -> Iterator[tuple[str, Array]]:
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

    def evidence(self, rows: pd.DataFrame, column: str) -> list[Evidence]:
        days, amounts = rows["date"].to_numpy(), rows[column].to_numpy()
        return [
            item
            for ticker, places in _places_by_ticker(rows, self._of, "date")
            for split in self._of[ticker]
            if (item := _evidence_at(split, days[places], amounts[places]))
        ]

    def later_factor(self, rows: pd.DataFrame, date_column: str, through: date) -> Array:
        """Per row, the product of the ratios of its ticker's splits after its date."""
        factor, days = np.ones(len(rows)), rows[date_column].to_numpy()
        for ticker, places in _places_by_ticker(rows, self._of, date_column):
            for split in self._of[ticker]:
                if split.date <= np.datetime64(through):
                    factor[places[days[places] < split.date]] *= split.ratio
        return factor


def _evidence_at(split: Split, days: Array, amounts: Array) -> Evidence | None:
    after, jump = int(days.searchsorted(split.date)), np.log(split.ratio)
    if abs(jump) < _TELLING_RATIO or after in (0, len(days)):
        return None
    # Some vendors date a split one session early, so the next move is looked at too.
    moves = np.diff(np.log(amounts[after - 1 : after + 2]))
    if (is_jump := np.abs(moves + jump) < abs(jump) / 3).any():
        return Evidence(split, Basis.AS_TRADED, days[after + 1] if is_jump.argmax() else None)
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


def dividend_factor(bars: pd.DataFrame, closes: Array, dividends: pd.DataFrame | None) -> Array:
    """Undoes, newest first, the vendor's scaling of earlier prices by 1 - dividend / close before."""
    factor, days = np.ones(len(bars)), bars["date"].to_numpy()
    if dividends is None:
        return factor
    for ticker, places in _places_by_ticker(bars, dividends["ticker"].unique(), "date"):
        own = dividends[dividends["ticker"] == ticker].sort_values("date", ascending=False)
        for ex_date, amount in zip(own["date"].to_numpy(), own["amount"], strict=True):
            if 0 < (count := int(days[places].searchsorted(ex_date))) < len(places):
                eve = places[count - 1]
                factor[places[:count]] *= 1 + amount / (closes[eve] * factor[eve])
    return factor


def bars_as_traded(bars: pd.DataFrame, factor: Array) -> pd.DataFrame:
    # Vendors keep about seven digits; past the fourth decimal there is only their rounding.
    prices = {name: (bars[name].to_numpy() * factor).round(4).clip(1e-4) for name in ("open", "high", "low", "close")}
    volume = (bars["volume"].to_numpy() / factor).round().astype("int64")
    return pd.DataFrame(
        {name: bars[name].array for name in ("ticker", "date", "available_at")} | prices | {"volume": volume},
        bars.index,
    )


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
