"""Parameters are chosen on one stretch of sessions and judged on a later one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import ValidationPolicy
from agency_assets.validation.statistics import sharpe


class Split(NamedTuple):
    train: slice
    test: slice


def windows(policy: Policy) -> ValidationPolicy:
    """If a trade could reach from training into the test, the purge becomes as long as the longest hold."""
    given = policy.validation
    longest = max([policy.exits.max_hold_trading_days, *given.sweep_holding_sessions])
    is_covered = longest <= given.purge_sessions + given.embargo_sessions
    return given if is_covered else given.model_copy(update={"purge_sessions": longest})


def splits(count: int, policy: ValidationPolicy) -> list[Split]:
    """As many whole folds as fit. They count from the first session, so new data adds folds and moves none."""
    to_test = policy.train_sessions + policy.purge_sessions + policy.embargo_sessions
    length = to_test + policy.test_sessions
    return [
        Split(slice(start, start + policy.train_sessions), slice(start + to_test, start + length))
        for start in range(0, count - length + 1, policy.test_sessions)
    ]


def choose(edges: Array, splits: Sequence[Split]) -> list[int]:
    """Per fold, the column with the best Sharpe ratio in training; the first of equals."""
    return [_best(edges[split.train]) for split in splits]


def _best(training: Array) -> int:
    return int(np.argmax([sharpe(column) or 0.0 for column in np.ascontiguousarray(training.T)]))
