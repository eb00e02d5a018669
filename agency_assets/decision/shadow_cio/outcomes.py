"""Follows each proposal to its stop, target or last day, and weighs the voters by how those trades ended."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, first_label, is_among, positions_in, values, whole
from agency_assets.core.contracts.war_room import VOTERS
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.decision.shadow_cio.manager import SIGNS
from agency_assets.decision.shadow_cio.voters import ACTIONS, RISK
from agency_assets.market.market import Market
from agency_assets.market.panel import Panel, first_touch, last_closes, with_holding_limit

LONGEST_TRADE_SESSIONS = 61
"""The policy's highest holding limit, and the day on which an exit becomes known."""
_EVEN_VOTES = 10
"""A hit rate starts from this many votes, half of them right, so that a short run moves a weight little."""
_LEAST_SCALE, _MOST_SCALE = 0.5, 1.5
_CARRIED_OVER = ("ticker", "trace_id", "final_decision", "consensus_level", "is_casting_vote", "is_shadow_trade")


class Results(NamedTuple):
    known_on: Array
    """NaT for a trade that is still open, or had no bar to enter on."""
    exit_day: Array
    returns: Array
    is_stopped: Array
    is_at_target: Array


def price_panel(market: Market) -> Panel:
    """Prices alone. Its last session has no bars yet."""
    prices = (market.by_day(per_bar).T for per_bar in (market.open, market.high, market.low, market.close))
    opens, highs, lows, closes = prices
    unused = np.empty(0)
    return Panel(market.window.tolist(), market.tickers, opens, highs, lows, closes, unused, unused, unused, unused, {})


def follow(opinions: pa.Table, panel: Panel, costs: SimulationPolicy) -> Results:
    """Each enters at its session's open, with stop and target as far from that, in percent, as they were proposed."""
    calendar, column = days(panel.sessions), positions_in(opinions["ticker"], panel.tickers)
    row = np.searchsorted(calendar, values(opinions, "session"))
    entry = np.where(column >= 0, panel.open[row, column], np.nan)
    stop, target = (
        entry * values(opinions, name) / values(opinions, "reference_price") for name in ("stop_loss", "target_price")
    )
    limit = values(opinions, "holding_period")
    touches = first_touch(panel, row, column, stop, target, int(limit.max(initial=0)))
    exits = with_holding_limit(touches, row + limit, column, last_closes(panel))
    is_known, is_touched = (exits.rows + 1 < len(calendar)) & (entry > 0), touches.rows <= row + limit
    exit_row, cost = np.where(is_known, exits.rows, 0), 2 * (costs.commission_bps + costs.slippage_bps) / 1e4
    return Results(
        np.where(is_known, calendar[np.minimum(exit_row + 1, len(calendar) - 1)], np.datetime64("NaT", "D")),
        calendar[exit_row],
        (exits.prices / entry - 1 - cost).round(6),
        is_touched & (exits.prices < entry),
        is_touched & (exits.prices >= entry),
    )


def with_votes(opinions: pa.Table) -> pa.Table:
    return opinions.filter(opinions["failure"].is_null())


def actions_in(opinions: pa.Table) -> Array:
    votes = whole(opinions["votes_breakdown"]).flatten()
    return positions_in(votes.field("action"), ACTIONS).reshape(-1, len(VOTERS))


def base_weights(profile: CioProfile) -> Array:
    return np.array([profile.weights[voter] for voter in VOTERS])


def learnt_weights(sessions: Array, actions: Array, results: Results, calendar: Array, profile: CioProfile) -> Array:
    """Per session and voter, from the BUY and SELL votes whose trades had ended by that morning."""
    is_known = ~np.isnat(results.known_on)
    signs, known_row = SIGNS[actions[is_known]], np.searchsorted(calendar, results.known_on[is_known])
    is_right = signs == np.where(results.returns[is_known] > 0, 1, -1)[:, None]
    row = np.searchsorted(calendar, sessions) + 1

    def recent(counted: Array) -> Array:
        per_day = np.zeros((len(calendar) + 1, len(VOTERS)), int)
        np.add.at(per_day, known_row + 1, counted.astype(int))
        total = per_day.cumsum(axis=0)
        return np.asarray(total[row] - total[np.maximum(row - profile.weight_sessions, 0)])

    hit_rate = (recent(is_right) + _EVEN_VOTES / 2) / (recent(signs != 0) + _EVEN_VOTES)
    scale = (2 * hit_rate).clip(_LEAST_SCALE, _MOST_SCALE)
    scale[:, RISK] = 1
    return np.asarray(scale.round(3) * base_weights(profile))


def outcome_rows(opinions: pa.Table, results: Results, sessions: Array) -> pa.Table:
    """Those that became known in these sessions."""
    wanted = np.flatnonzero(np.isin(results.known_on, sessions) & ~is_among(opinions["final_decision"], "NO_OPINION"))
    wanted = wanted[np.argsort(results.known_on[wanted], kind="stable")]
    ended, own = Results(*(column[wanted] for column in results)), opinions.select(["session", *_CARRIED_OVER])
    own = own.take(wanted)
    return tables.SHADOW_OUTCOME.from_columns(
        {name: own[name] for name in _CARRIED_OVER}
        | {
            "session": ended.known_on,
            "decision_session": own["session"],
            "exit_session": ended.exit_day,
            "exit_reason": first_label({"STOP_HIT": ended.is_stopped, "TAKE_PROFIT": ended.is_at_target}, "MAX_HOLD"),
            "return_pct": ended.returns,
            "is_right": (ended.returns > 0) == is_among(own["final_decision"], "BUY"),
        }
    )
