"""The fault simulation, with some of its ticks in a real process that talks HTTP and gets SIGKILL while it works."""

import json
import multiprocessing
import signal
import threading
import warnings
from contextlib import suppress
from ctypes import c_bool, c_double
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing.connection import wait
from urllib.parse import parse_qsl, urlsplit

from resources.brokers import alpaca
from resources.providers.settings import ProviderSettings
from resources.storage import locks
from tests.support.fault_simulation import Simulation

_FORKS, _HTTP_SESSION = multiprocessing.get_context("fork"), alpaca._Session
_REAL_LOCKS = locks.TRADING, locks.PACING
_KILLS_PER_RUN, _LONGEST_DELAY_SECONDS, _HUNG_AFTER_SECONDS = 2, 0.01, 60


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return  # Its sender was killed halfway.
        request = self.command, address.path, dict(parse_qsl(address.query)), json.loads(body or "null")
        status, text = self.server.answer(*request, self.headers)
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class RealKills(Simulation):
    """The operating system's timing decides where a kill lands, so a seed does not replay exactly."""

    def __init__(self, folder, seed):
        self._seconds, self._timer = _FORKS.RawValue(c_double), None
        super().__init__(folder, seed)
        self._server = self.enter_context(HTTPServer(("127.0.0.1", 0), _Handler))
        self._server.answer = self._answer

    @property
    def now(self):
        """Shared with the child, whose waits move it."""
        return datetime.fromtimestamp(self._seconds.value, UTC)

    @now.setter
    def now(self, moment):
        self._seconds.value = moment.timestamp()

    def run_jobs(self, steps, meanwhile):
        is_trading = self.alpaca.positions or "place_orders" in steps
        if self._ambush or not is_trading or self.counts["kills"] >= _KILLS_PER_RUN or self.random.random() < 0.4:
            super().run_jobs(steps, meanwhile)
            return
        self._sale_ambush = None
        if meanwhile:
            meanwhile()
        for home in self.homes:  # An SQLite connection must not cross a fork.
            home.ledger.close()
        self._watch_child(steps)
        for home in self.homes:
            home.ledger = self.open_ledger()
            self.callback(home.ledger.close)
        self.ledger = self.home.ledger

    def _watch_child(self, steps):
        has_ended, findings = _FORKS.RawValue(c_bool), _FORKS.SimpleQueue()
        self._child, self._timer = _FORKS.Process(target=self._be_child, args=(steps, has_ended, findings)), None
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of libraries' idle threads.
            self._child.start()
        while self._server in wait([self._server, self._child.sentinel], _HUNG_AFTER_SECONDS):
            self._server.handle_request()
        if self._timer:
            self._timer.join()
        self._child.join(1)
        if self._child.exitcode not in (0, -signal.SIGKILL):
            self.violations.append(f"crash: the process hung, or ended with {self._child.exitcode}")
            self._child.kill()
        elif self._child.exitcode and not has_ended.value:
            self.happen("kills")
        while not findings.empty():
            self.violations.append(findings.get())
        findings.close()

    def _be_child(self, steps, has_ended, findings):
        url = f"http://127.0.0.1:{self._server.server_port}"
        alpaca._Session, (locks.TRADING, locks.PACING), self.violations = _HTTP_SESSION, _REAL_LOCKS, []
        self.home.provider_settings = lambda **_: ProviderSettings(alpaca_trading_url=url, alpaca_data_url=url)
        self.home.ledger = self.open_ledger()
        self.work("child", self.home, steps)
        has_ended.value = True
        for violation in self.violations:
            findings.put(violation)

    def _answer(self, method, path, query, body, headers):
        """The kill comes a random few milliseconds after a random request, which is most often a write."""
        self.counts["requests_over_http"] += 1
        if method != "GET":
            self.witness(method, path, body or {})
        if not self._timer and self.random.random() < (0.03 if method == "GET" else 0.5):
            self._timer = threading.Timer(self.random.uniform(0, _LONGEST_DELAY_SECONDS), self._child.kill)
            self._timer.start()
        return self.deliver(method, path, query, body, headers)
