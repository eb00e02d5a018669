"""From the benchmark's profit to the account's, through accounts that each differ from the last in one thing.

Only the first compounds by itself. The others have the real account's dollars at work in each leg, so their days are
linked by adding dollars. The last is summed from fills and holdings, and must equal what the marks say.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.contracts.attribution import BridgeStep
from agency_assets.core.money import dollars
from agency_assets.lab.attribution.paths import Paths, close_of, open_of
from agency_assets.lab.attribution.positions import Account
from agency_assets.lab.attribution.rules import Case, interval_of, span_of

ACCOUNTS = {
    "benchmark": "All the money buys the benchmark, and stays in it.",
    "idle_cash": "Only the dollars that we had in stocks are in the benchmark.",
    "universe": "Those dollars are in equal parts of each session's tradable tickers.",
    "selection": "They are in our picks, each the same share of NAV, and held to its planned last day.",
    "sizing": "The picks have their real sizes.",
    "exits": "They are sold when they really were.",
    "costs": "Commission, slippage, fees and withheld tax are paid.",
    "other": "Other people's shares, and splits that the broker missed, are counted.",
}


class Bridge(NamedTuple):
    steps: list[BridgeStep]
    compounding_usd: float
    """The part of idle_cash that the benchmark made on its own lead over the account."""
    mean_exposure: float


def bridge_of(account: Account, paths: Paths, benchmark: Array, universe: Array, sales: Sequence[Case]) -> Bridge:
    """The benchmark and the universe are the returns of each leg."""
    at_work, in_universe = _at_work(account, paths, universe)
    real = np.array([held.gross_usd for held in account.positions]) - in_universe
    to_last_day = real + _left_behind(account, sales)
    entered = np.array([min(held.rows) for held in account.positions], int)
    # What each account makes beyond the benchmark on the same dollars, by session.
    by_universe = np.insert(at_work * (universe - benchmark), 0, 0).reshape(-1, 2).sum(axis=1)
    equal, sized, sold = (
        by_universe + np.bincount(entered, one, len(by_universe))
        for one in (to_last_day * _to_equal_size(account, entered), to_last_day, real)
    )
    gross = sum(held.gross_usd for held in account.positions)
    held_throughout, invested = _buy_and_hold(account, benchmark), float(at_work @ benchmark)
    totals = [held_throughout, invested, float(at_work @ universe), invested + equal.sum(), invested + sized.sum()]
    totals += [gross, gross - account.costs_usd]
    if round(account.other_usd, 2):
        totals.append(totals[-1] + account.other_usd)
    span = max([1, *map(span_of, account.positions), *(one.sessions for one in sales)])
    daily = {"selection": equal - by_universe, "sizing": sized - equal, "exits": sold - sized}
    intervals = {name: interval_of(one[account.rows], span) for name, one in daily.items()}
    intervals["universe"] = interval_of(by_universe[account.rows], 1)
    navs = account.morning_navs[account.rows]
    return Bridge(
        list(_steps(account, totals, intervals)),
        round(_on_own_navs(account, benchmark) - held_throughout, 2),
        float(np.divide(at_work[::2][account.rows], navs, out=np.zeros(len(navs)), where=navs > 0).mean()),
    )


def _at_work(account: Account, paths: Paths, universe: Array) -> tuple[Array, Array]:
    """The dollars in stocks in each leg, and what each position's dollars would have made in the universe."""
    at_work, returns, made = [0.0] * len(universe), universe.tolist(), []
    for held in account.positions:
        legs = list(held.at_work(paths))
        made.append(sum([usd * returns[leg] for leg, usd in legs]))
        for leg, usd in legs:
            at_work[leg] += usd
    return np.array(at_work), np.array(made)


def _left_behind(account: Account, sales: Sequence[Case]) -> Array:
    """By each position's early sales. Holding on is paid for out of the universe, so exposure stays the same."""
    beyond = defaultdict[str, float](float)
    for sale in sales:
        if sale.rule != "MAX_HOLD":
            beyond[sale.trace_id] += sale.beyond_universe_usd or 0
    return np.array([beyond[held.trace_id] for held in account.positions])


def _to_equal_size(account: Account, entered: Array) -> Array:
    """What brings each position to the mean share of NAV. One that was bought before the range keeps its size."""
    stakes = np.array([0 if held.opening_usd else held.stake_usd for held in account.positions])
    navs, scale = account.morning_navs[entered], np.ones(len(stakes))
    if (is_new := (stakes > 0) & (navs > 0)).any():
        shares = stakes[is_new] / navs[is_new]
        scale[is_new] = shares.mean() / shares
    return scale


def _buy_and_hold(account: Account, benchmark: Array) -> float:
    """A deposit buys at its session's open."""
    growth = np.insert((1 + benchmark).cumprod(), 0, 1)
    end = growth[close_of(account.last_row)]
    on_opening = account.opening_usd * (end / growth[open_of(account.first_row) - 1] - 1)
    return float(on_opening + account.deposits @ (end / growth[::2] - 1))


def _on_own_navs(account: Account, benchmark: Array) -> float:
    """What the benchmark would have made of the account's NAV, taken anew at each mark."""
    nav, made = account.opening_usd, 0.0
    for row in range(account.first_row, account.last_row + 1):
        deposit = account.deposits[row]
        grown = (nav * (1 + benchmark[close_of(row - 1)]) + deposit) * (1 + benchmark[open_of(row)])
        made += grown - nav - deposit
        nav = account.closing_navs.get(row, grown)
    return float(made)


def _steps(
    account: Account, totals: Sequence[float], intervals: dict[str, tuple[float | None, float | None]]
) -> Iterator[BridgeStep]:
    before = 0.0
    for number, (name, unrounded) in enumerate(zip(ACCOUNTS, totals, strict=False), 1):
        total, (low, high) = round(float(unrounded), 2) + 0.0, intervals.get(name, (None, None))
        usd = round(total - before, 2) + 0.0
        yield BridgeStep(
            first_session=account.first,
            last_session=account.last,
            step=number,
            name=name,
            usd=usd,
            points=100 * usd / account.capital_usd,
            low_usd=low,
            high_usd=high,
            total_usd=total,
            account=ACCOUNTS[name],
        )
        before = total


def bridge_fault(steps_usd: Sequence[float], profit_usd: float) -> str | None:
    if abs(sum(steps_usd) - profit_usd) < 0.005:
        return None
    return f"The bridge adds up to {dollars(sum(steps_usd))}, but NAV less deposits changed by {dollars(profit_usd)}."
