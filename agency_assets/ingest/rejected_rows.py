"""Sets rows aside, and remembers how many and why."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core.errors import AgencyError


class RowIssue(NamedTuple):
    reason: str
    rows: int
    first_line: int
    extent: str = ""
    """The tickers and dates concerned."""


@dataclass
class RejectedRows:
    is_strict: bool = False
    """For files in which a lost row would be a lost exclusion or split."""
    set_aside: list[RowIssue] = field(default_factory=list)
    flagged: list[RowIssue] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lost: list[pd.DataFrame] = field(default_factory=list)
    """The rows that were set aside, except the harmless ones."""

    def drop(self, rows: pd.DataFrame, is_bad: Any, reason: str, *, is_harmless: bool = False) -> pd.DataFrame:
        is_bad = np.asarray(is_bad)
        if not is_bad.any():
            return rows
        first_line = int(rows.index[is_bad].min())
        if self.is_strict and not is_harmless:
            raise AgencyError(f"line {first_line}: {reason}. Correct or delete that line.")
        self.set_aside.append(RowIssue(reason, int(is_bad.sum()), first_line))
        if not is_harmless:
            self.lost.append(rows[is_bad])
        return rows[~is_bad]

    def flag(self, rows: pd.DataFrame, is_odd: Any, reason: str) -> None:
        if (is_odd := np.asarray(is_odd)).any():
            self.flagged.append(RowIssue(reason, int(is_odd.sum()), int(rows.index[is_odd].min())))
