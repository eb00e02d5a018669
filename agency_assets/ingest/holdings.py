"""A fund's holdings: which rows are US-listed shares, what else it holds, and whether the list is whole."""

import re
from datetime import datetime

import numpy as np
import pandas as pd

from agency_assets.core.calendar import new_york_moments
from agency_assets.core.ids import canonical_ticker
from agency_assets.ingest import fund_rows
from agency_assets.ingest.naming import with_class_apart
from agency_assets.ingest.rejected_rows import RejectedRows
from agency_assets.universe.look_through import named
from agency_assets.universe.names import are_unlike, has_foreign_form

COMPLETE_WEIGHT_PCT = 98, 102
"""Cash, derivatives and rounding keep a whole list's weights within this range."""
_KEY = ["fund", "as_of", "ticker"]
_US_CODES = "U|US|UN|UW|UQ|UR|UA|UP"
_US_TICKER = rf"[A-Z]{{1,5}}([./ -][A-C])?( ({_US_CODES}))?"
_US_EXCHANGE = (
    r"(?!.*(omx|nordic|euronext|iceland|baltic|dubai|europe|canada))"
    r"(nasdaq|nyse|new york|cboe|bats|amex|arca|xnys|xnas)"
)
_US_COUNTRY = "us|usa|unitedstates(ofamerica)?"
_SEDOL_WEIGHTS = (1, 3, 1, 7, 3, 9, 1)
_FEWEST_ROWS_OF_FRACTIONS = 5
_ACCOUNTED_PCT = 99.5
"""Rounding does not explain a smaller total, so a fund with such a list may hold something else."""
_UNLEVERAGED_PCT = 105
"""Unsettled trades can overdraw a fund's cash by a little."""
_STRAY_PCT = 10
"""Rows that weigh less together are no list of their own: their date or fund may be a slip."""
_REMARK = (
    r"[:©®]|www\.|(?:\b[a-z]{2,}\b.*){2}|(?:\S+\s+){14}"
    r"|(?i:\b(?:as of|subject to|disclosures?|disclaimers?|important|fdic|copyright|unaudited)\b)"
)
_COMPANY = r"(?i)^(?:\S+\s+){1,5}(?:inc|corp|corporation|co|plc|ltd|ag|sa|se|nv|spa)\.?$"


def _is_sedol(code: object) -> bool:
    """A listing without a CUSIP is foreign, and ARK then gives its SEDOL in that column."""
    if not isinstance(code, str) or not re.fullmatch(r"[0-9B-Z]{5,7}", code):
        return False
    return sum(int(symbol, 36) * weight for symbol, weight in zip(code.zfill(7), _SEDOL_WEIGHTS, strict=True)) % 10 == 0


def _is_foreign(rows: pd.DataFrame, written: pd.Series) -> pd.Series:
    exchange, currency = rows["exchange"].str.lower(), rows["market_currency"].str.upper()
    says_us = written.str.contains(rf" (?:{_US_CODES})$")
    return (
        ~written.str.fullmatch(_US_TICKER)
        | exchange.map(lambda name: isinstance(name, str) and not re.match(_US_EXCHANGE, name)).astype(bool)
        | (currency.notna() & (currency != "USD"))
        | (rows["cusip"].map(_is_sedol).astype(bool) & ~says_us)
    )


def _may_be_foreign(rows: pd.DataFrame) -> pd.Series:
    """A foreign company may be listed in the US, but its home ticker may be another company's there."""
    is_abroad = _issued_in(rows).notna()
    for name in ("location", "country"):
        country = rows[name].str.lower().str.replace(r"[\W_]", "", regex=True)
        is_abroad |= country.notna() & ~country.str.fullmatch(_US_COUNTRY)
    return is_abroad & ~_says_us(rows)


def _issued_in(rows: pd.DataFrame) -> pd.Series:
    return rows["isin"].fillna(rows["cusip"]).str.upper().str.extract(r"^([A-Z]{2})[A-Z0-9]{9}\d$", expand=False)


def _says_us(rows: pd.DataFrame) -> pd.Series:
    """For rows whose exchange, if they name one, is in the US."""
    has_us_code = rows["ticker"].str.contains(rf"(?i) (?:{_US_CODES})$")
    return rows["exchange"].notna() | (_issued_in(rows) == "US") | has_us_code


def _label(row: pd.Series) -> str:
    ticker, name = (
        " ".join(text.split())[:40] if isinstance(text, str) else "" for text in (row["ticker"], row["name"])
    )
    return f"{name} ({ticker})" if ticker and name else ticker or name or f"line {row.name}"


