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


def holdings_and_cash(
    shape: tuple[int, ...], rows: Array, columns: Array, shares: Array, prices: Array, fees: Array | float = 0
) -> tuple[Array, Array]:
    """By session: the shares held of each ticker at the close, and the cash that the orders brought."""
    # vectorbt's Portfolio would compile several times as much, and spend most of each call on pandas labels.
    from vectorbt.portfolio import enums, nb

    orders = np.zeros(len(rows), enums.order_dt)
    orders["idx"], orders["col"], orders["price"], orders["fees"] = rows, columns, prices, fees
    orders["size"], orders["side"] = np.abs(shares), np.where(shares > 0, enums.OrderSide.Buy, enums.OrderSide.Sell)
    orders = orders[np.argsort(rows, kind="stable")]
    orders["id"] = np.arange(len(orders))
    by_ticker = np.argsort(orders["col"], kind="stable"), np.bincount(orders["col"], minlength=shape[1])
    held = nb.assets_nb(nb.asset_flow_nb(shape, orders, by_ticker, enums.Direction.Both))
    return held, nb.cash_flow_nb(shape, orders, by_ticker, False).sum(axis=1)


def account_for(fills: Fills, closes: Array, dividends: Array) -> Run:
    """Profit, turnover and holdings in the money that the fills were sized in."""
    held, cash_flow = holdings_and_cash(closes.shape, *fills)
    value = np.einsum("st,st->s", held, closes)
    value_before = np.append(0, value[:-1])
    income = np.append(0, np.einsum("st,st->s", held[:-1], dividends[1:]))
    turnover = np.bincount(fills.rows, np.abs(fills.shares) * fills.prices, len(closes)).astype(float)
    bought = np.bincount(fills.rows, np.maximum(fills.shares, 0) * fills.prices, len(closes)).astype(float)
    return Run(value - value_before + cash_flow + income, turnover, value_before, bought)
