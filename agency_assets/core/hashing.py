"""Content hashes of table partitions, computed by column.

Each row is folded into 64 bits, and SHA-256 runs over a session's rows in order. The result
depends on the values alone, not on how Arrow or Parquet encoded them.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from hashlib import sha256
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from agency_assets.core.arrays import Array, days, values, whole
from agency_assets.core.schema import Columns, columns_of

_NULL = np.uint64(0x9E3779B97F4A7C15)
_ODD = np.uint64(0xBF58476D1CE4E5B9)


def session_hashes(rows: pa.Table, sessions: Sequence[date], columns: Columns | None = None) -> dict[date, str]:
    """Over those columns alone, so that one added later changes no stored hash."""
    row_days = values(rows, "session")
    order = np.argsort(row_days, kind="stable")
    row_bits = row_hashes(rows, columns)[order].astype("<u8")
    starts, stops = (np.searchsorted(row_days[order], days(sessions), side) for side in ("left", "right"))
    return {
        session: sha256(row_bits[start:stop].tobytes()).hexdigest()
        for session, start, stop in zip(sessions, starts, stops, strict=True)
    }


def row_hashes(rows: pa.Table, columns: Columns | None = None) -> Array:
    by_name = dict(zip(rows.column_names, rows.columns, strict=True))
    return _fold_named(by_name, columns or columns_of(rows.schema), len(rows))


def sparse_row_hashes(rows: pa.Table, names: Iterable[str]) -> Array:
    """A null counts as no column at all, so a column that was added and is still empty changes nothing."""
    folded = np.full(len(rows), _NULL)
    for name in (name for name in names if name in rows.column_names):
        column = whole(rows[name])
        nested = columns_of([rows.schema.field(name)])[name]
        mixed = _fold([folded + np.uint64(crc32(name.encode())), _bits_of_values(column, nested)], len(rows))
        folded = (
            np.where(column.is_null().to_numpy(zero_copy_only=False), folded, mixed) if column.null_count else mixed
        )
    return _fold([folded], len(rows))


def _fold_named(by_name: dict[str, pa.Array], columns: Columns, length: int) -> Array:
    return _fold((_bits(whole(by_name[name]), nested) for name, nested in columns.items() if name in by_name), length)


def _fold(columns: Iterable[Array], length: int) -> Array:
    folded = np.full(length, _NULL)
    for bits in columns:
        folded ^= bits
        folded *= _ODD
        folded ^= folded >> np.uint64(31)
    return folded


def _bits(column: pa.Array, nested: Columns) -> Array:
    bits = _bits_of_values(column, nested)
    return np.where(column.is_null().to_numpy(zero_copy_only=False), _NULL, bits) if column.null_count else bits


def _bits_of_values(column: pa.Array, nested: Columns) -> Array:
    if pa.types.is_string(column.type):
        column = column.dictionary_encode()
    if pa.types.is_dictionary(column.type):
        texts = hash_array(column.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        return np.asarray(np.append(texts, _NULL)[column.indices.fill_null(-1).to_numpy()])
    if pa.types.is_struct(column.type):
        return _fold_named(dict(zip(column.type.names, column.flatten(), strict=True)), nested, len(column))
    if pa.types.is_list(column.type):
        return _bits_of_lists(column, nested)
    if pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False).view(np.uint64))
    if pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    return np.asarray(column.cast(pa.int64()).fill_null(0).to_numpy().view(np.uint64))


def _bits_of_lists(column: pa.Array, nested: Columns) -> Array:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    stops = np.cumsum(lengths)
    items = column.flatten()
    places = (np.arange(len(items)) - np.repeat(stops - lengths, lengths)).astype(np.uint64)
    running = np.cumsum(np.insert(_fold([_bits(items, nested), places], len(items)), 0, 0), dtype=np.uint64)
    return np.asarray(running[stops] - running[stops - lengths])
