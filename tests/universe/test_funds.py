"""A fund is as clean as everything in its issuer's file."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from agency_assets.compliance.tax_report import tax_history
from agency_assets.compliance.worksheet import worksheet
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.universe import Answers, Candidates, Exclusion
from agency_assets.execution.planning.stored_plans import StoredPlans
from agency_assets.ingest import kinds
from agency_assets.ingest.merge import merge
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.source import Source
from agency_assets.ingest.source_store import raw_rows
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations.alerts import due_alerts
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.reporting.pages import render
from agency_assets.reporting.universe import standing
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.funds import ReferenceFunds
from agency_assets.universe.names import are_unlike
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.storage.home import Home
from tests.support.fake_providers import KEYS, FakeProviders
from tests.support.homes import analysed, bars, day, load, plan_without_dagster, replay, review, set_reviews, sql
from tests.support.scripted_paper import moment

HEADER = "Ticker,Name,Asset Class,Weight\n"
SHARES = "AAA,Aa Inc,,60\nBBB,Bb Inc,,39\n"
CLEAN = SHARES + "USD,US Dollar,,1\n"
FRIDAY, MONDAY = day("2024-03-01"), day("2024-03-04")
REVIEWS = {"FND": review(), "AAA": review(), "BBB": review(themes=[], theme_is_core="no")}


def source(rows, as_of="2024-03-01", fund="FND", header=HEADER):
    file = InputFile(f"{fund}_holdings_{as_of}.csv", (header + rows).encode())
    [parsed] = parse_file(file, ImportOptions(), datetime.now(UTC), {})
    return Source(file.name, kinds.HOLDINGS, parsed.rows)


def screen(*sources, mode="replay", name=None, exclusions=(), names=(), **reviews):
    holdings = raw_rows(tables.HOLDINGS, merge(kinds.HOLDINGS, [(one, one.rows) for one in sources]))
    companies = tables.COMPANIES.schema.empty_table()
    known = [{"ticker": ticker, "name": text} for ticker, text in {"FND": name, **dict(names)}.items()]
    companies = companies.from_pylist(known, companies.schema)
    policy = Policy(candidates=Candidates(reviews=REVIEWS | reviews, exclusions=dict(exclusions)))
    return EthicsScreen(policy, companies, tables.TICKER_CHANGES.schema.empty_table(), holdings, mode)


@pytest.mark.parametrize(
    "row",
    [
        "CHF,SWISS FRANC,,1",
        "EUR,EURO,,1",
        "$USD,US Dollar,,1",
        "KRW,KRW CASH,Cash,1",
        "ABCXX,Some Government Portfolio,,1",
        'MMF,Some Fund,"Money Market Fund, Taxable",1',
        ",DREYFUS GOVT CASH MAN INS,,1",
        ",OTHER PAYABLE & RECEIVABLES,,1",
        "EUR,EURO,,n/a\n,Cash,,1\nTotal,,,100\nHoldings may change.",
    ],
)
def test_cash_currencies_and_money_funds_are_not_holdings(row):
    listed = source(f"{SHARES}{row}\n")
    assert list(listed.rows["ticker"]) == ["AAA", "BBB"]
    assert screen(listed).objection("FND", MONDAY) is None


def test_a_company_that_only_sounds_like_cash_or_a_derivative_is_a_holding():
    names = {
        "COP": "ConocoPhillips",
        "CASH": "Pathward",
        "FDO": "Family Dollar",
        "OPCH": "Option Care",
        "IDXX": "Idexx",
    }
    listed = source("".join(f"{ticker},{name},,20\n" for ticker, name in names.items()))
    assert list(listed.rows["ticker"]) == list(names)


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ("NEW,New Inc,,1", "holdings without a review: NEW"),
        ("VAGUE,Vague Inc,,1", "holdings with an unknown answer: VAGUE"),
        ("HO.FP,Thales,,1", "cannot be reviewed: Thales (HO.FP)"),
        (",Private Rockets,,1", "cannot be reviewed: Private Rockets"),
        ("T29,Some Note,Fixed Income,1", "Some Note (T29)"),
        (",Cash,,1\nLMT,Lockheed,,some", "Lockheed (LMT)"),
        (",Cash,,1\nLMT,Lockheed,,", "Lockheed (LMT)"),
        (",Cash,,1\nLMT", "cannot be reviewed: LMT"),
        (",Cash,,1\n,,,0.4", "line 5"),
        ("", "the 1.0 % of the fund that its list lacks"),
        ("AAA,Aa Index Swap,,1", "derivatives or is leveraged: Aa Index Swap (AAA)"),
        (",Cash,,1\nESH4,Index Mar 24,Futures,0", "derivatives or is leveraged: Index Mar 24"),
        ("CCC,Cc Inc,,-5\n,Cash,,6", "derivatives or is leveraged: Cc Inc"),
        ("CCC,Cc Inc,,50\n,Cash,,-49", "holdings of 149 % of its assets"),
        (",Cash,,1\n,Lockheed Martin Corp,,--", "cannot be reviewed: Lockheed Martin Corp"),
        (",Cash,,1\n,Rheinmetall,,", "cannot be reviewed: Rheinmetall"),
        (",Cash,,1\n,TOTAL,Equity,0.9", "cannot be reviewed: TOTAL"),
        (",Cash,,1\n,TOTAL,Equity,", "cannot be reviewed: TOTAL"),
        (",Cash,,1\nESH4,S&P500 EMINI MAR 24,Cash,0", "derivatives or is leveraged: S&P500 EMINI"),
        (",Cash,,1\nESH4,S&P500 MAR 24,Cash,0", "derivatives or is leveraged: S&P500 MAR"),
        ("XOM,Exxon Mobil Corp,Cash,1", "cannot be reviewed: Exxon"),
        ("AAA,Zenith SpA,,1", "cannot be reviewed: Zenith SpA (AAA)"),
        ("CCC,Some Total World Stock ETF,,1", "funds not known to be clean: CCC"),
        ("SPY,An Index Trust,,1", "funds not known to be clean: SPY"),
    ],
)
def test_any_row_in_doubt_blocks_the_fund_by_name_and_sells_nothing(rows, named):
    ethics = screen(source(f"{SHARES}{rows}\n"), VAGUE=review(answers=Answers.clean(tobacco="unknown")), CCC=review())
    assert named in ethics.objection("FND", MONDAY).detail
    context = SessionContext(MONDAY, Conditions.of(Policy(), "replay"), None, ethics)
    assert (context.is_ethical("FND"), context.is_excluded("FND")) == (False, False)


def test_each_session_is_judged_by_the_list_and_the_exclusions_that_it_knew():
    ethics = screen(
        source(CLEAN),
        source("AAA,Aa Inc,,60\n", "2024-05-01"),
        source(SHARES + "XOM,Exxon,,1\n", "2024-05-02"),
        source("AAA,Aa Inc,,60\n", "2024-05-03"),
        source(CLEAN, "2024-05-06"),
        exclusions={"BBB": Exclusion(reason="news", since=day("2024-05-09"))},
    )
    expected = {
        "03-04": None,
        "04-15": None,
        "04-16": "over 45 days old",
        "05-02": "is partial",
        "05-03": "holds XOM (exclusion_list)",
        "05-06": "holds XOM (exclusion_list)",
        "05-07": None,
        "05-09": "holds BBB (operator_exclusion)",
    }
    for session, text in expected.items():
        found = ethics.objection("FND", day(f"2024-{session}"))
        assert (text in found.detail and found.sells == ("holds" in text)) if text else found is None, session
    assert "no list" in screen(source(CLEAN), name="Some ETF").objection("FND", FRIDAY).detail


def test_a_fund_within_a_fund_is_looked_through():
    inner = source("FND,The Outer Fund,,50\nGUN,Guns,,50\n", fund="INN")
    arms = review(answers=Answers.clean(defense_revenue="yes"))
    found = screen(source(SHARES + "INN,Inner,,1\n"), inner, INN=review(), GUN=arms).objection("FND", MONDAY)
    assert (found.reason, found.detail) == ("fund_holding_excluded", "a fund that holds INN (fund_holding_excluded)")


@pytest.mark.parametrize(
    "name",
    [
        "Some 2x Long Aa Daily",
        "Short Aa Short-Term Futures",
        "Direxion Daily Aa Bull 2X Shares",
        "ProShares UltraShort Aa",
        "Aa Inverse ETF",
    ],
)
def test_a_leveraged_or_inverse_fund_stays_out_whatever_it_lists(name):
    assert screen(source(CLEAN), name=name).objection("FND", MONDAY).reason == "leveraged_or_inverse_fund"


@pytest.mark.parametrize(
    ("changes", "lack"),
    [({"reviewed_by": "model-labelled"}, "unconfirmed"), ({"reviewed_on": day("2023-12-02")}, "overdue")],
)
def test_in_paper_a_holding_needs_a_current_review_by_the_operator(changes, lack):
    assert screen(source(CLEAN), AAA=review(**changes)).objection("FND", MONDAY) is None
    found = screen(source(CLEAN), mode="paper", AAA=review(**changes)).objection("FND", MONDAY)
    assert f"an {lack} review: AAA" in found.detail


def test_a_list_of_format_1_proves_nothing_until_it_is_imported_again():
    old = source(CLEAN)
    old.rows = old.rows.drop(columns=["unscreened", "derivatives", "is_surely_us"])
    assert "--replace" in screen(old, source(CLEAN)).objection("FND", MONDAY).detail
    assert screen(source(CLEAN), old).objection("FND", MONDAY) is None


@pytest.mark.parametrize(
    "rows", ["BA/ LN,BAE,,60\nRHM GY,Rheinmetall,,40\n", ",Aa Swap,,200\n,Cash,,-100\n", ",Cash,,100\n"]
)
def test_a_newer_list_without_a_us_share_ends_a_clean_standing(rows):
    ethics = screen(source(CLEAN), source(rows, "2024-03-04"))
    assert ethics.objection("FND", MONDAY) is None
    found = ethics.objection("FND", day("2024-03-05"))
    assert ("has no US share" in found.detail, found.sells) == (True, False)


def test_a_list_without_a_us_share_shows_no_holding(empty_home):
    load(empty_home, "ARKK_holdings_2024-03-01.csv", HEADER + "RHM GY,Rheinmetall,,100\n")
    assert sql(empty_home, "from holdings") == []
    funds = ReferenceFunds(empty_home.lake.everything(tables.HOLDINGS), Policy().universe)
    assert (funds.tickers, funds.newest_lists) == ([], {"ARKK": FRIDAY})
    assert not funds.holders(np.array(["2024-03-05"], "datetime64[us]"), ["ARKK"])["ARKK"].any()


@pytest.mark.parametrize("rows", [SHARES + "XOM,Exxon,,1\n", "XOM,Exxon,,1\n", SHARES + "HO.FP,Thales,,1\n"])
def test_a_second_list_of_a_day_that_adds_a_holding_stops_an_import_and_is_a_doubt_in_a_sync(empty_home, rows):
    load(empty_home, "FND_holdings_2024-03-01.csv", HEADER + CLEAN)
    with pytest.raises(AgencyError, match=r"has (XOM|Thales).*--replace"):
        load(empty_home, "FND_holdings_2024-03-01_v2.csv", HEADER + rows)
    found = screen(source(CLEAN), source(rows)).objection("FND", MONDAY)
    assert ("(only in FND_holdings" in found.detail, found.sells) == (True, False)


def test_replace_settles_a_dispute_between_two_files(empty_home, agency, tmp_path):
    load(empty_home, "FND_holdings_2024-03-01.csv", HEADER + SHARES + "XOM,Exxon,,1\n")
    (corrected := tmp_path / "FND_holdings_2024-03-01_v2.csv").write_text(HEADER + CLEAN)
    assert agency("import", corrected, "--replace").code == 0
    assert sql(empty_home, "select ticker, unscreened from holdings order by 1") == [("AAA", ""), ("BBB", "")]


@pytest.mark.parametrize("stray", ["2024-03-01,FND", "2014-03-04,FND", "2024-03-04,FDN"])
def test_a_row_with_another_date_or_fund_counts_against_the_list_in_its_file(stray):
    rows = f"2024-03-04,FND,Aa,AAA,60\n2024-03-04,FND,Bb,BBB,39.7\n{stray},Exxon,XOM,0.3\n"
    found = screen(source(rows, header="date,fund,company,ticker,weight\n")).objection("FND", day("2024-03-05"))
    assert ("Exxon (XOM)" in found.detail, found.sells) == (True, False)


@pytest.mark.parametrize(
    ("name", "is_fund"),
    [
        *((name, True) for name in ("Vanguard Energy Index Fund", "Invesco QQQ Trust, Series 1", "Aa 2x Long Daily")),
        *((name, False) for name in ("Camden Property Trust", "Invesco Ltd", "American Vanguard", "State Street")),
        *((name, False) for name in ("10x Genomics", "Ultra Clean Holdings")),
    ],
)
def test_a_name_tells_a_fund_from_a_company(name, is_fund):
    assert (screen(name=name).objection("FND", MONDAY) is not None) == is_fund


@pytest.mark.parametrize("name", ["Aa Short Duration ETF", "Aa Short-Term ETF", "Aa Ultra-Short Income ETF"])
def test_a_short_maturity_is_no_leverage(name):
    assert screen(source(CLEAN), name=name).objection("FND", MONDAY) is None


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("TER,TERNA SPA,,1", "fund_look_through"),
        ("TER US,Some Former Name,,1", None),
        ("TER,TERADYNE INC,,1", None),
        ("BA,BAE SYSTEMS PLC,,1", "fund_look_through"),
        ("BA,BAE SYSTEMS PLC,,0.5\nBA,BOEING CO,,0.5", "fund_holding_excluded"),
        ("TER,TERNA SPA,,0.5\nBA,BOEING CO,,0.5", "fund_holding_excluded"),
        ("RTX,RAYTHEON TECHNOLOGIES,,1", "fund_holding_excluded"),
    ],
)
def test_another_company_under_a_us_ticker_is_a_doubt_but_a_former_name_still_sells(rows, reason):
    names = {"TER": "Teradyne", "BA": "Boeing", "RTX": "RTX Corporation"}
    found = screen(source(f"{SHARES}{rows}\n"), names=names, TER=review()).objection("FND", MONDAY)
    assert (found and found.reason) == reason


@pytest.mark.parametrize(
    ("ticker", "listed", "known"),
    [
        ("IBM", "INTL BUSINESS MACHINES CORP", "IBM"),
        ("AMD", "AMD", "Advanced Micro Devices"),
        ("MMM", "3M CO", "3M"),
        ("XOM", "EXXON MOBIL CORP", "ExxonMobil"),
        ("IFF", "INTL FLVRS", "International Flavors & Fragrances"),
    ],
)
def test_an_abbreviation_is_the_same_company(ticker, listed, known):
    assert not are_unlike(ticker, listed, known)


def test_the_former_address_of_arkw_is_read_as_the_new_one():
    new = ProviderSettings().holdings_urls["ARKW"]
    assert new.endswith("ARK_NEXT_GENERATION_TECHNOLOGY_ETF_ARKW_HOLDINGS.csv")
    assert ProviderSettings(holdings_urls={"ARKW": new.replace("TECHNOLOGY", "INTERNET")}).holdings_urls["ARKW"] == new


def climbing(count):
    return (30 * np.exp(0.0015 * np.arange(count) + 0.006 * (-1) ** np.arange(count))).round(2)


def test_a_clean_fund_is_bought_in_a_replay_and_sold_when_a_holding_is_excluded(empty_home, agency):
    home = empty_home
    load(home, "bars.parquet", pd.concat(bars(name, climbing(320), "2024-03-08") for name in ("FND", "SPY")))
    load(home, "fx.csv", "date,usd_per_eur\n" + "".join(f"2024-03-0{number},1.1\n" for number in range(4, 9)))
    load(home, "FND_holdings_2024-03-01.csv", HEADER + CLEAN)
    load(home, "FND_holdings_2024-03-04.csv", HEADER + SHARES + "NEW,New Inc,,1\n")
    load(home, "FND_holdings_2024-03-06.csv", HEADER + SHARES + "LMT,Lockheed,,1\n")
    set_reviews(home, **REVIEWS)
    replay(home, MONDAY, day("2024-03-08"))
    assert sql(home, "select ticker, entry_session, exit_session, exit_reason from trades") == [
        ("FND", MONDAY, day("2024-03-07"), "ETHICS_EXCLUSION")
    ]
    assert "without a review: NEW" in " ".join(agency("why", "FND", "--session", "2024-03-05").out.split())
    assert "holds LMT" in " ".join(agency("universe", "list").out.split())

    sheet = worksheet(tax_history(home.lake, home.ledger), home.mode, 2024)
    assert [(line.kind, line.is_fund) for line in sheet.lines] == [("buy", True), ("sell", True)]
    assert (bool(sheet.lines[1].gain_eur), sheet.totals.gains, sheet.totals.losses) == (True, 0, 0)
    assert f"EUR {abs(sheet.lines[1].gain_eur):.2f}" in sheet.remarks[-1]
    assert "<h2>Funds, set apart" in render("tax.html", **sheet.page_values)


def test_a_paper_home_syncs_a_fund_and_plans_to_buy_it_and_alerts_when_it_is_in_doubt(tmp_path, monkeypatch):
    def plan(session):
        monkeypatch.setattr(clock, "now", lambda: moment(session, "07:00"))
        assert not sync(home, clock.now(), lambda _: None).is_degraded
        monkeypatch.setattr(clock, "now", lambda: moment(session, "08:05"))
        plan_without_dagster(home, session)
        return [text for key, text in due_alerts(home) if key.startswith("fund/")]

    for name, secret in KEYS.items():
        monkeypatch.setenv(name, secret)
    home = Home.create(tmp_path / "home", "paper", Policy(candidates=Candidates(reviews=REVIEWS)))
    with FakeProviders([*REVIEWS, "SPY", "NEW"], FRIDAY) as world:
        world.funds = {"FND": {"AAA": 60, "BBB": 40}}
        for bar in bars("FND", climbing(1500), "2024-03-04").itertuples():
            world.closes["FND", bar.date] = world.closes["SPY", bar.date] = bar.close
        world.configure(home)
        assert plan(MONDAY) == []
        assert sql(home, "select action, rejection_reason from sized_order where ticker = 'FND'") == [("buy", None)]
        row = analysed(home, "2024-03-04")["FND"]
        assert (row["next_earnings_date"], row["market_cap_usd"], row["warnings"]) == (None, None, [])
        assert StoredPlans(home, home.conditions()).context(MONDAY).is_ethical("FND")

        world.session, world.funds = MONDAY, {"FND": {"AAA": 60, "NEW": 40}}
        [alert] = plan(day("2024-03-05"))
    assert "FND is a fund not known to be clean: holdings without a review: NEW" in alert
    assert "in the way of FND" in {one.ticker: one.why for one in standing(home).queue}["NEW"]
