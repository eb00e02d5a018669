"""Reading a strategy's own features and its rank out of stored snapshot rows."""

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import Array, is_among, list_items, nulls, values, whole
from agency_assets.core.policy.strategy import DEFAULT_RANK


def field_values(snapshot: pa.Table, name: str) -> Array:
    """A column, or else the own feature of that name."""
    if name in snapshot.column_names:
        return values(snapshot, name)
    found, (features, row) = np.full(len(snapshot), np.nan), list_items(snapshot, "own_features")
    is_named = is_among(features["name"], name)
    found[row[is_named]] = values(features, "value")[is_named]
    return found


def rank_values(snapshot: pa.Table) -> Array:
    """NaN for a row that cannot be ranked. The default rank puts one without a value last instead."""
    is_default = nulls(whole(snapshot["rank_by"])) | is_among(snapshot["rank_by"], DEFAULT_RANK)
    default = values(snapshot, DEFAULT_RANK)
    return np.where(is_default, np.where(np.isnan(default), -np.inf, default), values(snapshot, "rank_value"))
