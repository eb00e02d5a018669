"""Sensors, alerts and controls under the faults that an unattended home must survive."""

import sqlite3
from datetime import timedelta

import dagster as dg
import pytest
from filelock import FileLock

from agency_assets.compliance.cards import Cards
from agency_assets.core.operations import Level
from agency_assets.core.records import Control, Entry, Notice, Position, RiskChange
from agency_assets.definitions import build_definitions
from agency_assets.execution.day import paper as paper_jobs
from agency_assets.execution.day.paper import perform
from agency_assets.operations import background_threads, controls, notifications
from agency_assets.operations.jobs import DESCRIPTIONS, run_step
from resources.models.call_log import Spend
from resources.runtime import heartbeat
from resources.runtime.dagster_home import dagster_instance
from resources.runtime.logs import log
from resources.storage import locks
from resources.storage.home import Home
from sensors import daily
from tests.support.daemon import Daemon, Receiver, approve_first, buy
from tests.support.fake_providers import KEYS
from tests.support.homes import set_policy
from tests.support.paper_world import TUESDAY, WEDNESDAY


@pytest.fixture
def daemon(planned):
    return Daemon(planned)


def test_every_sensor_runs_by_default_and_only_in_a_paper_home(daemon, tmp_path):
    assert [sensor.default_status.name for sensor in daemon.repository.sensor_defs] == ["RUNNING"] * 12
    assert not build_definitions(Home.create(tmp_path / "other", "replay", daemon.world.home.policy()).root).sensors


def test_the_plan_waits_for_the_close_and_the_sync_and_its_hour(daemon):
    daemon.world.set_time(WEDNESDAY, "07:59")
    assert daemon.due() == {"daily_sync", "daily_records", "end_of_day", "position_monitor"}  # The funding is listed.
    daemon.world.set_time(WEDNESDAY, "08:00")
    assert "sync" in daemon.tick("daily_plan").skip_message
    assert daemon.run("daily_sync").success
    assert "closed" in daemon.tick("daily_plan").skip_message
    assert daemon.run("end_of_day").success
    assert daemon.tick("daily_plan").run_requests[0].partition_key == str(WEDNESDAY)
    daemon.world.home.kill_switch.path.touch()
    assert "kill switch" in daemon.tick("daily_plan").skip_message


@pytest.mark.parametrize("moment", ["2024-03-10 02:30", "2024-11-03 01:30", "2024-03-29 10:30", "2024-07-03 13:05"])
def test_nothing_trades_when_clocks_change_on_a_holiday_or_after_an_early_close(daemon, moment):
    buy(daemon.world)
    controls.stop(daemon.world.root, Level.NO_ENTRIES, "test")
    controls.resume(daemon.world.home, "test")
    daemon.world.set_time(*moment.split())
    sent = len(daemon.world.alpaca.writes)
    assert daemon.due() <= {"daily_sync", "daily_records", "end_of_day", "position_monitor"}  # The funding is listed.
    for step in DESCRIPTIONS:
        perform(daemon.world.home, step)
    assert len(daemon.world.alpaca.writes) == sent


@pytest.mark.parametrize("trip", ["file", "LIVE_TRADING_ENABLED=true", "ALPACA_PAPER_TRADE=false"])
def test_the_kill_switch_holds_an_approved_order_and_is_told_once(daemon, monkeypatch, agency, trip):
    world = daemon.world
    card = approve_first(world)
    world.home.kill_switch.path.touch() if trip == "file" else monkeypatch.setenv(*trip.split("="))
    for step in DESCRIPTIONS:
        perform(world.home, step)
    assert (world.entry(card.ticker).block_reason, world.alpaca.orders) == ("kill_switch", [])
    assert Cards(world.home.ledger).open() == []
    daemon.alerts()
    assert [text[:19] for text in daemon.alerts()] == ["Kill switch: halted"]
    assert agency("resume").code == (trip != "file")


def test_a_second_job_skips_while_one_holds_the_lock(planned, monkeypatch):
    approve_first(planned)
    monkeypatch.setattr(locks.TRADING, "wait_seconds", 0)
    with FileLock(planned.root / ".trading-lock"):
        assert (run_step(planned.home, "place_orders", "run"), planned.alpaca.orders) == ("SKIP", [])
    assert run_step(planned.home, "place_orders", "run") == "RUN"
    assert planned.alpaca.orders


def test_a_ledger_that_cannot_be_written_holds_the_order(planned):
    approve_first(planned)
    planned.home.ledger._db.execute("pragma query_only = on")
    with pytest.raises(dg.Failure, match="readonly"):
        run_step(planned.home, "place_orders", "run")
    assert planned.alpaca.orders == []
    assert "frozen" in controls.stop(planned.home.root, Level.FROZEN, "test")


