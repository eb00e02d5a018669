"""Per kind of file: which rows are unusable, and when a row became known."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from fractions import Fraction

import numpy as np
import pandas as pd

from agency_assets.core import ids
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import new_york_moments, nyse
from agency_assets.core.contracts.raw import EARNINGS_NOTICE_DAYS
from agency_assets.ingest.rejected_rows import RejectedRows
from agency_assets.ingest.sec_results import is_release
from agency_assets.market.market import is_out_of_range

EARNINGS_NOTICE = pd.Timedelta(days=EARNINGS_NOTICE_DAYS)
"""How far ahead a release is taken to be known, when the file does not say."""
_MACRO_SPELLINGS = {"FOMC": "FOMC|^FED", "CPI": "CPI|CONSUMER PRICE", "PAYROLLS": "NFP|PAYROLL|JOBS|EMPLOYMENT SIT"}
_DELISTING_CAUSES = {
    "failure": r"fail|bankrupt|chapter|insolv|receiver|worthless|delinquen|complian|^regulatory|involuntary|"
    r"^(?:500|5[2-7]\d|58[0-4])(?:\.0)?$",
    "takeover": r"takeover|merge|acqui|buyout|private|^2\d\d(?:\.0)?$",
    "other": r"^other$|\bvoluntary$|redemption|^(?:3\d\d|50[1-9]|51\d)(?:\.0)?$",
}
"""The numbers are CRSP's codes, of which Shumway (1997) counts 500 and 520 to 584 as poor performance."""
_WEB_ADDRESS = r"https?://[A-Za-z0-9][!#-;=?-~]*"
_LONGEST_SUMMARY, _LONGEST_ADDRESS = 1000, 2000
_LONGEST_SECTION = {"release": 20_000, "event": 8_000, "business": 12_000, "risks": 30_000, "mdna": 40_000}
_SECTION_SPELLINGS = {
    "release": r"release|earnings|results$|^202$",
    "event": r"event",
    "business": r"business|^1$",
    "risks": r"^(?:1a)?risk|^1a$",
    "mdna": r"^mdn?a$|discussion|^7$",
}
_EARLIEST_ACCEPTANCE = pd.Timedelta(days=5)
"""A filing that is accepted on a Friday evening is dated the next working day."""
_LARGEST_VOLUME = 1e15
_NEW_YORK_TIME = r"(?i)^(?:[0-9-]{10}[ T])?([0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[AP]\.?M\.?)?)(?: ?E[SD]?T)?$"


def _midnight(days: pd.Series, hour: int = 0) -> Array:
    return new_york_moments(days.to_numpy(), hour)


