"""Brings each file's bars back to what was traded. A file that cannot be read for certain gets a question."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.ingest.options import Basis, Quirk
from agency_assets.ingest.price_adjustment import SplitIndex, bars_as_traded, dividend_factor, places_by_ticker
from agency_assets.ingest.price_series import ROWS_EXAMINED, Closes, Dividend, PriceSeries, Verdict
from agency_assets.ingest.source import Source, some_of

_NO_CLOSES = Closes(np.array([], "datetime64[us]"), np.array([]))


class TradedBars:
    """Takes the sources one by one. Each may lean on the prices and dividends of those before it."""

    def __init__(self, splits: SplitIndex) -> None:
        self._splits = splits
        self._payouts: list[pd.DataFrame] = []
        self._dividends: dict[str, dict[Any, float]] = defaultdict(dict)
        self._settled: dict[str, list[int]] = defaultdict(list)
        self._owners: list[Source] = []
        self._bars: list[pd.DataFrame] = []
        self._places = cache(lambda number: self._bars[number].groupby("ticker").indices)

    def add_dividends(self, rows: pd.DataFrame) -> None:
        self._payouts.append(rows)
        for ticker, day, amount in zip(rows["ticker"].tolist(), rows["date"].to_numpy(), rows["amount"], strict=True):
            self._dividends[ticker].setdefault(day, amount)

    def add_settled(self, source: Source, traded: pd.DataFrame) -> None:
        for ticker in set(traded["ticker"].unique()) - source.questioned_tickers:
            self._settled[ticker].append(len(self._bars))
        self._owners.append(source)
        self._bars.append(traded)

    def of(self, source: Source, split_factor: Array) -> pd.DataFrame:
        """`split_factor` undoes the splits up to the file's last row."""
        rows = source.rows
        if source.gives_raw_closes:
            stated = (rows["raw_close"].where(rows["raw_close"] > 0) / rows["close"]).to_numpy()
            factor = np.nan_to_num(stated, nan=1.0)
            source.rejected.notes.append("stored as traded, by its column of unadjusted closes")
            traded = bars_as_traded(rows, factor, factor, factor)
            return source.set_aside(traded, np.isnan(stated), "its unadjusted close is missing")
        if source.imported_on is None:
            return self._by_layout(source, split_factor)
        return self._by_values(source, split_factor.copy())

    def _by_layout(self, source: Source, split_factor: Array) -> pd.DataFrame:
        """A format-1 home's imports keep the reading that its sessions were run on."""
        rows, factor = source.rows, split_factor
        if source.is_net_of_dividends and source.basis is Basis.ADJUSTED and self._payouts:
            payouts = pd.concat(self._payouts).drop_duplicates(["ticker", "date"])
            factor = factor * dividend_factor(rows, rows["close"].to_numpy() * factor, payouts)
        return bars_as_traded(rows, factor, factor, split_factor)

    def _by_values(self, source: Source, split_factor: Array) -> pd.DataFrame:
        rows, is_net, factor = source.rows, _known_to_be_net(source), split_factor.copy()
        last = rows["date"].max()
        tickers = set() if source.is_surely_as_traded else self._splits.tickers_after(last)
        if is_net is not False:
            tickers |= {*self._dividends, *(rows["ticker"][rows["dividend"] > 0] if "dividend" in rows else ())}
        places = dict(places_by_ticker(rows, tickers, "date"))
        every = {ticker: self._series(source, ticker, own, last.to_datetime64()) for ticker, own in places.items()}
        for series in every.values() if is_net else ():
            series.skip_dividends_left_in()
        is_net = _settle_net(source, is_net, every)
        verdicts = {ticker: _verdict(source, series, is_net) for ticker, series in every.items()}
        verdicts |= _as_the_other_tickers(every, verdicts, is_net)
        for ticker, (through, _) in verdicts.items():
            split_factor[places[ticker]] = every[ticker].split_factor(every[ticker].days, through)
            factor[places[ticker]] = every[ticker].factor(through, is_net)
        _report(source, every, verdicts, is_net)
        for ticker, series in every.items():
            if len(series.candidates(is_net)) > 1 or (series.is_rounded and series.dividends):
                for number in self._settled.get(ticker, []):
                    self._owners[number].is_witness = True
        volume_factor = split_factor
        if is_net and _has_scaled_volume(source, np.flatnonzero(factor != split_factor)):
            volume_factor = factor
        elif source.quirk is Quirk.VOLUME_ADJUSTED and "adj_close" in rows and (factor == 1).all():
            volume_factor = self._splits.in_adjusted_close(rows, inside=source.basis is Basis.AS_TRADED)
            if (volume_factor != 1).any():
                source.rejected.notes.append("its vendor adjusts volumes for splits, so they are stored as traded")
        return bars_as_traded(rows, factor, volume_factor, split_factor)

    def _series(self, source: Source, ticker: str, places: Array, last: Any) -> PriceSeries:
        rows = source.rows
        days, limit = rows["date"].to_numpy()[places], np.datetime64(source.stated_through or source.imported_on)
        splits = [
            split
            for split in self._splits.of(ticker)
            if split.date <= limit
            and (source.basis is Basis.ADJUSTED if days[0] < split.date <= last else not source.is_surely_as_traded)
        ]
        dividends = {day: Dividend(day, amount) for day, amount in self._dividends.get(ticker, {}).items()}
        if "dividend" in rows:
            amounts = rows["dividend"].to_numpy()[places]
            dividends |= {days[at]: Dividend(days[at], amounts[at], True) for at in np.flatnonzero(amounts > 0)}
        due = [dividends[day] for day in sorted(dividends) if days[0] < day <= limit]
        opens, closes = (rows[name].to_numpy()[places] for name in ("open", "close"))
        series = PriceSeries(days, opens, closes, last, splits, due, self._settled_closes(ticker))
        # Stooq keeps six digits, which are whole cents for any share that traded at a thousand dollars or more.
        factors = [series.split_factor(days, through) for through in series.candidates(is_net=False)]
        is_dear = closes * np.max(factors, axis=0).clip(min=1) >= 1000
        matters = is_dear[-ROWS_EXAMINED:] if source.is_net_of_dividends else is_dear
        may_be_stooq = source.quirk is Quirk.VOLUME_NET_OF_DIVIDENDS or (rows["volume"].to_numpy()[places] % 1).any()
        is_cut = bool(may_be_stooq and matters.any())
        return replace(
            series,
            is_rounded=is_cut or _is_rounded_to_cents(source, series),
            may_be_rounded=source.quirk in (Quirk.MAY_ROUND, Quirk.ADJUSTS_ON_REQUEST),
            is_gross_by_habit=not is_cut and source.quirk is not Quirk.ADJUSTS_ON_REQUEST,
        )

    def _settled_closes(self, ticker: str) -> Closes:
        parts = [(self._bars[number], self._places(number)[ticker]) for number in self._settled.get(ticker, [])]
        if not parts:
            return _NO_CLOSES
        days, closes = (np.concatenate([bars[name].to_numpy()[at] for bars, at in parts]) for name in ("date", "close"))
        days, first = np.unique(days, return_index=True)
        return Closes(days, closes[first])


