"""Hashes and checks read Arrow's buffers directly, so slices and what lies beneath a null must not mislead them."""

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import all_labels, is_among, labels, masked, nulls
from agency_assets.core.hashing import row_hashes, sparse_row_hashes

ROWS = pa.table(
    {
        "price": [1.5, None, -2.0] * 7,
        "shares": [None, 3, 4] * 7,
        "day": pa.array([17000, 17001, None] * 7, pa.date32()),
        "is_held": [True, None, False] * 7,
        "ticker": pa.array(["A", None, "B"] * 7).dictionary_encode(),
        "tags": [["x", "y"], None, []] * 7,
    }
)


def test_a_row_hashes_the_same_in_any_slice():
    whole, sparse = row_hashes(ROWS), sparse_row_hashes(ROWS, ROWS.column_names)
    assert len(set(whole)) == len(set(sparse)) == 3
    for start, length in ((1, 1), (2, 1), (5, 11), (9, 12), (4, 0)):
        part = ROWS.slice(start, length)
        assert row_hashes(part).tolist() == whole[start : start + length].tolist()
        assert sparse_row_hashes(part, ROWS.column_names).tolist() == sparse[start : start + length].tolist()


def test_the_number_beneath_a_null_changes_no_hash():
    one, other = (masked(np.array([1.0, hidden]), np.array([True, False])) for hidden in (7.0, np.nan))
    assert one.to_pylist() == [1.0, None]
    assert row_hashes(pa.table({"price": one})).tolist() == row_hashes(pa.table({"price": other})).tolist()


def test_nulls_are_found_in_a_slice_of_every_kind_of_column():
    for column in ROWS.slice(5, 11).columns:
        assert nulls(column.chunk(0)).tolist() == [value is None for value in column.to_pylist()]


def test_labels_keep_their_order_and_a_missing_one_is_among_none():
    column = labels(np.array([2, -1, 1, 0]), ["A", None, "B"])
    assert column.to_pylist() == ["B", None, None, "A"]
    assert is_among(column, "A", "B").tolist() == [True, False, False, True]
    found = all_labels({"late": np.array([True, False, False]), "thin": np.array([True, False, True])})
    assert found.to_pylist() == [["late", "thin"], [], ["thin"]]
