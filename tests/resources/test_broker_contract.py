"""What the order and exit code relies on, shown of the simulator and, over HTTP, of the Alpaca client."""

import json
import traceback
from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest

from agency_assets.core.broker import BrokerRejectedError, BrokerUnavailableError, OrderRequest, Quote
from agency_assets.core.errors import AgencyError
from agency_assets.core.fill_model import DayBar
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.execution.account.orders import legs_of, lineage
from resources.brokers.alpaca import AlpacaBroker, AlpacaQuotes
from resources.brokers.simulator import SimulatedBroker
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.runtime.secrets import Secrets
from tests.support.fake_alpaca import DirectSession, FakeAlpaca
from tests.support.fake_providers import KEYS
from tests.support.homes import DATA, day
from tests.support.scripted_paper import moment
from tests.support.scripted_replay import MONDAY, ScriptedBars

BRACKET = OrderRequest("entry", "bracket", "AAA", 10, 100, 96, 108)
RESTING = OrderRequest("entry", "bracket", "AAA", 10, 99, 96, 108)
SAMPLES = DATA / "samples" / "alpaca"


@pytest.fixture
def alpaca(monkeypatch):
    for name, secret in KEYS.items():
        monkeypatch.setenv(name, secret)
    monkeypatch.setattr(clock, "now", lambda: moment(MONDAY, "10:00"))
    with FakeAlpaca(clock.now) as alpaca:
        alpaca.fill_time, alpaca.charges_fees = timedelta(), False  # The clock stands still here.
        for ticker in ("AAA", "BBB"):
            alpaca.set_price(ticker, 100)
        alpaca.settings = ProviderSettings(alpaca_trading_url=alpaca.url, alpaca_data_url=alpaca.url)
        yield alpaca


@pytest.fixture
def client(alpaca):
    return AlpacaBroker(alpaca.settings, Secrets("test"))


@pytest.fixture(params=["simulated", "alpaca"])
def venue(request):
    """A broker, and the way to make AAA trade at another price."""
    if request.param == "alpaca":
        alpaca, broker = map(request.getfixturevalue, ("alpaca", "client"))
        broker.forbid_shorts_and_margin()
        return SimpleNamespace(broker=broker, move=lambda price: alpaca.set_price("AAA", price))
    history = ScriptedBars()
    broker = SimulatedBroker(history, SimulationPolicy(commission_bps=0, slippage_bps=0))
    broker.open_session(MONDAY)

    def move(price):
        history.bars["AAA"] = DayBar(100, max(price, 100), min(price, 100), price)
        broker.run_to_close()

    return SimpleNamespace(broker=broker, move=move)


@pytest.fixture
def broker(venue):
    return venue.broker


def ended(broker, order_id):
    """A cancel or a replace only asks."""
    return next(order for _ in range(5) if (order := broker.order(order_id)).is_final)


def test_a_marketable_bracket_fills_and_its_exits_reserve_the_shares(broker):
    entry = broker.order(broker.submit(BRACKET).id)
    assert (entry.status, entry.filled_qty, entry.avg_fill_price) == ("filled", 10, 100)
    assert {(leg.type, leg.price, leg.is_final) for leg in entry.legs} == {("stop", 96, False), ("limit", 108, False)}
    held = broker.positions()["AAA"]
    assert (held.qty, held.qty_available, held.price) == (10, 0, 100)
    assert (broker.account().cash_usd, broker.nav_usd(), broker.is_tradable("AAA")) == (99_000, 100_000, True)
    fill = broker.activities(MONDAY)[-1]
    assert (fill.kind, fill.ticker, fill.qty, fill.amount_usd, fill.order_id) == ("buy", "AAA", 10, -1000, entry.id)
    assert broker.activities(MONDAY + timedelta(days=1)) == []


