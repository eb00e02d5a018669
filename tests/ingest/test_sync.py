"""The real clients, over HTTP, against the loopback providers."""

import gzip
import hashlib
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.definitions import build_definitions
from agency_assets.ingest.sync.steps import last_closed_session, sync
from agency_assets.universe.assets import UNIVERSE
from resources.providers.http import ProviderSession
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.storage.home import Home
from tests.support.fake_models import good_reply
from tests.support.fake_providers import ARK_HEADER, KEYS, OPTIONAL_KEYS, FakeProviders
from tests.support.filings import EIGHT_K
from tests.support.homes import (
    analysed,
    chain_rows,
    day,
    differing_tables,
    load,
    review,
    set_policy,
    set_reviews,
    sql,
    unmake,
)

REVIEWED = ("AAA", "BBB", "BRK-B", "ARMS")
FRIDAY, MONDAY = day("2024-03-01"), day("2024-03-04")


def new_home(root, mode="paper", **changes):
    reviews = dict.fromkeys(REVIEWED, review(**{"reviewed_on": clock.today()} | changes))
    return Home.create(root, mode, Policy(candidates=Candidates(reviews=reviews)))


@pytest.fixture
def world(monkeypatch):
    for name, secret in KEYS.items():
        monkeypatch.setenv(name, secret)
    with FakeProviders([*REVIEWED, "SPY", "HELD", "KID", "NEW"], FRIDAY) as providers:
        providers.funds = {"ARKK": {"AAA": 60, "HELD": 40}}
        yield providers


@pytest.fixture
def home(world, tmp_path):
    made = new_home(tmp_path / "home")
    made.secrets.put("signing_secret", "signing-secret-123")
    world.configure(made)
    return made


@pytest.fixture
def all_providers(world, home, monkeypatch):
    for name, secret in OPTIONAL_KEYS.items():
        monkeypatch.setenv(name, secret)
    world.configure(home, second_price_url=world.url + "/second?s={ticker}&apikey={key}")


def synced(home, world):
    """Syncs on the evening of the world's session, and gives what failed."""
    world.requests.clear()
    result = sync(home, nyse().close_of(world.session) + timedelta(hours=5), lambda _: None)
    return {step.dataset: outcome.problem for step, outcome in result.outcomes.items() if outcome.problem}


def raw_rows(home):
    return {table.name: home.lake.everything(table).drop_columns("arrived_at") for table in tables.RAW_TABLES}


def held(home, session="2024-03-04"):
    rows = analysed(home, session)
    return {ticker for ticker, row in rows.items() if "provider_failed" in row["data_quality_failures"]}, rows["SPY"][
        "batch_status"
    ]


def test_an_operator_gets_from_an_empty_home_to_a_screened_universe(agency, world, tmp_path):
    world.session = last_closed_session(datetime.now(UTC))
    world.configure(home := new_home(tmp_path / "home", reviewed_by="model-labelled"))
    first = agency("sync")
    assert (first.code, f"Synced through {world.session}: PASS" in first.out) == (0, True)
    assert "review_unconfirmed 3" in first.out
    doctor = agency("doctor")
    assert (doctor.code, "nothing passes: review_unconfirmed 3" in doctor.out) == (1, True)
    assert "Confirmed 3 reviews" in agency("universe", "review", "--confirm").out
    listed = agency("universe", "list").out
    assert "3 approved and 3 excluded" in listed
    assert "SIC code 3760 is excluded" in listed
    assert sql(home, "select count(distinct ticker), max(date) from bars") == [(6, world.session)]


