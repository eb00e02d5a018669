"""The Great Expectations suite for tradable rows."""

import threading

import pyarrow as pa

NEEDED_TO_TRADE = ("last_price", "atr_14", "rsi_14", "volume_today")


def unmet_expectations(rows: pa.Table, min_price_usd: float, move: float) -> list[tuple[str, list[int]]]:
    """Each with the rows that break it."""
    import great_expectations as gx  # Takes seconds, so only this check pays for it.
    import great_expectations.expectations as expect
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a helper process that is ended would leak.
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset("feature_snapshot")
    batch = asset.add_batch_definition_whole_dataframe("tradable").get_batch({"dataframe": rows.to_pandas()})
    expectations = [
        *(expect.ExpectColumnValuesToNotBeNull(column=name) for name in NEEDED_TO_TRADE),
        expect.ExpectColumnValuesToBeBetween(column="last_price", min_value=min_price_usd),
        expect.ExpectColumnValuesToBeBetween(column="volume_today", min_value=0, strict_min=True),
        expect.ExpectColumnValuesToBeBetween(column="atr_14", min_value=0, strict_min=True),
        expect.ExpectColumnValuesToBeBetween(column="return_1d", min_value=-move, max_value=move),
        expect.ExpectColumnValuesToBeInSet(column="is_stale", value_set=[False]),
        expect.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A="target_reference", column_B="suggested_stop_reference"
        ),
    ]
    suite = gx.ExpectationSuite("tradable_snapshot", expectations=expectations)
    unmet = []
    for result in (one for one in batch.validate(suite, result_format="COMPLETE").results if not one.success):
        config = result.expectation_config
        subject = config.kwargs.get("column") or config.kwargs["column_A"]
        unmet.append((f"{subject}: {config.type}", result.result.get("unexpected_index_list") or []))
    return unmet
