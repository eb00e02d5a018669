"""Each page of the desk, on homes in good and bad states."""

import csv
import html
import re
from datetime import date
from io import StringIO
from math import nan

import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.records import Position
from agency_assets.desk import today
from agency_assets.desk.cache import performance_of, trades_of
from agency_assets.ingest import demo_market
from agency_assets.reporting.pages import dollars, percent
from agency_assets.reporting.pages.decision import _in_force
from tests.reporting.test_pages import invented_report, invented_verdict
from tests.support.desk_client import PAGES, desk_of, words_of
from tests.support.homes import edit_stored_row, rewrite, sql
from tests.support.paper_world import wait_for

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def demo(demo_history):
    with desk_of(demo_history) as client:
        yield client


@pytest.fixture
def desk(traded_home):
    with desk_of(traded_home) as client:
        yield client


@pytest.fixture
def trade(demo_history):
    return next(one for one in trades_of(demo_history) if one.exit_reason == "CHANDELIER_STOP")


def test_the_table_of_exits_counts_trims_with_their_dollars(demo, demo_history):
    query = "select count(*), sum(amount_usd) from cash_flows where exit_reason = 'WEEKEND_GAP'"
    [(sales, usd)], words = sql(demo_history, query), demo.words("/performance")
    assert f"{sales:,} ${usd:,.2f}" in words
    assert "replayed in sample" in words


def test_an_empty_home_says_what_to_do_on_every_page(empty_home):
    remedies = {"/performance/validation": "Press Validate", "/audit": "agency replay", "/tax": "agency replay"}
    with desk_of(empty_home) as client:
        for path in (*PAGES, "/decision?ticker=NVDA"):
            assert remedies.get(path, "agency import") in client.words(path), path


def test_an_untraded_home_points_to_replay(untraded_home):
    with desk_of(untraded_home) as client:
        for path in ("/", "/day", "/performance"):
            assert "agency replay --from" in client.words(path)


def test_every_kind_of_link_leads_to_a_page(demo):
    links = {}
    for path in set(PAGES) - {"/performance/validation"}:
        page = demo.text(path)
        assert 'role="alert"' not in page
        assert not re.search(r'(src|href|action)="(https?:)?//(?!127\.0\.0\.1:3000/)', page)
        links |= {(path, link.partition("?")[0]): html.unescape(link) for link in re.findall(r'href="(/[^"]+)"', page)}
    assert {path for path, link in links if link.endswith("/decision")} >= {"/", "/performance", "/universe", "/tax"}
    assert [link for link in set(links.values()) if not demo.http.get(demo.origin + link).ok] == []


def test_today_has_the_holdings_and_the_funnel(demo, demo_history):
    words, held = demo.words("/"), demo_history.ledger.still_open(Position)
    assert held
    for one in held:
        assert f"{one.ticker} {one.qty} share" in words
        assert dollars(one.stop_price) in words
    [(approved,)] = sql(
        demo_history,
        f"select count(*) from universe_db where status = 'APPROVED' and session = '{demo_market.LAST_SESSION}'",
    )
    assert f"Approved {approved} " in words


def test_a_decision_is_told_from_universe_to_exit(demo, trade):
    page = demo.get("/decision", ticker=trade.ticker.lower(), session=trade.entry_session)
    for part in ("Entry", "Exit", "Stop", "Bull", "verified", "gates passed", "Shadow CIO", "Fills", trade.trace_id):
        assert part in words_of(page)
    assert f"(the trailing stop was hit): {dollars(trade.pnl_usd, signed=True)}" in words_of(page)
    assert f":3000/assets/cio_decision?view=partitions&amp;partition={trade.entry_session}" in page.text


def test_the_stop_path_rises_and_ends_with_the_trade(demo_history, trade):
    rows = demo_history.ledger.rows_of_trace(trade.trace_id)
    assert rows == [row for row in demo_history.ledger.rows() if row.trace_id == trade.trace_id]
    states = [Position.model_validate_json(row.body) for row in rows if row.kind == "Position"]
    first, last = (_in_force(states, getattr(trade, day)) for day in ("entry_session", "exit_session"))
    assert first.initial_stop_price == first.stop_price < last.stop_price
    assert _in_force(states, date.min) is _in_force(states, date.max) is None


@pytest.mark.parametrize(
    ("path", "status", "remedy"),
    [
        ("/decision?ticker=NOPE", 404, "Check the spelling"),
        ("/decision?ticker=<b>", 400, "Write it like NVDA"),
        ("/decision?ticker=A&session=yesterday", 400, "YYYY-MM-DD"),
        ("/decision?ticker=A&session=2024-03-03", 400, "Use 2024-03-01 or 2024-03-04"),
        ("/decision?ticker=A&session=9999-01-01", 400, "Use a date from"),
        ("/day?session=2001-03-05", 400, "has not been planned"),
        ("/audit?trace=x", 400, "Copy one"),
        ("/audit?trace=00000000-0000-0000-0000-000000000000", 200, "Nothing has this trace id"),
        ("/tax?year=1999", 404, "Name a year within"),
        ("/tax?year=0", 404, "Name a year within"),
        ("/performance?page=x", 400, "whole number"),
        ("/research/report?ticker=NOPE", 400, "no report on NOPE"),
        ("/approve", 405, "no such page"),
        ("/docs", 404, "no such page"),
    ],
)
def test_a_bad_address_gets_a_remedy(demo, path, status, remedy):
    page = demo.get(path)
    assert (page.status_code, remedy in words_of(page)) == (status, True)


