"""What a user can say about a file when its content does not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum


class Basis(StrEnum):
    ADJUSTED = "adjusted"
    AS_TRADED = "as-traded"


class Quirk(StrEnum):
    """What a vendor does to its values that they do not show themselves."""

    ROUNDS_TO_CENTS = "rounds to cents"
    MAY_ROUND = "may round to cents"
    ADJUSTS_ON_REQUEST = "may round to cents, and is often asked to adjust for dividends"
    VOLUME_NET_OF_DIVIDENDS = "scales volume for dividends"
    VOLUME_ADJUSTED = "adjusts volume beside raw prices"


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
    adjusted_through: date | None = None
    net_of_dividends: bool | None = None
    index: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """A kind's column, and the heading that the file has for it."""
    dry_run: bool = False

    @property
    def states_adjustment(self) -> bool:
        return bool(self.basis or self.adjusted_through) or self.net_of_dividends is not None
