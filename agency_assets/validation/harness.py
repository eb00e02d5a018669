"""A quick, long-only stand-in for the replay, to try many exit settings; and momentum, the benchmark.

The sweep keeps the replay's bracket, holding limit, size by risk, position and invested caps in rank order, cooldown,
weekend cuts and dividends. Sizes are shares of a constant NAV, and holdings count against the cap at cost.
It leaves out raised stops, profit trims, the earnings, ethics and drawdown rules, the theme, order and volume caps,
the correlation and price drift gates, and whole shares. Only a position's first weekend can cut it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.bracket import exit_distances
from agency_assets.core.calendar import nyse
from agency_assets.core.performance import Baseline, Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.market.panel import Exits, Panel, first_touch, last_closes, with_holding_limit
from agency_assets.validation.accounting import Fills, account_for

MOMENTUM_SHARE = 0.25


class Configuration(NamedTuple):
    system: str
    """A, B or C."""
    holding_sessions: int
    stop_atr: float
    target_r: float

    @property
    def label(self) -> str:
        return f"{self.system}: hold {self.holding_sessions}, stop {self.stop_atr:g} ATR, target {self.target_r:g} R"


class _Buys(NamedTuple):
    """Every signal that could be bought, by session and then rank."""

    rows: Array
    columns: Array
    prices: Array
    stop_pct: Array
    target_pct: Array
    break_rows: Array
    """The first session, from the entry on, that precedes a weekend or holiday."""


def configuration_of(policy: Policy, system: str) -> Configuration:
    exits = policy.exits
    return Configuration(system, exits.max_hold_trading_days, exits.initial_stop_atr_mult, exits.take_profit_r_mult)


def grid(policy: Policy, systems: Iterable[str]) -> list[Configuration]:
    """Each one once, and each system's own setting first, so that it wins a tie."""
    axes = policy.validation.sweep_holding_sessions, policy.validation.sweep_stop_atr, policy.validation.sweep_target_r
    found: list[Configuration] = []
    for system in systems:
        found += [configuration_of(policy, system), *(Configuration(system, *point) for point in product(*axes))]
    return list(dict.fromkeys(found))


def sweep(panel: Panel, configurations: Iterable[Configuration], policy: Policy) -> dict[Configuration, Run]:
    wanted, closes = list(configurations), last_closes(panel)
    runs = {one: account_for(fills, closes, panel.dividends) for one, fills in fills_of(panel, wanted, policy)}
    return {one: runs[one] for one in wanted}


def families(configurations: Iterable[Configuration]) -> list[list[Configuration]]:
    """Configurations that differ only in the holding limit share one search for their stops and targets."""
    found = defaultdict(list)
    for one in configurations:
        found[one._replace(holding_sessions=0)].append(one)
    return list(found.values())


def fills_of(
    panel: Panel, configurations: Iterable[Configuration], policy: Policy
) -> Iterator[tuple[Configuration, Fills]]:
    closes, precedes_break = last_closes(panel), nyse().precedes_break
    breaks = np.flatnonzero([*map(precedes_break, panel.sessions), True])
    for family in families(configurations):
        buys = _buys(panel, family[0], policy, breaks)
        levels = buys.prices * (1 - buys.stop_pct), buys.prices * (1 + buys.target_pct)
        touches = first_touch(panel, buys.rows, buys.columns, *levels, max(one.holding_sessions for one in family))
        for one in family:
            exits = with_holding_limit(touches, buys.rows + one.holding_sessions, buys.columns, closes)
            yield one, _trade(buys, exits, closes, policy)


def _buys(panel: Panel, configuration: Configuration, policy: Policy, breaks: Array) -> _Buys:
    ranks = panel.signals[configuration.system]
    rows, columns = np.nonzero((ranks > 0) & panel.is_eligible & (panel.open > 0) & (panel.atr_pct > 0))
    multiples = {"initial_stop_atr_mult": configuration.stop_atr, "take_profit_r_mult": configuration.target_r}
    stop_pct, target_pct = exit_distances(1.0, panel.atr_pct[rows, columns], policy.exits.model_copy(update=multiples))
    order = np.lexsort((ranks[rows, columns], rows))
    order = order[stop_pct[order] < 1]
    found = rows, columns, panel.open[rows, columns], stop_pct, target_pct, breaks[np.searchsorted(breaks, rows)]
    return _Buys(*(field[order] for field in found))


def _trade(buys: _Buys, exits: Exits, closes: Array, policy: Policy) -> Fills:
    break_prices = closes[np.minimum(buys.break_rows, len(closes) - 1), buys.columns]
    taken, weights, trims = _admit(buys, exits.rows, break_prices / buys.prices, closes.shape, policy)
    bought, trimmed = weights / buys.prices[taken], trims / buys.prices[taken]
    # A trade's entry, trim and exit stay together, which keeps each ticker's fills in order.
    rows = np.column_stack([buys.rows, buys.break_rows, exits.rows])[taken].ravel()
    prices = np.column_stack([buys.prices, break_prices, exits.prices])[taken].ravel()
    shares = np.column_stack([bought, -trimmed, trimmed - bought]).ravel()
    is_filled = (shares != 0) & (rows < len(closes))
    return Fills(*(field[is_filled] for field in (rows, buys.columns[taken].repeat(3), shares, prices)))


