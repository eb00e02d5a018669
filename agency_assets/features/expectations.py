"""The suite for tradable rows. Dagster's checks hand it to Great Expectations; a replay evaluates it by column."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, values

NEEDED_TO_TRADE = ("last_price", "atr_14", "rsi_14", "volume_today")
_NOT_NULL, _BETWEEN = "expect_column_values_to_not_be_null", "expect_column_values_to_be_between"
_IN_SET, _GREATER = "expect_column_values_to_be_in_set", "expect_column_pair_values_a_to_be_greater_than_b"
Unmet = list[tuple[str, list[int]]]
"""In the suite's order, each with the rows that break it."""


class Expectation(NamedTuple):
    """As Great Expectations names and configures it."""

    type: str
    kwargs: dict[str, Any]

    @property
    def label(self) -> str:
        return f"{self.kwargs.get('column') or self.kwargs['column_A']}: {self.type}"


def tradable_suite(min_price_usd: float, move: float) -> list[Expectation]:
    return [
        *(Expectation(_NOT_NULL, {"column": name}) for name in NEEDED_TO_TRADE),
        Expectation(_BETWEEN, {"column": "last_price", "min_value": min_price_usd}),
        Expectation(_BETWEEN, {"column": "volume_today", "min_value": 0, "strict_min": True}),
        Expectation(_BETWEEN, {"column": "atr_14", "min_value": 0, "strict_min": True}),
        Expectation(_BETWEEN, {"column": "return_1d", "min_value": -move, "max_value": move}),
        Expectation(_IN_SET, {"column": "is_stale", "value_set": [False]}),
        Expectation(_GREATER, {"column_A": "target_reference", "column_B": "suggested_stop_reference"}),
    ]


def unmet_by_library(rows: pa.Table, suite: Sequence[Expectation]) -> Unmet:
    import great_expectations as gx  # Takes seconds, so only this check pays for it.
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a helper process that is ended would leak.
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset("feature_snapshot")
    batch = asset.add_batch_definition_whole_dataframe("tradable").get_batch({"dataframe": rows.to_pandas()})
    expectations = [ExpectationConfiguration(one.type, dict(one.kwargs)).to_domain_obj() for one in suite]
    validated = batch.validate(gx.ExpectationSuite("tradable_snapshot", expectations), result_format="COMPLETE")
    results = {
        Expectation(one.expectation_config.type, one.expectation_config.kwargs).label: one for one in validated.results
    }
    unmet = (one.label for one in suite if not results[one.label].success)
    return [(label, results[label].result.get("unexpected_index_list") or []) for label in unmet]


def unmet_by_column(rows: pa.Table, suite: Sequence[Expectation]) -> Unmet:
    broken = ((one.label, np.flatnonzero(_BREAKS[one.type](rows, **one.kwargs)).tolist()) for one in suite)
    return [(label, unexpected) for label, unexpected in broken if unexpected]


def _is_missing(rows: pa.Table, column: str) -> Array:
    return np.asarray(pc.is_null(rows[column], nan_is_null=True).to_numpy())


def _is_outside(
    rows: pa.Table, column: str, min_value: float, max_value: float = np.inf, strict_min: bool = False
) -> Array:
    numbers = values(rows, column)
    return np.asarray((numbers <= min_value if strict_min else numbers < min_value) | (numbers > max_value))


def _is_not_among(rows: pa.Table, column: str, value_set: list[object]) -> Array:
    return np.asarray(~pc.is_in(rows[column], pa.array(value_set)).to_numpy() & ~_is_missing(rows, column))


def _is_not_greater(rows: pa.Table, **pair: str) -> Array:
    first, second = values(rows, pair["column_A"]), values(rows, pair["column_B"])
    return np.asarray(~(first > second) & ~(np.isnan(first) & np.isnan(second)))


_BREAKS: dict[str, Callable[..., Array]] = {
    _NOT_NULL: _is_missing,
    _BETWEEN: _is_outside,
    _IN_SET: _is_not_among,
    _GREATER: _is_not_greater,
}
