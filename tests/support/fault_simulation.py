"""Three sessions of the real ticks under seeded faults. Whatever is drawn comes from the seed, so a run replays."""

import sqlite3
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agency_assets.core.calendar import nyse
from agency_assets.core.operations import Level
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy
from agency_assets.core.records import Notice, Position, Posting
from agency_assets.operations import controls
from agency_assets.portfolio.session_context import KnownSplit
from tests.support import fault_invariants
from tests.support.fault_incidents import INCIDENTS, STOPPING_EXITS
from tests.support.faulty_desk import PASSING_FAULTS, FaultyDesk
from tests.support.scripted_paper import moment
from tests.support.scripted_replay import MONDAY
from tests.support.true_reasons import Truth

_SPLITS = {
    # Whether the broker applies it, Agency knows of it, and the broker keeps the orders.
    "split_unapplied": (False, False, False),
    "split_known_unapplied": (False, True, False),
    "split_known": (True, True, False),
    "split_unknown_orders_cancelled": (True, False, False),
    "split_unknown_orders_kept": (True, False, True),
}
_EVENTS = (
    *("late_activities", "partial_fill", "lost_stop", "two_workers", "double_press", "sale_by_hand", "restore"),
    *("freeze_in_a_sale", "nap", "sleep", "late_funding", "late_fees", "legs_under_first", "legs_under_newest"),
)
FAULT_KINDS = sorted({*PASSING_FAULTS, *INCIDENTS, *_SPLITS, *_EVENTS})
_EXIT_STEPS = ("follow_fills", "manage_exits", "closing_exits")
_NERVOUS = RiskPolicy(half_size_drawdown_pct=0.001, reduce_drawdown_pct=0.002, flatten_drawdown_pct=0.005)


class Outcome(NamedTuple):
    violations: list[str]
    counts: Counter
    trace: list[str]


