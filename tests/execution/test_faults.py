"""A quick part of `make bench NAME=faults`."""

from collections import Counter

import pytest

from benchmarks.faults import TRADES
from tests.support.fault_simulation import FAULT_KINDS, simulate
from tests.support.planted_bugs import BUGS, first_seed_that_finds


def test_every_kind_of_fault_happens_and_trading_goes_on_within_the_rules():
    outcomes = {seed: simulate(seed) for seed in range(40)}
    assert {seed: outcome.violations for seed, outcome in outcomes.items() if outcome.violations} == {}
    counts = sum((outcome.counts for outcome in outcomes.values()), Counter())
    assert [name for name in (*FAULT_KINDS, *TRADES) if not counts[name]] == []


def test_a_seed_replays_exactly_even_with_two_workers():
    first, again, other = map(simulate, (3, 3, 4))
    assert (first, first.counts["two_workers"] > 0) == (again, True)
    assert first.trace != other.trace


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_found(name):
    likeliest_first = (13, 6, 20, 7, *range(200))
    assert first_seed_that_finds(name, likeliest_first) is not None