def test_a_broken_policy_leaves_the_holdings_and_the_halt(desk, traded_home):
    (traded_home.policy_folder / "risk.yaml").write_text("a: [")
    for path in ("/", "/performance", "/universe"):
        assert "risk.yaml, line" in desk.words(path)
    assert traded_home.ledger.still_open(Position)[0].ticker in desk.words("/")
    assert "halted" in desk.act("/stop", level="halt")


def test_a_damaged_file_is_named_and_a_bug_shows_no_traceback(desk, traded_home, monkeypatch):
    traded_home.lake.files(tables.UNIVERSE)[-1].write_bytes(b"torn")
    assert "is truncated. Run agency repair" in desk.words("/")
    monkeypatch.setattr(today, "overview", lambda _: 1 / 0)
    page = desk.get("/")
    assert (page.status_code, "ZeroDivision" in page.text, "logs folder" in page.text) == (500, False, True)
    assert "ZeroDivisionError" in next((traded_home.root / "logs").iterdir()).read_text()


def test_performance_agrees_with_the_account_and_pages_its_trades(demo, demo_history):
    [(nav,)] = sql(demo_history, "select arg_max(nav_usd, session) from position_health")
    gain = nav / demo_history.policy().simulation.starting_cash_usd - 1
    assert performance_of(demo_history).agency.total_return == pytest.approx(gain)
    assert f"in sample Agency {percent(gain, signed=True)}".split() == demo.words("/performance").split()[5:10]
    assert "No verdict yet" in demo.words("/performance")
    newest, *_, oldest = (dollars(one.pnl_usd) for one in trades_of(demo_history))
    assert (newest in demo.words("/performance"), oldest in demo.words("/performance")) == (True, False)
    assert oldest in demo.words("/performance", page=999)


def test_a_validation_brings_momentum_and_the_verdict(desk, traded_home):
    sessions = performance_of(traded_home).sessions
    days = [invented_report().days[0].model_copy(update={"session": day, "momentum": 0.01}) for day in sessions[-3:]]
    for table, row, more in (
        (tables.BACKTEST, invented_report(), {"days": days}),
        (tables.GO_NO_GO, invented_verdict(), {}),
    ):
        stored = row.model_copy(update={"session": sessions[-1]} | more)
        traded_home.lake.writer.write(table, [sessions[-1]], table.from_rows([stored]))
    growth = performance_of(traded_home)
    expected = [nan, *(growth.agency.growth[-4] * 1.01**n for n in (1, 2, 3))]
    assert growth.momentum.growth[-4:] == pytest.approx(expected, nan_ok=True)
    assert "Plain momentum" in desk.words("/performance")
    assert "Does the agency beat plain momentum?" in desk.words("/performance/validation")


def test_key_figures_are_measured_in_the_background(desk):
    assert "None are stored" in desk.words("/performance")
    assert "in the background" in desk.act("/performance/kpis")
    assert "still running" in desk.act("/performance/kpis")
    wait_for("the end", lambda: "is running" not in desk.words("/performance"))
    assert re.search(r"has finished.* \d+ met", desk.words("/performance"))


def test_a_formula_in_an_export_stays_text(desk, traded_home):
    formula = "=HYPERLINK(1)"
    rewrite(
        traded_home,
        tables.TRADES,
        lambda rows: rows.set_column(rows.column_names.index("ticker"), "ticker", pa.repeat(formula, len(rows))),
    )
    rows = list(csv.DictReader(StringIO(desk.text("/performance/trades.csv"))))
    assert {row["ticker"] for row in rows} == {f"'{formula}"}
    assert min(float(row["pnl_usd"]) for row in rows) < 0


def test_the_tax_export_is_the_command_s(desk, traded_home, agency):
    year = demo_market.FIRST_SESSION.year
    agency("tax", year)
    assert desk.text("/tax/worksheet.csv", year=year) == (traded_home.reports_folder / f"tax-{year}.csv").read_text()


def test_audit_finds_a_trace_with_or_without_an_order(demo, demo_history, trade):
    words = demo.words("/audit", trace=f" {trade.trace_id.upper()} ")
    assert f"{trade.ticker} on {trade.entry_session}" in words
    assert "Closed: the trailing stop was hit" in words
    [(trace,)] = sql(demo_history, "select trace_id from cio_decision where action != 'buy' limit 1")
    assert "It led to no order" in demo.words("/audit", trace=trace)


def test_markup_in_a_headline_a_reply_or_a_reason_stays_text(desk, traded_home, trade):
    ticker, session = trade.ticker, trade.entry_session

    def reply(row):
        row["arguments"][0] |= {"claim": f"claim {MARKUP}", "quote": f"headline {MARKUP}"}
        url = "javascript:alert(1)" if row["seat"] == "bear" else "https://wire.example/a"
        cited = {"source": row["arguments"][0]["source"], "title": f"title {MARKUP}", "published": session, "url": url}
        row["cited_documents"] = [cited]

    edit_stored_row(traded_home, tables.DEBATE, session, reply, lambda row: row["ticker"] == ticker)
    desk.post("/universe/exclude", ticker=ticker, reason=f"reason {MARKUP}", agreed="yes")
    desk.post("/stop", reason=f"halt {MARKUP}")
    for path, planted in (
        (f"/decision?ticker={ticker}&session={session}", ("claim", "headline", "title")),
        (f"/universe/review?ticker={ticker}", ("reason",)),
        ("/universe?show=out", ("reason",)),
        ("/", ("halt",)),
    ):
        page = desk.get(path)
        assert "<img" not in page.text
        assert all(f"{one} {MARKUP}" in words_of(page) for one in planted)
    decision = desk.text("/decision", ticker=ticker, session=session)
    assert ('href="https://wire.example/a"' in decision, "javascript:" in decision) == (True, False)
    assert "<img" not in desk.text("/universe", find=f'">{MARKUP}')