class Simulation(FaultyDesk):
    def __init__(self, folder, seed):
        random, self._ambush, self._sale_ambush = Random(seed), None, None
        exits = ExitPolicy(max_hold_trading_days=random.choice((1, 2, 7)), profit_protection_pct=0.05)
        risk = _NERVOUS if random.random() < 0.15 else RiskPolicy()
        super().__init__(folder, nyse().shift(MONDAY, random.randrange(4)), random, exits=exits, risk=risk)
        self.homes = _, self._other_home, self.operators_home = self.home, self.open_home(), self.open_home()
        self.approvals, self.truth, self._lost_records = {}, Truth(self.alpaca, exits, risk), []
        self._bad_luck = random.choice((1, 1, 3))  # So that rare faults also meet each other.
        self._backup, self._restores = self.back_up(), self._befalls(0.3)
        self.alpaca.delay, self.alpaca.renews_legs = random.choice((0, 1, 3, 8)), random.random() < 0.3
        self.alpaca.legs_under = random.choice(("first", "newest"))
        self.alpaca.fill_time = timedelta(seconds=random.choice((1, 2, 2, 6)))
        self.usual_lag = self.alpaca.activity_lag = timedelta(seconds=random.choice((0, 0, 2)))
        # Half the accounts would let a careless sale open a short.
        if random.random() < 0.5:
            self.broker.forbid_shorts_and_margin()

    def _befalls(self, chance):
        return self.random.random() < chance * self._bad_luck

    def move(self, ticker, price, shares=None):
        super().move(ticker, price, shares)
        self.truth.observe()

    def ever_recorded(self, kind):
        """Also what a restore has since taken out of the ledger."""
        return [one for one in self._lost_records if isinstance(one, kind)] + self.records(kind)

    @property
    def is_selling(self):
        return any(position.pending_exit for position in self.operators_home.ledger.still_open(Position))

    def resume(self):
        self.say(controls.resume(self.operators_home, "operator"))
        self.truth.set_mark()

    def after_request(self, is_write):
        if self._ambush and self.random.random() < (0.5 if is_write else 0.02):
            self._spring()
        elif self._sale_ambush and is_write and self.random.random() < 0.5 and self.is_selling:
            self._ambush, self._sale_ambush = self._sale_ambush, None
            self._spring()

    def meanwhile(self):
        if getattr(self.process, "is_job", False):
            self.after_request(is_write=True)

    def _spring(self):
        ambush, self._ambush = self._ambush, None
        if ambush:
            ambush()

    def run(self, *steps, meanwhile=None):
        """Under passing faults, sometimes twice at once, and sometimes into an incident that lasts."""
        if self._restores and self.random.random() < 0.1:
            self._backup = self.back_up()
        with ExitStack() as incident:
            begun = []

            def begin(name):
                self.happen(name)
                begun.extend((name, self.now))
                incident.enter_context(INCIDENTS[name](self))

            if not self._ambush and self._befalls(0.12 if self.alpaca.positions else 0.02):
                self._ambush = partial(begin, self.random.choice(list(INCIDENTS)))
            elif not self._ambush and self._befalls(0.15):
                self._sale_ambush = partial(begin, self.random.choice([*STOPPING_EXITS, *["freeze"] * 6]))
            self.run_jobs(steps, meanwhile)
            self._sale_ambush = None
            if not begun:
                return
            self._endure(*begun)
        self.say(f"{begun[0]} is over")
        self.recover()

    def run_jobs(self, steps, meanwhile):
        self.fault_rate = self.random.choice((0, 0.15, 0.4))
        if self.random.random() < 0.06:
            self.happen("late_activities")
            self.alpaca.activity_lag = timedelta(seconds=45)
        jobs = [partial(self.work, "first", self.home, steps)]
        if self.random.random() < 0.15:
            self.happen("two_workers")
            jobs.append(partial(self.work, "second", self._other_home, steps[::-1]))
        jobs += [meanwhile] if meanwhile else []
        self.turns.run(jobs) if len(jobs) > 1 else jobs[0]()
        self.fault_rate, self.is_disk_full, self.alpaca.activity_lag = 0, False, self.usual_lag
        self._spring()

    def _endure(self, name, since):
        """The daemon ticks on. What does not stop exits excuses no share without a stop."""
        if name not in (*STOPPING_EXITS, "503_for_writes"):
            self.recover()
            return
        self._steady()
        for _ in range(3):
            self.wait(61)
            writes = len(self.alpaca.writes)
            self.work("incident", self.home, _EXIT_STEPS)
            if name in STOPPING_EXITS or len(self.alpaca.writes) > writes:
                self._judge_health(name, since)
            else:
                since = self.now  # No exit has needed a write yet.
        if name == "freeze" and nyse().is_open(self.now):
            self.violations += fault_invariants.left_bare_by_a_freeze(self)

    def _judge_health(self, cause, since):
        if self.now - since > fault_invariants.TWO_TICKS:
            self.counts["moments_without_exits"] += 1
            self.violations += fault_invariants.false_calm(self.operators_home, cause, since)

    def recover(self):
        """One tick of the monitor without faults, after which every share must have its stop."""
        self.wait(60)
        self._steady()
        self.work("recovery", self.home, ["manage_exits", "closing_exits"])
        if nyse().is_open(self.now):  # Otherwise the next open is the first moment at which it can sell.
            self.violations += fault_invariants.unprotected(self.alpaca)

    def _answer_cards(self, cards):
        for card in cards:
            wish = self.random.choices(("approve", "reject", "ignore"), (14, 1, 1))[0]
            if wish == "approve":
                self.approvals[card.ticker] = card.order, self.now
            presses = [] if wish == "ignore" else [wish == "approve"]
            if presses and self.random.random() < 0.3:
                self.happen("double_press")
                presses.append(True)
            for approves in presses:
                self.say(f"{card.ticker}: the operator presses {'approve' if approves else 'reject'}")
                try:
                    self.answer(card, approves, self.operators_home)
                except sqlite3.OperationalError:
                    break

    def _enter(self, tickers):
        self.at("10:00").plan(*tickers)
        for _ in range(2):
            self.run("request_approvals")
        self.wait(30)
        for ticker in tickers:
            self.move(ticker, self.random.choice((100, 100, 100.2)))
        self.run("request_approvals", "place_orders", meanwhile=partial(self._answer_cards, self.cards))
        for ticker in tickers:
            self.move(ticker, *self.random.choice(((100, None), (100, None), (99.9, 30), (100.4, None))))
        self.wait(self.random.choice((*[5] * 7, 14 * 60 + 30, 20 * 60)))
        self.run("place_orders")
        for _ in range(2):
            for ticker in tickers:
                self.move(ticker, self.alpaca.prices[ticker] + 0.2)
            if not (resting := [one for one in self.alpaca.working() if one.side == "buy"]):
                break
            self.wait(10 * 60)
            self.run("follow_fills")
            for order in (one for one in resting if self.random.random() < 0.6):
                self.wait(10)
                self.move(order.symbol, 100, self.random.choice((None, None, 20)))
                self.move(order.symbol, 100.3)
            self.recover()
        for ticker in (ticker for ticker in tickers if self.random.random() < 0.25):
            self.truth.releases[ticker] = release = nyse().shift(self.session, self.random.choice((2, 3, 20)))
            self.plans.facts.facts[ticker] = {"next_earnings_date": release}

    def _drift(self, *changes):
        for ticker in list(self.alpaca.positions):
            price = self.alpaca.prices[ticker] * self.random.choice(changes)
            self.move(ticker, price, self.random.choice((None, None, 15)))

    def _steady(self):
        for ticker in list(self.alpaca.positions):
            self.move(ticker, self.alpaca.prices[ticker])

    def _overnight(self):
        for ticker in list(self.alpaca.positions):
            if self._befalls(0.2) and ticker not in self.truth.splits:
                self._split(ticker)
            elif self._befalls(0.08) and (stops := self.alpaca.stops(ticker)):
                self.happen("lost_stop")
                self.alpaca.end_group(stops[0], "expired")
                self.truth.lost_stops.append((ticker, self.now))

    def _split(self, ticker):
        # A broker splits no position while a purchase or a sale of it is on its way.
        is_busy = any(one.type == "market" or one.side == "buy" for one in self.alpaca.working(ticker))
        self.happen(kind := self.random.choice(list(_SPLITS)[: 2 if is_busy else None]))
        is_applied, is_known, keeps_orders = _SPLITS[kind]
        self.plans.splits[ticker] = [KnownSplit(self.session, 2)] * is_known
        self.truth.split(ticker, is_applied, is_known, keeps_orders)
        self.alpaca.split(ticker, 2, is_applied, keeps_orders)
        self.truth.observe()

    def _sell_by_hand(self):
        for ticker, qty in list(self.alpaca.positions.items())[:1]:
            if stops := self.alpaca.stops(ticker):
                self.happen("sale_by_hand")
                self.alpaca.end_group(stops[0])
                self.alpaca.trade_by_hand(ticker, "sell", qty)
                self.recover()

    def _restore(self):
        self.happen("restore")
        self.deliver_late_requests(chance=1)
        self._lost_records += [one for kind in (Position, Posting, Notice) for one in self.records(kind)]
        self.restore(self._backup)
        self.switch.trip("the home was restored", Level.HALTED)
        self._restores = False
        self.recover()
        self.resume()

    def _nap(self):
        self.happen("nap")
        self.wait(seconds := self.random.choice((125, 200, 400)))
        self._judge_health("nap", self.now - timedelta(seconds=seconds))

    def _sleep(self):
        """Through the close, and perhaps from the middle of a job."""
        self.happen("sleep")
        since = self.now
        self.deliver_late_requests(chance=1)
        self.wait(10)
        self.alpaca.finish_pending()
        self._close_market()
        self.now = moment(nyse().shift(self.session, 1), "08:00")
        self._judge_health("sleep", since)

    def _close_market(self):
        self.plans.closing_prices[self.session] = dict(self.alpaca.prices)
        self.truth.set_mark()

    def _hold(self):
        self.at("15:31")
        for changes in ((1, 1.01, 1.02, 1.03, 1.045, 0.99, 0.985), (1, 1, 1, 1.01, 0.99, 1.025, 1.025, 0.95, 1.06)):
            self.wait(5 * 60)
            self._drift(*changes)
            if self._befalls(0.06):
                self._ambush = self._sleep
                if self.random.random() < 0.5:
                    self._spring()
                else:
                    self.run("closing_exits")
                return
            self.run("closing_exits")
            self._steady()
            if self.random.random() < 0.5:
                self.recover()
        self.deliver_late_requests(chance=1)
        self._close_market()
        self.at("16:25").run("close_day")
        self.deliver_late_requests(chance=1)

    def _open(self):
        self.at("08:00", 1)._overnight()
        if self.book.last_mark.session < nyse().shift(self.session, -1):
            self.run("manage_exits", "close_day")
        if self._restores and self.random.random() < 0.25:
            self._restore()
        self.at("09:31")._drift(1, 1.01, 0.98)
        self.run("manage_exits")
        self.recover()
        self.deliver_late_requests(chance=1)
        for event, chance in ((self._nap, 0.1), (self._sell_by_hand, 0.06), (self._restore, 0.5 * self._restores)):
            if self.random.random() < chance:
                event()

    def play(self):
        self._enter(["AAA", "BBB"])
        self._hold()
        self._open()
        if self.random.random() < 0.25:
            self._enter(["CCC"])
        self._hold()
        self._open()
        self.deliver_late_requests(chance=1)
        self.at("15:50").recover()
        self.at("16:25").work("recovery", self.home, ["close_day"])
        self.violations += fault_invariants.of_history(self)
        self._count()

    def _count(self):
        orders, listed = self.alpaca.orders, Counter(one["activity_type"] for _, one in self.alpaca.activities)
        self.counts["late_funding"], self.counts["late_fees"] = listed["JNLC"], listed["FEE"]
        repriced = [one for one in orders if one.side == "buy" and one.replaces and one.filled_qty]
        self.counts.update("legs_under_newest" if one.shows_legs else "legs_under_first" for one in repriced)
        self.counts["partial_fill"] = sum(0 < order.filled_qty < order.qty for order in orders)
        self.counts["entries_filled"] = len({one.symbol for one in orders if one.side == "buy" and one.filled_qty})
        self.counts["exits_filled"] = sum(order.side == "sell" and order.filled_qty > 0 for order in orders)
        self.counts["stops_raised"] = sum(order.type == "stop" and order.replaced_by is not None for order in orders)
        self.counts.update(f"sold/{reason}" for reason, *_ in self.sales)


def simulate(seed, kind=Simulation):
    with TemporaryDirectory() as folder, kind(Path(folder), seed) as simulation:
        simulation.play()
        trace = [*simulation.trace, f"the ledger ends at {simulation.ledger.head()}"]
        return Outcome(simulation.violations, simulation.counts, trace)
