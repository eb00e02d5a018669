"""From fills to daily results, by vectorbt's portfolio accounting."""

from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.performance import Run


class Fills(NamedTuple):
    """Each ticker's are in the order in which they happened."""

    rows: Array
    columns: Array
    shares: Array
    """Negative for a sale."""
    prices: Array


def account_for(fills: Fills, closes: Array, dividends: Array) -> Run:
    """Profit, turnover and holdings in the money that the fills were sized in."""
    # vectorbt's Portfolio would compile several times as much, and spend most of each call on pandas labels.
    from vectorbt.portfolio import enums, nb

    orders = np.zeros(len(fills.rows), enums.order_dt)
    orders["id"], orders["idx"], orders["col"] = np.arange(len(orders)), fills.rows, fills.columns
    orders["size"], orders["price"] = np.abs(fills.shares), fills.prices
    orders["side"] = np.where(fills.shares > 0, enums.OrderSide.Buy, enums.OrderSide.Sell)
    by_ticker = np.argsort(fills.columns, kind="stable"), np.bincount(fills.columns, minlength=closes.shape[1])

    held = nb.assets_nb(nb.asset_flow_nb(closes.shape, orders, by_ticker, enums.Direction.LongOnly))
    cash_flow = nb.cash_flow_nb(closes.shape, orders, by_ticker, False).sum(axis=1)
    value = np.einsum("st,st->s", held, closes)
    value_before = np.append(0, value[:-1])
    income = np.append(0, np.einsum("st,st->s", held[:-1], dividends[1:]))
    turnover = np.bincount(fills.rows, orders["size"] * fills.prices, len(closes)).astype(float)
    bought = np.bincount(fills.rows, np.maximum(fills.shares, 0) * fills.prices, len(closes)).astype(float)
    return Run(value - value_before + cash_flow + income, turnover, value_before, bought)
