"""The real order and exit code, ledger and simulated broker, on bars and facts that a test scripts."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np

from agency_assets.core import tables
from agency_assets.core.broker import BrokerUnavailableError, Connection
from agency_assets.core.calendar import nyse
from agency_assets.core.fill_model import DayBar
from agency_assets.core.ids import trace_id
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.execution.account import projections
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.marks import closing_mark
from agency_assets.execution.day.approver import AutomaticApprover
from agency_assets.execution.day.trading_day import TradingDay
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.sizing import plan_orders
from agency_assets.portfolio.assets import portfolio_state
from agency_assets.portfolio.session_context import Facts, SessionContext
from agency_assets.universe.ethics import EthicsScreen
from resources.brokers.simulator import ACCOUNT_ID, SimulatedBroker
from resources.storage.audit import Mirror
from resources.storage.ledger import SqliteLedger
from tests.support.homes import day, review

MONDAY = day("2024-03-04")
TICKERS = ("AAA", "BBB", "CCC", "DDD", "EEE", "FFF", "GGG", "HHH", "III", "XOM")
QUIET_DAY = DayBar(100, 100.5, 99.5, 100)
USUAL_FACTS = Facts(True, 100.0, 2.0, 1e8, 15.0, None, True)


class ScriptedFacts:
    def __init__(self):
        self.facts, self.returns, self.prices = {}, {}, self

    def lookup(self, _session, ticker):
        return USUAL_FACTS._replace(**self.facts.get(ticker, {}))

    def returns_before(self, _session, tickers, count):
        returns = np.full((len(tickers), count), np.nan)
        for row, ticker in zip(returns, tickers, strict=True):
            known = self.returns.get(ticker, _usual_returns(ticker, count))
            row[count - len(known) :] = known
        return returns


def _usual_returns(ticker, count):
    return np.random.default_rng(TICKERS.index(ticker)).normal(0, 0.01, count) if ticker in TICKERS else []


class ScriptedBars:
    def __init__(self):
        self.bars, self.actions, self.delisted = {}, [], set()

    def turn_to(self, _session):
        actions, self.actions = self.actions, []
        return actions

    def is_delisted(self, ticker):
        return ticker in self.delisted

    def has_failed(self, _ticker):
        return False

    def bar(self, ticker):
        return self.bars.get(ticker, QUIET_DAY)


class UnreliableBroker:
    """Passes calls on, but can lose a request or its reply. Tests replace methods to lie in other ways."""

    def __init__(self, broker):
        self.real, self.writes = broker, []
        self.lose_request = self.lose_reply = None

    def __getattr__(self, name):
        method = getattr(self.real, name)
        if name not in ("submit", "cancel", "replace"):
            return method

        def write(*arguments):
            self.writes.append((name, *arguments))
            if len(self.writes) == self.lose_request:
                raise BrokerUnavailableError
            reply = method(*arguments)
            if len(self.writes) == self.lose_reply:
                raise BrokerUnavailableError
            return reply

        return write


def scripted_context(session=MONDAY, facts=None, mode="replay", themes=None, **sections):
    reviews = {ticker: review(themes=(themes or {}).get(ticker, ["ai"])) for ticker in TICKERS}
    policy = Policy(**{"candidates": Candidates(reviews=reviews)} | sections)
    ethics = EthicsScreen(policy, tables.COMPANIES.schema.empty_table(), tables.TICKER_CHANGES.schema.empty_table())
    return SessionContext(session, Conditions(policy, "hash", mode, False), facts or ScriptedFacts(), ethics)


def buy_decisions(session, tickers):
    common = {"session": session, "action": "buy", "data_snapshot_hash": "snapshot"}
    return [
        common | {"ticker": ticker, "trace_id": trace_id(session, ticker), "shortlist_rank": rank}
        for rank, ticker in enumerate(tickers, 1)
    ]


class Desk:
    def __init__(self, folder, first=MONDAY, **settings):
        self.ledger = SqliteLedger(":memory:", Mirror(folder / "audit.jsonl"))
        self.ledger.create()
        self.settings, self.history, self.facts, self.is_halted = settings, ScriptedBars(), ScriptedFacts(), False
        self.first, self.session = first, nyse().shift(first, -1)
        self.broker = UnreliableBroker(SimulatedBroker(self.history, self.context.policy.simulation))
        self.approver = AutomaticApprover(self.broker)
        self.signer = self.approver.signer
        self.restart()

    def restart(self):
        """As after a crash: all that is left is the ledger and the broker."""
        self.book = Book(self.ledger, self.broker, 1)
        connection = Connection(self.broker, self.broker, self.broker, ACCOUNT_ID)
        plans = SimpleNamespace(context=lambda _: self.context, proposals=lambda _: self._proposals)
        switch = SimpleNamespace(level=lambda: Level(self.is_halted))
        self.trading = TradingDay(self.book, connection, self.approver, plans, switch)

    @property
    def context(self):
        return scripted_context(self.session, self.facts, **self.settings)

    def plan(self, *tickers):
        state = portfolio_state(self.session, self.book.last_mark, self.context.policy)
        return plan_orders(buy_decisions(self.session, tickers), state, self.context)

    def open(self, **bars):
        self.session = nyse().shift(self.session, 1)
        self.history.bars = {ticker: DayBar(*prices) if prices else None for ticker, prices in bars.items()}
        self.broker.open_session(self.session)
        self.trading.monitor.review(self.context, is_close=False)

    def buy(self, *tickers):
        self._proposals = [Proposal(order) for order in self.plan(*tickers) if order.action == "buy"]
        self.trading.propose_entries()

    def close(self):
        self.broker.run_to_close()
        self.trading.monitor.review(self.context, is_close=True)
        self.book.save_mark(closing_mark(self.book, self.broker, self.context))

    def day(self, *buys, **bars):
        self.open(**bars)
        self.buy(*buys)
        self.close()

    def _span(self):
        return [self.first, self.session + timedelta(days=1)]

    @property
    def trades(self):
        return projections.trades(self.ledger, self._span())

    @property
    def results(self):
        return projections.execution_results(self.ledger, self._span())

    @property
    def health(self):
        return projections.health_reports(self.ledger, self._span())[-1]

    @property
    def sales(self):
        flows = projections.cash_flows(self.ledger, self._span())
        return [(str(flow.session), flow.exit_reason, -flow.qty, flow.price) for flow in flows if flow.exit_reason]
