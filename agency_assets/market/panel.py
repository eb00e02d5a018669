"""Prices and momentum as arrays of sessions by tickers."""

from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array


class Panel(NamedTuple):
    """A row per session and a column per ticker. Prices are split-adjusted, and NaN where nothing traded."""

    sessions: list[date]
    tickers: list[str]
    open: Array
    close: Array
    dividends: Array
    """Per adjusted share, on the ex-date; else 0."""
    is_eligible: Array
    """This and the momentum were known at 08:00 in their session, so they are traded at its open."""
    momentum: Array


def last_closes(panel: Panel) -> Array:
    """Carried over the sessions without a bar; 0 before the first."""
    rows = np.where(np.isnan(panel.close), 0, np.arange(len(panel.close))[:, None])
    return np.asarray(np.nan_to_num(np.take_along_axis(panel.close, np.maximum.accumulate(rows), axis=0)))
