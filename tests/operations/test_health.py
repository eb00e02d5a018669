"""Whatever is broken, every surface says so in the same words; and when nothing is, nobody is woken."""

import json
import shutil
from datetime import date, timedelta

import dagster as dg
import pytest

from agency_assets.compliance import assets as tax_assets
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError, BusyError
from agency_assets.core.faults import Fault
from agency_assets.core.operations import Level
from agency_assets.core.plain_words import failed_check_in_words
from agency_assets.core.records import Position
from agency_assets.definitions import build_definitions
from agency_assets.execution.day import paper as paper_steps
from agency_assets.operations import background_threads, controls, ticks
from agency_assets.operations.health import health
from agency_assets.reporting import assets as reporting_assets
from resources.runtime import heartbeat, outcomes
from resources.storage.home import Home
from sensors import daily, failed_runs
from tests.support.daemon import Daemon, Receiver, approve_first, buy
from tests.support.desk_client import desk_of
from tests.support.paper_world import TUESDAY, WEDNESDAY
from tests.support.scripted_paper import STEPS, PaperDesk

FRIDAY, SATURDAY, NEXT_MONDAY = date(2024, 3, 8), date(2024, 3, 9), date(2024, 3, 11)


class Operator(Daemon):
    def __init__(self, world, agency, receiver):
        super().__init__(world)
        self.home, self.agency, self.receiver = world.home, agency, receiver
        self.launches = lambda name: not name.startswith("daily")

    def at(self, *moments, day=TUESDAY):
        for moment in moments:
            self.world.set_time(day, moment)
            self.said = self.round(self.launches)
        return health(self.home)

    def told(self, part):
        return [text.partition("\n")[0] for text in self.receiver.messages if part in text and "NAV" not in text]

    def surfaces(self, has_telegram):
        doctor = json.loads(self.agency("doctor", "--json").out)["findings"]
        with desk_of(self.home) as desk:
            shown = {"desk": desk.words("/")}
        if has_telegram:
            self.world.telegram.type("/status")
            background_threads.telegram_listener(self.home, wait_seconds=0)()
            shown["/status"] = self.world.telegram.texts()[-1]
        return shown | {
            "status": self.agency("status").out,
            "json": str(json.loads(self.agency("status", "--json").out)["health"]),
            "doctor": " ".join(one["text"] for one in doctor if one["level"] != "ok"),
            "heartbeat": heartbeat.read(self.home.root),
            "tick": self.said["alerts"],
        }

    def sees_everywhere(self, words, stopped, has_telegram=True):
        found = health(self.home)
        assert {area for area in found.areas if not found.works(area)} == set(stopped.split()), found.lines()
        for name, text in self.surfaces(has_telegram).items():
            assert words in " ".join(text.split()), (name, text)
            assert not any(calm in text for calm in ("Healthy", "Running.", "up to date", "xits go on")), (name, text)
        pings = self.pings()
        background_threads.watchdog(self.home)()
        assert self.pings() == pings
        assert (self.home.root / "heartbeat").stat().st_mtime < (self.world.now() - timedelta(seconds=30)).timestamp()
        assert heartbeat.is_alive(self.home.root)  # Or systemd would restart it.

    def pings(self):
        return sum(path == "/ping" for path, _ in self.receiver.received)

    def report(self, day=TUESDAY):
        return next(one.text for one in self.notices() if one.key == f"report/{day}")


@pytest.fixture
def operator(planned, agency):
    with Receiver() as receiver:
        planned.home.secrets.put("alert_addresses", receiver.url.replace("http", "json") + "/alerts")
        planned.home.secrets.put("heartbeat_url", f"{receiver.url}/ping")
        yield Operator(planned, agency, receiver)


def test_nothing_is_known_to_work_before_a_round_has_succeeded(operator):
    assert not any(map(health(operator.home).works, ("plans", "entries", "exits", "messages")))
    assert operator.at("10:00").is_good
    assert "Healthy" in operator.agency("status").out
    operator.world.set_time(TUESDAY, "10:03")
    assert (health(operator.home).works("exits"), health(operator.home).works("plans")) == (False, True)


def test_undisturbed_days_nights_and_a_weekend_give_no_alert(operator, monkeypatch):
    monkeypatch.setattr(daily, "_QUICK_REST_SECONDS", 0)
    operator.launches = lambda _: True
    buy(operator.world)
    for day in (TUESDAY, WEDNESDAY):
        for moment in ("08:00", "08:01", "10:01", "15:31", "16:19", "16:20", "16:22", "23:00")[2 * (day == TUESDAY) :]:
            found = operator.at(moment, day=day)
            assert found.is_good, (day, moment, found.lines())
        assert operator.report(day).endswith("Healthy: plans, entries, exits and messages work.")
    assert operator.alerts() == []
    background_threads.watchdog(operator.home)()
    assert (operator.pings(), heartbeat.is_fresh(operator.home.root)) == (1, True)