def test_exits_go_on_under_a_backfill_a_spent_budget_and_a_broken_policy(daemon, monkeypatch):
    world, held = daemon.world, buy(daemon.world)
    set_policy(world.home, "models", models={"a": {"name": "a-2024-01-01", "family": "a"}}, seats={"judge": "a"})
    monkeypatch.setattr(type(world.home.call_log), "spend", lambda _: Spend(5, 5))
    daemon.alerts()
    assert [text.partition(" Since")[0] for text in daemon.alerts()] == [
        "The model budget is used up, so no model is asked. Spent: $5.00 today, $5.00 this month."
    ]
    (world.home.policy_folder / "risk.yaml").write_text("max_position_pct: [")
    (world.root / "operations.yaml").write_text("broker: [")
    (world.home.secrets.folder / "signing_secret").unlink()
    world.alpaca.cancel(held.stop_order_id)
    with FileLock(world.root / ".lock"):
        assert daemon.run("position_monitor").success
    assert world.home.ledger.still_open(Position) == []
    assert heartbeat.is_alive(world.root)
    for text, cause in zip(daemon.alerts()[1:], ("no stop", "risk.yaml", "operations.yaml"), strict=True):
        assert cause in text


def test_alerts_reach_an_apprise_address_and_the_heartbeat_an_outside_monitor(daemon, agency):
    home = daemon.world.home
    with Receiver() as receiver:
        address = receiver.url.replace("http", "json") + "/alerts"
        assert agency("setup", "--alert-address", address, "--heartbeat-url", f"{receiver.url}/ping").code == 0
        daemon.round()
        background_threads.watchdog(home)()
        agency("halt")
        daemon.alerts()
        for _ in range(2):
            notifications.deliver_new(
                home.ledger, home.operations, background_threads.channels_of(home)[1], pause=lambda _: None
            )
        watch = background_threads.watchdog(home)
        for moment in ("10:01", "10:06", "10:07", "10:08"):
            daemon.world.set_time(TUESDAY, moment)
            watch()
        daemon.tick("position_monitor")
        watch()
    assert [path for path, _ in receiver.received][-4:] == ["/ping", "/alerts", "/alerts", "/alerts"]
    assert ["not ticking" in text for text in receiver.messages[-3:]] == [False, True, True]
    assert [text[0] for text in daemon.world.telegram.texts("not ticking")] == ["🚨", "✅"]


def test_a_secret_is_redacted_in_the_log_and_freezes_the_home_anywhere_else(planned):
    home, secret = planned.home, planned.home.secrets.get("alpaca_secret")
    log(home.root, "test", text=f"GET https://host/?k={secret}")
    assert "k=[REDACTED]" in (home.root / "logs" / f"{TUESDAY}.jsonl").read_text()
    background_threads.leak_scanner(home)()
    assert home.kill_switch.level() is Level.RUNNING
    (home.root / "notes.txt").write_text(secret)
    background_threads.leak_scanner(home)()
    assert home.kill_switch.level() is Level.FROZEN


def test_no_error_path_leaves_a_key_in_the_home(planned, monkeypatch):
    card = approve_first(planned)
    job = build_definitions(planned.root).resolve_job_def("place_orders")
    with dagster_instance(planned.home) as instance:
        for request, status in (("GET /v2/account", 401), ("GET /v2/positions", 403), ("POST /v2/orders", 422)):
            planned.alpaca.fail(request, status)
            job.execute_in_process(instance=instance, raise_on_error=False)
        assert planned.entry(card.ticker).status == "REJECTED"

        def crash(*_):
            raise KeyError(KEYS)

        monkeypatch.setattr(paper_jobs, "StoredPlans", crash)
        assert not job.execute_in_process(instance=instance, raise_on_error=False).success
    assert planned.files_with("[REDACTED]")
    assert planned.files_with(*KEYS.values()) == []


def test_flatten_needs_confirming_and_resume_is_logged(planned, agency):
    buy(planned)
    assert "Nothing was sold" in agency("flatten").err
    assert planned.home.ledger.still_open(Position)
    assert "holds nothing" in agency("flatten", "--yes").out
    assert not any(planned.alpaca.positions.values())
    assert planned.home.kill_switch.level() is Level.FLATTENING
    agency("freeze")
    assert "frozen" in agency("flatten", "--yes").err
    assert agency("resume").out == "Trading is resumed.\n"
    assert agency("resume").out == "Nothing was halted.\n"
    actions = [control.action for control in planned.home.ledger.between(Control, TUESDAY, TUESDAY)]
    assert actions == ["exit_consent", "flatten", "freeze", "resume"]