@pytest.mark.usefixtures("all_providers")
def test_every_dataset_arrives_with_its_values_and_its_raw_reply(home, world):
    world.calendar, world.documents["8-K"] = [("BRK.B", day("2024-03-20"))], EIGHT_K
    assert synced(home, world) == {}
    assert sql(home, "select close, available_at::text from bars where ticker = 'BRK-B' and date = '2024-03-01'") == [
        (world.close("BRK-B", FRIDAY), "2024-03-01 21:00:00+00")
    ]
    assert sql(home, "select distinct ticker, hour(available_at) from news order by 1") == [("AAA", 16), ("BBB", 16)]
    assert sql(home, "select feed, bid, ask from quotes where ticker = 'AAA'") == [
        ("delayed_sip", 50, 50.01),
        ("iex", None, 50.3),
    ]
    assert sql(home, "select ticker, date from earnings where status = 'scheduled'") == [("BRK-B", day("2024-03-20"))]
    assert sql(home, "select count(*), max(usd_per_eur) from fx union all select count(*), max(close) from vix") == [
        (30, 1.1),
        (40, 15.5),
    ]
    assert sql(home, "select label, revenue, filed from segments where ticker = 'AAA'") == [("Chips", 3e8, FRIDAY)]
    assert (
        sql(home, "select filed, total_debt from fundamentals where ticker = 'AAA' and source = 'financialdatasets'")
        == [(FRIDAY, 5)] * 2
    )
    assert sql(home, "select count(*) from filings where ticker = 'AAA' and form = '10-Q'") == [(12,)]
    row = analysed(home, "2024-03-04")["AAA"]
    assert (row["tradability_status"], row["market_cap_usd"]) == ("OK", pytest.approx(1e8 * row["last_price"]))
    replies = sql(home, "select sha256, size from provider_replies")
    assert len(replies) == len(world.requests)
    for body_hash, size in replies:
        body = gzip.decompress((home.root / "replies" / body_hash[:2] / f"{body_hash}.gz").read_bytes())
        assert (hashlib.sha256(body).hexdigest(), len(body)) == (body_hash, size)


def test_short_and_empty_pages_give_the_same_tables(home, world, tmp_path):
    synced(home, world)
    world.configure(other := new_home(tmp_path / "other"))
    world.page_size, world.faults = 333, {"/stocks/bars": [{"bars": {}, "next_page_token": "0"}]}
    assert synced(other, world) == {}
    assert world.counts()["/v2/stocks/bars"] > 5
    assert differing_tables(raw_rows(home), raw_rows(other)) == []


def test_a_further_day_asks_little_and_ends_like_a_first_sync(home, world, tmp_path):
    synced(home, world)
    world.session = MONDAY
    synced(home, world)
    [query] = [query for path, query in world.requests if path == "/v2/stocks/bars"]
    assert (query["start"][:10], query["symbols"]) == ("2024-02-23", "AAA,BBB,BRK.B,HELD,SPY")
    assert not {"/api/xbrl/companyfacts", "/funds/ARKK", "/eurofxref-hist.zip"} & set(world.counts())
    world.configure(other := new_home(tmp_path / "other"))
    synced(other, world)
    recent = "select ticker, date, close from bars where date > '2023-01-01' and ticker <> 'ARMS'"
    assert sql(home, recent) == sql(other, recent)


def test_a_passing_429_or_500_is_retried(home, world):
    world.faults = {"/stocks/bars": [429], "/submissions": [500]}
    assert synced(home, world) == {}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "answered 403: "),
        (429, "429"),
        (500, "500"),
        ("<html>Sign in</html>", "not what was expected"),
        ("", "not what was expected"),
        ("hang", "in time"),
    ],
)
@pytest.mark.parametrize(
    ("path", "dataset"), [("/corporate-actions", "corporate_actions"), ("/submissions/CIK0000000002", "filings")]
)
def test_a_failed_provider_blocks_the_tickers_it_affects_until_it_recovers(home, world, fault, message, path, dataset):
    world.faults = {path: fault}
    world.configure(home, timeout_seconds=1 if fault == "hang" else 5, retries=0)
    problems = synced(home, world)
    assert list(problems) == [dataset]
    assert message in problems[dataset]
    assert held(home) == ({"BBB"} if dataset == "filings" else {*REVIEWED, "SPY"}, "DEGRADED")
    world.faults = {}
    assert synced(home, world) == {}
    assert held(home) == (set(), "PASS")


@pytest.mark.usefixtures("all_providers")
@pytest.mark.parametrize("fault", [403, "<html>Moved</html>", "{}"])
def test_when_everything_fails_no_key_is_stored_or_shown(agency, home, world, fault):
    synced(home, world)
    world.faults = {"/": fault}
    outcomes = agency("sync"), agency("doctor")
    assert [outcome.code for outcome in outcomes] == [3, 1]
    # With no new filing listed, there is no text to ask for.
    assert sql(home, "select dataset from sync_status where date > '2024-03-01' and status = 'OK'") == [
        ("filing_texts",)
    ]
    stored = [
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in home.root.rglob("*")
        if path.is_file()
    ]
    rows = str(sql(home, "select url from provider_replies union all select detail from sync_status"))
    for secret in (*KEYS.values(), *OPTIONAL_KEYS.values(), "2nd%2F345"):
        assert secret not in rows + str(outcomes)
        assert not any(secret.encode() in content for content in stored)


