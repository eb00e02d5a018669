"""Asset checks on the snapshot."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import is_among, values
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.market import SourceManifest
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.bundle import Policy

_NEEDED_TO_TRADE = ("last_price", "atr_14", "rsi_14", "volume_today")


def look_ahead_faults(snapshot: pa.Table) -> Iterator[Fault]:
    calendar = nyse()
    sessions = values(snapshot, "session")
    cut = calendar.as_ofs[np.searchsorted(calendar.days, sessions)]
    yield from faults_where(snapshot, values(snapshot, "as_of") != cut, "as_of is not 08:00 of its session")
    yield from faults_where(snapshot, values(snapshot, "last_bar_date") >= sessions, "uses its own session's bar")
    for dataset in SourceManifest.model_fields:
        available_at = pc.struct_field(snapshot["source_manifest"], [dataset, "available_at"]).to_numpy()
        yield from faults_where(snapshot, available_at > cut, f"uses {dataset} that became available after as_of")


def data_quality_faults(snapshot: pa.Table, policy: Policy) -> Iterator[Fault]:
    """Great Expectations' second opinion on the rows that the quality gates let through."""
    columns = ["session", "ticker", *_NEEDED_TO_TRADE, "return_1d", "target_reference", "suggested_stop_reference"]
    tradable = snapshot.select([*columns, "is_stale"]).filter(is_among(snapshot["tradability_status"], "OK"))
    if not len(tradable):
        return
    for result in _validate(tradable.drop_columns(["session", "ticker"]).to_pandas(), policy):
        if result.success:
            continue
        # An expectation that crashed names no rows, and vouches for none.
        unexpected = result.result.get("unexpected_index_list") or range(len(tradable))
        config = result.expectation_config
        subject = config.kwargs.get("column") or config.kwargs["column_A"]
        yield from faults_where(tradable, np.isin(np.arange(len(tradable)), unexpected), f"{subject}: {config.type}")


def _validate(frame: Any, policy: Policy) -> Any:
    import great_expectations as gx  # Takes seconds, so only this check pays for it.
    import great_expectations.expectations as expect
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset("feature_snapshot")
    batch = asset.add_batch_definition_whole_dataframe("tradable").get_batch({"dataframe": frame})
    move = policy.data.max_bar_move_pct
    expectations = [
        *(expect.ExpectColumnValuesToNotBeNull(column=name) for name in _NEEDED_TO_TRADE),
        expect.ExpectColumnValuesToBeBetween(column="last_price", min_value=policy.universe.min_price_usd),
        expect.ExpectColumnValuesToBeBetween(column="volume_today", min_value=0, strict_min=True),
        expect.ExpectColumnValuesToBeBetween(column="atr_14", min_value=0, strict_min=True),
        expect.ExpectColumnValuesToBeBetween(column="return_1d", min_value=-move, max_value=move),
        expect.ExpectColumnValuesToBeInSet(column="is_stale", value_set=[False]),
        expect.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A="target_reference", column_B="suggested_stop_reference"
        ),
    ]
    suite = gx.ExpectationSuite("tradable_snapshot", expectations=expectations)
    return batch.validate(suite, result_format="COMPLETE").results