def _unread(lost: list[pd.DataFrame], last_line: int) -> pd.DataFrame:
    """The rows that were set aside as unreadable, less cash and the small print."""
    texts = ["ticker", "name", "cusip", "isin", "weight_pct", "asset_class"]
    columns = ["fund", "as_of", *texts]
    rows = pd.concat([part.reindex(columns=columns).astype("str") for part in lost or [pd.DataFrame()]])
    filled = rows[texts].notna().sum(axis=1)
    text = rows["ticker"].fillna(rows["name"])
    is_remark = text.str.contains(_REMARK)
    is_prose = text.str.match(r"(\S+\s+){8}") & is_remark
    is_no_ticker = rows["ticker"].notna() & ~rows["ticker"].str.fullmatch(r"[A-Z0-9./-]{1,8}( [A-Z]{2})?")
    is_footer = (rows.index > last_line) & (is_remark | is_no_ticker) & ~text.str.contains(_COMPANY)
    is_small_print = (filled == 0) | ((filled == 1) & rows["weight_pct"].isna() & (is_prose | is_footer))
    is_heading = rows["weight_pct"].str.contains("(?i)weight|assets|tna") | (_says_total(rows) & (filled == 1))
    return rows[~(is_small_print | is_heading | fund_rows.is_cash(rows))]


def _says_total(rows: pd.DataFrame) -> pd.Series:
    return rows["ticker"].fillna(rows["name"]).str.contains(r"(?i)^totals?:?$")


def _is_total(rows: pd.DataFrame) -> pd.Series:
    """Total is also an oil company, so the weight must be the sum of the list, or of the section above."""
    may_be, weights = _says_total(rows) | (rows["ticker"].isna() & rows["name"].isna()), rows["weight_pct"]
    lists, others = [rows["fund"], rows["as_of"]], weights.where(~may_be, 0)
    whole = others.groupby(lists).transform("sum")
    section = others.groupby([*lists, may_be.cumsum() - may_be]).transform("sum")
    sums_section = _says_total(rows) & np.isclose(weights, section, rtol=0.02)
    return may_be & (np.isclose(weights, whole, rtol=0.02) | weights.between(*COMPLETE_WEIGHT_PCT) | sums_section)


