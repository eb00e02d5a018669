"""A paper home without a broker account: real plans, cards and jobs, and the simulator on each day's bars."""

import shutil
from contextlib import contextmanager
from datetime import timedelta

import pytest

from agency_assets.cli.run import run_session
from agency_assets.compliance.cards import Cards
from agency_assets.core.broker import SIMULATOR_STATE
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.core.records import Entry, Mark, Posting
from agency_assets.execution.day import paper
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations import controls
from resources.runtime import clock
from resources.runtime.secrets import FOLDERS_VARIABLE, Secrets
from resources.storage.home import Home
from tests.support.fake_models import FakeModels
from tests.support.fake_providers import KEYS, OPTIONAL_KEYS, FakeProviders
from tests.support.homes import day, review
from tests.support.scripted_paper import STEPS, moment
from tests.support.scripted_replay import MONDAY

FRIDAY, TUESDAY = day("2024-03-01"), MONDAY + timedelta(days=1)


class Operator:
    def __init__(self, home, world):
        self.home, self.world, self.now = home, world, None

    def due(self):
        before = self.home.ledger.head(), self.home.ledger.recall(SIMULATOR_STATE)
        due = [step for step in STEPS if paper.is_due(self.home, step)]
        assert (self.home.ledger.head(), self.home.ledger.recall(SIMULATOR_STATE)) == before
        return due

    def tick(self, session, time):
        self.now = moment(session, time)
        done = self.due()
        for step in done:
            paper.perform(self.home, step)
        assert self.due() == []
        return done

    def evening(self, session, **bar):
        """The day's bars arrive; AAA's may be given."""
        self.world.session, self.now = session, moment(session, "17:00")
        self.world.bars[f"{session}"] = bar
        sync(self.home, self.now, lambda _: None)
        assert self.tick(session, "17:00") == ["close_day"]

    def approve(self, time):
        assert self.tick(MONDAY, time) == ["request_approvals"]
        cards = Cards(self.home.ledger)
        [card] = cards.open()
        cards.answer(card.id, "operator", paper.signer_of(self.home), self.now, 5)
        assert self.tick(MONDAY, time) == ["place_orders"]
        return card.order

    @property
    def fills(self):
        postings = self.home.ledger.between(Posting, MONDAY, TUESDAY)
        return [(one.session, one.exit_reason or one.kind, one.price) for one in postings]

    @property
    def status(self):
        return self.home.ledger.last(Entry).status


class World(FakeProviders):
    def __init__(self):
        super().__init__(["AAA", "SPY"], FRIDAY)
        self.bars, self.calendar = {}, [("AAA", day("2024-03-20"))]

    def _bars(self, path, query):
        reply = super()._bars(path, query)
        for bar in (reply["bars"] or {}).get("AAA", ()):
            bar |= self.bars.get(bar["t"][:10], {})
        return reply


@contextmanager
def operating(home):
    with pytest.MonkeyPatch.context() as monkeypatch, World() as world:
        monkeypatch.setenv(FOLDERS_VARIABLE, str(home.root.parent / "secrets"))
        for name, secret in (KEYS | {"FINNHUB_API_KEY": OPTIONAL_KEYS["FINNHUB_API_KEY"]}).items():
            monkeypatch.setenv(name, secret)
        Secrets(home.settings.id).put("signing_secret", "signed-by-the-test")
        world.configure(home)
        operator = Operator(Home(home.root), world)
        monkeypatch.setattr(clock, "now", lambda: operator.now)
        yield operator


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Read-only: a home on Monday morning, with a plan to buy AAA."""
    policy = Policy(candidates=Candidates(reviews={"AAA": review()}))
    home = Home.create(tmp_path_factory.mktemp("planned") / "home", "paper", policy)
    with operating(home) as operator, FakeModels() as models:
        models.configure(home)
        operator.evening(FRIDAY)
        operator.now = moment(MONDAY, "08:00")
        run_session(operator.home, MONDAY, again=False)
        operator.home.ledger.close()
    return home.root


@pytest.fixture
def operator(planned, tmp_path):
    with operating(Home(shutil.copytree(planned, tmp_path / "home"))) as operator:
        yield operator


def test_an_order_placed_before_the_open_meets_the_whole_bar(operator):
    order = operator.approve("08:30")
    limit, stop = order.limit_price, order.stop_loss_price
    assert (operator.tick(MONDAY, "16:30"), operator.fills) == ([], [])
    operator.evening(MONDAY, o=limit + 0.2, h=limit + 0.4, l=limit - 0.2, c=limit + 0.3)
    operator.evening(TUESDAY, o=limit, h=limit, l=stop - 0.1, c=limit)
    assert operator.fills == [(MONDAY, "buy", limit), (TUESDAY, "STOP_HIT", stop)]
    marks = operator.home.ledger.between(Mark, FRIDAY, TUESDAY)
    assert [(len(mark.holdings), mark.agrees_with_broker) for mark in marks] == [(0, True), (1, True), (0, True)]


@pytest.mark.parametrize(("close_above_limit", "status"), [(0.3, "EXPIRED"), (-0.1, "FILLED")])
def test_a_later_order_meets_only_the_close(operator, close_above_limit, status):
    order = operator.approve("11:00")
    limit, close = order.limit_price, round(order.limit_price + close_above_limit, 2)
    operator.evening(MONDAY, o=limit - 0.2, h=limit + 0.4, l=order.stop_loss_price - 0.1, c=close)
    assert (operator.status, operator.fills) == (status, [(MONDAY, "buy", close)] * (status == "FILLED"))


def test_a_trade_that_opens_and_closes_during_a_freeze_is_booked_and_jams_nothing(operator):
    order = operator.approve("08:30")
    limit, stop = order.limit_price, order.stop_loss_price
    operator.home.kill_switch.trip("test", Level.FROZEN)
    operator.evening(MONDAY, o=limit, h=limit, l=stop - 0.1, c=limit)
    operator.home.kill_switch.lift()
    operator.evening(TUESDAY)
    assert (operator.status, operator.fills) == ("FILLED", [(MONDAY, "buy", limit), (MONDAY, "STOP_HIT", stop)])


def test_a_sale_that_is_ordered_during_a_session_gets_its_close_and_not_the_open_before(operator):
    price = operator.approve("08:30").limit_price
    operator.evening(MONDAY, o=price, h=price, l=price, c=price)
    operator.now, close = moment(TUESDAY, "11:00"), round(price - 0.2, 2)
    assert "at this close" in controls.sell(operator.home, "AAA", "me")
    operator.evening(TUESDAY, o=price, h=price, l=close, c=close)
    assert operator.fills[-1] == (TUESDAY, "OPERATOR_SALE", close)
