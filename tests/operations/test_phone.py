"""What an operator who has only a phone is told, and can do."""

import re
import threading
from decimal import Decimal

import pytest

from agency_assets.compliance.cards import Cards
from agency_assets.compliance.fills import fill_message
from agency_assets.core.broker import Activity
from agency_assets.core.operations import Level
from agency_assets.core.records import Card, Control, Posting
from agency_assets.execution.account.projections import trades
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.arguments import for_and_against
from agency_assets.operations import background_threads, card_charts, controls, telegram_commands
from tests.operations.test_approvals import deliver
from tests.support.paper_world import MONDAY, TUESDAY


def wait_for_charts():
    for thread in threading.enumerate():
        if thread.name == card_charts.THREAD_NAME:
            thread.join()


def say(world, text=None, press=None):
    world.telegram.type(text) if text else world.telegram.press(press)
    bot = background_threads.bot_of(world.home)
    updates = bot.updates([], 0)
    bot.updates(updates, 0)
    for update in updates:
        telegram_commands.handle(world.home, bot, world.home.operations(), update)
    return world.telegram.texts()[-1] if text else world.telegram.acknowledged[-1]


@pytest.fixture
def bought(planned):
    perform(planned.home, "request_approvals")
    card = Cards(planned.home.ledger).open()[0]
    controls.answer(planned.home, card.id, "test", approves=True)
    perform(planned.home, "place_orders")
    planned.position = controls.book_of(planned.home).positions[card.ticker]
    planned.alpaca.set_price(card.ticker, round(planned.position.entry_price + 1, 2))
    return planned


def test_each_card_has_its_facts_and_a_chart_and_no_warning_at_the_usual_size(planned):
    perform(planned.home, "request_approvals")
    deliver(planned)
    wait_for_charts()
    cards = planned.telegram.texts()
    assert sorted(photo["under"] for photo in planned.telegram.photos) == sorted(cards)
    assert len(cards) == 3
    for text in cards:
        assert re.search(r"\?\n\w.*\n\nSize(.|\n)*Next earnings: .*\n\nFor: .*\d.*\nAgainst: .*\d", text)
        assert "⚠" not in text


def test_a_chart_that_hangs_and_fails_neither_delays_nor_repeats_a_card(planned):
    released = threading.Event()
    planned.telegram._sendphoto = lambda _: (
        released.wait(30) and planned.telegram._sendmessage({"text": "", "reply_markup": {"inline_keyboard": []}})
    )
    perform(planned.home, "request_approvals")
    deliver(planned)
    log = planned.root / "logs" / f"{TUESDAY}.jsonl"
    assert (len(planned.telegram.messages), log.read_text().count("chart_failed")) == (3, 0)
    released.set()
    wait_for_charts()
    deliver(planned)
    assert (len(planned.telegram.messages), log.read_text().count("chart_failed")) == (3, 3)


