"""Three sessions of the real jobs under seeded faults. Whatever is drawn comes from the seed, so a run replays."""

import errno
import json
import sqlite3
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import requests

from agency_assets.core.broker import BrokerUnavailableError
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import BusyError
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.execution.day import paper
from agency_assets.portfolio.session_context import KnownSplit
from resources.storage import audit, locks
from tests.support import fault_invariants
from tests.support.fake_alpaca import DirectSession
from tests.support.scripted_paper import PaperDesk
from tests.support.scripted_replay import MONDAY

_REQUEST_FAULTS = ("death_before_call", "death_after_call", "lost_request", "lost_reply", "refused_429", "timeout_504")
_WRITE_FAULTS = (*_REQUEST_FAULTS, *["late_request", "duplicate_request"] * 2)
_LEDGER_FAULTS = ("death_before_write", "death_after_write", "full_disk", "full_disk_in_mirror")
_EVENTS = ("late_activities", "partial_fill", "fill_raced_cancel", "split", "lost_stop", "two_workers", "double_press")
FAULT_KINDS = sorted({*_WRITE_FAULTS, *_LEDGER_FAULTS, *_EVENTS, "duplicate_activities"})


class Death(BaseException):
    """Nothing that a dead process still tries has any effect."""


class Outcome(NamedTuple):
    violations: list[str]
    counts: Counter
    trace: list[str]


class Turns:
    """Threads of which one runs at a time. At each `switch`, the seed decides which goes on."""

    def __init__(self, random):
        self._random, self._gates = random, {}

    def run(self, jobs):
        def take_part(job):
            self._gates[threading.current_thread()].acquire()
            try:
                job()
            finally:
                del self._gates[threading.current_thread()]
                if self._gates:
                    self._random.choice(list(self._gates.values())).release()

        threads = [threading.Thread(target=take_part, args=(job,), daemon=True) for job in jobs]
        self._gates = {thread: threading.Semaphore(0) for thread in threads}
        for thread in threads:
            thread.start()
        self._random.choice(list(self._gates.values())).release()
        for thread in threads:
            thread.join()

    def switch(self, chance=0.3):
        own = self._gates.get(threading.current_thread())
        if own and len(self._gates) > 1 and self._random.random() < chance:
            self._random.choice([gate for gate in self._gates.values() if gate is not own]).release()
            own.acquire()


class _Database:
    """SQLite itself, with a hook around each commit."""

    def __init__(self, database, simulation):
        self._database, self._simulation = database, simulation
        database.execute("pragma synchronous = off")  # A process that dies loses nothing that it has written.

    def __getattr__(self, name):
        return getattr(self._database, name)

    def execute(self, statement, *values):
        if statement == "commit":
            return self._simulation.commit(partial(self._database.execute, statement))
        if statement.startswith("begin"):
            self._simulation.turns.switch()
        return self._database.execute(statement, *values)


