"""A table is declared once, as a pydantic model; its Arrow schema and its docs follow from that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from agency_assets.core.arrays import masked

_SCALARS = {
    str: pa.string(),
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us", tz="UTC"),
}


Columns = dict[str, "Columns"]
"""Names in their order, each with the names nested in it."""


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def col(description: str, **bounds: Any) -> Any:
    return Field(description=description, **bounds)


def split_optional(annotation: Any) -> tuple[Any, bool]:
    """The type without `| None`, and whether that was there."""
    members = get_args(annotation)
    if NoneType not in members:
        return annotation, False
    return next(member for member in members if member is not NoneType), True


def arrow_type(annotation: Any) -> pa.DataType:
    kind, _ = split_optional(annotation)
    if get_origin(kind) is Literal:
        return pa.string()
    if get_origin(kind) is list:
        return pa.list_(arrow_type(get_args(kind)[0]))
    if issubclass(kind, BaseModel):
        return pa.struct([(name, arrow_type(field.annotation)) for name, field in kind.model_fields.items()])
    if issubclass(kind, tuple):
        return pa.struct([(name, arrow_type(member)) for name, member in kind.__annotations__.items()])
    return _SCALARS[kind]


def columns_of(fields: Iterable[pa.Field]) -> Columns:
    def nested(kind: pa.DataType) -> Columns:
        return nested(kind.value_type) if pa.types.is_list(kind) else columns_of(kind if kind.num_fields else ())

    return {field.name: nested(field.type) for field in fields}


def covers(columns: Columns, others: Columns) -> bool:
    return all(name in columns and covers(columns[name], nested) for name, nested in others.items())


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    model: type[Model]
    key: tuple[str, ...]
    month_column: str | None = "session"
    """The date that picks a row's file. Small tables have none, and one file."""
    headline: tuple[str, ...] = ()
    """Columns that a preview must show."""

    @property
    def description(self) -> str:
        return " ".join((self.model.__doc__ or "").split())

    @property
    def column_docs(self) -> dict[str, str]:
        return {name: field.description or "" for name, field in self.model.model_fields.items()}

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(arrow_type(self.model))

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.schema)

    def conform(self, rows: pa.Table) -> pa.Table:
        """Stored rows may predate an optional column, which then reads as null. Other differences raise ValueError."""
        if rows.schema == self.schema:
            return rows
        stored = set(rows.column_names)
        for place, (name, field) in enumerate(self.model.model_fields.items()):
            if name not in stored and split_optional(field.annotation)[1]:
                rows = rows.add_column(place, name, pa.nulls(len(rows), self.schema.field(name).type))
        return rows.cast(self.schema)

    def from_rows(self, rows: Sequence[Model]) -> pa.Table:
        is_nested = any(self.columns.values())
        return self.from_dicts([row.model_dump() if is_nested else vars(row) for row in rows])

    def from_dicts(self, rows: Sequence[dict[str, Any]]) -> pa.Table:
        return pa.Table.from_struct_array(pa.array(rows, pa.struct(self.schema)))

    def from_columns(self, columns: Mapping[str, Any]) -> pa.Table:
        """In NumPy columns, NaN and NaT become null. Arrow columns are taken as they are."""
        return pa.table({field.name: to_arrow(columns[field.name], field.type) for field in self.schema})


def to_arrow(column: Any, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, np.ndarray) and pa.types.is_floating(kind):
        return masked(column.astype(float, copy=False), np.isfinite(column))
    if isinstance(column, np.ndarray) and column.dtype == bool and pa.types.is_boolean(kind):
        return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(np.packbits(column, bitorder="little"))])
    return pa.array(column, kind, from_pandas=True)