def test_resume_ends_a_drawdown_halt_with_a_new_mark(daemon, agency):
    daemon.world.alpaca.cash -= 16_000
    risk = controls.book_of(home := daemon.world.home).risk.model_copy(
        update={"tier": "reduced", "latched_on": TUESDAY}
    )
    home.ledger.append(RiskChange(session=TUESDAY, cause="test", risk=risk), daemon.world.now())
    assert daemon.alerts()[0].startswith("Drawdown")
    assert "counts from $84,000.00" in agency("resume").out
    assert controls.book_of(home).risk.tier == "normal"


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("update audit set body = replace(body, 'pending', 'approved') where kind = 'Card'", "was changed"),
        ("delete from audit where seq = 3", "record 3 is missing"),
        ("delete from audit where seq = (select max(seq) from audit)", "is missing from the ledger"),
    ],
)
def test_verify_finds_a_changed_removed_or_cut_off_record(planned, agency, tampering, finding):
    buy(planned)
    assert agency("verify").code == 0
    with sqlite3.connect(planned.root / "ledger.sqlite") as database:
        database.execute(tampering)
    assert finding in agency("verify").err


@pytest.mark.parametrize(("content", "level"), [("", 2), ("stop!", 2), ("l1", 1), ("\ufeffL4 now", 4), ("L9", 2)])
def test_the_switch_file_names_its_level(empty_home, content, level):
    empty_home.kill_switch.path.write_text(content)
    assert empty_home.kill_switch.level() == level


def test_an_approval_that_cannot_be_placed_stops_launching_runs(daemon):
    world, card = daemon.world, approve_first(daemon.world)
    world.alpaca.fail("GET /v2/account", 503, times=99)
    world.set_time(TUESDAY, "10:16")
    perform(world.home, "request_approvals")
    assert daemon.tick("approved_orders").run_requests
    world.set_time(TUESDAY, "11:10")
    assert daemon.run("approval_requests").success
    assert daemon.tick("approved_orders").skip_message.startswith("No approved card")
    assert (world.entry(card.ticker).block_reason, world.alpaca.orders) == ("approval_age", [])


def test_an_old_approval_whose_order_went_out_keeps_that_order(planned, monkeypatch):
    card = approve_first(planned)
    with monkeypatch.context() as crash:
        crash.setattr(Cards, "mark_used", lambda *_: None)
        perform(planned.home, "place_orders")
    sent = planned.entry(card.ticker)
    Cards(planned.home.ledger).lapse(planned.now() + timedelta(hours=2))
    assert sent.submitted_at
    assert (planned.home.ledger.last_of_trace(Entry, card.trace_id), Cards(planned.home.ledger).open()) == (sent, [])


def test_a_session_that_cannot_be_recorded_holds_up_no_later_one(daemon):
    daemon.world.set_time(TUESDAY, "16:30")
    perform(daemon.world.home, "close_day")
    [first] = daemon.tick("daily_records").run_requests
    run = daemon.instance.add_run(dg.DagsterRun(daily.RECORD_JOB, tags=first.tags, status=dg.DagsterRunStatus.STARTED))
    assert daemon.tick("daily_records").skip_message.startswith("A run is under way.")
    daemon.instance.report_run_failed(run)
    assert daemon.tick("daily_records").run_requests[0].partition_key == str(TUESDAY) != first.partition_key
    daemon.alerts()
    assert daemon.world.home.ledger.last(Notice).text.startswith(
        f"A run of record_session for {first.partition_key} failed"
    )


def test_a_start_after_the_close_misses_no_plan(daemon):
    daemon.world.set_time(WEDNESDAY, "19:00")
    assert daemon.alerts() == []


def test_resume_accepts_a_difference_but_not_a_fill_that_is_on_its_way(planned, agency):
    held, alpaca = buy(planned), planned.alpaca
    alpaca.cash -= 50
    perform(planned.home, "manage_exits")
    alpaca.activity_lag = timedelta(minutes=5)
    planned.set_time(TUESDAY, "10:10")
    alpaca.set_price(held.ticker, held.stop_price)
    assert "does not list yet" in agency("resume").err
    assert planned.home.kill_switch.level() is Level.NO_ENTRIES
    planned.set_time(TUESDAY, "10:20")
    assert "Accepted the broker's figure for cash" in agency("resume").out
    assert planned.home.ledger.last(Position).exit_reason == "STOP_HIT"
    assert controls.book_of(planned.home).cash_usd == alpaca.cash
    assert agency("resume").out == "Nothing was halted.\n"


def test_a_restore_adopts_later_purchases_with_their_stops(planned, agency):
    archive, root = planned.folder / "backup.zip", planned.folder / "new"
    assert agency("backup", archive).code == 0
    held, sent = buy(planned), len(planned.alpaca.writes)
    assert "adopted from the broker" in agency("restore", archive, "--home", root).out
    assert agency("resume", "--home", root).out == "Trading is resumed.\n"
    for step in DESCRIPTIONS:
        perform(restored := Home(root), step)
    assert held.ticker not in [card.ticker for card in Cards(restored.ledger).open()]
    assert (len(planned.alpaca.writes), controls.book_of(restored).cash_usd) == (sent, planned.alpaca.cash)
    [adopted] = restored.ledger.still_open(Position)
    kept = {"trace_id", "qty", "stop_price", "take_profit_price", "stop_order_id", "max_hold_exit_date"}
    assert adopted.model_dump(include=kept) == held.model_dump(include=kept)
