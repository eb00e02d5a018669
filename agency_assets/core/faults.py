"""What an asset check finds, and the check that every table gets: its contract."""

from collections.abc import Iterator
from datetime import date
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from agency_assets.core.arrays import Array, is_among, nulls, unmasked, values, whole
from agency_assets.core.schema import Table, split_optional

_BREAKS_BOUND = {"gt": np.less_equal, "ge": np.less, "lt": np.greater_equal, "le": np.greater}


class Fault(NamedTuple):
    session: date
    detail: str


def faults_where(rows: pa.Table, is_faulty: Array, problem: str) -> Iterator[Fault]:
    """The first faulty row of each session."""
    faulty = np.flatnonzero(is_faulty)
    if not len(faulty):
        return
    _, firsts = np.unique(values(rows, "session")[faulty], return_index=True)
    for index in faulty[firsts].tolist():
        subject = f"{rows['ticker'][index].as_py()}: " if "ticker" in rows.column_names else ""
        yield Fault(rows["session"][index].as_py(), subject + problem)


def contract_faults(table: Table, rows: pa.Table) -> Iterator[Fault]:
    """Checks the pydantic contract column by column; row by row would take minutes."""
    if rows.schema.names != table.schema.names or not all(
        _is_same_type(found.type, declared.type) for found, declared in zip(rows.schema, table.schema, strict=True)
    ):
        yield from faults_where(rows, np.ones(len(rows), bool), "columns differ from the contract")
        return
    for name, field in table.model.model_fields.items():
        for problem, is_faulty in _violations(whole(rows[name]), field.annotation, field.metadata, name):
            yield from faults_where(rows, is_faulty, problem)
    yield from faults_where(rows, _is_repeat(rows, table.key), "appears twice")


def _is_same_type(found: pa.DataType, declared: pa.DataType) -> bool:
    if pa.types.is_dictionary(found):
        return bool(found.value_type == declared)
    if found.id != declared.id or not declared.num_fields:
        return bool(found == declared)
    members = range(declared.num_fields)
    return found.num_fields == len(members) and all(
        _is_same_type(found.field(index).type, declared.field(index).type) for index in members
    )


def _violations(column: pa.Array, annotation: Any, bounds: list[Any], name: str) -> Iterator[tuple[str, Array]]:
    kind, is_optional = split_optional(annotation)
    is_null = nulls(column)
    if not is_optional:
        yield f"{name} is missing", is_null
    if get_origin(kind) is Literal:
        yield f"{name} is not one of {', '.join(get_args(kind))}", ~is_among(column, *get_args(kind)) & ~is_null
    elif get_origin(kind) is list:
        for problem, is_faulty in _violations(column.flatten(), get_args(kind)[0], [], name):
            if is_faulty.any():
                yield problem, np.isin(np.arange(len(column)), pc.list_parent_indices(column).to_numpy()[is_faulty])
    elif issubclass(kind, BaseModel):
        for member, field in kind.model_fields.items():
            yield from _violations(column.field(member), field.annotation, field.metadata, f"{name}.{member}")
    elif kind in (int, float):
        numbers = unmasked(column)
        yield f"{name} is not finite", ~np.isfinite(numbers) & ~is_null
        for bound in bounds:
            for relation, breaks in _BREAKS_BOUND.items():
                if (limit := getattr(bound, relation, None)) is not None:
                    yield f"{name} is out of bounds ({relation} {limit})", breaks(numbers, limit) & ~is_null


def _is_repeat(rows: pa.Table, key: tuple[str, ...]) -> Array:
    combined = np.zeros(len(rows), np.int64)
    for name in key:
        encoded = whole(rows[name]).dictionary_encode()
        combined = combined * (len(encoded.dictionary) + 1) + encoded.indices.fill_null(-1).to_numpy()
    is_repeat = np.ones(len(rows), bool)
    is_repeat[np.unique(combined, return_index=True)[1]] = False
    return is_repeat