def test_a_weekend_does_not_look_broken(operator):
    assert operator.at("03:00", "12:00", "12:10", day=SATURDAY).is_good
    assert operator.alerts() == []


@pytest.mark.parametrize("status", [401, 503])
def test_a_broker_that_cannot_be_used_opens_one_alert_and_its_end_is_told(operator, status):
    buy(operator.world)
    operator.at("10:01")
    operator.world.alpaca.fail("/v2/", status, times=10_000)
    assert not operator.at("10:02").works("exits")
    assert operator.told("🚨") == []
    operator.at("10:03", "10:04")
    operator.sees_everywhere(f"Alpaca answered {status}", "entries exits")
    assert f"Alpaca answered {status}" in operator.said["position_monitor"]
    operator.at("15:31", "15:32")
    [alert] = operator.told("🚨")
    assert "Since Tue 05 Mar 16:02 CET" in alert
    assert operator.told("✅") == []
    operator.world.alpaca._faults.clear()
    assert operator.at("15:33").is_good
    assert [f"answered {status}" in text for text in operator.told("✅ Ended at Tue 05 Mar 21:33")] == [True]


def test_an_outage_at_night_is_shown_but_wakes_nobody_until_the_open(operator):
    operator.world.alpaca.fail("/v2/", 503, times=10_000)
    assert not operator.at("09:00", "09:01", "09:10").works("exits")
    assert (operator.told("broker"), heartbeat.is_fresh(operator.home.root)) == ([], True)
    operator.at("09:31")
    assert len(operator.told("broker cannot be used")) == 1


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_missed_weekend_cut_is_told_even_if_agency_was_off_until_monday(operator, is_watched):
    held = buy(operator.world)
    operator.at("15:31")
    if is_watched:
        operator.at("15:00", day=FRIDAY)
        operator.world.alpaca.fail("/v2/", 503, times=10_000)
        operator.at("15:31", "15:59", "16:21", day=FRIDAY)
        operator.world.alpaca._faults.clear()
        operator.at("17:00", "17:01", day=FRIDAY)
        operator.sees_everywhere("no weekend cut was made", "")
        assert "no weekend cut was made" in operator.report(FRIDAY)
    operator.at("10:00", day=NEXT_MONDAY)
    assert len(operator.told(f"🚨 The closing exits of {FRIDAY} did not run for {held.ticker}, so no weekend")) == 1


def test_models_that_never_answer_are_told(operator, models):
    operator.at("16:21")
    models.configure(operator.home, retries=0)
    models.reply = lambda _: 401
    operator.launches = lambda name: name not in ("daily_shadow", "daily_records")
    operator.at("08:00", "08:01", "08:02", day=WEDNESDAY)
    assert models.requests
    operator.sees_everywhere("Every call to", "plans")
    assert len(operator.told("🚨 Every call to")) == 1
    assert operator.agency("doctor").code


def test_a_revoked_bot_is_told_through_the_other_channel(operator):
    token = operator.home.secrets.get("telegram_token")
    operator.at("10:00")
    operator.home.secrets.put("telegram_token", "654321:revoked-token-000")
    operator.at("10:01", "10:02")
    operator.sees_everywhere("Telegram answered 401", "messages", has_telegram=False)
    assert len(operator.told("🚨 Telegram fails")) == 1
    operator.at("16:21")
    assert "Telegram answered 401" in operator.report()
    operator.home.secrets.put("telegram_token", token)
    assert operator.at("16:22").is_good
    assert len(operator.told("✅")) == 1


def test_a_rejected_buy_is_told(operator):
    operator.at("10:00")
    card = approve_first(operator.world)
    operator.world.alpaca.fail("POST /v2/orders", 422)
    operator.at("10:01")
    operator.sees_everywhere(f"order to buy {card.ticker}", "entries")
    assert len(operator.told("🚨 The broker rejected")) == 1
    operator.at("16:21")
    assert "The broker rejected" in operator.report()


def test_a_rejected_sale_is_told_until_it_fills(operator):
    held = buy(operator.world)
    operator.at("10:01")
    operator.world.alpaca.fail("POST /v2/orders", 422, times=10_000)
    operator.world.alpaca.cancel(held.stop_order_id)
    operator.at("10:02", "10:03")
    operator.sees_everywhere("sale refused", "exits")
    operator.world.alpaca._faults.clear()
    assert operator.at("10:04").is_good
    assert len(operator.told("✅")) == 2


