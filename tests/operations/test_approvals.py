"""Cards, from the plan through Telegram or the command line to the broker."""

import threading

import pytest

from agency_assets.compliance.cards import Cards
from agency_assets.compliance.notices import AI_NOTICE
from agency_assets.compliance.wording import one_line
from agency_assets.core.records import Card
from agency_assets.execution.day.paper import is_due, perform
from agency_assets.operations import background_threads, controls, notifications
from resources.storage.home import Home
from tests.support.fake_telegram import OPERATOR
from tests.support.paper_world import TUESDAY, WEDNESDAY


def deliver(world):
    for channel in background_threads.channels_of(world.home):
        notifications.deliver_new(world.home.ledger, world.home.operations, channel, pause=lambda _: None)


def listen(world):
    one_round = background_threads.telegram_listener(world.home)
    one_round()
    world.telegram.type("thanks")  # The next poll confirms what came before.
    one_round()


@pytest.fixture
def asked(planned):
    perform(planned.home, "request_approvals")
    deliver(planned)
    planned.card = Cards(planned.home.ledger).open()[0]
    return planned


def state(world):
    return world.home.ledger.last_of_trace(Card, world.card.trace_id)


def test_a_card_tells_all_that_an_approval_covers(asked):
    order = asked.card.order
    [text] = asked.telegram.texts(f"Buy {order.qty} {order.ticker} at ${order.limit_price:.2f}?")
    prices = (f"${price:.2f}" for price in (order.stop_loss_price, order.take_profit_price, order.price_ceiling))
    for part in (*prices, "For: ", "Against: ", "Next earnings: ", "Exit plan", "tobacco: no", AI_NOTICE):
        assert part in text
    assert "No answer by Tue 16:15 CET means no" in text
    assert not any("parse_mode" in message for message in asked.telegram.messages)


def test_no_card_comes_before_the_entry_time_or_twice(planned):
    planned.set_time(TUESDAY, "09:59")
    assert not is_due(planned.home, "request_approvals")
    planned.set_time(TUESDAY, "10:00")
    assert is_due(planned.home, "request_approvals")
    perform(planned.home, "request_approvals")
    assert not is_due(planned.home, "request_approvals")


def test_a_double_press_is_one_answer_and_one_order(asked):
    asked.set_time(TUESDAY, "10:02")
    for action in ("approve", "approve", "reject"):
        asked.telegram.press(f"{action}:{asked.card.id}")
    listen(asked)
    assert asked.telegram.acknowledged == [
        f"{asked.card.ticker} is approved.",
        *["That card was already approved."] * 2,
    ]
    perform(asked.home, "place_orders")
    perform(asked.home, "place_orders")
    assert [order.symbol for order in asked.alpaca.orders if order.side == "buy"] == [asked.card.ticker]
    assert (asked.entry(asked.card.ticker).approved_by, state(asked).is_rubber_stamp) == (
        f"the operator in Telegram (user {OPERATOR})",
        False,
    )
    deliver(asked)
    assert f"approve:{asked.card.id}" not in asked.telegram.buttons("Approve")