def on_closed_sessions(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    calendar, days = nyse(), rows["date"].to_numpy("datetime64[D]")
    place = np.searchsorted(calendar.days, days).clip(0, len(calendar.days) - 1)
    rows = rows.assign(available_at=calendar.closes[place])
    rows = rejected.drop(rows, calendar.days[place] != days, f"not an NYSE session since {calendar.sessions[0].year}")
    is_open = rows["available_at"].to_numpy() > np.datetime64(now.astimezone(UTC).replace(tzinfo=None))
    return rejected.drop(rows, is_open, "the session has not closed yet")


def _with_stated_adjustments(rows: pd.DataFrame) -> pd.DataFrame:
    """Keeps those of the optional columns that the file fills."""
    optional = ("adj_close", "raw_close", "dividend", "split_ratio")
    return rows.drop(columns=[name for name in optional if rows[name].isna().all()])


def clean_bars(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    def prices() -> Array:
        return np.array([rows[name].to_numpy() for name in ("open", "high", "low", "close")])

    rows = on_closed_sessions(_with_stated_adjustments(rows), rejected, now)
    rows = rejected.drop(rows, (prices() <= 0).any(axis=0), "a price is zero or negative")
    volume = rows["volume"].to_numpy()
    rows = rejected.drop(rows, (volume < 0) | (volume > _LARGEST_VOLUME), "volume is negative or absurd")
    blocked = "its ticker is blocked the next session"
    rejected.flag(rows, is_out_of_range(*prices()), f"open or close outside high and low; {blocked}")
    rejected.flag(rows, rows["volume"].to_numpy() == 0, f"zero volume; {blocked}")
    return rows


def _is_simple(ratio: float) -> bool:
    """Splits come in simple fractions. Vendors list spin-offs among them, with odd ratios."""
    size = max(ratio, 1 / ratio)
    nearest = Fraction(size).limit_denominator(5)
    return abs(float(nearest) / size - 1) < (2e-3 if nearest.denominator == 1 and nearest > 1 else 2e-4)


def clean_splits(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    rows = rejected.drop(rows, rows["ratio"].isin([0, 1]), "a ratio of 0 or 1 is no split", is_harmless=True)
    rows = rejected.drop(rows, ~rows["ratio"].between(1e-4, 1e4), "ratio is not between 0.0001 and 10,000")
    stated = rows["kind"].str.lower().str.replace("[^a-z]", "", regex=True)
    is_stated = (stated == "split") | ((stated == "spinoff") & (rows["ratio"] > 1))
    is_odd = ~is_stated & ~rows["ratio"].map(_is_simple).astype(bool)
    kind = stated.where(is_stated, np.where(is_odd & (rows["ratio"] > 1), "spinoff", "split"))
    rows = rows.assign(kind=kind, available_at=_midnight(rows["date"]))
    rejected.flag(
        rows, is_odd & (rows["ratio"] < 1), "taken as a reverse split, though the odd ratio may hide a spin-off"
    )
    rejected.flag(rows, rows["kind"] == "spinoff", "taken as a spin-off: prices change, share counts do not")
    return rows


def _daily_figure(column: str, noun: str, published_hour: int) -> Callable[..., pd.DataFrame]:
    def clean(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
        rows = rejected.drop(rows, rows[column] <= 0, f"{noun} is zero or negative")
        return rows.assign(available_at=_midnight(rows["date"], published_hour))

    return clean


clean_dividends = _daily_figure("amount", "amount", published_hour=0)
clean_vix = _daily_figure("close", "close", published_hour=17)
clean_fx = _daily_figure("usd_per_eur", "the rate", published_hour=12)


def clean_companies(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    rejected.flag(
        rows, rows["sic"].isna() & rows["gics_sub_industry"].isna(), "no industry code; its review alone decides"
    )
    said = rows["delisting_cause"].str.lower().fillna("")
    fits = pd.DataFrame({name: said.str.contains(spellings) for name, spellings in _DELISTING_CAUSES.items()})
    cause = fits.idxmax(axis=1).astype("str").where(fits.sum(axis=1) == 1)
    rejected.flag(rows, cause.isna() & ~said.isin(["", "100", "unknown"]), "its delisting cause counts as unknown")
    return rows.assign(delisting_cause=cause, available_at=np.datetime64(0, "us"))


def clean_fundamentals(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    spellings = {"quarter": "quarter quarterly q q1 q2 q3 q4", "year": "year yearly annual fy y a"}
    periods = {spelling: period for period, names in spellings.items() for spelling in names.split()}
    rows = rows.assign(period=rows["period"].str.lower().map(periods))
    rows = rejected.drop(rows, rows["period"].isna(), "period is neither quarter nor year")
    rows = rejected.drop(rows, rows["filed"] <= rows["period_end"], "filed on or before its period's end")
    shares = rows["shares"].where(rows["shares"] > 0)
    return rows.assign(shares=shares, available_at=_midnight(rows["filed"] + pd.Timedelta(days=1)))


def clean_earnings(rows: pd.DataFrame, _rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    status = rows["status"].str.lower()
    known = _midnight((rows["announced"] + pd.Timedelta(days=1)).fillna(rows["date"] - EARNINGS_NOTICE))
    return rows[["ticker", "date"]].assign(
        status=status.where(status.isin(["reported", "estimated"]), "scheduled"),
        available_at=np.where(rows["reported_at"].isna(), known, rows["reported_at"]),
    )


def _web_addresses(rows: pd.DataFrame, rejected: RejectedRows) -> pd.Series:
    is_web = rows["url"].str.fullmatch(_WEB_ADDRESS) & (rows["url"].str.len() <= _LONGEST_ADDRESS)
    rejected.flag(rows, rows["url"].notna() & ~is_web, "its url is no http or https address, and is left out")
    return rows["url"].where(is_web)


def clean_news(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    stories = zip(rows["ticker"], rows["published"].to_numpy("datetime64[s]"), rows["headline"], strict=True)
    doc_ids = [f"news-{ids.digest(f'{ticker}/{moment}/{headline}')[:12]}" for ticker, moment, headline in stories]
    rows = rows.assign(summary=rows["summary"].str[:_LONGEST_SUMMARY], url=_web_addresses(rows, rejected))
    # A headline that was edited is known, in this wording, only from its edit.
    return rows.assign(doc_id=doc_ids, available_at=rows[["published", "updated"]].max(axis=1)).drop(columns="updated")


def clean_filings(rows: pd.DataFrame, _rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    next_day = _midnight(rows["filed"] + pd.Timedelta(days=1))
    return rows.assign(available_at=np.where(rows["accepted"].isna(), next_day, rows["accepted"])).drop(
        columns="accepted"
    )


def _section(written: object, form: str, text: str) -> str | None:
    said = re.sub(r"item|[^a-z0-9]", "", written.lower()) if isinstance(written, str) else ""
    if named := next((name for name, spelling in _SECTION_SPELLINGS.items() if re.search(spelling, said)), None):
        return None if form.startswith("10-Q") and said == "1" else named
    if form.startswith(("8-K", "6-K")):
        return "release" if is_release(text) else "event"
    return "mdna" if form.startswith("10-Q") and said == "2" else None


def _beginning(text: str, limit: int) -> str:
    """Whole sentences, since half of one may say something else."""
    return text if len(text) <= limit else text[: max(text.rfind(end, 0, limit) for end in (". ", "\n")) + 1 or limit]


def clean_filing_texts(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    rows = rows.assign(form=rows["form"].str.upper().str[:20])
    rows["section"] = pd.array(list(map(_section, rows["section"], rows["form"], rows["text"])), "str")
    rows = rejected.drop(rows, rows["section"].isna(), f"section is not one of {', '.join(_LONGEST_SECTION)}")
    is_early = rows["accepted"] < rows["filed"] - _EARLIEST_ACCEPTANCE
    rows = rejected.drop(rows, is_early, "accepted long before it was filed")
    texts = list(map(_beginning, rows["text"], rows["section"].map(_LONGEST_SECTION)))
    parts = zip(rows["ticker"], rows["filed"].dt.date, rows["section"], texts, strict=True)
    doc_ids = [f"text-{ids.digest('/'.join(map(str, part)))[:12]}" for part in parts]
    rows = rows.assign(text=pd.array(texts, "str"), doc_id=pd.array(doc_ids, "str"), url=_web_addresses(rows, rejected))
    return clean_filings(rows, rejected, now)


def clean_segments(rows: pd.DataFrame, _rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    return rows.assign(available_at=_midnight(rows["filed"] + pd.Timedelta(days=1)))


def clean_macro_events(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    event = rows["event"].str.upper()
    for name, pattern in _MACRO_SPELLINGS.items():
        event = event.mask(event.str.contains(pattern), name)
    written = rows["time"].fillna(event.map({"FOMC": "14:00"}).astype("str")).fillna("08:30")
    clock = pd.to_datetime(written.str.extract(_NEW_YORK_TIME, expand=False), format="mixed", errors="coerce")
    starts_at = _midnight(rows["date"] + (clock - clock.dt.normalize()))
    rows = rows[["date"]].assign(
        event=event, starts_at=starts_at, available_at=_midnight(rows["date"] - EARNINGS_NOTICE)
    )
    return rejected.drop(rows, rows["starts_at"].isna(), "time is not a time of day in New York, such as 08:30")


def clean_listings(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    is_tradable = rows["is_tradable"].str.lower().isin(["true", "yes", "1"])
    return on_closed_sessions(rows.assign(is_tradable=is_tradable), rejected, now)


def clean_ticker_changes(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    rows = rejected.drop(rows, rows["ticker"] == rows["new_ticker"], "the ticker stays the same", is_harmless=True)
    return rows.assign(available_at=np.datetime64(0, "us"))


def clean_quotes(rows: pd.DataFrame, _rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    sides = {side: rows[side].where(rows[side] > 0) for side in ("bid", "ask")}
    return rows.assign(**sides, available_at=rows["quoted_at"])
