"""Brings vendors' prices and dividends back to what was traded and paid.

A file is either adjusted for every split up to its last row, or for none. Its values on both
sides of large splits say which: an adjusted series runs on, and a raw one jumps by the ratio.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.options import Basis

_TELLING_RATIO, _LARGE_RATIO = np.log(1.2), np.log(1.5)
_MAX_DISSENT = 0.25


class Evidence(NamedTuple):
    split: Any
    basis: Basis
    jump_date: Any = None


def _spanning(rows: pd.DataFrame, splits: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    affected = rows[rows["ticker"].isin(splits["ticker"].unique())]
    by_ticker = dict(list(affected.groupby("ticker"))) if len(affected) else {}
    for split in splits[splits["ticker"].isin(list(by_ticker))].itertuples():
        yield split, by_ticker[split.ticker]


def gather_evidence(rows: pd.DataFrame, column: str, splits: pd.DataFrame) -> list[Evidence]:
    found = []
    telling = splits[np.abs(np.log(splits["ratio"])) >= _TELLING_RATIO]
    for split, own in _spanning(rows[["ticker", "date", column]], telling):
        order = np.argsort(own["date"].to_numpy())
        days, jump = own["date"].to_numpy()[order], np.log(split.ratio)
        if not (after := int(days.searchsorted(split.date.to_datetime64()))) or after == len(days):
            continue
        # Some vendors date a split one session early, so the next move is looked at too.
        moves = np.diff(np.log(own[column].to_numpy()[order][after - 1 : after + 2]))
        if (is_jump := np.abs(moves + jump) < abs(jump) / 3).any():
            found.append(Evidence(split, Basis.AS_TRADED, days[after + 1] if is_jump.argmax() else None))
        elif abs(moves[0]) < abs(jump) / 3:
            found.append(Evidence(split, Basis.ADJUSTED))
    return found


def _large(evidence: list[Evidence]) -> list[Evidence]:
    return [item for item in evidence if abs(np.log(item.split.ratio)) >= _LARGE_RATIO - 1e-9]


def decide_basis(evidence: list[Evidence]) -> Basis | None:
    votes = Counter(item.basis for item in _large(evidence) or evidence)
    if not votes:
        return None
    [(basis, count)] = votes.most_common(1)
    if count < votes.total() * (1 - _MAX_DISSENT):
        examples = {item.basis: f"{item.split.ticker} on {item.split.date:%Y-%m-%d}" for item in evidence}
        raise AgencyError(
            f"it is adjusted for some splits ({examples[Basis.ADJUSTED]}) but not for others "
            f"({examples[Basis.AS_TRADED]}). Import the two kinds of ticker as separate files."
        )
    return basis


def dissenting_tickers(evidence: list[Evidence], basis: Basis) -> list[str]:
    return [item.split.ticker for item in _large(evidence) if item.basis != basis]


def later_split_factor(rows: pd.DataFrame, date_column: str, splits: pd.DataFrame) -> Array:
    """Per row, the product of the ratios of its ticker's splits after its date."""
    factor = np.ones(len(rows))
    numbered = rows[["ticker", date_column]].assign(place=np.arange(len(rows)))
    for split, own in _spanning(numbered, splits):
        factor[own["place"].to_numpy()[own[date_column].to_numpy() < split.date.to_datetime64()]] *= split.ratio
    return factor


def bars_as_traded(bars: pd.DataFrame, factor: Array) -> pd.DataFrame:
    # Vendors keep about seven digits; past the fourth decimal there is only their rounding.
    prices = {name: (bars[name] * factor).round(4).clip(lower=1e-4) for name in ("open", "high", "low", "close")}
    return bars.assign(**prices, volume=(bars["volume"] / factor).round().astype("int64"))
