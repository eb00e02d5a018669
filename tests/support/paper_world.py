"""A paper home with all its outside services on loopback, and a clock that a test can set."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np

from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.ids import trace_id
from agency_assets.core.records import Entry
from resources.storage.files import write_text
from resources.storage.home import Home
from resources.storage.layout import OPERATIONS_FILE
from resources.storage.policy_files import write_section
from tests.support.fake_alpaca import FakeAlpaca
from tests.support.fake_providers import KEYS, FakeProviders
from tests.support.fake_telegram import CHAT, OPERATOR, TOKEN, FakeTelegram
from tests.support.homes import review, set_policy, set_reviews

AGENCY = Path(sys.executable).with_name("agency")
MONDAY, TUESDAY, WEDNESDAY = date(2024, 3, 4), date(2024, 3, 5), date(2024, 3, 6)
TICKERS = tuple(f"T{letter}" for letter in "ABCDEFGHIJKLMNOP")


def free_port():
    """And the one after it is free too, for the desk."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server, suppress(OSError, OverflowError):
            socket.create_server(("127.0.0.1", server.getsockname()[1] + 1)).close()
            return server.getsockname()[1]


def wait_for(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return found


class PaperWorld:
    def __init__(self, folder):
        self.folder, self.root, self._servers = folder, folder / "home", ExitStack()
        self.providers = FakeProviders([*TICKERS, "SPY"], MONDAY)
        days = nyse().between(date(2022, 1, 3), date(2024, 4, 30))
        for number, ticker in enumerate(TICKERS):
            closes = 30 * np.exp(np.cumsum(np.random.default_rng(number).normal(0.0015, 0.012, len(days))))
            self.providers.closes |= {
                (ticker, day): round(float(one), 2) for day, one in zip(days, closes, strict=True)
            }
        self.alpaca, self.telegram = FakeAlpaca(self.now, others=self.providers), FakeTelegram()
        self.set_time(TUESDAY, "07:00")
        for ticker in TICKERS:
            self.alpaca.set_price(ticker, self.providers.close(ticker, MONDAY))

    def __enter__(self):
        for server in (self.providers, self.alpaca, self.telegram):
            self._servers.enter_context(server)
        return self

    def __exit__(self, *_):
        self._servers.close()

    def now(self):
        return datetime.now(UTC) + self._shift

    def sleep(self, seconds):
        self._shift += timedelta(seconds=seconds)
        write_text(self.folder / "clock", str(self._shift / timedelta(seconds=1)))

    def set_time(self, day, new_york_time):
        self._shift = datetime.fromisoformat(f"{day} {new_york_time}").replace(tzinfo=NEW_YORK) - datetime.now(UTC)
        self.providers.session = nyse().last_closed(self.now())
        write_text(self.folder / "clock", str(self._shift / timedelta(seconds=1)))

    @property
    def init_arguments(self):
        key, secret = KEYS.values()
        return [
            *("init", "--mode", "paper", "--home", self.root, "--time-zone", "Europe/Vienna"),
            *("--alpaca-key", key, "--alpaca-secret", secret, "--alpaca-url", self.alpaca.url),
            *("--telegram-token", TOKEN, "--telegram-url", self.telegram.url),
            *("--telegram-chat-id", CHAT, "--telegram-user-id", OPERATOR),
        ]

    def connect(self, **operations):
        """Points the home at these servers, and gives it a list of its own."""
        self.home = home = Home(self.root)
        own = dict.fromkeys(("alpaca_trading_url", "alpaca_data_url"), self.alpaca.url)
        self.providers.configure(home, telegram_url=self.telegram.url, **own)
        set_reviews(home, **dict.fromkeys(TICKERS, review(reviewed_on=MONDAY, confirmed_in_bulk=True)))
        set_policy(home, "universe", min_approved=10)
        write_section(self.root / OPERATIONS_FILE, home.operations().model_copy(update=operations))
        return home

    def entry(self, ticker, session=TUESDAY):
        return self.home.ledger.last_of_trace(Entry, trace_id(session, ticker))

    @property
    def environment(self):
        paths = [Path(__file__).with_name("shifted_clock"), Path(__file__).parents[2]]
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "CLOCK_SHIFT_FILE": str(self.folder / "clock"),
            "AGENCY_HOME": str(self.root),
            "AGENCY_SECRETS_DIR": str(self.folder / "secrets"),
        }

    def run(self, *arguments):
        """The command as a process of its own."""
        command = [AGENCY, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, check=True, capture_output=True, text=True).stdout

    @contextmanager
    def up(self, **variables):
        with (self.folder / "up.log").open("a") as log:
            command = [AGENCY, "up", "--port", str(free_port())]
            process = subprocess.Popen(command, env=self.environment | variables, stdout=log, stderr=log)
            try:
                yield process
            finally:
                process.terminate()
                process.wait(60)

    def files_with(self, *secrets):
        files = [path for path in (*self.root.rglob("*"), self.folder / "up.log") if path.is_file()]
        # In another process, since closing a database file here would drop this one's locks on it.
        command = ["grep", "--files-with-matches", "--fixed-strings", *(f"--regexp={one}" for one in secrets), *files]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()
