"""Derives the raw tables from every file imported so far.

Prices need the splits, and share counts need splits and companies, which may all come later.
So files are kept as they were read, and the order of imports does not matter.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from agency_assets.core.calendar import new_york_moments
from agency_assets.core.errors import AgencyError
from agency_assets.ingest import basis as split_basis
from agency_assets.ingest import kinds
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.options import Basis
from agency_assets.ingest.shares import shares_as_filed
from agency_assets.ingest.sieve import Sieve

INTERDEPENDENT = (kinds.SPLITS, kinds.COMPANIES, kinds.BARS, kinds.DIVIDENDS, kinds.FUNDAMENTALS)
_SPIN_OFF_DIVIDEND_SHARE = 0.5
_HALF_A_CENT = 0.0051
_TOLERANCE = {"volume": 0.25, "shares": 0.01} | dict.fromkeys(("open", "high", "low", "close", "amount"), 0.002)
"""Vendors round prices differently, and count different venues' volume."""


@dataclass
class Source:
    name: str
    kind: Kind
    rows: pd.DataFrame
    stated_basis: Basis | None = None
    likely_basis: Basis | None = None
    sieve: Sieve = field(default_factory=Sieve)
    added: int = 0
    already_stored: int = 0
    overruled: int = 0
    """Rows of later sources that lost to this one's."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except AgencyError as error:
        raise AgencyError(f"{name}: {error}") from error


def assemble(sources: Sequence[Source]) -> dict[str, pd.DataFrame]:
    """Where two sources disagree, the earlier one wins and the other's rows are set aside."""
    of_kind = {name: [source for source in sources if source.kind is kind] for name, kind in kinds.KINDS.items()}
    built = {
        name: _merge(kind, [(source, source.rows) for source in of_kind[name]])
        for name, kind in kinds.KINDS.items()
        if kind not in (kinds.BARS, kinds.DIVIDENDS, kinds.FUNDAMENTALS)
    }
    evidence = [split_basis.gather_evidence(source.rows, "close", built["splits"]) for source in of_kind["bars"]]
    splits = built["splits"] = _redated(built["splits"], [item for found in evidence for item in found])
    traded = [_bars(source, found, splits) for source, found in zip(of_kind["bars"], evidence, strict=True)]
    bars = built["bars"] = _merge(kinds.BARS, list(zip(of_kind["bars"], traded, strict=True)))
    paid = [(source, _dividends(source, of_kind["bars"], bars, splits)) for source in of_kind["dividends"]]
    filed = [(source, _filings(source, splits, built["companies"])) for source in of_kind["fundamentals"]]
    return built | {"dividends": _merge(kinds.DIVIDENDS, paid), "fundamentals": _merge(kinds.FUNDAMENTALS, filed)}


def _redated(splits: pd.DataFrame, evidence: list[split_basis.Evidence]) -> pd.DataFrame:
    """A split takes effect on the day on which raw prices show it."""
    splits = splits.copy()
    for item in evidence:
        if item.jump_date is not None and item.jump_date - item.split.date <= pd.Timedelta(days=5):
            splits.loc[item.split.Index, "date"] = item.jump_date
    splits["available_at"] = new_york_moments(splits["date"].to_numpy())
    return splits.drop_duplicates(["ticker", "date"])


def _bars(source: Source, evidence: list[split_basis.Evidence], splits: pd.DataFrame) -> pd.DataFrame:
    rows, last = source.rows, source.rows["date"].max()
    factor = split_basis.later_split_factor(rows, "date", splits[splits["date"] <= last])
    with blaming(source.name):
        basis = source.stated_basis or split_basis.decide_basis(evidence) or source.likely_basis
        if basis is None and (factor != 1).any():
            ticker = rows["ticker"][factor != 1].iloc[0]
            raise AgencyError(
                f"its prices do not show whether they are adjusted for the splits of {ticker}. "
                "Import it with --basis adjusted or --basis as-traded."
            )
    source.likely_basis = basis
    traded = split_basis.bars_as_traded(rows, factor if basis is Basis.ADJUSTED else np.ones(len(rows)))
    if basis is None:
        source.sieve.notes.append("no known split falls within it; importing splits later corrects it if need be")
        return traded
    if basis is Basis.ADJUSTED:
        source.sieve.notes.append(f"adjusted for splits up to {last:%Y-%m-%d}, and stored as traded")
    is_dissenting = traded["ticker"].isin(split_basis.dissenting_tickers(evidence, basis))
    return source.sieve.drop(traded, is_dissenting, f"its ticker's prices at a split are not {basis}")