def test_an_order_is_found_by_its_client_id_with_its_legs(broker):
    assert broker.order_by_client_id("entry") is None
    sent = broker.submit(RESTING)
    assert (broker.order_by_client_id("entry"), len(sent.legs), broker.positions()) == (sent, 2, {})
    assert sent.id in [order.id for order in broker.open_orders()]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (BRACKET, "must be unique"),
        (OrderRequest("a", "market", "AAA", 10), "insufficient qty available"),
        (OrderRequest("a", "oco", "AAA", 10, None, 96, 108), "insufficient qty available"),
        (OrderRequest("a", "market", "BBB", 1), "not allowed to short"),
        (OrderRequest("a", "bracket", "BBB", 1, 100.001, 96, 108), "sub-penny"),
        (OrderRequest("a", "bracket", "BBB", 1, 101, 100, 108), "stop.* must be"),
        (OrderRequest("a", "bracket", "BBB", 1000, 100, 96, 108), "buying power"),
    ],
)
def test_it_refuses(broker, request_, message):
    broker.submit(BRACKET)
    with pytest.raises(BrokerRejectedError, match=message):
        broker.submit(request_)


@pytest.mark.parametrize("kind", ["stop", "limit"])
def test_cancelling_one_exit_cancels_the_other_and_frees_the_shares_for_a_trim(broker, kind):
    exit_id = broker.submit(BRACKET).exit_id(kind)
    broker.cancel(exit_id)
    ended(broker, exit_id)
    assert [leg.status for leg in broker.order_by_client_id("entry").legs] == ["canceled", "canceled"]
    assert broker.submit(OrderRequest("sale", "market", "AAA", 4)).status == "filled"
    exits = broker.submit(OrderRequest("rest", "oco", "AAA", 6, None, 97, 108))
    assert (exits.exit_id("limit"), broker.order(exits.exit_id("stop")).price) == (exits.id, 97)
    assert (broker.positions()["AAA"].qty, broker.positions()["AAA"].qty_available) == (6, 0)


def test_a_replaced_order_gets_a_new_id(broker):
    old = broker.submit(BRACKET).exit_id("stop")
    with pytest.raises(BrokerRejectedError, match=r"stop.* must be"):
        broker.replace(old, "too-high", 100)
    new = broker.replace(old, "higher", 98)
    assert (ended(broker, old).status, broker.order(old).replaced_by, new.price) == ("replaced", new.id, 98)
    assert broker.order_by_client_id("entry").exit_id("stop") == new.id


def test_a_repriced_entry_fills_with_its_exits(broker):
    old = broker.submit(RESTING)
    new = broker.replace(old.id, "again", 100)
    assert (ended(broker, new.id).status, broker.order(old.id).filled_qty) == ("filled", 0)
    assert broker.order(legs_of(lineage(broker, old.id))["stop_order_id"]).price == 96


@pytest.mark.parametrize(("price", "kind"), [(96, "stop"), (108, "limit")])
def test_one_exit_that_fills_ends_the_other_and_cannot_be_cancelled(venue, broker, price, kind):
    exit_id = broker.submit(BRACKET).exit_id(kind)
    venue.move(price)
    sale = broker.activities(MONDAY)[-1]
    assert (sale.qty, sale.price, sale.order_id, broker.positions(), broker.open_orders()) == (
        -10,
        price,
        exit_id,
        {},
        [],
    )
    with pytest.raises(BrokerRejectedError, match="already"):
        broker.cancel(exit_id)


def test_an_unknown_order_is_a_refusal(broker):
    with pytest.raises(BrokerRejectedError, match="not found"):
        broker.order("00000000-0000-0000-0000-000000000099")


@pytest.mark.parametrize(
    "url",
    [
        "https://api.alpaca.markets",
        "http://paper-api.alpaca.markets",
        "https://paper-api.alpaca.markets.example.invalid",
        "http://127.0.0.1@example.invalid",
        "",
    ],
)
def test_any_host_but_the_paper_host_is_refused_without_a_request(alpaca, url):
    with pytest.raises(AgencyError, match="paper host"):
        AlpacaBroker(ProviderSettings.model_construct(alpaca_trading_url=url), Secrets("test"), alpaca.session())
    assert alpaca.requests == []


def test_an_account_sells_short_and_borrows_until_that_is_forbidden(alpaca, client):
    client.submit(OrderRequest("short", "market", "AAA", 1))
    client.submit(OrderRequest("loan", "bracket", "BBB", 2000, 100, 96, 108))
    assert (client.positions()["AAA"].qty, client.account().cash_usd) == (-1, -99_900)
    client.forbid_shorts_and_margin()
    assert alpaca.configuration == {"no_shorting": True, "max_margin_multiplier": "1"}