def test_news_vix_and_rates_degrade_the_batch_but_hold_nobody(home, world):
    world.faults = {"/v1beta1/news": 500, "/vix.csv": "<html><p>Moved</p></html>", "/eurofxref-hist": "no zip"}
    assert set(synced(home, world)) == {"news", "vix", "euro_rates"}
    assert held(home) == (set(), "DEGRADED")


def test_no_bars_at_all_or_endless_pages_are_failures(home, world):
    world.faults = {"/stocks/bars": {"bars": None, "next_page_token": None}}
    assert "no bars" in synced(home, world)["bars"]
    world.faults = {"/stocks/bars": {"bars": {}, "next_page_token": "again"}}
    assert "do not end" in synced(home, world)["bars"]


def test_a_provider_that_is_down_is_not_asked_for_every_ticker(home, world):
    world.faults = {"/submissions": 403}
    synced(home, world)
    assert (world.counts()["/submissions"], held(home)[0]) == (3, set(REVIEWED))


@pytest.mark.parametrize(
    "reply",
    [ARK_HEADER + "03/28/2024,ARKK,N,NEW,1,1,1,30%\n", ARK_HEADER + "01/16/2024,ARKK,N,NEW,1,1,1,100%\n"],
    ids=["partial", "stale"],
)
def test_a_partial_or_stale_holdings_file_admits_and_removes_nobody(home, world, reply):
    synced(home, world)
    world.session, world.faults = day("2024-03-28"), {"/funds/": reply}
    assert list(synced(home, world)) == ["holdings"]
    rows = analysed(home, "2024-04-01", UNIVERSE)
    assert (rows["HELD"]["etf_sources"], "NEW" in rows) == (["ARKK"], False)


@pytest.mark.usefixtures("all_providers")
def test_a_second_source_that_disagrees_blocks_the_ticker_and_changes_no_price(home, world):
    world.second_closes = {"BBB": world.close("BBB", FRIDAY) * 1.05}
    synced(home, world)
    rows = analysed(home, "2024-03-04")
    assert (rows["BBB"]["data_quality_failures"], rows["AAA"]["data_quality_failures"]) == (["price_divergence"], [])
    assert rows["BBB"]["last_price"] == world.close("BBB", FRIDAY)


def test_a_fetched_calendar_clears_the_days_that_the_secs_filings_alone_cannot(home, world, monkeypatch):
    world.session = day("2024-02-15")
    synced(home, world)
    [(last,)] = sql(home, "select max(date) from earnings where ticker = 'AAA'")
    world.session = nyse().on_or_before(last + timedelta(days=85))
    synced(home, world)
    session = nyse().shift(world.session, 1)
    assert analysed(home, str(session))["AAA"]["next_earnings_date"] == session

    monkeypatch.setenv("FINNHUB_API_KEY", OPTIONAL_KEYS["FINNHUB_API_KEY"])
    world.calendar, now = [("AAA", last)], world.session
    for world.session in (nyse().shift(nyse().on_or_before(last), -3), now):
        synced(home, world)
    assert analysed(home, str(session))["AAA"]["next_earnings_date"] == last + timedelta(days=91 + 10)


@pytest.mark.usefixtures("all_providers")
def test_a_release_that_is_moved_leaves_its_old_date(home, world):
    for release in ("2024-03-12", "2024-03-26"):
        world.calendar = [("AAA", day(release))]
        synced(home, world)
    assert sql(home, "select date from earnings where status = 'scheduled'") == [(day("2024-03-26"),)]


