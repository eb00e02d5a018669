"""The earliest day on which each company's next release could come, as each session could know it.

A calendar's date stands as it is. Without one, last year's releases are expected again 52 weeks on, less a margin
that covers the company's own misses. Such an estimate stays pending until a release is seen, or the data has stopped.

What is known of a company changes only a few times a year. So the work is done once per spell, a run of sessions
without such a change, and days are plain numbers, with NaN for none.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, place_in_group, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.raw import EARNINGS_NOTICE_DAYS
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.features.events import source_of
from agency_assets.market.market import Cells, Market, pick

_YEAR, _QUARTER = 364, 91
_HALF_A_QUARTER = 45
"""A release further than this from an estimate belongs to another quarter."""
_SAME_RESULTS = 30
"""Two quarters' results are never this close, though a late annual report can come within six weeks of the next."""
_MARGIN_HISTORY = 3 * _YEAR
_ALL_DAYS = 2**22


def earnings_features(market: Market, cells: Cells, policy: DataPolicy) -> dict[str, Any]:
    known = market.known(tables.EARNINGS, since=(market.window[0] - _MARGIN_HISTORY - 2 * _YEAR).item())
    rows = _of_companies(known, market, cells)
    spells = _Spells(market, rows, policy.earnings_coverage_days)
    spell = cells.of(spells.index)
    outlook = _Outlook(*(per_spell.take(spell) for per_spell in _outlook(spells, rows, policy)))

    today = _numbers(market.days)[cells.session]
    is_scheduled = ~np.isnan(outlook.scheduled)
    own = np.where(today <= outlook.estimate + policy.earnings_coverage_days, outlook.estimate, np.nan)
    estimate = np.fmin(own, outlook.guess)
    is_estimated = ~is_scheduled & ~np.isnan(estimate)
    row = np.select(
        [is_scheduled, own == estimate, is_estimated], [outlook.scheduled_row, outlook.last_row, outlook.guess_row], -1
    )
    earliest, latest = estimate - outlook.margin, estimate + outlook.margin
    # A calendar that is silent even beyond the margin may have lost the company.
    clear_until = np.minimum(_complete_until(market, known, rows, cells.session, outlook.calendar_row) + 1, latest)
    next_day = np.where(is_estimated, np.fmax(np.fmax(earliest, clear_until), today), outlook.scheduled)
    return {
        "next_earnings_date": next_day.astype("datetime64[D]"),
        "is_earnings_date_estimated": is_estimated,
        "is_earnings_overdue": is_estimated & (today > latest),
        "has_earnings_calendar": is_scheduled | is_estimated,
        "earnings_source": source_of(rows, row),
    }


def _numbers(moments: Array) -> Array:
    return np.asarray(moments.astype("datetime64[D]").astype(float))


def _of_companies(known: pa.Table, market: Market, cells: Cells) -> pa.Table:
    """In order of ticker and date, without the estimates that earlier versions stored for each SEC filing."""
    tickers, days = market.ticker_index(known), _numbers(values(known, "date"))
    keys = tickers * _ALL_DAYS + days
    is_echo = is_among(known["status"], "estimated")
    is_echo[is_echo] = np.isin(keys[is_echo] - _YEAR, keys[is_among(known["status"], "reported")])
    wanted = np.flatnonzero(np.isin(tickers, cells.ticker) & ~is_echo)
    return known.take(wanted[np.argsort(keys[wanted], kind="stable")])


