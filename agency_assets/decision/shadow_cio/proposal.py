"""The trade that is put to the room, the policy's limits on it, and the circuit breaker."""

import math
from collections import defaultdict
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, is_among, values, whole
from agency_assets.core.bracket import bracket_at, spacing_of
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import LONGEST_PAPER_HOLD
from agency_assets.core.spacing import Spacing
from agency_assets.llm import rulebook
from agency_assets.portfolio.sizer import all_in_cash, budget_for

_ROUNDING = 1e-9


class Proposals(NamedTuple):
    price: Array
    stop: Array
    target: Array
    position_pct: Array


class Accounts(NamedTuple):
    """The real account at 08:00, once per proposal. Shares are of NAV."""

    nav_usd: Array
    cash_pct: Array
    invested_pct: Array
    in_ticker_pct: Array
    in_theme_pct: Array
    is_daily_loss_halt: Array
    is_drawdown_halt: Array


def accounts_of(cases: pa.Table, states: pa.Table) -> Accounts:
    row = np.searchsorted(values(states, "session"), values(cases, "session"))
    nav, positions = values(states, "nav_usd")[row], whole(states["positions"])
    held, sessions = positions.flatten(), states["session"].take(pc.list_parent_indices(positions)).to_pylist()
    in_ticker: dict[tuple[date, str], float] = {}
    in_theme: dict[tuple[date, str], float] = defaultdict(float)
    for session, ticker, themes, usd in zip(
        sessions, *(held.field(name).to_pylist() for name in ("ticker", "themes", "value_usd")), strict=True
    ):
        in_ticker[session, ticker] = usd
        for theme in themes:
            in_theme[session, theme] += usd
    days, tickers = values(cases, "session").tolist(), cases["ticker"].cast(pa.string()).to_pylist()
    themed, fullest_theme = whole(cases["theme_tags"]), np.zeros(len(cases))
    owners, themes = pc.list_parent_indices(themed).to_numpy(), themed.flatten().cast(pa.string()).to_pylist()
    np.maximum.at(
        fullest_theme, owners, [in_theme[days[own], theme] for own, theme in zip(owners, themes, strict=True)]
    )
    return Accounts(
        nav,
        (values(states, "cash_usd") - values(states, "reserved_usd"))[row] / nav,
        values(states, "invested_usd")[row] / nav,
        np.array([in_ticker.get(key, 0.0) for key in zip(days, tickers, strict=True)]) / nav,
        fullest_theme / nav,
        values(states, "is_daily_loss_halt")[row],
        is_among(states["drawdown_tier"], "reduced", "flattened")[row],
    )


def propose(cases: pa.Table, accounts: Accounts, policy: Policy) -> Proposals:
    """Each stands alone: the bracket and the size that one order would get if the account were all in cash."""
    price = values(cases, "last_price")
    facts = price, values(cases, "atr_14"), values(cases, "adv_usd_20d"), accounts.nav_usd
    orders = [_order(policy, *own) for own in np.column_stack(facts).tolist()]
    return Proposals(price, *np.array(orders).reshape(-1, 3).T)


def spacings(cases: pa.Table, policy: Policy) -> pa.Array:
    """Kept with each proposal, so that a later change of policy moves no trade that is under way."""
    atr = values(cases, "atr_14")
    columns = np.broadcast_arrays(*spacing_of(atr, policy.exits))
    return pa.StructArray.from_arrays(columns, Spacing._fields, mask=pa.array(~(atr > 0)))


def _order(policy: Policy, price: float, atr: float, adv_usd: float, nav_usd: float) -> tuple[float, float, float]:
    if not (price > 0 and atr > 0):
        return math.nan, math.nan, math.nan
    limit, ceiling, stop, target = bracket_at(price, atr, policy)
    _, budget = budget_for(
        ceiling, stop, all_in_cash(nav_usd), (), None if math.isnan(adv_usd) else adv_usd, policy.risk
    )
    return stop, target, int(budget / ceiling) * limit / nav_usd


def holding_period(policy: Policy) -> int:
    """The shadow CIO proposes what a broker could hold, also in a replay with longer holds."""
    return min(policy.exits.max_hold_trading_days, LONGEST_PAPER_HOLD)


def broken_limits(cases: pa.Table, proposals: Proposals, accounts: Accounts, policy: Policy) -> dict[str, Array]:
    risk, size, calendar = policy.risk, proposals.position_pct - _ROUNDING, nyse().days
    last_day = calendar[np.searchsorted(calendar, values(cases, "session")) + holding_period(policy)]
    return {
        "position_cap": accounts.in_ticker_pct + size > risk.max_position_pct,
        "theme_cap": accounts.in_theme_pct + size > risk.max_theme_pct,
        "invested_cap": accounts.invested_pct + size > risk.max_invested_pct,
        "cash_buffer": accounts.cash_pct - size < risk.min_cash_pct,
        "usable_stop": ~((proposals.stop > 0) & (proposals.stop < proposals.price)),
        "earnings_window": values(cases, "next_earnings_date") <= last_day,
        "extreme_volatility": values(cases, "atr_pct") >= rulebook.EXTREME_ATR_PCT,
    }


def breaker_causes(cases: pa.Table, accounts: Accounts, is_halted: bool) -> dict[str, Array]:
    return {
        "the kill switch": np.full(len(cases), is_halted),
        "the daily loss": accounts.is_daily_loss_halt,
        "the drawdown": accounts.is_drawdown_halt,
        "the VIX": values(cases, "vix_level") >= rulebook.EXTREME_VIX,
    }
