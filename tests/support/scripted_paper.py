"""A paper home's real jobs, ledger, kill switch and Alpaca client, on a fake Alpaca and on scripted plans."""

import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, time, timedelta
from types import SimpleNamespace
from typing import get_args
from unittest.mock import patch

import pytest

from agency_assets.compliance.cards import Cards
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.operations import Operations
from agency_assets.core.records import Control, Entry, Notice, Posting
from agency_assets.execution.account.book import Book
from agency_assets.execution.day import paper
from agency_assets.execution.day.trading_day import Step
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.sizing import plan_orders
from agency_assets.portfolio.assets import portfolio_state
from agency_assets.portfolio.session_context import SessionContext
from resources.brokers import alpaca, factory
from resources.providers.settings import ALPACA_KEYS, ProviderSettings
from resources.runtime import clock
from resources.storage.audit import Mirror
from resources.storage.kill_switch import KillSwitch
from resources.storage.ledger import SqliteLedger
from tests.support.fake_alpaca import AlpacaApi
from tests.support.fake_providers import KEYS
from tests.support.scripted_replay import MONDAY, TICKERS, ScriptedFacts, buy_decisions, scripted_context

STEPS = get_args(Step)
_SECRETS = dict(zip(ALPACA_KEYS, KEYS.values(), strict=True)) | {"signing_secret": "secret"}
SECRETS = SimpleNamespace(has=lambda *_: True, get=_SECRETS.get)
_NO_SOCKET = ProviderSettings(alpaca_trading_url="http://127.0.0.1", alpaca_data_url="http://127.0.0.1")


def moment(session, hour_and_minute):
    return datetime.combine(session, time.fromisoformat(hour_and_minute), NEW_YORK).astimezone(UTC)


class ScriptedPlans:
    def __init__(self, **sections):
        self.facts, self.splits, self.past_highs, self.planned = ScriptedFacts(), {}, {}, {}
        self.closing_prices = {}
        self._usual = scripted_context(mode="paper", **sections)
        self.conditions = self._usual.conditions

    def context(self, session):
        context = SessionContext(session, self.conditions, self.facts, self._usual._ethics)
        context.splits, context.past_highs = self.splits, self.past_highs
        return context

    def closes(self, session):
        return self.closing_prices.get(session, {})

    def proposals(self, session):
        return self.planned.get(session, [])


class PaperDesk(ExitStack):
    """Every job starts afresh, as it does in a process of its own. Times are New York's."""

    def __init__(self, folder, first=MONDAY, **sections):
        super().__init__()
        self.folder, self.session, self.now = folder, first, moment(first, "08:00")
        self.alpaca, self.plans = AlpacaApi(lambda: self.now), ScriptedPlans(**sections)
        for ticker in TICKERS:
            self.alpaca.set_price(ticker, 100)
        for module, name, stand_in in (
            (clock, "now", lambda: self.now),
            (clock, "sleep", self.wait),
            (paper, "StoredPlans", lambda *_, **__: self.plans),
            (alpaca, "_Session", self.connect),
            (alpaca.AlpacaQuotes, "closes", lambda *_: {}),  # Here the plans script every close.
        ):
            self.enter_context(patch.object(module, name, stand_in))
        self.home = self.open_home()
        self.ledger, self.switch = self.home.ledger, self.home.kill_switch
        self.ledger.create()
        paper.pin_account(self.home, self.broker)

    def connect(self):
        return self.alpaca.session()

    def open_ledger(self):
        return SqliteLedger(self.folder / "ledger.sqlite", Mirror(self.folder / "audit.jsonl"))

    def open_home(self):
        ledger, operations = self.open_ledger(), Operations(broker="alpaca")
        self.callback(ledger.close)
        return SimpleNamespace(
            root=self.folder,
            mode="paper",
            ledger=ledger,
            kill_switch=KillSwitch(self.folder),
            secrets=SECRETS,
            operations=lambda: operations,
            conditions=lambda **_: self.plans.conditions,
            provider_settings=lambda **_: _NO_SOCKET,
        )

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        self.meanwhile()

    def meanwhile(self):
        """A test replaces this to act while a job waits."""

    def back_up(self):
        self.ledger._db.backup(kept := sqlite3.connect(":memory:"))
        return kept, {one.path: one.path.read_bytes() for one in (self.ledger.mirror, self.ledger.stash_mirror)}

    def restore(self, backup):
        with closing(sqlite3.connect(self.folder / "ledger.sqlite")) as live:
            backup[0].backup(live)
        for path, content in backup[1].items():
            path.write_bytes(content)

    def at(self, hour_and_minute, sessions_later=0, **prices):
        self.session = nyse().shift(self.session, sessions_later)
        self.now = max(self.now, moment(self.session, hour_and_minute))
        for ticker, price in prices.items():
            self.alpaca.set_price(ticker, price)
        return self

    def plan(self, *tickers, is_escalation=False):
        """Each by itself, as escalations are, so that only pricing can keep them within the caps together."""
        context = self.plans.context(self.session)
        state = portfolio_state(self.session, self.book.last_mark, context.policy)
        orders = [plan_orders(buy_decisions(self.session, [ticker]), state, context)[0] for ticker in tickers]
        proposals = [Proposal(order, ["CIO: buy."], is_escalation) for order in orders if order.action == "buy"]
        self.plans.planned[self.session] = proposals

    def due(self):
        return [step for step in STEPS if self._is_due(step)]

    def _is_due(self, step):
        def state():
            return self.ledger.head(), self.alpaca.writes, self.switch.cause(), self.now

        before, is_due = state(), paper.is_due(self.home, step)
        assert state() == before, f"the dry run of {step} changed something"
        return is_due

    def tick(self):
        """As the sensors do."""
        for step in STEPS:
            if self._is_due(step):
                paper.perform(self.home, step)

    def answer(self, card, approves=True, home=None):
        signer = paper.signer_of(self.home) if approves else None
        return Cards((home or self.home).ledger).answer(card.id, "operator", signer, self.now, 5)

    def ask(self, *tickers, **options):
        self.at("10:00").plan(*tickers, **options)
        self.tick()
        return self.cards

    def buy(self, *tickers):
        for card in self.ask(*tickers):
            self.answer(card)
        self.tick()

    def close(self, **prices):
        self.at("15:35", **prices).tick()
        self.at("16:25").tick()

    def control(self, action, **fields):
        self.ledger.append(Control(session=self.session, action=action, by="operator", at=self.now, **fields), self.now)

    def records(self, kind):
        return self.ledger.between(kind, date.min, date.max)

    def entry(self, ticker):
        return [entry for entry in self.records(Entry) if entry.order.ticker == ticker][-1]

    def stops(self, ticker):
        return [(stop.left, stop.price) for stop in self.alpaca.stops(ticker)]

    @property
    def broker(self):
        return factory.alpaca_broker(_NO_SOCKET, SECRETS)

    @property
    def cards(self):
        return Cards(self.ledger).open("pending")

    @property
    def book(self):
        return Book(self.ledger, clock, 1)

    @property
    def alerts(self):
        return [notice.text for notice in self.records(Notice) if notice.is_alert]

    @property
    def sales(self):
        return [(one.exit_reason, -one.qty, one.price) for one in self.records(Posting) if one.exit_reason]


def desk_with(**settings):
    return pytest.mark.parametrize("desk", [settings], indirect=True, ids=[""])