@pytest.mark.parametrize("status", [429, 500, 504])
def test_an_order_is_never_sent_again_by_itself(alpaca, client, status):
    alpaca.fail("POST /v2/orders", status, takes_effect=True)
    with pytest.raises(BrokerUnavailableError, match=str(status)):
        client.submit(BRACKET)
    assert (alpaca.writes, client.order_by_client_id("entry").status) == (["POST /v2/orders"], "filled")


@pytest.mark.parametrize("status", [200, 302, 403, 404, 502])
@pytest.mark.parametrize("body", ['<html><p class="code">order not found</p></html>', "", '{"unexpected": 1}'])
def test_a_reply_that_is_not_alpacas_own_is_never_taken_for_an_answer(alpaca, client, status, body):
    alpaca.fail("/v2/", status, times=99, body=body)
    asks = client.account, client.positions, client.open_orders, lambda: client.activities(MONDAY)
    for ask in (*asks, lambda: client.submit(BRACKET), lambda: client.order_by_client_id("entry")):
        with pytest.raises(BrokerUnavailableError):
            ask()


@pytest.mark.parametrize("status", [401, 403, 422, 500])
def test_no_error_repeats_a_key(alpaca, client, status):
    alpaca.fail("/v2/orders", status)
    with pytest.raises((BrokerRejectedError, BrokerUnavailableError)) as raised:
        client.submit(BRACKET)
    assert not any(secret in "".join(traceback.format_exception(raised.value)) for secret in KEYS.values())


def test_activities_are_read_across_pages(alpaca, client):
    for _ in range(250):
        alpaca.book_cash("DIV", "1.50", "BRK.B")
    for kind in ("DIVNRA", "CSD", "FEE"):
        alpaca.book_cash(kind, "-1")
    found = client.activities(MONDAY)
    assert (len({one.id for one in found}), len(alpaca.requests), found[0].ticker) == (253, 3, "BRK-B")
    assert [one.kind for one in found[-4:]] == ["dividend", "withholding", "deposit", "adjustment"]


def test_a_quote_has_the_last_trade_and_the_consolidated_spread_unless_it_is_stale(alpaca):
    quotes = AlpacaQuotes(alpaca.settings, Secrets("test"), timedelta(minutes=5))
    for price in (51, 50):
        alpaca.set_price("BRK.B", price)
    assert (quotes.quote("BRK-B"), quotes.quote("NONE")) == (Quote(50, 51, 49.99, 50.01), None)
    alpaca.quote_age = timedelta(minutes=6)
    assert quotes.quote("BRK-B") is None


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs recorded replies")
def test_recorded_replies_are_understood(alpaca):
    def replying(name, status=200):
        session = DirectSession(lambda *_: (status, (SAMPLES / f"{name}.json").read_text()))
        return AlpacaBroker(alpaca.settings, Secrets("test"), session)

    def recorded(name):
        return json.loads((SAMPLES / f"{name}.json").read_text())

    account, short = replying("account").account(), replying("positions").positions()["FB"]
    assert (account.cash_usd, account.kind, short.qty, short.price) == (103_160, "live", -100, 199.22)
    bracket = replying("order_bracket").submit(BRACKET)
    assert {bracket.exit_id("stop"), bracket.exit_id("limit")} == {
        leg["id"] for leg in recorded("order_bracket")["legs"]
    }
    assert replying("order_notional").submit(BRACKET).price == 500
    assert replying("order_new").submit(BRACKET).status == recorded("order_new")["status"]
    assert (len(replying("orders").open_orders()), replying("asset").is_tradable("A")) == (
        len(recorded("orders")),
        True,
    )
    fills = replying("activities_fill").activities(day("2020-05-01"))
    assert (len(fills), fills[0].amount_usd, fills[1].qty) == (
        len(recorded("activities_fill")),
        Decimal("-4861.48"),
        -36,
    )
    with pytest.raises(BrokerRejectedError, match="insufficient buying power"):
        replying("error_buying_power", 403).submit(BRACKET)
