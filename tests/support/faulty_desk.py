"""A paper desk whose requests and commits can fail, whose jobs can die, and whose workers take seeded turns."""

import errno
import json
import sqlite3
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import requests

from agency_assets.core.errors import BusyError
from agency_assets.operations import ticks
from resources.storage import audit, files, locks
from resources.storage.audit import Mirror
from resources.storage.kill_switch import KillSwitch
from resources.storage.ledger import SqliteLedger
from tests.support import fault_invariants
from tests.support.fake_alpaca import DirectSession
from tests.support.scripted_paper import PaperDesk

_REQUEST_FAULTS = (
    *("death_before_call", "death_after_call", "lost_request", "lost_reply"),
    *("refused_429", "timeout_504", "requests_used_up"),
)
_WRITE_FAULTS = (*_REQUEST_FAULTS, *["late_request", "duplicate_request"] * 2)
_LEDGER_FAULTS = ("death_before_write", "death_after_write", "full_disk", "full_disk_in_mirror")
PASSING_FAULTS = (*_WRITE_FAULTS, *_LEDGER_FAULTS, "duplicate_activities", "fill_raced_cancel")
_OUTAGES = ("Alpaca answered ", "Alpaca did not answer", "Alpaca's quotes did not answer")


class Death(BaseException):
    """Nothing that a dead process still tries has any effect."""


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


class FaultyDesk(PaperDesk):
    def __init__(self, folder, first, random, **sections):
        self.random, self.turns, self.process = random, Turns(random), threading.local()
        self.trace, self.counts, self.violations = [], Counter(), []
        self.fault_rate, self.is_disk_full, self.stays_full, self.in_the_post = 0, False, False, []
        self.sent_at, self.stop_refusals, self.excuses = {}, [], []
        super().__init__(folder, first, **sections)
        turn_taking_lock = SimpleNamespace(held=partial(self._take_turns_for, locks.TRADING))
        self.enter_context(patch.object(locks, "TRADING", turn_taking_lock))
        # Workers never change turns while they count a request, and this lock would take a third of a run's time.
        self.enter_context(patch.object(locks, "PACING", SimpleNamespace(held=nullcontext)))
        for module in (audit, files):  # A process that dies loses nothing that it has written.
            self.enter_context(patch.object(module, "os", SimpleNamespace(fsync=lambda _: None)))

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
        """As in a paper home, a mirror that fails sets the kill switch."""
        mirror = Mirror(self.folder / "audit.jsonl")
        ledger = SqliteLedger(self.folder / "ledger.sqlite", mirror, KillSwitch(self.folder).trip)
        ledger._db = _Database(ledger._db, self)
        return ledger

    def commit(self, commit):
        fault = self._draw(_LEDGER_FAULTS, rarity=2)
        self._die_if(fault, "death_before_write")
        if fault == "full_disk":
            self.happen(fault)
            self.is_disk_full = True
        if self.is_disk_full or self.stays_full:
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
        if method != "GET":
            self.witness(method, path, body or {})
        self.turns.switch()
        send, is_write = partial(self.deliver, method, path, query, body, headers), method != "GET"
        fault = self._draw(_WRITE_FAULTS) if is_write else self._draw(_REQUEST_FAULTS, rarity=25)
        self.deliver_late_requests(chance=0.05)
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
        if fault == "requests_used_up":
            self.happen(fault)
            self.alpaca.use_up_requests()
        status, text = send()
        self.after_request(is_write)
        self._die_if(fault, "death_after_call")
        if fault in ("lost_reply", "timeout_504"):
            return self._fail(fault)
        if method in ("PATCH", "DELETE") and status < 300 and self._draw(["race"]):
            self._race(self.alpaca.find(path.rpartition("/")[2]))
        if path.endswith("activities") and status == 200 and text != "[]" and self._draw(["twice"], rarity=5):
            self.happen("duplicate_activities")
            text = json.dumps([*json.loads(text), json.loads(text)[-1]])
        return status, text

    def witness(self, method, path, body):
        """A write, as it leaves Agency."""
        self.say(f"{method} {path} {body or ''}")
        self.sent_at[body.get("client_order_id")] = self.now
        self.violations += fault_invariants.forbidden_write(self, method, body)

    def deliver(self, method, path, query, body, headers):
        status, text = self.alpaca.answer(method, path, query, body, headers)
        if method != "GET" and status >= 400:
            self.say(f"refused with {status}: {json.loads(text)['message']}")
            if status in (403, 422) and (body or {}).get("order_class") == "oco" and "must be unique" not in text:
                self.stop_refusals.append((body["symbol"], self.now))
        return status, text

    def after_request(self, is_write):
        """Here something can begin in the middle of a job."""

    def _fail(self, fault):
        self.happen(fault)
        if fault[-3:].isdigit():
            return int(fault[-3:]), "<html>Try again later</html>"
        raise requests.Timeout

    def deliver_late_requests(self, chance):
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

    def work(self, name, home, steps):
        for step in steps:
            self.process.name, self.process.is_job, self.process.is_dead = f"{name} {step}", True, False
            try:
                failure = ticks.tick(home, step).failure
            except Death:
                self.say("dies")
                continue
            if failure:
                self.say(f"ends with {failure.splitlines()[-1]}")
                self.judge_failure(failure)
        vars(self.process).clear()

    def judge_failure(self, failure):
        excuses = self.excuses + ["disk is full"] * (self.is_disk_full or self.stays_full)
        if not (failure.startswith(_OUTAGES) or any(text in failure for text in excuses)):
            self.violations.append(f"crash: {failure}")