def test_a_stop_that_is_gone_is_shown_until_the_shares_are_sold(operator):
    held = buy(operator.world)
    operator.at("15:31", "16:21")
    operator.world.alpaca.cancel(operator.home.ledger.still_open(Position)[0].stop_order_id)
    operator.at("18:00", "18:01")
    operator.sees_everywhere(f"{held.ticker} have no stop", "exits")
    assert len(operator.told("🚨")) == 1
    assert operator.at("09:31", day=WEDNESDAY).works("exits")
    assert ["no stop" in text for text in operator.told("✅")] == [True]


def test_a_providers_failed_fetches_are_told_in_one_alert(operator):
    operator.at("16:21")
    operator.world.alpaca.others = None
    operator.launches = lambda name: name == "daily_sync"
    operator.at("16:22", "16:23")
    assert len(operator.told("🚨 Fetching")) == 1
    operator.sees_everywhere("Fetching assets, bars, corporate_actions and news failed", "plans")


def test_failed_records_are_tried_again_and_the_alert_names_asset_session_and_cause(operator, monkeypatch):
    def fail(*_):
        raise AgencyError("The disk is tired.")

    operator.launches = lambda name: name != "daily_shadow"
    operator.at("16:21", "16:22", "16:23")
    operator.launches = lambda name: name not in ("daily_shadow", "daily_records")
    operator.at("08:00", "08:01", "16:21", day=WEDNESDAY)
    operator.launches = lambda name: name == "daily_records"
    with monkeypatch.context() as broken:
        broken.setattr(reporting_assets, "store_kpis", fail)
        operator.at("16:22", "16:23", day=WEDNESDAY)
    words = f"kpis failed for {WEDNESDAY}, in a run of record_session: The disk is tired."
    operator.sees_everywhere(words, "")
    monkeypatch.setattr(daily, "_QUICK_REST_SECONDS", 0)
    assert operator.at("16:30", day=WEDNESDAY).is_good
    assert [text[0] for text in operator.told(words)] == ["🚨", "✅"]


def test_a_scheduled_run_that_failed_is_tried_twice_more(operator, monkeypatch):
    monkeypatch.setattr(daily, "_QUICK_REST_SECONDS", 0)
    tags, asked = {"dagster/partition": str(TUESDAY), "dagster/schedule_name": "weekly_validation"}, []
    for _ in range(3):
        operator.instance.report_run_failed(operator.instance.add_run(dg.DagsterRun("validate", tags=tags)))
        asked.append([(one.job_name, one.partition_key) for one in operator.tick("retries").run_requests])
    assert asked == [[("validate", str(TUESDAY))], [("validate", str(TUESDAY))], []]


def test_a_halt_is_recalled_each_day_and_a_freeze_does_not_end_it(operator):
    operator.at("10:00")
    controls.stop(operator.home.root, Level.HALTED, "test")
    operator.at("10:01", "15:00")
    for day in (WEDNESDAY, date(2024, 3, 7)):
        operator.at("10:02", "10:03", "16:21", day=day)
    operator.sees_everywhere("Kill switch: halted", "plans entries")
    assert [text[2:10] for text in operator.told("Since Tue 05 Mar 16:00 CET")] == ["Kill swi", "Reminder", "Reminder"]
    assert "Kill switch: halted" in operator.report(WEDNESDAY)
    controls.stop(operator.home.root, Level.FROZEN, "test")
    assert not operator.at("16:22", day=day).works("exits")
    assert operator.told("✅") == []
    controls.resume(operator.home, "test")
    operator.at("16:23", day=day)
    assert ["frozen" in text for text in operator.told("✅")] == [True]


def test_a_missing_plan_is_told(operator):
    assert operator.at("09:14", day=WEDNESDAY).is_good
    operator.at("09:16", day=WEDNESDAY)
    operator.sees_everywhere(f"no plan for {WEDNESDAY}", "plans entries")
    assert len(operator.told("🚨")) == 1


def test_an_unreadable_snapshot_of_the_holdings_is_told(operator):
    buy(operator.world)
    operator.at("10:01")
    operator.home.lake.files(tables.SNAPSHOT)[-1].write_bytes(b"damaged")
    found = operator.at("10:02", "10:04")
    assert found.works("exits")
    operator.sees_everywhere("no readable snapshot", "plans entries")
    assert len(operator.told("🚨 The holdings have no readable snapshot")) == 1


def test_a_damaged_policy_file_is_told_and_stops_no_exit(operator):
    buy(operator.world)
    operator.at("10:01")
    (operator.home.policy_folder / "risk.yaml").write_text("max_position_pct: [")
    operator.at("10:02", "10:03")
    operator.sees_everywhere("risk.yaml", "plans entries")
    assert len(operator.told("🚨")) == 1


