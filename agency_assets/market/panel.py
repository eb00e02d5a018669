"""Prices and signals as arrays of sessions by tickers, and where bracket orders end on them."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array


class Panel(NamedTuple):
    """A row per session and a column per ticker. Prices are split-adjusted, and NaN where nothing traded."""

    sessions: list[date]
    tickers: list[str]
    open: Array
    high: Array
    low: Array
    close: Array
    dividends: Array
    """Per adjusted share, on the ex-date; else 0."""
    is_eligible: Array
    """This and the fields below were known at 08:00 in their session, so they are traded at its open."""
    atr_pct: Array
    momentum: Array
    signals: Mapping[str, Array]
    """For systems A, B and C: the rank among the session's buys, from 1; else 0."""


class Exits(NamedTuple):
    rows: Array
    """One past the panel's last for a trade that is still open."""
    prices: Array


def last_closes(panel: Panel) -> Array:
    """Carried over the sessions without a bar; 0 before the first."""
    rows = np.where(np.isnan(panel.close), 0, np.arange(len(panel.close))[:, None])
    return np.asarray(np.nan_to_num(np.take_along_axis(panel.close, np.maximum.accumulate(rows), axis=0)))


def first_touch(panel: Panel, rows: Array, columns: Array, stops: Array, targets: Array, sessions: int) -> Exits:
    """The fill of the stop or the target, from the entry day until that many sessions later.

    An open beyond either level fills there. Within a day the stop comes first, since a bar does not tell the order.
    """
    end = len(panel.sessions)
    exits = Exits(np.full(len(rows), end), np.full(len(rows), np.nan))
    waiting = np.arange(len(rows))
    for age in range(min(sessions + 1, end)):
        waiting = waiting[rows[waiting] + age < end]
        bar, stop, target = (rows[waiting] + age, columns[waiting]), stops[waiting], targets[waiting]
        opening, high, low = panel.open[bar], panel.high[bar], panel.low[bar]
        has_gapped = ((opening <= stop) | (opening >= target)) & (age > 0)
        is_stopped = low <= stop
        prices = np.where(has_gapped, opening, np.where(is_stopped, stop, target).clip(low, high))
        is_over = is_stopped | (high >= target)
        exits.rows[waiting[is_over]], exits.prices[waiting[is_over]] = bar[0][is_over], prices[is_over]
        waiting = waiting[~is_over]
    return exits


def with_holding_limit(touches: Exits, last_rows: Array, columns: Array, closes: Array) -> Exits:
    """What no level has ended by its last day goes at the last known close, so a delisting pays its last price."""
    is_touched = (touches.rows <= last_rows) & (touches.rows < len(closes))
    prices = np.where(is_touched, touches.prices, closes[np.minimum(last_rows, len(closes) - 1), columns])
    return Exits(np.minimum(touches.rows, last_rows), prices)
