"""A trial is known by what it decides."""

import numpy as np
import pytest

from agency_assets.core.calendar import nyse
from agency_assets.core.performance import Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.core.policy.universe import Candidates, Exclusion
from agency_assets.core.records import Build
from agency_assets.replay import trials
from agency_assets.replay.account_history import AccountHistory
from agency_assets.replay.trial_identity import Tried
from resources.storage.home import Home
from tests.support.homes import day
from tests.support.released_homes import unpack

SESSIONS = nyse().between(day("2023-01-03"), day("2023-12-29"))[:100]
POLICY, SHORTER = Policy(), Policy(exits=ExitPolicy(max_hold_trading_days=3))
EXCLUDING = Policy(candidates=Candidates(exclusions={"LOSER": Exclusion(reason="hindsight")}))


def decided(seed, count=100):
    return Run(*np.random.default_rng(seed).uniform(0, 0.01, (4, 100))).during(slice(count))


def ran(seed, count=100, code="1", policy=POLICY, start=0):
    """Runs with one seed decide alike."""
    history = AccountHistory(SESSIONS[start : start + count], decided(seed, count), [], 0)
    return trials.trial_of(history, policy, "run", "validate", "").model_copy(update={"code_version": code})


@pytest.mark.parametrize(
    ("runs", "count", "strategies", "unseen"),
    [
        pytest.param([ran(1), ran(1)], 1, 1, 100, id="the same again"),
        pytest.param([ran(1, 60), ran(1)], 1, 1, 100, id="more data"),
        pytest.param([ran(1), ran(2, code="2")], 2, 2, 0, id="code that decides differently"),
        pytest.param([ran(1, 60), ran(2, code="2")], 2, 2, 40, id="the same, with new sessions"),
        pytest.param([ran(1, 60), ran(1, code="2")], 1, 1, 100, id="code that decides alike"),
        pytest.param([ran(1), ran(1, policy=SHORTER)], 1, 1, 100, id="a setting that decides alike"),
        pytest.param([ran(1), ran(2, code="2"), ran(1)], 2, 2, 100, id="an edit that was undone"),
        pytest.param([ran(1), ran(2, code="2"), ran(1, code="3")], 2, 2, 100, id="an upgrade after a look"),
        pytest.param([ran(2, 30, start=50), ran(1)], 1, 1, 100, id="a replay from another day"),
        pytest.param([ran(2, 30, start=50), ran(1), ran(1, code="2")], 1, 1, 100, id="the same, and an upgrade"),
        pytest.param([ran(2, 30, start=50), ran(1, code="2")], 2, 2, 70, id="other code beyond comparing"),
        pytest.param([ran(1), ran(2, policy=EXCLUDING)], 2, 1, 100, id="an exclusion"),
        pytest.param([ran(1, 5), ran(2), ran(1, code="2")], 2, 2, 0, id="a short run vouches for no long one"),
    ],
)
def test_only_other_decisions_are_a_new_trial_and_use_up_sessions(runs, count, strategies, unseen):
    tried = Tried(runs, runs[-1])
    assert (tried.count(), *tried.lockbox(SESSIONS)) == (count, strategies, unseen)
    assert len(tried.others(SESSIONS)) == count - 1


def test_a_point_of_the_sweep_counts_again_only_if_it_decides_differently(empty_home, monkeypatch):
    def count_after(code, count, **seeds):
        monkeypatch.setattr(trials, "current_build", lambda: Build(code_version=code, dependency_hash=""))
        runs = {label: decided(seed, count) for label, seed in seeds.items()}
        trials.keep_sweep(empty_home.lake, runs, POLICY, SESSIONS[:count])
        return Tried(trials.all_trials(empty_home.lake), ran(1)).count()

    assert count_after("1", 60, own=1, a=2, like_a=2, b=3) == 3
    assert count_after("2", 100, own=1, a=2, like_a=2, b=3) == 3
    assert count_after("3", 100, own=1, a=2, like_a=4, b=5) == 5


def test_the_trials_of_a_format_1_home_still_count(tmp_path):
    kept = trials.all_trials(Home(unpack("replay", tmp_path)).lake)
    sessions = sorted({one.session for trial in kept for one in trial.days})
    tried = Tried(kept, ran(1))
    assert tried.count() == 1 + len({trial.configuration_id for trial in kept})
    assert tried.lockbox(sessions)[1] == 0
    assert all(np.isfinite(run).all() and run.bought.any() for run in tried.others(sessions))
