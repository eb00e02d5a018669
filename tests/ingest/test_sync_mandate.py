"""Foreign filers, watchlists and macro events, through the real clients."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.ingest.macro_calendars import bls_releases, fomc_decisions
from agency_assets.ingest.sec_results import announces_results
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations.rehearsal import rehearse
from agency_assets.pipeline.batches import new_batch
from agency_assets.universe.assets import UNIVERSE
from resources.providers.clients import Providers
from resources.providers.http import ProviderError
from resources.storage.home import Home
from resources.storage.watchlists import set_watchlist
from tests.support.fake_providers import KEYS, FakeProviders
from tests.support.filings import EIGHT_K, TEN_Q
from tests.support.homes import analysed, bars, day, load, review, set_reviews

FRIDAY, MONDAY = day("2024-03-01"), day("2024-03-04")
RESULTS = "TSMC Reports Third Quarter EPS of NT$8.14. It announced net income of NT$211 billion."
MONTHLY = "TSMC September 2023 Revenue Report. It today announced its net revenue for September: NT$180 billion."


@pytest.fixture
def world(monkeypatch):
    for name, secret in KEYS.items():
        monkeypatch.setenv(name, secret)
    with FakeProviders(["TSM", "SPY", "SEEN"], FRIDAY) as providers:
        yield providers


@pytest.fixture
def home(world, tmp_path):
    made = Home.create(tmp_path / "home", "paper", Policy(candidates=Candidates(reviews={"TSM": review()})))
    world.configure(made)
    return made


def synced(home, world, *wanted):
    world.requests.clear()
    return sync(home, nyse().close_of(world.session) + timedelta(hours=5), lambda _: None, *[wanted] * bool(wanted))


def stored(home, table, *columns):
    return sorted(tuple(str(row[name]) for name in columns) for row in home.lake.everything(table).to_pylist())


def test_sync_alone_gets_a_foreign_filer_through_every_gate(home, world):
    releases = ["2023-01-12", "2023-04-20", "2023-07-20", "2023-10-19", "2024-01-18"]
    world.foreign = {"TSM"}
    world.six_ks = {date(year, month, 10): MONTHLY for year in (2023, 2024) for month in range(1, 13)}
    world.six_ks |= dict.fromkeys(map(day, [*releases, "2023-11-14"]), RESULTS) | {day("2023-06-15"): None}
    assert not synced(home, world).is_degraded
    assert stored(home, tables.EARNINGS, "date") == [(one,) for one in releases]
    batch = new_batch(home, [MONDAY], home.conditions())
    found = [one.text for one in rehearse(batch, home.lake.everything(tables.QUOTES))]
    assert "1 approved, 1 tradable, 1 could be bought" in found[0]
    [entry], [row] = (
        [one for one in batch.rows(table).to_pylist() if one["ticker"] == "TSM"]
        for table in (tables.UNIVERSE, tables.SNAPSHOT)
    )
    assert (entry["market_cap_usd"], entry["market_cap_floor_usd"]) == (None, round(entry["last_price"] * 8e6))
    assert "lower bound from turnover" in entry["detail"]
    assert (row["next_earnings_date"], row["is_earnings_date_estimated"]) == (day("2024-04-08"), True)
    # In its season EDGAR is asked daily, and only the new 6-K is read.
    world.session = day("2024-04-17")
    synced(home, world, "earnings")
    world.session = day("2024-04-18")
    world.six_ks[world.session] = RESULTS
    synced(home, world, "earnings")
    assert stored(home, tables.EARNINGS, "date")[-1] == ("2024-04-18",)
    assert sum("/Archives/" in path for path, _ in world.requests) <= 2


def test_a_sync_reads_each_filing_once_and_no_failure_there_blocks_a_ticker(home, world, monkeypatch):
    def sections(*wanted):
        result = synced(home, world, *wanted)
        return result, {section for (section,) in stored(home, tables.FILING_TEXTS, "section")}

    world.documents.update({"8-K": EIGHT_K, "10-Q": TEN_Q})
    with monkeypatch.context() as patch:
        patch.setattr("agency_assets.ingest.sync.filing_texts.SECONDS_PER_SYNC", 0)
        result, found = sections("filings", "filing_texts", "news")
    assert (result.is_degraded, found) == (False, set())
    assert "The next syncs read the text of" in result.remarks[0]
    assert stored(home, tables.NEWS, "summary", "url") == [("It's opening a plant.", "https://wire.example/TSM")]
    world.faults = {"10-Q.htm": 503}
    result, found = sections("filing_texts")
    assert (result.is_degraded, found) == (True, {"release", "event"})
    assert set(stored(home, tables.SYNC_STATUS, "held_tickers")) == {("[]",)}
    world.faults = {}
    assert sections("filing_texts")[1] == {"release", "event", "mdna", "risks"}
    assert [path.rsplit("/", 1)[1] for path, _ in world.requests] == ["10-Q.htm"]
    assert set(stored(home, tables.FILING_TEXTS, "filed", "available_at")) <= set(
        stored(home, tables.FILINGS, "filed", "available_at")
    )
    sections("filing_texts")
    assert not world.requests


def test_a_filing_without_readable_text_is_named_and_not_asked_for_again(home, world):
    world.documents.update({"8-K": "Undeclared automated tool", "10-Q": "<html><p>See the PDF.</p></html>"})
    result = synced(home, world, "filings", "filing_texts")
    assert not result.is_degraded
    assert {remark.split(": ")[1] for remark in result.remarks} == {
        "it holds no document.",
        "its items were not found.",
    }
    synced(home, world, "filing_texts")
    assert not world.requests


def test_doctor_names_a_filer_whose_releases_cannot_be_found(home, world):
    world.foreign, world.six_ks = {"TSM"}, {day("2024-02-09"): MONTHLY}
    synced(home, world)
    found = {
        one.topic: one.text
        for one in rehearse(new_batch(home, [MONDAY], home.conditions()), tables.QUOTES.from_rows([]))
    }
    assert ("for TSM" in found["earnings dates"], found["sizing"]) == (True, "nothing passes: earnings_window 1")


def test_only_lasting_turnover_at_todays_price_proves_a_size(home):
    quiet_day = np.where(np.arange(80) == 30, 100_000, 9_000_000)
    series = {"BIG": ([50] * 80, 500_000), "SMALL": ([50] * 80, 499_000), "YOUNG": ([50] * 59, 9_000_000)}
    series |= {"FRENZY": ([50] * 80, quiet_day), "FALLEN": (np.linspace(200, 20, 80), 1_000_000)}
    load(home, "bars.csv", pd.concat(bars(name, closes, volume=volume) for name, (closes, volume) in series.items()))
    set_reviews(home, **dict.fromkeys(series, review()))
    reasons = {name: row["reason"] for name, row in analysed(home, "2024-03-04", UNIVERSE).items()}
    assert reasons == dict.fromkeys(series, "market_cap_usd_unknown") | {"BIG": "all_gates_passed"}


@pytest.mark.parametrize(
    ("text", "is_release"),
    [
        ("ASML reports &#8364;7.7 billion total net sales and &#8364;2.4 billion net income in Q1 2025", True),
        ("Arm Holdings plc Reports Results for the <b>Second Quarter</b>. Net income was $107 million.", True),
        ("Financial report for the period 1 January to 30 June. Operating profit increased by 18%.", True),
        ("Chips Ltd. Announces Results for the Period Ended June 30. Net loss of $3 million.", True),
        (MONTHLY, False),
        ("Arm Announces Earnings Release Date for Second Quarter Fiscal Year 2025", False),
        ("Chips Ltd. Announces Preliminary Second Quarter Results. Net income of $3 million.", False),
        ("Board Meeting Resolutions: approved the second quarter Business Report. Net income was NT$9.", False),
    ],
)
def test_a_6k_is_a_release_only_by_its_headline_and_a_profit(text, is_release):
    assert announces_results(f"<DOCUMENT>\n<TYPE>EX-99.1\n<TEXT>{text}".encode()) is is_release


def test_a_watchlist_gets_what_research_needs_and_no_approval(home, world):
    set_watchlist(home.root, "ideas", ["SEEN", "BAD1"])
    result = synced(home, world)
    assert (result.is_degraded, "Set aside BAD1" in result.remarks[0]) == (False, True)
    for table in (tables.BARS, tables.FUNDAMENTALS, tables.FILINGS, tables.EARNINGS, tables.NEWS):
        assert ("SEEN",) in stored(home, table, "ticker"), table.name
    assert analysed(home, "2024-03-04", UNIVERSE)["SEEN"]["reason"] == "no_review"
    (home.root / "research.yaml").write_text("watchlists: [")
    assert "watchlists were not synced" in synced(home, world, "vix").remarks[0]


def test_macro_events_fire_and_follow_their_calendars(home, world):
    world.macro = {"FOMC": [day("2024-03-05")], "CPI": [day("2024-03-05")]}
    world.macro["PAYROLLS"] = [day("2024-02-02"), day("2024-03-08"), day("2024-04-05")]
    synced(home, world)
    assert analysed(home, "2024-03-04")["TSM"]["macro_events_next_48h"] == ["CPI", "FOMC"]
    world.session, world.macro["CPI"], world.macro["PAYROLLS"] = MONDAY, [day("2024-03-12")], [day("2024-04-05")]
    synced(home, world, "macro_events")
    expected = [
        ("CPI", "2024-03-12 12:30:00+00:00"),
        ("FOMC", "2024-03-05 19:00:00+00:00"),
        ("PAYROLLS", "2024-02-02 13:30:00+00:00"),
        ("PAYROLLS", "2024-04-05 12:30:00+00:00"),
    ]
    assert stored(home, tables.MACRO_EVENTS, "event", "starts_at") == expected
    world.session = day("2024-03-05")
    world.faults = {"bls.ics": world._bls_calendar()[:-30], "calendar.json": '{"events": []}'}
    synced(home, world, "macro_events")
    assert stored(home, tables.MACRO_EVENTS, "event", "starts_at") == expected
    assert (
        stored(home, tables.SYNC_STATUS, "date", "status", "held_tickers")[-2:] == [("2024-03-05", "FAILED", "[]")] * 2
    )


def test_the_bls_is_not_asked_without_the_contact_that_it_demands(home, world):
    world.configure(home, sec_contact="")
    assert ["sec_contact" in why for why in synced(home, world, "macro_events").skipped.values()] == [True]
    with pytest.raises(ProviderError, match="403: set sec_contact"):
        Providers(home.provider_settings(), home.secrets, None).bls_calendar()


def test_calendars_are_read_in_their_other_spellings():
    def calendar(*starts):
        events = [("Employment Situation", ";VALUE=DATE:20240308"), *(("Consumer Price Index", one) for one in starts)]
        text = "".join(f"BEGIN:VEVENT\nSUMMARY:{title}\nDTSTART{start}\nEND:VEVENT\n" for title, start in events)
        return bls_releases(f"{text}END:VCALENDAR".encode()).to_numpy().tolist()

    assert calendar(":20240312T123000Z", ":20240410T123000Z\nSTATUS:CANCELLED") == [
        ["2024-03-08", "PAYROLLS", "08:30"],
        ["2024-03-12", "CPI", "08:30"],
    ]
    with pytest.raises(AgencyError, match="unknown zone"):
        calendar(";TZID=Europe/Vienna:20240312T133000")
    meeting = b'{"events": [{"title": "FOMC Meeting", "month": "2024-04", "days": "30-1"}]}'
    assert fomc_decisions(meeting).to_numpy().tolist() == [["2024-05-01", "FOMC", "14:00"]]
