"""Sets a paper home up, lets it trade, and reads the figures off the loopback services."""

import os
from bisect import bisect_right
from collections import Counter
from datetime import date, timedelta
from functools import partial
from itertools import chain
from typing import NamedTuple
from unittest.mock import patch

from agency_assets.cli.main import app
from agency_assets.core.calendar import nyse
from agency_assets.core.records import Posting
from resources.runtime import clock
from resources.runtime.secrets import FOLDERS_VARIABLE, VARIABLES
from resources.storage.home import Home
from tests.support.fake_providers import OPTIONAL_KEYS
from tests.support.homes import copy_raw_tables, set_policy, set_reviews
from tests.support.month.daemon import TimedDaemon
from tests.support.month.world import Gap, Message, MonthWorld, moment


class Month(NamedTuple):
    fills: Counter
    inbox: list[Message]
    peak_requests_per_minute: int
    gaps: list[Gap]
    holdings: dict[date, int]
    """As each session's closing half hour begins."""
    ticks: int
    runs: int


def trade(folder, history, sessions, reviews, policy, incidents=()):
    """`policy` maps a section to its changed settings. The home is left in the folder."""
    variables = {FOLDERS_VARIABLE: str(folder / "secrets"), "FINNHUB_API_KEY": OPTIONAL_KEYS["FINNHUB_API_KEY"]}
    with (
        MonthWorld(folder, history, sessions) as world,
        patch.object(clock, "now", world.now),
        patch.object(clock, "sleep", world.sleep),
        patch.object(os, "fsync"),
        patch.dict(os.environ),
    ):
        for variable in chain(*VARIABLES.values()):  # No real key or address takes part.
            os.environ.pop(variable, None)
        os.environ.update(variables)
        _set_up(world, reviews, policy)
        daemon, holdings = TimedDaemon(world), {}

        def count_holdings(day):
            holdings[day] = len(world.alpaca.positions)
            print(f"{folder.name}, {day}: {holdings[day]} holdings", flush=True)

        events = [(world.home.operations().closing_begins(day), partial(count_holdings, day)) for day in sessions]
        for one in incidents:
            events += [(one.begins, partial(one.begin, world)), (one.ends, partial(one.end, world))]
        daemon.live_until(moment(sessions[-1], "20:20"), events)
        peak = busiest_minute(world.alpaca.arrivals)
        return Month(fills_of(world.home), world.inbox, peak, world.alpaca.gaps, holdings, daemon.ticks, daemon.runs)


def _set_up(world, reviews, policy):
    address = world.address.url.replace("http", "json")
    app([*map(str, world.init_arguments), "--alert-address", address], standalone_mode=False)
    world.home = home = Home(world.root)
    at_alpaca = dict.fromkeys(("alpaca_trading_url", "alpaca_data_url"), world.alpaca.url)
    world.providers.configure(home, telegram_url=world.telegram.url, **at_alpaca)
    confirmed = {"reviewed_by": "operator", "reviewed_on": nyse().shift(world.sessions[0], -1)}
    set_reviews(home, **{ticker: review.model_copy(update=confirmed) for ticker, review in reviews.items()})
    for section, changes in policy.items():
        set_policy(home, section, **changes)


def replayed_fills(folder, sessions):
    """Of `agency replay`, with the data and the policy of the paper home in that folder."""
    paper = Home(folder / "home")
    home = Home.create(folder / "replay", "replay", paper.policy())
    copy_raw_tables(paper, home)
    app(
        ["--home", str(home.root), "replay", "--from", str(sessions[0]), "--to", str(sessions[-1])],
        standalone_mode=False,
    )
    return fills_of(home)


def fills_of(home):
    """Shares by day, ticker, price and reason, since Alpaca may fill an order in parts."""
    shares = Counter()
    for one in home.ledger.between(Posting, date.min, date.max):
        if one.kind in ("buy", "sell"):
            shares[one.traded_on, one.ticker, one.price, one.exit_reason] += one.qty
    return shares


def unlike(paper, replay):
    """Each fill that only one side has, or that differs in its shares."""
    keys = sorted(paper.keys() | replay.keys(), key=str)
    return [(*key, paper[key], replay[key]) for key in keys if paper[key] != replay[key]]


def busiest_minute(arrivals):
    minute = timedelta(minutes=1)
    return max((number - bisect_right(arrivals, at - minute) for number, at in enumerate(arrivals, 1)), default=0)


def alarms(inbox):
    """Alerts, and daily reports whose health is not good. Both channels get the same, so one is read."""
    return [one for one in inbox if one.channel == "telegram" and ("🚨" in one.text or "Needs you" in one.text)]
