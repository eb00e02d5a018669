"""Moving whole columns between NumPy and Arrow."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]
_EPOCH = date(1970, 1, 1).toordinal()


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def values(rows: pa.Table, name: str) -> Array:
    """A column with NaN or NaT in place of null."""
    return np.asarray(rows[name].to_numpy())


def nulls(column: pa.Array) -> Array:
    """Which values are null. NumPy unpacks the bits many times faster than Arrow does."""
    if not column.null_count and not (pa.types.is_dictionary(column.type) and column.dictionary.null_count):
        return np.zeros(len(column), bool)
    found = column.is_null()
    bits = np.unpackbits(np.frombuffer(found.buffers()[1], np.uint8), bitorder="little")
    return bits[found.offset : found.offset + len(found)].view(bool)


def unmasked(column: pa.Array) -> Array:
    """A column of numbers or times without a copy. Where it is null, any number may stand."""
    kind = np.dtype(f"{'f' if pa.types.is_floating(column.type) else 'i'}{column.type.byte_width}")
    if not len(column):
        return np.empty(0, kind)
    return np.frombuffer(column.buffers()[1], kind, len(column), column.offset * kind.itemsize)


def masked(numbers: Array, is_valid: Array) -> pa.Array:
    """A column of these numbers without a copy, null where they are not valid."""
    validity = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def by_label(column: pa.DictionaryArray, per_label: Array, if_null: Any) -> Array:
    """Spreads what is known of each distinct text over the rows."""
    codes = (
        column.indices.to_numpy() if not column.null_count else np.where(nulls(column), -1, unmasked(column.indices))
    )
    return np.asarray(np.append(per_label, if_null).take(codes))


def positions_in(column: pa.Array | pa.ChunkedArray, names: Sequence[str]) -> Array:
    """Where each text stands among the names, or -1."""
    column = whole(column)
    if pa.types.is_dictionary(column.type):
        return by_label(column, positions_in(column.dictionary, names), -1)
    return np.asarray(pc.index_in(column, pa.array(names, pa.string())).fill_null(-1).to_numpy(), dtype=np.int64)


def is_among(column: pa.Array | pa.ChunkedArray, *names: str) -> Array:
    column = whole(column)
    if pa.types.is_dictionary(column.type):
        return by_label(column, is_among(column.dictionary, *names), False)
    return positions_in(column, names) >= 0


def labels(codes: Array, names: Sequence[str | None]) -> pa.Array:
    """A text column from codes, without spelling out each row. A code of -1 is null."""
    encoded = pa.array(names, pa.string()).dictionary_encode()
    indices = np.append(encoded.indices.fill_null(-1).to_numpy(), np.int32(-1)).take(codes)
    return pa.DictionaryArray.from_arrays(masked(indices, indices >= 0), encoded.dictionary, safe=False)


def constant(name: str, length: int) -> pa.Array:
    return labels(np.zeros(length, np.int8), [name])


def first_label(conditions: Mapping[str, Array], otherwise: str) -> pa.Array:
    """Per row, the name of the first condition that holds."""
    codes = np.select(list(conditions.values()), list(np.arange(len(conditions), dtype=np.int16)), len(conditions))
    return labels(codes, [*conditions, otherwise])


def all_labels(conditions: Mapping[str, Array]) -> pa.Array:
    """Per row, the names of all conditions that hold."""
    holds = np.array(list(conditions.values()), bool)
    places = np.flatnonzero(holds.T)
    codes = places - places // len(holds) * len(holds)  # Several times faster than the remainder.
    return lists(holds.sum(axis=0, dtype=np.int16), labels(codes, list(conditions)))


def lists(lengths: Array, items: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), items)


def list_items(rows: pa.Table, name: str) -> tuple[pa.Table, Array]:
    """The members of a column of lists of structs, and the row that each comes from."""
    column = whole(rows[name])
    return pa.Table.from_struct_array(column.flatten()), np.asarray(pc.list_parent_indices(column).to_numpy())


def days(sessions: Iterable[date]) -> Array:
    return (np.fromiter(map(date.toordinal, sessions), np.int64) - _EPOCH).view("datetime64[D]")


def sort_key(numbers: Array) -> Array:
    """Whole numbers in the same order and in their narrowest type, which NumPy sorts by radix."""
    shifted = numbers.astype(np.int64) - numbers.astype(np.int64).min(initial=np.iinfo(np.int64).max)
    return np.asarray(shifted.astype(np.min_scalar_type(shifted.max(initial=0))))


def place_in_group(sorted_groups: Array) -> Array:
    """0 for the first row of each group, 1 for the second, and so on."""
    rows, starts = np.arange(len(sorted_groups)), np.zeros(len(sorted_groups), np.int64)
    starts[1:] = rows[1:] * (sorted_groups[1:] != sorted_groups[:-1])
    return np.asarray(rows - np.maximum.accumulate(starts))


def without_sessions(rows: pa.Table, sessions: Iterable[date]) -> pa.Table:
    if not len(dropped := days(sessions)):
        return rows
    is_dropped = np.isin(values(rows, "session"), dropped)
    return rows.filter(~is_dropped) if is_dropped.any() else rows


class RowFinder:
    """Finds the rows of a chain table by session and ticker."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        self._tickers: list[str] = pc.unique(rows["ticker"]).to_pylist()
        keys = self._keys_of(rows)
        self._order = np.argsort(keys, kind="stable")
        # The sentinel keeps a search for an absent key inside the array.
        self._keys = np.append(keys[self._order], np.iinfo(np.int64).max)
        self._codes = {ticker: code for code, ticker in enumerate(self._tickers)}

    def _keys_of(self, rows: pa.Table) -> Array:
        day_numbers = values(rows, "session").astype(np.int64)
        return np.asarray(day_numbers * (len(self._tickers) + 1) + positions_in(rows["ticker"], self._tickers))

    def matching(self, others: pa.Table) -> Array:
        """For each of the other rows, the index of the row with its session and ticker, or -1."""
        keys = self._keys_of(others)
        slots = np.searchsorted(self._keys, keys)
        return np.where(self._keys[slots] == keys, np.append(self._order, -1)[slots], -1)

    def take(self, others: pa.Table, columns: Sequence[str]) -> pa.Table:
        """These columns, lined up with the other rows; null where there is no match."""
        found = self.matching(others)
        return self.rows.select(columns).take(masked(found, found >= 0))

    def find(self, session: date, ticker: str) -> int | None:
        key = (session - date(1970, 1, 1)).days * (len(self._tickers) + 1) + self._codes.get(ticker, -1)
        slot = self._keys.searchsorted(key)
        return int(self._order[slot]) if self._keys[slot] == key else None