def _is_rounded_to_cents(source: Source, series: PriceSeries) -> bool:
    if source.quirk is Quirk.ROUNDS_TO_CENTS:
        return True
    if source.quirk is Quirk.ADJUSTS_ON_REQUEST:
        return series.is_in_cents_before_dividend
    # An unknown vendor may round too, if its file is said or seen to be adjusted.
    is_unknown = source.likely_basis is None and "adj_close" not in source.rows
    is_adjusted = source.stated_basis is Basis.ADJUSTED or series.is_divided_within
    return (source.quirk is Quirk.MAY_ROUND or (is_unknown and is_adjusted)) and series.is_in_cents


def _has_scaled_volume(source: Source, places: Array) -> bool:
    fractions = np.count_nonzero(source.rows["volume"].to_numpy()[places] % 1)
    return source.quirk is Quirk.VOLUME_NET_OF_DIVIDENDS or bool(fractions > 0.9 * len(places))


def _known_to_be_net(source: Source) -> bool | None:
    rows = source.rows
    if source.stated_net is not None:
        return source.stated_net
    if source.is_surely_as_traded or (
        "adj_close" in rows and ((rows["adj_close"] / rows["close"] - 1).abs() > 1e-5).any()
    ):
        return False
    return source.is_net_of_dividends if source.likely_basis else None


