"""Joins sources of one kind. Where two disagree, the earlier one wins and the other is reported."""

import numpy as np
import pandas as pd

from agency_assets.ingest import kinds
from agency_assets.ingest.holdings import additions, is_in_lists
from agency_assets.ingest.joins import Join, joins_of, rescaled
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.source import Source, some_of
from agency_assets.universe.look_through import named

Part = tuple[Source, pd.DataFrame]
_HALF_A_CENT = 0.0051
_TOLERANCE = {"volume": 0.25, "shares": 0.01} | dict.fromkeys(("open", "high", "low", "close", "amount"), 0.002)
"""Vendors round prices differently, and count different venues' volume."""
_SAME_SPLIT = pd.Timedelta(days=5)
_EXCLUDING_COLUMNS = ("sic", "gics_sub_industry")


def merge(kind: Kind, parts: list[Part]) -> pd.DataFrame:
    if not parts:
        return kind.table.schema.empty_table().to_pandas(date_as_object=False)
    if kind is kinds.HOLDINGS:
        parts = _whole_lists_first([(source, _with_later_columns(rows)) for source, rows in parts])
    accepted: list[Part] = []
    joins: list[Join] = []
    rivals_by_ticker: dict[str, list[int]] = {}
    for source, rows in parts:
        tickers = rows["ticker"].unique().tolist() if "ticker" in rows and kind is not kinds.HOLDINGS else [""]
        for place in sorted({place for ticker in tickers for place in rivals_by_ticker.get(ticker, [])}):
            if kind is kinds.COMPANIES:
                rows = _fill_gaps(*accepted[place], source, rows)
            else:
                if kind is kinds.HOLDINGS:
                    _note_disputed_holdings(*accepted[place], source, rows)
                rows = _yield_to(*accepted[place], source, rows, joins)
        if kind is kinds.SPLITS:
            rows = _without_echoes(source, rows, [kept for _, kept in accepted])
        source.added = len(rows)
        for ticker in tickers:
            rivals_by_ticker.setdefault(ticker, []).append(len(accepted))
        accepted.append((source, rows))
    names = pd.array([source.name for source, _ in accepted], "str")
    merged = pd.concat([rows for _, rows in accepted], ignore_index=True)
    owners = np.repeat(np.arange(len(accepted)), [len(rows) for _, rows in accepted])
    merged["source"] = names.take(owners)
    if joins:
        merged = rescaled(merged, [source for source, _ in accepted], owners, joins)
    if kind is kinds.COMPANIES:
        return merged.groupby("ticker", as_index=False).first()
    return merged.sort_values(list(kind.table.key), ignore_index=True)