class Simulation(PaperDesk):
    def __init__(self, folder, seed):
        self.random = random = Random(seed)
        self.turns, self.process = Turns(random), threading.local()
        self.trace, self.counts, self.violations = [], Counter(), []
        self.fault_rate, self.is_disk_full, self.in_the_post = 0, False, []
        self.approvals, self.sent_at, self.applied_splits = {}, {}, {}
        exits = ExitPolicy(max_hold_trading_days=random.choice((1, 2, 7)), profit_protection_pct=0.05)
        super().__init__(folder, nyse().shift(MONDAY, random.randrange(4)), exits=exits)
        self.enter_context(
            patch.object(locks, "TRADING", SimpleNamespace(held=partial(self._take_turns_for, locks.TRADING)))
        )
        self.other_home, self._operators_home = self.open_home(), self.open_home()
        self.alpaca.delay, self.alpaca.renews_legs = random.choice((0, 1, 3, 8)), random.random() < 0.5
        self.usual_lag = self.alpaca.activity_lag = timedelta(seconds=random.choice((0, 0, 2)))
        # Half the accounts would let a careless sale open a short.
        if random.random() < 0.5:
            self.broker.forbid_shorts_and_margin()

    def say(self, text):
        self.trace.append(f"{self.now:%a %H:%M:%S} {getattr(self.process, 'name', '')}: {text}")

    def happen(self, event):
        self.counts[event] += 1
        self.say(event.upper())

    def _draw(self, kinds, rarity=1):
        if getattr(self.process, "is_dead", False):
            raise Death
        if getattr(self.process, "is_job", False) and self.random.random() < self.fault_rate / rarity:
            return self.random.choice(kinds)
        return None

    def _die_if(self, fault, point):
        if fault == point:
            self.happen(fault)
            self.process.is_dead = True
            raise Death

    @contextmanager
    def _take_turns_for(self, lock, root):
        """The product's lock, but a worker that has to wait lets the other run instead of sleeping."""
        with ExitStack() as holding:
            while True:
                with suppress(BusyError):
                    holding.enter_context(lock.held(root, wait_seconds=0))
                    break
                self.turns.switch(chance=1)
            yield

    def open_ledger(self):
        ledger = super().open_ledger()
        ledger._db = _Database(ledger._db, self)
        return ledger

    def commit(self, commit):
        fault = self._draw(_LEDGER_FAULTS, rarity=2)
        self._die_if(fault, "death_before_write")
        if fault == "full_disk":
            self.happen(fault)
            self.is_disk_full = True
        if self.is_disk_full:
            raise sqlite3.OperationalError("database or disk is full")
        commit()
        self.say("commit")
        self._die_if(fault, "death_after_write")
        if fault == "full_disk_in_mirror":
            self.happen(fault)
            self.is_disk_full = True
            with self.ledger.mirror.path.open("ab") as mirror:
                mirror.write(b'{"seq":')
            raise OSError(errno.ENOSPC, "the disk is full")

    def connect(self):
        return DirectSession(self._request)

    def _request(self, method, path, query, body, headers):
        self.turns.switch()
        send, is_write = partial(self.alpaca.answer, method, path, query, body, headers), method != "GET"
        fault = self._draw(_WRITE_FAULTS) if is_write else self._draw(_REQUEST_FAULTS, rarity=25)
        if is_write:
            self.say(f"{method} {path} {body or ''}")
            self.sent_at.setdefault((body or {}).get("client_order_id"), self.now)
        self._deliver_late_requests(chance=0.05)
        self._die_if(fault, "death_before_call")
        if fault == "late_request" and self.alpaca.configuration["no_shorting"]:
            self.in_the_post.append(send)
        elif fault == "late_request":
            fault = "lost_request"  # Only the account's own setting can stop a sale that arrives much later.
        if fault in ("lost_request", "late_request", "refused_429"):
            return self._fail(fault)
        if fault == "duplicate_request":
            self.happen(fault)
            send()
        status, text = send()
        self._die_if(fault, "death_after_call")
        if fault in ("lost_reply", "timeout_504"):
            return self._fail(fault)
        if method in ("PATCH", "DELETE") and status < 300 and self._draw(["race"]):
            self._race(self.alpaca.find(path.rpartition("/")[2]))
        if path.endswith("activities") and text != "[]" and self._draw(["twice"], rarity=5):
            self.happen("duplicate_activities")
            text = json.dumps([*json.loads(text), json.loads(text)[-1]])
        return status, text

    def _fail(self, fault):
        self.happen(fault)
        if fault[-3:].isdigit():
            return int(fault[-3:]), "<html>Try again later</html>"
        raise requests.Timeout

    def _deliver_late_requests(self, chance):
        if self.in_the_post and self.random.random() < chance:
            for send in self.in_the_post:
                self.say(f"a late request arrives: {send()[0]}")
            self.in_the_post.clear()

    def _race(self, order):
        before, is_cancel = len(self.alpaca.activities), order.status == "pending_cancel"
        rival = self.random.choice([one for one in order.group if one.is_active] or [order])
        self.move(order.symbol, rival.price, self.random.choice((None, 7)))
        if is_cancel and len(self.alpaca.activities) > before:
            self.happen("fill_raced_cancel")

    def move(self, ticker, price, shares=None):
        self.say(f"{ticker} trades at {price:.2f}, {shares or 'any number of'} shares")
        self.alpaca.set_price(ticker, round(price, 2), shares)

    def _work(self, name, home, steps):
        for step in steps:
            self.process.name, self.process.is_job, self.process.is_dead = f"{name} {step}", True, False
            try:
                paper.perform(home, step)
            except (Death, BrokerUnavailableError) as ending:
                self.say(f"ends with {type(ending).__name__}")
            except Exception as error:
                self.say(f"ends with {error!r}")
                if not (self.is_disk_full and "disk is full" in str(error)):
                    self.violations.append(f"crash: {error!r}")
        vars(self.process).clear()

    def run(self, *steps, meanwhile=None):
        """Under faults, and sometimes twice at once."""
        self.fault_rate = self.random.choice((0, 0.15, 0.4))
        if self.random.random() < 0.06:
            self.happen("late_activities")
            self.alpaca.activity_lag = timedelta(seconds=45)
        jobs = [partial(self._work, "first", self.home, steps)]
        if self.random.random() < 0.15:
            self.happen("two_workers")
            jobs.append(partial(self._work, "second", self.other_home, steps[::-1]))
        jobs += [meanwhile] if meanwhile else []
        self.turns.run(jobs) if len(jobs) > 1 else jobs[0]()
        self.fault_rate, self.is_disk_full, self.alpaca.activity_lag = 0, False, self.usual_lag

    def recover(self):
        """One tick of the monitor without faults, after which every share must have its stop."""
        self.wait(60)
        self._work("recovery", self.home, ["manage_exits", "closing_exits"])
        self.violations += fault_invariants.unprotected(self.alpaca)

    def _answer_cards(self, cards):
        for card in cards:
            wish = self.random.choices(("approve", "reject", "ignore"), (8, 1, 1))[0]
            if wish == "approve":
                self.approvals[card.ticker] = card.order, self.now
            presses = [] if wish == "ignore" else [wish == "approve"]
            if presses and self.random.random() < 0.3:
                self.happen("double_press")
                presses.append(True)
            for approves in presses:
                self.say(f"{card.ticker}: the operator presses {'approve' if approves else 'reject'}")
                try:
                    self.answer(card, approves, self._operators_home)
                except sqlite3.OperationalError:
                    break

    def _enter(self, tickers):
        self.at("10:00").plan(*tickers)
        for _ in range(2):
            self.run("request_approvals")
        self.wait(30)
        self.run("request_approvals", "place_orders", meanwhile=partial(self._answer_cards, self.cards))
        for ticker in tickers:
            self.move(ticker, *self.random.choice(((100, None), (100, None), (99.9, 30), (100.4, None))))
        self.wait(self.random.choice((*[5] * 9, 20 * 60)))
        self.run("place_orders")
        for _ in range(2):
            for ticker in tickers:
                self.move(ticker, self.alpaca.prices[ticker] + 0.2)
            if not (resting := [one for one in self.alpaca.working() if one.side == "buy"]):
                break
            self.wait(10 * 60)
            self.run("follow_fills")
            if self.random.random() < 0.5:
                self.move(resting[0].symbol, 100, self.random.choice((None, 20)))
                self.move(resting[0].symbol, 100.3)
            self.recover()

    def _drift(self, *changes):
        for ticker in list(self.alpaca.positions):
            price = self.alpaca.prices[ticker] * self.random.choice(changes)
            self.move(ticker, price, self.random.choice((None, None, 15)))

    def _steady(self):
        for ticker in list(self.alpaca.positions):
            self.move(ticker, self.alpaca.prices[ticker])

    def _overnight(self):
        for ticker in list(self.alpaca.positions):
            chance = self.random.random()
            if chance < 0.12 and ticker not in self.plans.splits:
                self.happen("split")
                is_applied, is_known = self.random.choice(((False, False), (False, True), (True, True)))
                self.plans.splits[ticker] = [KnownSplit(self.session, 2)] * is_known
                # A broker splits no position while a sale of it is on its way.
                if is_applied and all(one.type != "market" for one in self.alpaca.working(ticker)):
                    self.applied_splits[ticker] = self.now
                self.alpaca.split(ticker, 2, ticker in self.applied_splits)
            elif chance < 0.18 and (stops := self.alpaca.stops(ticker)):
                self.happen("lost_stop")
                self.alpaca.end_group(stops[0], "expired")

    def _hold(self):
        self.at("15:31")
        for changes in ((1.02, 1.03, 1.045, 0.99), (1, 1.01, 1.025, 1.025, 0.95, 1.06)):
            self.wait(5 * 60)
            self._drift(*changes)
            self.run("closing_exits")
            self._steady()
            if self.random.random() < 0.5:
                self.recover()
        self._deliver_late_requests(chance=1)
        self.at("16:25").run("close_day")
        self._deliver_late_requests(chance=1)

    def _open(self):
        self.at("08:00", 1)._overnight()
        self.at("09:31")._drift(1, 1.01, 0.98)
        self.run("manage_exits")
        self._steady()
        self.recover()

    def play(self):
        self._enter(["AAA", "BBB"])
        self._hold()
        self._open()
        if self.random.random() < 0.25:
            self._enter(["CCC"])
        self._hold()
        self._open()
        self._deliver_late_requests(chance=1)
        self.at("15:50").recover()
        self.at("16:25")._work("recovery", self.home, ["close_day"])
        self.violations += fault_invariants.of_history(self)
        orders = self.alpaca.orders
        self.counts["partial_fill"] = sum(0 < order.filled_qty < order.qty for order in orders)
        self.counts["entries_filled"] = len({one.symbol for one in orders if one.side == "buy" and one.filled_qty})
        self.counts["exits_filled"] = sum(order.side == "sell" and order.filled_qty > 0 for order in orders)
        self.counts["stops_raised"] = sum(order.type == "stop" and order.replaced_by is not None for order in orders)


def simulate(seed):
    no_wait_for_the_disk = patch.object(audit, "os", SimpleNamespace(fsync=lambda _: None))
    with TemporaryDirectory() as folder, no_wait_for_the_disk, Simulation(Path(folder), seed) as simulation:
        simulation.play()
        trace = [*simulation.trace, f"the ledger ends at {simulation.ledger.head()}"]
        return Outcome(simulation.violations, simulation.counts, trace)