def test_an_order_far_above_the_recent_ones_is_called_large(bought):
    ledger, card = bought.home.ledger, bought.home.ledger.last(Card)
    small = {"order": card.order.model_copy(update={"qty": card.order.qty // 3}), "is_open": False, "session": MONDAY}
    for number in range(9):
        ledger.append(card.model_copy(update=small | {"trace_id": str(number), "id": str(number)}), bought.now())
    [other, _] = Cards(ledger).open()
    controls.answer(bought.home, other.id, "test", approves=False)
    controls.ask_again(bought.home, other.ticker)
    perform(bought.home, "request_approvals")
    assert re.search(r"⚠ Large position: 3\.\d times", ledger.last(Card).text)


def test_a_models_argument_gets_the_number_that_it_cites():
    claim = {"round": 1, "claim": "It is dear.", "source": "net_margin", "data_point": -0.042, "is_supported": True}
    bear = {"council": "llm", "seat": "bear", "failure": None, "final_signal": "hold", "arguments": [claim]}
    assert for_and_against([bear], None, None) == ["Against: It is dear (a net margin of -4.2 %). Votes hold."]


def test_a_sale_is_confirmed_once_and_tells_its_gain(bought):
    ticker, qty = bought.position.ticker, bought.position.qty
    assert f"{ticker}: +${qty}.00 (+1." in say(bought, "/positions")
    assert f"Open positions: +${qty}.00" in say(bought, "/profit")
    assert f"Bought {qty} at" in say(bought, f"/why {ticker.lower()}")
    assert f"Sell all {qty} {ticker} at the market?" in say(bought, f"/sell {ticker}")
    assert bought.alpaca.positions[ticker] == qty
    [button] = bought.telegram.buttons("Sell")
    assert [say(bought, press=button) for _ in range(2)] == [f"{ticker} is sold.", "That question is no longer open."]
    assert (bought.alpaca.positions.get(ticker, 0), bought.telegram.buttons("Sell")) == (0, [])
    assert f"Closed trades: +${qty}.00" in say(bought, "/profit")
    deliver(bought)
    assert bought.telegram.texts(f"you ordered the sale.\nGain: +${qty}.00 (+1.")


def test_nothing_is_sold_without_a_timely_yes(bought, agency):
    ticker = bought.position.ticker
    for _ in range(2):
        say(bought, f"/sell {ticker}")
    older, newer = bought.telegram.buttons("Sell")
    assert "no longer open" in say(bought, press=older)
    bought.sleep(301)
    assert "has expired" in say(bought, press=newer)
    say(bought, f"/sell {ticker}")
    assert "No sale" in say(bought, press=bought.telegram.buttons("Keep")[-1])
    assert "no position in TA" in say(bought, "/sell TA")
    assert "not a ticker" in say(bought, "/sell <b>")
    assert "pass --yes" in agency("sell", ticker).err
    assert not [one for one in bought.home.ledger.between(Control, TUESDAY, TUESDAY) if one.action == "sell"]
    assert agency("sell", ticker, "--yes").out == f"{ticker} is sold.\n"


def test_a_sale_in_two_parts_is_one_message_whose_loss_is_the_trades(bought):
    position, ledger, book = bought.position, bought.home.ledger, controls.book_of(bought.home)
    price = round(position.entry_price - 2, 2)
    for name, qty in (("a", 40), ("b", position.qty - 40)):
        amount = qty * Decimal(str(price))
        book.post(Activity(name, "sell", amount, position.ticker, -qty, price, order_id="one"), "STOP_HIT")
    first, second = (fill_message(ledger, one) for one in ledger.between(Posting, TUESDAY, TUESDAY)[-2:])
    [trade] = trades(ledger, [TUESDAY])
    assert first is None
    assert f"in 2 parts: the stop was hit.\nLoss: -${-trade.pnl_usd:.2f} ({trade.return_pct * 100:.2f} %)" in second


def test_the_daily_report_has_results_halts_and_reasons_and_no_code(bought, agency):
    bought.home.kill_switch.trip("a test", Level.NO_ENTRIES)
    perform(bought.home, "request_approvals")
    bought.alpaca.fail("GET /v2/positions", 500)
    assert "no price yet" in say(bought, "/positions")
    bought.set_time(TUESDAY, "16:25")
    bought.providers.closes["SPY", TUESDAY] = round(bought.providers.close("SPY", MONDAY) * 1.013, 2)
    perform(bought.home, "close_day")
    deliver(bought)
    [report] = bought.telegram.texts("Close of")
    result = f"{bought.position.ticker}: +${bought.position.qty}.00"
    then, now = (bought.providers.close("SPY", day) for day in (MONDAY, TUESDAY))
    benchmark = f"SPY: {(now / then - 1) * 100:+.2f} %."
    for part in (result, benchmark, "⚠ The kill switch is set", "Not bought:\n", ": the kill switch is set."):
        assert part in report
    for command in ("/why TA", "/why TB", "/why NOPE", "/why", "/status", "/help", "/away"):
        say(bought, command)
    texts = [*bought.telegram.texts(), agency("approvals").out, agency("status").out.replace(str(bought.root), "")]
    assert re.findall(r"\w+_\w+|[{}]", "\n".join(texts)) == []


def test_the_day_is_closed_and_reported_when_the_benchmark_cannot_be_fetched(planned):
    planned.providers.faults = {"/v2/stocks/bars": 503}
    planned.set_time(TUESDAY, "16:25")
    perform(planned.home, "close_day")
    deliver(planned)
    assert "SPY: unknown" in planned.telegram.texts("Close of")[0]


def test_away_is_set_and_ended_from_the_phone(planned):
    assert "No cards through" in say(planned, f"/away {TUESDAY}")
    assert "Add your last day" in say(planned, "/away soon")
    assert "Welcome back" in say(planned, "/away back")