def test_corporate_actions_reach_prices_and_the_universe(home, world):
    on = {"ex_date": "2024-02-20", "process_date": "2024-02-20"}
    world.closes = {
        ("BRK-B", session): world.close("BRK-B", session) * 4
        for session in nyse().between(day("2021-01-01"), day("2024-02-16"))
    }
    world.closes |= {("KID", day("2024-02-20")): 10.0, ("AAA", day("2024-02-20")): 50.0}
    world.actions = {
        "forward_splits": [{"symbol": "BRK.B", "new_rate": 4, "old_rate": 1, **on}],
        "cash_dividends": [{"symbol": "BRK.B", "rate": 0.2, **on}, {"symbol": "BRK.B", "rate": 1.0, **on}],
        "spin_offs": [{"source_symbol": "AAA", "new_symbol": "KID", "source_rate": 2, "new_rate": 1, **on}],
        "name_changes": [{"old_symbol": "BBB", "new_symbol": "NEW", **on}],
        "cash_mergers": [{"acquiree_symbol": "HELD", "effective_date": "2024-02-20", **on}],
    }
    world.unlisted = {"AAA"}
    set_reviews(home, **dict.fromkeys(REVIEWED, review()))
    assert synced(home, world) == {}
    assert sql(home, "select ticker, ratio, kind from splits") == [("AAA", 1.1, "spinoff"), ("BRK-B", 4, "split")]
    assert sql(home, "select amount from dividends union all select sic from companies where delisted is not null") == [
        (1.2,),
        (7372,),
    ]
    reasons = {ticker: row["reason"] for ticker, row in analysed(home, "2024-03-04", UNIVERSE).items()}
    assert (reasons["AAA"], reasons["BBB"], reasons["NEW"]) == ("not_tradable", "ticker_changed", "no_review")
    assert abs(analysed(home, "2024-03-04")["BRK-B"]["return_20d"]) < 0.1


def test_a_correction_or_restatement_does_not_change_a_planned_session(agency, home, world):
    synced(home, world)
    assert agency("run", "--session", MONDAY).code == 0
    planned, archived = chain_rows(home), sql(home, "select ticker, last_price from universe_archive")
    world.closes, world.restated = {("AAA", FRIDAY): 61.0}, {"AAA"}
    unmake(home, [home.root / "imports" / "sync-progress.json"])
    synced(home, world)
    load(home, "splits.csv", "ticker,date,ratio\nBBB,2024-02-01,1.1\n")
    assert sql(home, "select close from bars where ticker = 'AAA' and date = '2024-03-01'") == [(61,)]
    assert sql(home, "select revenue from fundamentals where ticker = 'AAA' and filed = '2024-03-01'") == [(5e8,)]

    assert "keeps the data and policy" in agency("run", "--session", MONDAY).out
    assert differing_tables(chain_rows(home), planned) == []
    assert agency("verify").code == 0
    agency("run", "--session", MONDAY, "--again")
    assert sql(home, "select last_price from feature_snapshot where ticker = 'AAA'") == [(61,)]
    assert (
        sql(home, "select ticker, last_price from universe_archive order by planned_at, ticker")[: len(archived)]
        == archived
    )
    assert sql(home, "select count(distinct planned_at) from universe_archive") == [(2,)]


def test_a_sync_that_is_killed_resumes_and_ends_with_the_same_tables(agency, home, world, tmp_path):
    world.session = last_closed_session(datetime.now(UTC))
    world.configure(other := new_home(tmp_path / "other"))
    assert agency("sync", "--home", other.root).code == 0
    world.faults = {"/companyfacts/CIK0000000002": ["hang"]}
    with subprocess.Popen([Path(sys.executable).with_name("agency"), "sync"], env=os.environ) as process:
        assert world.is_hanging.wait(60)
        process.kill()
    assert sql(home, "from bars") == []
    world.requests.clear()
    assert agency("sync").code == 0
    assert "/v2/stocks/bars" not in world.counts()
    assert differing_tables(raw_rows(home), raw_rows(other)) == []


def test_materializing_a_raw_table_fetches_just_that(home, world):
    definitions = build_definitions(home.root)
    result = dg.materialize(definitions.assets, selection=["vix"], resources=definitions.resources)
    [materialization] = result.asset_materializations_for_node("provider_sync")
    assert (materialization.metadata["dagster/row_count"].value, list(world.counts())) == (40, ["/vix.csv"])