def _strays_of(own: pd.DataFrame, strays: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """The stray rows that stand among a list's lines, or that its later date would hide."""
    if strays.empty:
        return strays
    fund, day = own["fund"].iloc[0], own["as_of"].iloc[0]
    before = listed.loc[(listed["fund"] == fund) & (listed["as_of"] < day) & listed["is_complete"], "as_of"].max()
    is_hidden = (strays["fund"] == fund) & (strays["as_of"] < day) & ~(strays["as_of"] < before)
    is_among = (strays.index >= own.index.min() - len(strays)) & (strays.index <= own.index.max() + len(strays))
    is_listed = strays.index.isin(own.index) | strays["ticker"].isin(own["ticker"].dropna())
    return strays[(is_hidden | is_among) & ~is_listed]


def _left_out(listed: pd.DataFrame, kept: pd.Index, unread: pd.DataFrame) -> pd.DataFrame:
    """Per list, what its US shares do not tell of the fund. `listed` has every row that could be read."""
    listed = listed.assign(is_cash=fund_rows.is_cash(listed), is_derivative=fund_rows.is_derivative(listed))
    lists, found = listed.groupby(["fund", "as_of"]), []
    strays = listed[(lists["weight_pct"].transform("sum") < _STRAY_PCT) & ~listed["is_cash"]]
    # A row whose own list cannot be told counts against each that it may belong to.
    fund_of = unread["fund"].str.upper().where(lambda funds: funds.isin(listed["fund"]))
    day_of = unread["as_of"].str[:10].where(lambda days: days.isin(listed["as_of"].astype("str").str[:10]))
    for (fund, day), own in lists:
        held, total = own[~own["is_cash"]].sort_values("weight_pct", ascending=False), own["weight_pct"].sum()
        is_geared = held["is_derivative"] | (held["weight_pct"] < 0)
        is_own = (fund_of.isna() | (fund_of == fund)) & (day_of.isna() | (day_of == str(day)[:10]))
        others = held[~held.index.isin(kept) & ~is_geared], unread[is_own], _strays_of(own, strays, listed)
        unscreened = [_label(row) for part in others for _, row in part.iterrows()]
        derivatives = [_label(row) for _, row in held[is_geared].iterrows()]
        if COMPLETE_WEIGHT_PCT[0] <= total < _ACCOUNTED_PCT:
            unscreened.insert(0, f"the {100 - total:.1f} % of the fund that its list lacks")
        if (invested := held["weight_pct"].sum()) > _UNLEVERAGED_PCT:
            derivatives.insert(0, f"holdings of {invested:.0f} % of its assets")
        found.append((fund, day, named(unscreened), named(derivatives), own["is_complete"].all(), own.index.min()))
    types = {"fund": "str", "as_of": listed["as_of"].dtype, "unscreened": "str", "derivatives": "str"}
    types |= {"is_complete": bool, "line": int}
    return pd.DataFrame(found, columns=list(types)).astype(types).set_index("line").rename_axis(None)


def _us_shares(rows: pd.DataFrame, rejected: RejectedRows) -> pd.DataFrame:
    rows = rejected.drop(rows, fund_rows.is_cash(rows), "cash, a currency or a money fund")
    is_share = (rows["asset_class"].isna() | fund_rows.is_share_class(rows)) & ~fund_rows.is_derivative(rows)
    is_share &= ~_says_total(rows)
    rows = rejected.drop(rows, rows["ticker"].isna() | ~is_share, "a derivative, a bond or an unlisted holding")
    rows = rows.assign(ticker=rows["ticker"].str.normalize("NFKC").str.rstrip("."))
    tickers = map(with_class_apart, rows["ticker"], rows["name"].fillna(""))
    rows = rows.assign(ticker=pd.Series(tickers, rows.index, "str"))
    rows = rejected.drop(rows, _is_foreign(rows, rows["ticker"].str.upper()), "not listed in the US")
    return rejected.drop(
        rows, _may_be_foreign(rows), "its country or ISIN is foreign, and no exchange shows a US listing"
    )


def _without_namesakes(rows: pd.DataFrame, rejected: RejectedRows) -> pd.DataFrame:
    """Two companies under one ticker are not two lots of one. The likelier US company stays."""
    lots = rows[rows.duplicated(_KEY, keep=False)]
    lots = lots.assign(name=lots["name"].fillna("")).sort_values(
        "name", key=lambda names: names.map(has_foreign_form), kind="stable"
    )
    named_lots = zip(
        lots.index, lots["ticker"], lots["name"], lots.groupby(_KEY)["name"].transform("first"), strict=True
    )
    lines = [line for line, ticker, name, first in named_lots if are_unlike(ticker, name, first)]
    return rejected.drop(rows, rows.index.isin(lines) & ~rows["is_surely_us"], "another company has the same ticker")


def clean_holdings(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    last_line, is_nameless = max(rows.index, default=0), rows["ticker"].isna() & rows["name"].isna()
    rows = rejected.drop(rows, _is_total(rows), "a total, not a holding", is_harmless=True)
    rows = rejected.drop(rows, is_nameless[rows.index], "it has neither ticker nor name")
    rows = rejected.drop(rows, rows.duplicated(), "repeats an earlier row", is_harmless=True)
    rows = rejected.drop(rows, rows["as_of"] > now.replace(tzinfo=None), "dated in the future")
    unread = _unread(rejected.lost, last_line)
    lists = rows.groupby(["fund", "as_of"])["weight_pct"]
    total = lists.transform("sum")
    # A spreadsheet stores a cell shown as 7.5 % as 0.075.
    are_fractions = (total * 100).between(*COMPLETE_WEIGHT_PCT) & (lists.transform("size") >= _FEWEST_ROWS_OF_FRACTIONS)
    scale = np.where(are_fractions, 100, 1)
    listed = rows.assign(
        weight_pct=rows["weight_pct"] * scale, is_complete=(total * scale).between(*COMPLETE_WEIGHT_PCT)
    )

    rows = _us_shares(listed, rejected)
    tickers = rows["ticker"].str.upper().str.replace(rf" ({_US_CODES})$", "", regex=True).str.replace(" ", "-")
    rows = rows.assign(ticker=tickers.map(canonical_ticker).astype("str"), is_surely_us=_says_us(rows))
    rows = _without_namesakes(rows, rejected)
    left_out = _left_out(listed, rows.index, unread)
    rows = rows.join(left_out.set_index(["fund", "as_of"]).drop(columns="is_complete"), on=["fund", "as_of"])
    rejected.flag(rows, ~rows["is_complete"], "weights do not add up to 100 %, so this list admits and removes nobody")
    rows = rows.assign(weight_pct=rows.groupby(_KEY)["weight_pct"].transform("sum").round(8))
    rows = rejected.drop(rows, rows.duplicated(_KEY), "a further lot, added to the first")
    if len(bare := left_out[~is_in_lists(left_out, rows)]):
        # Without a row the list before would stand. The fund's own ticker marks it.
        rejected.flag(bare, np.ones(len(bare), bool), "the list has no US share, so the fund is not bought on it")
        rows = pd.concat([rows, bare.assign(ticker=bare["fund"], weight_pct=0.0, is_surely_us=False)])
    known = new_york_moments((rows["as_of"] + pd.Timedelta(days=1)).to_numpy())
    facts = ["name", "weight_pct", "is_complete", "unscreened", "derivatives", "is_surely_us"]
    return rows[[*_KEY, *facts]].assign(available_at=known)


def is_in_lists(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    lists = ["fund", "as_of"]
    return np.asarray(pd.MultiIndex.from_frame(rows[lists]).isin(pd.MultiIndex.from_frame(others[lists])))


def additions(rows: pd.DataFrame, others: pd.DataFrame) -> dict[tuple[str, pd.Timestamp], list[str]]:
    """By fund and day, what a list holds that the other list of that day does not show."""
    found = {}
    for _, own in rows[is_in_lists(rows, others)].groupby(["fund", "as_of"]):
        theirs, first = others[is_in_lists(others, own)], own.iloc[0]
        added = own.loc[~own["ticker"].isin([first["fund"], *theirs["ticker"]]), "ticker"].tolist()
        added += [first[name] for name in ("unscreened", "derivatives") if first[name] and (theirs[name] == "").all()]
        # Format 1 took some cash for holdings.
        if added and pd.notna(first["unscreened"]):
            found[first["fund"], first["as_of"]] = added
    return found
