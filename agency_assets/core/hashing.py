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

from agency_assets.core.arrays import Array, by_label, days, nulls, unmasked, values, whole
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
        if (column := whole(rows[name])).null_count == len(column):
            continue
        nested = columns_of([rows.schema.field(name)])[name]
        mixed = _fold([folded + np.uint64(crc32(name.encode())), _bits_of_values(column, nested)], len(rows))
        folded = np.where(nulls(column), folded, mixed) if column.null_count else mixed
    return _fold([folded], len(rows))


def _fold_named(by_name: dict[str, pa.Array], columns: Columns, length: int) -> Array:
    return _fold((_bits(whole(by_name[name]), nested) for name, nested in columns.items() if name in by_name), length)


def _fold(columns: Iterable[Array], length: int) -> Array:
    folded, shifted = np.full(length, _NULL), np.empty(length, np.uint64)
    for bits in columns:
        folded ^= bits
        folded *= _ODD
        folded ^= np.right_shift(folded, np.uint64(31), out=shifted)
    return folded


def _bits(column: pa.Array, nested: Columns) -> Array:
    if column.null_count == len(column):
        return np.full(len(column), _NULL)
    bits = _bits_of_values(column, nested)
    return np.where(nulls(column), _NULL, bits) if column.null_count else bits


def _bits_of_values(column: pa.Array, nested: Columns) -> Array:
    """Those of a null mean nothing."""
    if pa.types.is_string(column.type):
        column = column.dictionary_encode()
    if pa.types.is_dictionary(column.type):
        texts = hash_array(column.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        return by_label(column, texts, _NULL)
    if pa.types.is_struct(column.type):
        return _fold_named(dict(zip(column.type.names, column.flatten(), strict=True)), nested, len(column))
    if pa.types.is_list(column.type):
        return _bits_of_lists(column, nested)
    if pa.types.is_floating(column.type):
        return unmasked(column).view(np.uint64)
    if pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    return unmasked(column.cast(pa.int64())).view(np.uint64)


def _bits_of_lists(column: pa.Array, nested: Columns) -> Array:
    if not len(items := column.flatten()):
        return np.zeros(len(column), np.uint64)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    stops = np.cumsum(lengths)
    places = (np.arange(len(items)) - np.repeat(stops - lengths, lengths)).view(np.uint64)
    running = np.zeros(len(items) + 1, np.uint64)
    np.cumsum(_fold([_bits(items, nested), places], len(items)), out=running[1:])
    return np.diff(running.take(stops), prepend=np.uint64(0))
