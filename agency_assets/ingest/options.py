"""What a user can say about a file when its content does not."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum


class Basis(StrEnum):
    ADJUSTED = "adjusted"
    AS_TRADED = "as-traded"


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True)
class ImportOptions:
    kind: str | None = None
    ticker: str | None = None
    fund: str | None = None
    as_of: date | None = None
    basis: Basis | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    replace: bool = False