def _dividends(source: Source, bar_sources: list[Source], bars: pd.DataFrame, splits: pd.DataFrame) -> pd.DataFrame:
    rows = source.rows
    adjusted_until = [bars.rows["date"].max() for bars in bar_sources if bars.likely_basis is Basis.ADJUSTED]
    evidence = [item for item in split_basis.gather_evidence(rows, "amount", splits) if item.jump_date is None]
    with blaming(source.name):
        basis = source.stated_basis or split_basis.decide_basis(evidence)
    if basis is Basis.ADJUSTED or (basis is None and adjusted_until):
        last = max([rows["date"].max(), *adjusted_until])
        factor = split_basis.later_split_factor(rows, "date", splits[splits["date"] <= last])
        rows = rows.assign(amount=(rows["amount"] * factor).round(6))
        source.sieve.notes.append(f"adjusted for splits up to {last:%Y-%m-%d}, and stored as paid")
    key = ["ticker", "date"]
    spin_offs = splits.loc[splits["kind"] == "spinoff", [*key, "ratio"]]
    spin_offs = spin_offs.merge(bars.loc[bars["date"].isin(spin_offs["date"]), [*key, "open"]], on=key)
    same_day = rows[key].merge(spin_offs, on=key, how="left")
    spun_off = (same_day["open"] * (same_day["ratio"] - 1)).to_numpy(float)
    return source.sieve.drop(rows, rows["amount"] > spun_off * _SPIN_OFF_DIVIDEND_SHARE, "repeats that day's spin-off")


def _filings(source: Source, splits: pd.DataFrame, companies: pd.DataFrame) -> pd.DataFrame:
    shares = shares_as_filed(source.rows, splits, companies)
    unsettled = "share count fits no known count (market_cap / last_sale), so market cap is not evaluated"
    source.sieve.flag(source.rows, shares.isna() & source.rows["shares"].notna(), unsettled)
    return source.rows.assign(shares=shares)


def _merge(kind: Kind, parts: list[tuple[Source, pd.DataFrame]]) -> pd.DataFrame:
    key = list(kind.table.key)
    if not parts:
        return kind.table.schema.empty_table().to_pandas(date_as_object=False)
    by_ticker: dict[str, list[tuple[Source, pd.DataFrame]]] = {}
    accepted = []
    for source, rows in parts:
        tickers = rows["ticker"].unique().tolist() if "ticker" in rows else [""]
        rivals = {id(rival): (rival, kept) for ticker in tickers for rival, kept in by_ticker.get(ticker, [])}
        for rival, kept in rivals.values():
            rows = _yield_to(rival, kept, source, rows)
        source.added = len(rows)
        accepted.append(rows.assign(source=source.name))
        for ticker in tickers:
            by_ticker.setdefault(ticker, []).append((source, rows))
    return pd.concat(accepted, ignore_index=True).sort_values(key, ignore_index=True)


def _yield_to(rival: Source, kept: pd.DataFrame, source: Source, rows: pd.DataFrame) -> pd.DataFrame:
    key = list(source.kind.table.key)
    theirs = rows[key].merge(kept.assign(is_there=True), on=key, how="left").set_axis(rows.index)
    overlaps = theirs["is_there"].notna()
    differs = pd.Series(False, rows.index)
    for name in rows.columns.difference(key):
        if pd.api.types.is_numeric_dtype(rows[name]):
            rounding = _HALF_A_CENT if source.kind is kinds.BARS else 0
            is_same = np.isclose(rows[name], theirs[name].astype(float), _TOLERANCE.get(name, 1e-9), rounding)
        else:
            is_same = rows[name] == theirs[name]
        differs |= overlaps & rows[name].notna() & ~is_same
    rival.overruled += int(differs.sum())
    if source.kind is kinds.BARS:
        # Joining two series that disagree throughout would fake a jump where one ends.
        differs |= differs[overlaps].groupby(rows["ticker"]).mean().reindex(rows["ticker"]).to_numpy(float) > 0.5
    source.already_stored += int((overlaps & ~differs).sum())
    reason = f"conflicts with {rival.name}, which stays; --replace reverses that"
    return source.sieve.drop(rows, differs, reason, is_harmless=True)[~overlaps[~differs]]