def test_a_failed_check_of_a_plan_is_told_once(operator):
    verdict = operator.home.lake.read(tables.VERDICTS, [TUESDAY]).to_pylist()[0] | {
        "passed": False,
        "detail": "planted",
    }
    operator.home.lake.writer.write_verdicts(tables.VERDICTS.from_rows([tables.VERDICTS.model(**verdict)]))
    assert not operator.at("10:00", "10:01").works("plans")
    operator.at("08:00", day=FRIDAY)
    [told] = operator.told(f"🚨 {failed_check_in_words(verdict['asset'], verdict['check_name'])} for {TUESDAY}")
    assert "_" not in told


def test_a_run_that_a_check_stopped_is_described_by_that_checks_fault():
    @dg.asset(check_specs=[dg.AssetCheckSpec("stop_coverage", asset="position_health", blocking=True)])
    def position_health():
        check = dg.AssetCheckResult(passed=False, metadata={"first_fault": f"{TUESDAY}: AAA is overdue"})
        return dg.MaterializeResult(check_results=[check])

    with dg.DagsterInstance.ephemeral() as instance:
        run = dg.materialize([position_health], instance=instance, raise_on_error=False).dagster_run
        said = failed_runs._describe(instance, run)
    assert said == f"The report on the positions failed the check of the stops for {TUESDAY}: AAA is overdue."


def test_a_ledger_that_is_gone_is_told_past_it(operator):
    operator.at("10:00")
    watch = background_threads.watchdog(Home(operator.home.root))
    for name in ("ledger.sqlite", "audit.jsonl"):
        shutil.move(operator.home.root / name, operator.world.folder)
    for moment in ("10:01", "10:02"):
        operator.world.set_time(TUESDAY, moment)
        for name in ("position_monitor", "alerts"):
            with pytest.raises(dg.Failure, match="is missing"):
                operator.tick(name)
        watch()
    assert "ledger.sqlite is missing" in operator.told("🚨")[0]
    assert "Not working" in operator.agency("status").out


def test_a_failed_tax_check_is_told_in_a_home_that_does_not_trade(empty_home, agency, monkeypatch):
    def check(faults):
        monkeypatch.setattr(tax_assets, "stored_tax_faults", lambda *_: faults)
        resources = build_definitions(empty_home.root).resources
        dg.materialize([tax_assets.tax_report, tax_assets.tax_report_adds_up], resources=resources)
        watch()

    words = f"The tax report failed the check of its sums for {TUESDAY}: a line is missing"
    with Receiver() as receiver:
        empty_home.secrets.put("alert_addresses", receiver.url.replace("http", "json"))
        watch = background_threads.watchdog(empty_home)
        check([Fault(TUESDAY, "a line is missing")])
        with desk_of(empty_home) as desk:
            assert words in desk.words("/")
        assert words in " ".join(agency("status").out.split())
        check([])
    assert [text[0] for text in receiver.messages if words in text] == ["🚨", "✅"]


@pytest.fixture
def desk(tmp_path):
    with PaperDesk(tmp_path) as desk:
        desk.buy("AAA")
        yield desk


def exits_work(desk, moment, **prices):
    desk.at(moment, **prices)
    for step in STEPS:
        ticks.tick(desk.home, step)
    return health(desk.home, "exits").works("exits")


def test_a_dry_run_that_finds_work_is_no_success_until_the_work_is_done(desk):
    assert exits_work(desk, "10:01")
    desk.alpaca.cancel(desk.book.positions["AAA"].stop_order_id)
    desk.alpaca.fail("POST /v2/orders", 503, times=10_000)
    assert [exits_work(desk, moment) for moment in ("10:02", "10:03", "15:31", "15:32")] == [False] * 4


def test_a_busy_home_skips_its_tick_but_not_for_ever(desk, monkeypatch):
    def busy(*_):
        raise BusyError("No requests are left.")

    assert exits_work(desk, "10:01")
    monkeypatch.setattr(paper_steps, "is_due", busy)
    assert ticks.tick(desk.home, "manage_exits") == ticks.Tick(has_run=False)
    assert [exits_work(desk, moment) for moment in ("10:02", "10:04")] == [True, False]


def test_a_failure_that_cannot_be_written_down_leaves_no_success_standing(desk, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    assert exits_work(desk, "10:01")
    monkeypatch.setattr(outcomes, "write_text", full)
    desk.alpaca.fail("/v2/", 503, times=10_000)
    assert not exits_work(desk, "10:02")
