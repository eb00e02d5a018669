"""Index membership and the archived universe, from the gate to each report's label."""

import json
from datetime import timedelta

import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Plan
from agency_assets.pipeline.batches import batches
from agency_assets.reporting.replay import replay_report
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.candidates import exclude_tickers
from agency_assets.validation import history
from agency_assets.validation.archive import stretches
from agency_assets.validation.backtest import analyse_history, backtest
from tests.support.homes import analysed, bars, day, load, replay, review, set_policy, set_reviews, sql
from tests.support.paper_world import TUESDAY

HEADER = "index_name,ticker,start_date,end_date\n"
PERIODS = "X 2,AAA,2020-01-02,2024-02-27\nX 2,AAA,2024-02-29,\nX 2,GONE,2020-01-02,\nX 2,NEW,2020-01-02,\n"
FIRST, LAST = day("2024-02-26"), day("2024-03-01")


@pytest.fixture
def home(empty_home):
    for ticker in ("AAA", "OUT", "NEW"):
        load(empty_home, f"{ticker}.csv", bars(ticker, [50 + step / 10 for step in range(260)]))
    set_reviews(empty_home, AAA=review(), OUT=review())
    load(empty_home, "memberships.csv", HEADER + PERIODS)
    set_policy(empty_home, "universe", member_of="x2")
    return empty_home


def test_a_replay_admits_members_only_and_says_what_it_lacked(home):
    assert replay(home, FIRST, LAST) == []
    approved = sql(home, "select ticker, day(session) from universe_db where status = 'APPROVED' order by session")
    assert approved == [("AAA", 26), ("AAA", 29), ("AAA", 1)]
    assert sql(home, "select distinct reason from universe_db where ticker = 'OUT'") == [("not_in_index",)]
    set_policy(home, "universe", member_of="")
    report = replay_report(home.lake, home.ledger, home.mode, "SPY")
    assert (report.members, report.members_without_prices) == (3, 1)
    assert all(part in " ".join(report.caveats) for part in ("Partly surv", "1 of 3 (GONE)", "never bought: 1 (NEW)"))


def test_an_end_makes_no_earlier_session_stale(home):
    replay(home, FIRST, LAST)
    load(home, "later.csv", HEADER + "X 2,AAA,2024-02-29,2024-03-01\n")
    [batch] = batches(home, nyse().between(FIRST, LAST))
    assert list(batch.stale(UNIVERSE)) == [LAST]


def test_a_misspelt_index_or_one_of_another_time_is_an_error(home):
    set_policy(home, "universe", member_of="x3")
    with pytest.raises(AgencyError, match="Use one of X 2"):
        analysed(home, "2024-03-01")
    load(home, "later.csv", HEADER + "x3,AAA,2025-01-02,\n")
    for run in (lambda: replay(home, FIRST, LAST), lambda: backtest(home, LAST)):
        with pytest.raises(AgencyError, match="x3 has no member from"):
            run()


def test_leaving_the_index_sells_nothing(untraded_home):
    home, span = untraded_home, (day("2024-03-04"), day("2024-03-15"))
    query = "select ticker, entry_session, exit_session, exit_reason from trades where entry_session = '{}' order by 1"
    replay(home, *span)
    [(entered,)] = sql(home, "select min(entry_session) from trades where holding_sessions > 1")
    before, left = sql(home, query.format(entered)), nyse().shift(entered, 1)
    load(home, "m.csv", HEADER + "".join(f"x,{name},2020-01-02,{left}\n" for name in home.policy().candidates.reviews))
    set_policy(home, "universe", member_of="x")
    replay(home, *span)
    assert sql(home, query.format(entered)) == before
    assert sql(home, f"select count(*) from execution_result where session >= '{left}'") == [(0,)]


def test_a_comparison_labels_each_variant_by_its_own_universe(home, agency):
    set_policy(home, "universe", member_of="")
    today, indexed = json.loads(agency("compare", "member_of=x2", "--json").out)["variants"]
    assert (today["members_without_prices"], indexed["members_without_prices"]) == (None, 1)
    assert (today["caveats"][0][:12], indexed["caveats"][0][:6]) == ("Survivorship", "Partly")


def test_a_later_exclusion_does_not_reach_an_archived_session(planned):
    home = planned.home
    [(ticker,)] = sql(home, "select min(ticker) from feature_snapshot where tradability_status = 'OK'")
    exclude_tickers(home, [ticker], "It failed.", "operator", may_sell=True)
    before, archived = analyse_history(home, [nyse().shift(TUESDAY, -1), TUESDAY], home.policy())
    assert [ticker in year.eligible["ticker"].to_pylist() for year in (before, archived)] == [False, True]
    context = archived.prepared.context(TUESDAY, history.replay_conditions(archived.policy))
    assert (archived.ethics_faults, context.is_ethical(ticker)) == (0, True)


def test_only_the_version_that_was_planned_on_its_day_counts(planned):
    home, rows = planned.home, planned.home.lake.everything(tables.ARCHIVE).to_pylist()
    later = rows[0]["planned_at"] + timedelta(days=3)
    other = [tables.ARCHIVE.model(**rows[0] | {"planned_at": later})]
    home.lake.archive(tables.ARCHIVE, "later", tables.ARCHIVE.from_rows(other))
    home.ledger.append(home.ledger.last(Plan).model_copy(update={"pinned_at": later}), later)
    [stretch] = stretches(home, [TUESDAY], home.policy())
    assert len(stretch.archived.rows) == len(rows) > 1


@pytest.mark.parametrize(("earlier", "is_free"), [(0, True), (2, False)])
def test_a_report_is_survivorship_free_only_if_every_session_was_archived(planned, monkeypatch, earlier, is_free):
    sessions = nyse().between(nyse().shift(TUESDAY, -earlier), TUESDAY)
    monkeypatch.setattr(history, "judgeable_sessions", lambda *_: sessions)
    report = backtest(planned.home, TUESDAY)
    assert (report.survivorship_free, report.archived_sessions, report.look_ahead_faults) == (is_free, 1, [])
    assert any("applied to 2 of 3 sessions" in caveat for caveat in report.caveats) != is_free