def _admit(
    buys: _Buys, exit_rows: Array, growth_to_break: Array, shape: tuple[int, ...], policy: Policy
) -> tuple[Array, Array, Array]:
    """Which buys find room, their share of NAV, and the part of it that a weekend cuts.

    The one step that must go in order. As in the 08:00 plan, a sale makes room only from the next session.
    """
    risk, cut, weekend_cap = policy.risk, policy.exits.weekend_reduction_pct, policy.exits.weekend_exposure_cap_pct_nav
    wanted = np.minimum(risk.risk_per_trade_pct / buys.stop_pct, risk.max_position_pct)
    smallest = max(risk.min_order_usd / policy.simulation.starting_cash_usd, 1e-9)
    room, cooldown = min(risk.max_invested_pct, 1 - risk.min_cash_pct), risk.reentry_cooldown_sessions
    freed, barred_until, today = [0.0] * (shape[0] + 1), [-1] * shape[1], 0
    taken, weights, trims = [], [], []
    fields = buys.rows, buys.columns, wanted, buys.break_rows, growth_to_break, exit_rows
    for index, (row, column, weight, break_row, growth, exit_row) in enumerate(
        zip(*(field.tolist() for field in fields), strict=True)
    ):
        if row <= barred_until[column]:
            continue
        if row > today:
            room, today = room + sum(freed[today:row]), row
        weight = min(weight, room) * (1 - cut if row == break_row else 1)
        if weight < smallest:
            continue
        trim = weight * cut if row < break_row < exit_row and weight * growth > weekend_cap else 0.0
        room, barred_until[column] = room - weight, exit_row + cooldown
        freed[break_row] += trim
        freed[exit_row] += weight - trim
        taken.append(index)
        weights.append(weight)
        trims.append(trim)
    return np.array(taken, int), np.array(weights), np.array(trims)


def momentum(panel: Panel) -> Baseline:
    """System D: the top quarter of the eligible tickers in equal parts, bought at each month's first open.

    Fully invested, with dividends reinvested. While it holds nothing, it tries again each session. On a session
    without analysis, as when a paper home was down, it keeps what it holds.
    """
    closes = last_closes(panel)
    opens = np.where(panel.open > 0, panel.open, np.roll(closes, 1, axis=0))
    is_ranked = panel.is_eligible & (panel.open > 0) & np.isfinite(panel.momentum)
    held, bought, month = np.zeros(len(panel.tickers)), np.zeros(closes.shape), None
    for row, session in enumerate(panel.sessions):
        if (session.year, session.month) == month or not panel.is_eligible[row].any():
            continue
        ranked = np.flatnonzero(is_ranked[row])
        best = ranked[
            np.argsort(-panel.momentum[row, ranked], kind="stable")[: math.ceil(MOMENTUM_SHARE * len(ranked))]
        ]
        wanted = np.zeros_like(held)
        wanted[best] = (held @ opens[row] or 1.0) / (len(best) * opens[row, best])
        held, bought[row], month = wanted, wanted - held, (session.year, session.month) if len(best) else None
    cells = rows, columns = np.nonzero(bought)
    profit, traded, value_before, paid = account_for(
        Fills(rows, columns, bought[cells], opens[cells]), closes, panel.dividends
    )
    is_invested = value_before > 0
    nav = np.where(is_invested, value_before, 1.0)
    at_open, at_close = ((bought.cumsum(axis=0) * prices).sum(axis=1) for prices in (opens, closes))
    from_open = np.divide(at_close, at_open, out=np.ones(len(nav)), where=at_open > 1e-9) - 1
    return Baseline(Run(profit / nav, traded / nav, is_invested.astype(float), paid / nav), from_open)


def follow(
    panel: Panel,
    rows: Array,
    columns: Array,
    entry_prices: Array | None,
    stop_pct: Array | float,
    target_pct: Array | float,
    holding_sessions: Array | int,
) -> Array:
    """What each single trade would have returned, with dividends, before costs and without a weekend cut.

    Entry prices are on the panel's split basis; None means the open. Without a bar on the entry day, or outside the
    panel, the return is NaN. A trade that is open at the panel's end is valued at the last close.
    """
    rows, columns = np.asarray(rows, int), np.asarray(columns, int)
    is_inside = (rows >= 0) & (rows < len(panel.sessions)) & (columns >= 0) & (columns < len(panel.tickers))
    if not is_inside.any():
        return np.full(len(rows), np.nan)
    rows, columns = rows * is_inside, columns * is_inside
    opens = panel.open[rows, columns]
    prices = opens if entry_prices is None else np.asarray(entry_prices, float)
    prices = np.where(is_inside & (opens > 0) & (prices > 0), prices, np.nan)
    levels = prices * (1 - stop_pct), prices * (1 + target_pct)
    touches = first_touch(panel, rows, columns, *levels, int(np.max(holding_sessions)))
    exits = with_holding_limit(touches, rows + holding_sessions, columns, last_closes(panel))
    paid = panel.dividends.cumsum(axis=0)
    income = paid[np.minimum(exits.rows, len(paid) - 1), columns] - paid[rows, columns]
    return np.asarray((exits.prices + income) / prices - 1)