def test_a_degraded_fetch_warns_until_one_succeeds(home, world):
    def check():
        result = dg.materialize(definitions.assets, selection=["vix"], resources=definitions.resources)
        [evaluation] = [one for one in result.get_asset_check_evaluations() if one.check_name == "fetched"]
        return result.success, evaluation.passed, evaluation.severity.value, (evaluation.description or "")[:4]

    definitions = build_definitions(home.root)
    world.faults = {"/vix.csv": [404]}
    assert check() == (True, False, "WARN", "vix:")
    world.faults = {}
    assert check() == (True, True, "WARN", "")


def test_requests_keep_to_their_rate(world, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    session = ProviderSession("sec", ProviderSettings(), None)
    for _ in range(3):
        session.fetch(f"{world.url}/files/company_tickers.json")
    assert waits == [0, 0.125, 0.125]


@pytest.mark.parametrize(
    ("setting", "url"),
    [("alpaca_trading_url", "https://api.alpaca.markets"), ("finnhub_url", "http://example.invalid")],
)
def test_a_live_host_or_an_unencrypted_one_is_refused(setting, url):
    with pytest.raises(ValueError, match="It should"):
        ProviderSettings(**{setting: url})


def test_doctor_passes_a_healthy_home_and_names_each_planted_fault(agency, home, world, monkeypatch):
    world.session = last_closed_session(datetime.now(UTC))
    world.calendar = [(ticker, nyse().shift(world.session, 18)) for ticker in ("AAA", "BBB", "BRK.B")]
    monkeypatch.setenv("FINNHUB_API_KEY", OPTIONAL_KEYS["FINNHUB_API_KEY"])
    assert "there are none" in agency("doctor").out
    agency("sync")
    set_policy(home, "data", earnings_margin_days=0)
    healthy = agency("doctor")
    assert (healthy.code, "3 approved, 3 tradable" in healthy.out) == (0, True)

    set_policy(home, "risk", min_order_usd=20_000)
    world.clock_error = timedelta(minutes=5)
    monkeypatch.setenv("ALPACA_SECRET_KEY", "wrong")
    (home.root / "KILL_SWITCH_ACTIVE").touch()
    assert "Mend these first: kill switch, Alpaca data, Alpaca paper account, clock, sizing." in agency("doctor").err
    (home.policy_folder / "risk.yaml").write_text("max_theme_pct: 7")
    assert "max_theme_pct is '7'" in agency("doctor").out


def test_doctor_finds_stale_prices(agency, home, world):
    synced(home, world)
    outcome = agency("doctor")
    assert (outcome.code, "through 2024-03-01, not" in outcome.out) == (1, True)


def test_a_paper_plan_keeps_a_models_failure_and_is_labelled_across_skipped_days(agency, home, world, models):
    synced(home, world)
    models.configure(home)
    models.reply = lambda request: 500 if request.kind == "Ruling" else good_reply(request)
    assert agency("run", "--session", MONDAY).code == 0
    models.reply = good_reply
    agency("run", "--session", MONDAY)
    assert sql(home, "select distinct action, reason from cio_decision") == [("hold", "judge")]
    agency("run", "--session", MONDAY, "--again")
    assert sql(home, "select distinct action from cio_decision") == [("buy",)]

    world.session = day("2024-03-13")
    synced(home, world)
    assert agency("run", "--session", "2024-03-14").code == 0
    assert sql(home, "select distinct session, decision_session, return_5d is null from decision_outcome") == [
        (day("2024-03-11"), MONDAY, False)
    ]


def test_the_classifier_reads_the_newest_annual_report_from_edgar(agency, home, world, models):
    models.configure(home)
    recent = {
        "filingDate": ["2024-02-01", "2023-11-01", "2022-11-01"],
        "form": ["10-Q", "10-K", "10-K"],
        "accessionNumber": ["0-24-3", "0-23-2", "0-22-1"],
        "primaryDocument": ["q.htm", "new.htm", "old.htm"],
    }
    report = "<p>We run a <b>casino</b> in Nevada.</p>"
    world.faults = {"/submissions/": {"filings": {"recent": recent}}, "/0232/new.htm": report}
    models.reply = lambda _: {"findings": [{"topic": "gambling", "answer": "yes", "quote": "We run a casino"}]}
    assert agency("universe", "classify", "AAA").code == 0
    proposed = "select topic, filing from review_proposals where answer = 'yes'"
    assert sql(home, proposed) == [("gambling", "10-K of 2023-11-01")]
    assert 'proposes gambling=yes: "We run a casino"' in agency("universe", "review", "AAA").out