def _aligned(kept: pd.DataFrame, source: Source, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rival's values beside the rows, and which of the rows' values differ from them."""
    key = list(source.kind.table.key)
    kept = kept.reindex(columns=kept.columns.union(rows.columns, sort=False))  # It may predate a column.
    theirs = rows[key].merge(kept.assign(is_there=True), on=key, how="left").set_axis(rows.index)
    differs = {}
    for name in rows.columns.difference([*key, "is_surely_us"]):
        if pd.api.types.is_float_dtype(rows[name]) or name == "volume":
            rounding = _HALF_A_CENT if source.kind is kinds.BARS else 0
            is_same = np.isclose(rows[name], theirs[name].astype(float), _TOLERANCE.get(name, 1e-9), rounding)
        else:
            is_same = rows[name] == theirs[name]
        differs[name] = theirs["is_there"].notna() & rows[name].notna() & ~is_same
    return theirs, pd.DataFrame(differs, rows.index)


def _conflict_with(rival: Source) -> str:
    return f"conflicts with {rival.name}, which stays; --replace reverses that"


def _yield_to(rival: Source, kept: pd.DataFrame, source: Source, rows: pd.DataFrame, joins: list[Join]) -> pd.DataFrame:
    theirs, differing = _aligned(kept, source, rows)
    overlaps, differs = theirs["is_there"].notna().to_numpy(), differing.any(axis=1).to_numpy()
    rival.overruled += int(differs.sum())
    source.outvoted += int(differs.sum())
    if source.kind is kinds.BARS:
        _ask_which_is_right(rival, source, rows["ticker"][overlaps], differing["close"][overlaps])
        # Joining two series that disagree throughout would fake a jump where one ends.
        share = pd.Series(differs[overlaps]).groupby(rows["ticker"].to_numpy()[overlaps]).mean()
        if (is_at_odds := share.reindex(rows["ticker"]).to_numpy(float) > 0.5).any():
            # Older bars are scaled to fit. Later ones are not, since orders are priced on them.
            starts, shared = kept.groupby("ticker")["date"].min(), is_at_odds & overlaps
            is_older = rows["date"].to_numpy() < starts.reindex(rows["ticker"]).to_numpy()
            joins += joins_of(source, rival.name, rows[shared], theirs[shared], starts)
            differs = differs | (is_at_odds & ~is_older)
    if source.kind is kinds.HOLDINGS:
        differs = differs | (is_in_lists(rows, kept) & ~overlaps)
    source.already_stored += int((overlaps & ~differs).sum())
    return source.set_aside(rows, differs, _conflict_with(rival))[~overlaps[~differs]]


def _ask_which_is_right(rival: Source, source: Source, tickers: pd.Series, differs: pd.Series) -> None:
    if not source.batch or source.batch != rival.batch or rival.shows_traded_prices > source.shows_traded_prices:
        return
    closes = differs.groupby(tickers).agg(["sum", "size"])
    disputed = closes.index[(closes["sum"] > closes["size"] / 2) & (closes["sum"] > 1)].tolist()
    source.ask(
        disputed,
        f"most of its closes of {some_of(disputed)} differ from those in {rival.name}, and nothing shows which were "
        "traded. Import the right file first, by itself. If one is adjusted, import the splits with them.",
    )


def _fill_gaps(rival: Source, kept: pd.DataFrame, source: Source, rows: pd.DataFrame) -> pd.DataFrame:
    """Companies merge column by column, so that a file without codes cannot erase an exclusion."""
    theirs, differing = _aligned(kept, source, rows)
    facts = differing.columns.difference(["available_at"])
    disputed = differing[facts] & theirs[facts].notna()
    for name in _EXCLUDING_COLUMNS:
        if disputed[name].any():
            line = disputed[name].idxmax()
            source.disputed_code = f"{rows['ticker'][line]} has another {name} in {rival.name}"
    rival.overruled += int(disputed.any(axis=1).sum())
    source.outvoted += int(disputed.any(axis=1).sum())
    adds = (rows[facts].notna() & theirs[facts].isna()).any(axis=1) | theirs["is_there"].isna()
    source.rejected.flag(rows, adds & disputed.any(axis=1), f"only fills gaps; otherwise it {_conflict_with(rival)}")
    source.already_stored += int((~adds & ~disputed.any(axis=1)).sum())
    source.rejected.drop(rows, ~adds & disputed.any(axis=1), _conflict_with(rival), is_harmless=True)
    return rows[adds]


def _without_echoes(source: Source, splits: pd.DataFrame, earlier: list[pd.DataFrame]) -> pd.DataFrame:
    """Vendors date the same split a day or two apart, and it must not be applied twice."""
    everything = pd.concat([*earlier, splits], ignore_index=True)[["ticker", "date", "ratio"]].reset_index()
    pairs = everything.merge(everything, on="ticker")
    is_echo = (pairs["index_x"] > pairs["index_y"]) & ((pairs["date_x"] - pairs["date_y"]).abs() <= _SAME_SPLIT)
    echoes = pairs.loc[is_echo & np.isclose(pairs["ratio_x"], pairs["ratio_y"], rtol=0.02), "index_x"]
    is_repeat = everything["index"].isin(echoes).to_numpy()[len(everything) - len(splits) :]
    return source.rejected.drop(splits, is_repeat, "the same split is known under a nearby date", is_harmless=True)


def _note_disputed_holdings(rival: Source, kept: pd.DataFrame, source: Source, rows: pd.DataFrame) -> None:
    """An import stops on these. A sync cannot, so the list that stays counts them as unscreened."""
    for (fund, day), added in additions(rows, kept).items():
        source.disputed_code = f"{fund}'s list of {day:%Y-%m-%d} has {named(added)}, unlike that in {rival.name}"
        if not (rival.imported_on and source.imported_on):  # Between two files, --replace has settled it.
            is_own = (kept["fund"] == fund) & (kept["as_of"] == day)
            noted = kept.loc[is_own, "unscreened"] + f", {named(added)} (only in {source.name})"
            kept.loc[is_own, "unscreened"] = noted.str.removeprefix(", ")


def _with_later_columns(holdings: pd.DataFrame) -> pd.DataFrame:
    """Format 1 did not note what it left out of a list."""
    unknown = pd.Series(index=holdings.index, dtype="str")
    later = {"unscreened": unknown, "derivatives": unknown, "is_surely_us": False}
    return holdings.assign(**{name: value for name, value in later.items() if name not in holdings})


def _whole_lists_first(parts: list[Part]) -> list[Part]:
    whole = pd.concat([rows[rows["is_complete"]] for _, rows in parts])
    kept = []
    for source, rows in parts:
        is_covered = ~rows["is_complete"] & is_in_lists(rows, whole)
        # A partial list that names more than the whole one is no part of it, but disputes it.
        for fund, day in additions(rows[is_covered], whole):
            is_covered &= (rows["fund"] != fund) | (rows["as_of"] != day)
        kept.append((source, source.rejected.drop(rows, is_covered, "the whole list of that day is stored")))
    return kept