def _settle_net(source: Source, is_net: bool | None, every: dict[str, PriceSeries]) -> bool:
    """One answer for the file, from the first ticker that shows it."""
    if is_net is False or source.stated_net:
        return bool(is_net)
    paying, unclear = {ticker: series for ticker, series in every.items() if series.dividends}, []
    if is_net and not (unclear := [ticker for ticker, series in paying.items() if series.belies_being_net()]):
        return True
    for ticker, series in paying.items() if is_net is None else ():
        if (is_net := series.is_net_of_dividends()) is None:
            unclear.append(ticker)
        elif is_net or series.spans_dividend:
            return is_net
    source.ask(
        unclear,
        f"its prices do not show whether they are net of the dividends of {some_of(unclear)}. "
        "Import it with --net-of-dividends or --not-net-of-dividends.",
    )
    return False


def _verdict(source: Source, series: PriceSeries, is_net: bool) -> Verdict:
    if source.stated_through:
        return Verdict(np.datetime64(source.stated_through))
    has_yahoos_close = "adj_close" in source.rows and source.quirk is not Quirk.VOLUME_ADJUSTED
    return series.adjusted_through(
        is_net,
        vendor_adjusts=source.basis is Basis.ADJUSTED or has_yahoos_close,
    )


def _as_the_other_tickers(
    every: dict[str, PriceSeries], verdicts: dict[str, Verdict], is_net: bool
) -> dict[str, Verdict]:
    """A file was downloaded on one day. The tickers that show their reading narrow that day down for the rest."""
    sure = {ticker: verdict.through for ticker, verdict in verdicts.items() if verdict.is_sure}
    if len(sure) in (0, len(verdicts)):
        return {}
    left_out = [day for ticker, through in sure.items() for day in every[ticker].candidates(is_net) if day > through]
    earliest, too_late, found = max(sure.values()), min(left_out, default=np.datetime64("2200")), {}
    for ticker in verdicts.keys() - sure.keys() if earliest < too_late else ():
        possible = [day for day in every[ticker].candidates(is_net) if day < too_late]
        if possible[-1] <= earliest:
            found[ticker] = Verdict(possible[-1])
    return found


def _report(source: Source, every: dict[str, PriceSeries], verdicts: dict[str, Verdict], is_net: bool) -> None:
    later = []
    unclear = [ticker for ticker, verdict in verdicts.items() if not verdict.is_sure]
    source.ask(
        unclear,
        f"its prices do not show whether they are adjusted for {'dividends or ' * is_net}splits of {some_of(unclear)} "
        f"after its last row. Import it with --adjusted-through DATE: "
        f"the day of the download if they are, or else {source.rows['date'].max():%Y-%m-%d}.",
    )
    for ticker, series in every.items():
        if undone := [split for split in series.splits if series.last < split.date <= verdicts[ticker].through]:
            source.later_splits[ticker] = undone
            later.append(f"{ticker} on {_days(split.date for split in undone)}")
    if later:
        source.findings.append(f"adjusted for splits after its last row ({some_of(later)}), and stored as traded")
    if is_net:
        source.findings.append("its prices are net of dividends; only those that are imported are added back")
        left = [name for name, series in every.items() if series.may_still_be_net(verdicts[name].through)]
        if left:
            source.rejected.notes.append(
                f"the prices of {some_of(left)} do not come out in whole cents, so they may still be net of later "
                "dividends; import those with their prices"
            )


def _days(days: Iterable[Any]) -> str:
    return " and ".join(str(day)[:10] for day in days)
