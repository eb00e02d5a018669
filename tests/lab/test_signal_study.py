import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.policy.strategy import Strategy
from agency_assets.ingest.demo_market import LAST_SESSION
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.replay import looks
from resources.storage.home import Home
from tests.support.homes import load, set_policy, sql

FIRST, LAST = nyse().shift(LAST_SESSION, -150), nyse().shift(LAST_SESSION, -30)
PULLBACK = "close / highest(high, 20) - 1"
LATER = datetime(2200, 1, 1, tzinfo=UTC)


def study(home, *expressions, **options):
    return SignalStudy(Snapshots(home)).run(expressions, FIRST, LAST, **options)


@pytest.fixture(scope="module")
def looked_at(demo_data, tmp_path_factory):
    """Read-only: every feature and three more expressions, under the default strategy."""
    home = Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("looks") / "home"))
    return home, study(home, PULLBACK, "rank(mean(volume, 5)) + rank(-std(low, 9))", "1", every_feature=True)


def test_the_ic_equals_a_plain_computation_from_the_views(traded_home):
    cells = sql(
        traded_home,
        f"""select session, rsi_14, close / open from feature_snapshot s join bars b
        on b.date = s.session and b.ticker = s.ticker
        where tradability_status = 'OK' and volume > 0 and session between '{FIRST}' and '{LAST}'""",
    )
    expected = np.mean([spearmanr(day[1], day[2]).statistic for _, day in pd.DataFrame(cells).groupby(0)])
    assert study(traded_home, "rsi_14").signals[0].horizons[0].ic == pytest.approx(expected, abs=1e-9)


def test_a_planted_signal_is_found_and_ranked_first(untraded_home):
    bars = pd.DataFrame(sql(untraded_home, f"select ticker, date, close / open - 1 from bars where date >= '{FIRST}'"))
    noise = np.random.default_rng(0).normal(0, 0.04, len(bars))
    planted = {"ticker": bars[0], "date": bars[1], "name": "planted", "value": bars[2] + noise}
    known = {"available_at": [as_of(day).isoformat() for day in bars[1]]}
    load(untraded_home, "signals.csv", pd.DataFrame(planted | known))
    best = study(untraded_home, every_feature=True).signals[0]
    assert (best.expression, best.finding) == ("planted", "predicts")
    assert best.horizons[0].spread > 0


def test_new_dividends_reach_a_study_that_has_its_returns_loaded(untraded_home):
    before = (loaded := SignalStudy(Snapshots(untraded_home))).run(["rsi_14"], FIRST, LAST).rows()
    load(untraded_home, "dividends.csv", f"ticker,date,amount\nDEMO-01,{LAST},1.5\n")
    assert loaded.run(["rsi_14"], FIRST, LAST).rows() == study(untraded_home, "rsi_14").rows() != before


def test_the_correction_counts_earlier_looks_but_no_repeats(untraded_home):
    assert study(untraded_home, "rsi_14", "adx_14").tries == 2
    report = study(untraded_home, "- rank( rsi_14 )", "atr_pct")
    assert report.tries == 3
    assert all(one.corrected_p_value in (None, min((one.p_value or 1) * 3 * 3, 1)) for one in report.rows())
    assert sql(untraded_home, "select count(*) from signal_looks") == [(4,)]


def test_looks_made_at_once_are_all_kept_and_a_lost_one_is_mended(untraded_home, agency):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: study(Home(untraded_home.root), name), ["rsi_14", "adx_14"]))
    untraded_home.lake.files(tables.LOOKS)[0].unlink()
    assert "agency repair" in agency("signal", "rsi_14").err
    assert agency("repair").code == 0
    assert {one.expression for one in looks.all_looks(untraded_home.lake)} == {"rsi_14", "adx_14"}


def test_a_constant_is_unknown_and_the_page_shows_expressions_as_text(looked_at, untraded_home):
    [constant] = [one for one in looked_at[1].signals if one.expression == "1"]
    assert [(one.ic, one.t_stat, one.turnover) for one in constant.horizons] == [(None,) * 3] * 3
    assert "same value" in constant.conclusion
    page = study(untraded_home, "close <open").page()
    assert "close &lt;open" in page
    assert "<svg" in page


def _cost(home, on_record_at=LATER, **strategy):
    return looks.cost_of(looks.all_looks(home.lake), Strategy(**strategy), on_record_at)


@pytest.mark.parametrize(
    "strategy",
    [
        {"rank_by": "-momentum_12_1"},
        {"features": {"top": "highest(high,20)", "dip": "1-close/top"}, "rank_by": "rank(dip) * 2 + rank(open)"},
        {"rank_by": "rank(std(low, 9)) + rank(open) - rank(mean(volume, 5))"},
        {"personas": {"mine": {"criteria": [{"field": "amihud_20", "bad": 1, "good": 0}]}}},
    ],
)
def test_a_strategy_that_adopts_a_look_loses_its_sessions_and_those_of_its_returns(looked_at, strategy):
    cost = _cost(looked_at[0], **strategy)
    assert cost.seen == set(nyse().between(FIRST, nyse().shift(LAST, 19)))
    assert cost.tries == looked_at[1].tries
    assert _cost(looked_at[0], datetime(2000, 1, 1, tzinfo=UTC), **strategy) == ([], set(), 0)


@pytest.mark.parametrize("strategy", [{}, {"rank_by": "close / highest(high, 60)"}])
def test_looking_at_everything_costs_nothing_to_a_strategy_that_adopts_nothing(looked_at, strategy):
    assert _cost(looked_at[0], **strategy) == ([], set(), 0)


def test_looking_at_a_feature_costs_nothing_until_it_is_put_to_a_new_use(untraded_home):
    set_policy(untraded_home, "strategy", features={"dip": PULLBACK})
    study(untraded_home, "dip")
    assert not _cost(untraded_home, features={"dip": PULLBACK}).seen
    assert _cost(untraded_home, features={"dip": PULLBACK}, rank_by="dip").expressions == ["dip"]


@pytest.mark.usefixtures("untraded_home")
def test_the_command_takes_a_leading_minus_and_gives_json(agency):
    found = json.loads(agency("signal", "-return_5d", "return_5d", "--from", FIRST, "--json").out)
    reverse, plain = (one["horizons"] for one in found["signals"])
    assert [one["sessions"] for one in plain] == [1, 5, 20]
    assert [(-one["ic"], -one["t_stat"]) for one in reverse] == [(one["ic"], one["t_stat"]) for one in plain]
    assert all(found["signals"][0][by] for by in ("by_year", "by_theme", "by_regime"))
    assert "Turnover" in agency("signal", "-high / close", "--from", FIRST).out


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "Name an expression"),
        (["rsi14"], "Did you mean rsi_14"),
        (["rsi_14", "--al"], "no option --al"),
        (["rsi_14", "--from", LAST, "--to", FIRST], "Swap the dates"),
        (["rsi_14", "--to", date(1999, 1, 4)], "no session with prices"),
    ],
)
def test_a_bad_request_is_refused_and_is_no_look(untraded_home, agency, arguments, advice):
    outcome = agency("signal", *arguments)
    assert outcome.code
    assert advice in outcome.err
    assert not looks.all_looks(untraded_home.lake)