class _Timelines:
    """Some of the rows that each spell knows, in order of date."""

    def __init__(self, spell: Array, row: Array, day_of_row: Array) -> None:
        self.spell, self.row, self.day, self._day_of_row = spell, row, day_of_row[row], day_of_row
        self._keys = spell * _ALL_DAYS + self.day

    def only(self, is_wanted_row: Array) -> "_Timelines":
        kept = is_wanted_row[self.row]
        return _Timelines(self.spell[kept], self.row[kept], self._day_of_row)

    def first_after(self, spell: Array, day: Array) -> tuple[Array, Array]:
        """The row and its day, or -1 and NaN."""
        return self._at(spell, np.searchsorted(self._keys, spell * _ALL_DAYS + day, "right"))

    def last(self, spell: Array, until: Array | int = _ALL_DAYS // 2) -> tuple[Array, Array]:
        return self._at(spell, np.searchsorted(self._keys, spell * _ALL_DAYS + until, "right") - 1)

    def _at(self, spell: Array, slot: Array) -> tuple[Array, Array]:
        row = np.where(np.append(self.spell, -1)[slot] == spell, np.append(self.row, -1)[slot], -1)
        return row, pick(self._day_of_row, row)


class _Spells:
    """A spell begins when a row or a periodic report becomes known, a date passes, or an imported estimate lapses."""

    def __init__(self, market: Market, rows: pa.Table, coverage_days: int) -> None:
        filings = market.known_for_tickers(tables.FILINGS)
        reports = filings.filter(is_among(filings["form"], "10-K", "10-Q", "20-F", "40-F"))
        tickers, days, sessions = market.ticker_index(rows), _numbers(values(rows, "date")), _numbers(market.days)
        known_from, last_days = market.first_session_knowing(rows), days.copy()
        last_days[is_among(rows["status"], "estimated")] += coverage_days

        begins = np.zeros((len(market.tickers), len(sessions) + 1), bool)
        begins[:, 0] = begins[tickers, known_from] = True
        begins[tickers, np.searchsorted(sessions, last_days, "right")] = True
        begins[market.ticker_index(reports), market.first_session_knowing(reports)] = True
        begins = begins[:, :-1]
        ticker, session = np.nonzero(begins)
        self.index = (np.cumsum(begins) - 1).reshape(begins.shape).T
        self.all, self.first_day = np.arange(len(ticker)), sessions[session]
        newest_report = market.newest_known(reports)[session, ticker]
        # No report confirms a foreign filer's release, so that always stays in doubt.
        days_filed = np.where(is_among(reports["form"], "10-K", "10-Q"), _numbers(values(reports, "filed")), -np.inf)
        self.report_day = pick(days_filed, newest_report)

        spell = np.repeat(self.all, np.bincount(tickers, minlength=len(market.tickers))[ticker])
        row = np.searchsorted(tickers, ticker)[spell] + place_in_group(spell)
        is_known = known_from[row] <= session[spell]
        self.known = _Timelines(spell[is_known], row[is_known], days)


class _Outlook(NamedTuple):
    scheduled_row: Array
    scheduled: Array
    last_row: Array
    estimate: Array
    guess_row: Array
    guess: Array
    """An estimate that a file supplied."""
    margin: Array
    calendar_row: Array
    """The last release's row in a calendar, which shows that this calendar follows the company."""


def _outlook(spells: _Spells, rows: pa.Table, policy: DataPolicy) -> _Outlook:
    each, today = spells.all, spells.first_day
    is_guess, is_out = is_among(rows["status"], "estimated"), is_known_by_happening(rows)
    releases, listed = spells.known.only(~is_guess), spells.known.only(~is_guess & ~is_out)
    (last_row, last), (listed_row, last_listed) = releases.last(each), listed.last(each)

    # Until the periodic report follows, a filing may have been a warning, or a count of deliveries.
    _, last_out = spells.known.only(is_out).last(each)
    awaits_report = spells.report_day < last_out
    out_until = last_out + np.where(awaits_report, 1, _SAME_RESULTS)
    coming_row, coming = listed.first_after(each, np.fmax(today - 1, out_until))
    is_listed = last - last_listed <= _SAME_RESULTS
    is_in_doubt = awaits_report & ~is_listed

    margin = np.maximum(_largest_miss(releases, last, is_in_doubt), policy.earnings_margin_days)
    settled_until = last + np.where(is_in_doubt, np.minimum(margin, _SAME_RESULTS), _SAME_RESULTS)
    yearly, quarterly = (releases.first_after(each, settled_until - lag)[1] + lag for lag in (_YEAR, _QUARTER))
    # With a short history, or a hole in last year's, the yearly rule would skip a quarter.
    estimate = np.where(yearly <= quarterly + _HALF_A_QUARTER, yearly, quarterly)

    lapsed_until = today - policy.earnings_coverage_days - 1
    guess_row, guess = spells.known.only(is_guess).first_after(each, np.fmax(settled_until, lapsed_until))
    calendar_row = np.where(is_listed, listed_row, -1)
    return _Outlook(coming_row, coming, last_row, estimate, guess_row, guess, margin, calendar_row)


def is_known_by_happening(rows: pa.Table) -> Array:
    """A release's own filing. One that comes in the evening bears the next session's date."""
    calendar = nyse()
    close_before = calendar.closes[np.maximum(np.searchsorted(calendar.days, values(rows, "date")) - 1, 0)]
    return np.asarray(is_among(rows["status"], "reported") & (values(rows, "available_at") >= close_before))


def _largest_miss(releases: _Timelines, last: Array, is_last_in_doubt: Array) -> Array:
    """Per spell, how far recent results came from 52 weeks after the year before's. Late counts as early does,
    since a company that was late once is then early by as much when it returns to its habit."""
    spell, day = releases.spell, releases.day
    is_followed = releases.first_after(spell, day)[1] - day <= _SAME_RESULTS
    counts = (last[spell] - day < _MARGIN_HISTORY) & ~is_followed & ~(is_last_in_doubt[spell] & (day == last[spell]))
    spell, year_before = spell[counts], day[counts] - _YEAR
    late, early = year_before - releases.last(spell, year_before)[1], releases.first_after(spell, year_before)[1]
    miss = np.fmin(late, early - year_before)
    largest = np.zeros(len(last))
    np.maximum.at(largest, spell, np.where(miss <= _HALF_A_QUARTER, miss, 0))
    return largest


def _complete_until(market: Market, known: pa.Table, rows: pa.Table, session: Array, row: Array) -> Array:
    """The last day through which that row's calendar lists every release, or NaN.

    A calendar reaches as far as its furthest entry for any company, or 30 days from a sync that fetched it. One that
    has ever given shorter notice vouches for nothing.
    """
    entries = known.filter(is_among(known["status"], "scheduled"))
    statuses = market.known(tables.SYNC_STATUS)
    fetches = statuses.filter(is_among(statuses["dataset"], "earnings_calendar") & is_among(statuses["status"], "OK"))
    sources = pc.unique(entries["source"]).to_pylist()
    reach = np.full((len(market.sessions) + 1, len(sources) + 1), -np.inf)
    days = _numbers(values(entries, "date"))
    is_short_notice = days - _numbers(values(entries, "available_at")) < EARNINGS_NOTICE_DAYS
    for evidence, until in (
        (entries, np.where(is_short_notice, np.inf, days)),
        (fetches, _numbers(values(fetches, "date")) + EARNINGS_NOTICE_DAYS),
    ):
        np.maximum.at(reach, (market.first_session_knowing(evidence), positions_in(evidence["source"], sources)), until)
    reach = np.maximum.accumulate(reach[:-1], axis=0)
    reach[:, -1] = np.inf
    horizon = _numbers(market.days)[:, None] + EARNINGS_NOTICE_DAYS
    source = np.where(is_among(rows["status"], "scheduled"), positions_in(rows["source"], sources), -1)
    return np.asarray(
        np.where(np.isinf(reach), np.nan, np.minimum(reach, horizon))[session, np.append(source, -1)[row]]
    )