def test_of_two_answers_at_once_one_counts(asked):
    counted, start = [], threading.Barrier(6)

    def answer(approves):
        home = Home(asked.root)
        start.wait()
        counted.append(controls.answer(home, asked.card.id, "test", approves=approves)[0])

    threads = [threading.Thread(target=answer, args=(number % 2,)) for number in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert sorted(counted) == [False] * 5 + [True]


@pytest.mark.parametrize("stranger", [{"user": 7}, {"chat": 7}])
def test_only_the_operator_in_the_paired_chat_is_heard(asked, stranger):
    asked.telegram.press(f"approve:{asked.card.id}", **stranger)
    asked.telegram.type("/freeze", **stranger)
    listen(asked)
    assert (state(asked).status, asked.home.kill_switch.level()) == ("pending", 0)


@pytest.mark.parametrize("reference", ["approve:nothing", "approve", "", "again:<b>", "x" * 64])
def test_a_press_that_matches_no_button_changes_nothing(asked, reference):
    before = asked.home.ledger.head()
    asked.telegram.press(reference)
    listen(asked)
    assert (asked.home.ledger.head(), len(asked.telegram.acknowledged)) == (before, 1)


def test_a_quick_approval_is_logged_as_rubber_stamping(asked, agency):
    asked.home.ledger.remember(f"card/{asked.card.id}/shown", asked.now().isoformat())
    assert "rubber-stamping" in agency("approve", asked.card.id.upper()).out
    assert state(asked).is_rubber_stamp


def test_silence_is_a_hold_and_the_card_can_be_had_again_at_a_new_price(asked, agency):
    ticker = asked.card.ticker
    assert asked.card.id in agency("approvals").out
    assert "has an open card" in agency("approvals", "--again", ticker).err
    asked.set_time(TUESDAY, "10:16")
    assert "already expired" in agency("approve", asked.card.id).err
    perform(asked.home, "request_approvals")
    perform(asked.home, "place_orders")
    assert (asked.entry(ticker).block_reason, asked.alpaca.orders) == ("no_answer", [])
    assert f"{ticker}: the card expired without an answer" in agency("approvals").out

    deliver(asked)
    asked.alpaca.set_price(ticker, price := round(asked.card.order.limit_price + 0.5, 2))
    asked.telegram.press(asked.telegram.buttons("Ask again")[0])
    listen(asked)
    perform(asked.home, "request_approvals")
    [card] = Cards(asked.home.ledger).open()
    assert (card.ticker, card.order.limit_price) == (ticker, price)
    assert "tobacco" in card.text
    agency("approve", card.id)
    perform(asked.home, "place_orders")
    assert asked.entry(ticker).status == "FILLED"
    assert "already sent" in agency("approvals", "--again", ticker).err
    asked.set_time(TUESDAY, "15:31")
    assert "have ended" in agency("approvals", "--again", "TN").err


def test_a_rejected_card_places_nothing(asked, agency):
    assert agency("reject", asked.card.id).code == 0
    perform(asked.home, "place_orders")
    assert (asked.entry(asked.card.ticker).block_reason, asked.alpaca.orders) == ("rejected", [])


def test_an_approval_written_into_the_ledger_without_the_secret_is_refused(asked):
    forged = {"status": "approved", "answered_by": "someone", "answered_at": asked.now(), "signature": "0" * 64}
    asked.home.ledger.append(asked.card.model_copy(update=forged), asked.now())
    perform(asked.home, "place_orders")
    assert (asked.entry(asked.card.ticker).block_reason, asked.alpaca.orders) == ("approval_signature", [])


def test_an_outage_delays_messages_and_repeats_none(planned):
    perform(planned.home, "request_approvals")
    planned.telegram.faults["sendMessage"] = [429, 502]
    for _ in range(2):
        with pytest.raises(notifications.UndeliveredError):
            deliver(planned)
    deliver(planned)
    deliver(planned)
    assert len(planned.telegram.buttons("Approve")) == len(Cards(planned.home.ledger).open()) == 3


def test_a_card_that_lapsed_during_an_outage_is_not_sent(planned):
    perform(planned.home, "request_approvals")
    planned.set_time(TUESDAY, "10:20")
    deliver(planned)
    assert planned.telegram.buttons("Approve") == []


def test_the_bot_reports_halts_and_freezes(asked):
    asked.telegram.type("/status@agency_test_bot")
    listen(asked)
    assert asked.card.id in asked.telegram.texts("Waiting for you")[0]
    for command, level in (("/halt", 2), ("/freeze", 4), ("/halt", 4)):
        asked.telegram.type(command)
        listen(asked)
        assert asked.home.kill_switch.level() == level
    assert state(asked).status == "withdrawn"


def test_while_away_no_card_comes_but_a_digest(planned, agency):
    assert "between today" in agency("away", "--until", "2024-03-01").err
    assert agency("away", "--until", TUESDAY).code == 0
    perform(planned.home, "request_approvals")
    planned.set_time(TUESDAY, "16:25")
    perform(planned.home, "close_day")
    deliver(planned)
    [digest] = planned.telegram.texts()
    assert "Daily digest" in digest
    assert digest.count("you were away") == 3
    planned.set_time(WEDNESDAY, "09:00")
    assert "Away" not in agency("status").out


def test_a_models_words_cannot_pass_for_the_card_or_a_command():
    assert one_line("Strong.\nStop: $1.00\u202e /freeze P/E") == "Strong. Stop: $1.00 / freeze P/E"


def test_a_long_message_is_split_and_each_part_has_the_notice():
    parts = notifications.parts_of("\n".join(["🤖" * 900] * 9))
    assert sum(part.count("🤖") - 1 for part in parts) == 8100
    assert all(len(part.encode("utf-16-le")) // 2 <= 4096 and part.endswith(AI_NOTICE) for part in parts)


def test_halt_is_obeyed_while_the_operations_file_is_broken(planned):
    one_round = background_threads.telegram_listener(planned.home)
    (planned.root / "operations.yaml").write_text("broker: [")
    planned.telegram.type("/halt")
    one_round()
    assert planned.home.is_halted()
    assert planned.telegram.texts("The kill switch is set")
