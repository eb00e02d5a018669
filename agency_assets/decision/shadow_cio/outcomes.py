"""Follows each proposal to its stop, target or last day, and weighs the voters by how those trades ended."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, labels, positions_in, values, whole
from agency_assets.core.contracts.war_room import VOTERS
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.policy.trading import LONGEST_PAPER_HOLD, SimulationPolicy
from agency_assets.core.spacing import Spacing
from agency_assets.core.suspect_bars import HINDSIGHT
from agency_assets.decision.shadow_cio.manager import SIGNS
from agency_assets.decision.shadow_cio.voters import ACTIONS, RISK
from agency_assets.market.history import Histories
from agency_assets.market.market import Market
from agency_assets.market.what_if import ExitReason, Exits, follow

LONGEST_TRADE_SESSIONS = LONGEST_PAPER_HOLD + 1
"""A paper home's highest holding limit, and the day on which an exit becomes known."""
_REASONS = get_args(ExitReason)
_EVEN_VOTES = 10
"""A hit rate starts from this many votes, half of them right, so that a short run moves a weight little."""
_LEAST_SCALE, _MOST_SCALE = 0.5, 1.5
_CARRIED_OVER = ("ticker", "trace_id", "final_decision", "consensus_level", "is_casting_vote", "is_shadow_trade")


class Results(NamedTuple):
    known_on: Array
    """NaT for a trade that is still open, or had no bar to enter on."""
    exit_day: Array
    returns: Array
    reasons: Array
    """Places in `_REASONS`."""


def _spacings(opinions: pa.Table) -> Iterator[Spacing]:
    """A proposal of the first release has none, so its stop and target move with the price, in percent."""
    price = values(opinions, "reference_price")
    shares = 1 - values(opinions, "stop_loss") / price, values(opinions, "target_price") / price - 1
    for kept, in_percent in zip(opinions["spacing"].to_pylist(), np.column_stack(shares).tolist(), strict=True):
        yield Spacing(**kept) if kept else Spacing(*in_percent)


class ShadowTrades:
    """Follows each proposal once, though both the weights and the outcomes ask for it."""

    def __init__(self, market: Market) -> None:
        self._histories, self.calendar = Histories(market, HINDSIGHT), market.window
        self._ended: dict[tuple[str, int, Exits], tuple[int, int, float, int]] = {}

    def follow(self, opinions: pa.Table, policy: SimulationPolicy) -> Results:
        """Each enters at its session's open, with the bracket that an order would get at that price."""
        exits = map(Exits, _spacings(opinions), values(opinions, "holding_period").tolist())
        rows = np.searchsorted(self.calendar, values(opinions, "session")).tolist()
        orders = list(zip(opinions["ticker"].cast(pa.string()).to_pylist(), rows, exits, strict=True))
        for order in orders:
            if order not in self._ended:
                self._ended[order] = self._end(*order, policy)
        known, ended, returns, reasons = np.array([self._ended[order] for order in orders]).reshape(-1, 4).T
        calendar = np.append(self.calendar, np.datetime64("NaT", "D"))
        return Results(calendar[known.astype(int)], calendar[ended.astype(int)], returns.round(6), reasons.astype(int))

    def _end(self, ticker: str, row: int, exits: Exits, policy: SimulationPolicy) -> tuple[int, int, float, int]:
        history = self._histories.of(ticker)
        if (
            exits.spacing.stop_usd + exits.spacing.stop_pct > 0
            and (trade := follow(history, row, exits, policy))
            and (last := trade.exit_row) is not None
        ):
            # The verdict on a suspect bar rests on later bars, and no weight may know those early.
            known = 1 + max([last, *(settled for doubted, settled in history.doubts if row <= doubted <= last)])
            if known < len(self.calendar) and known - row <= LONGEST_TRADE_SESSIONS:
                return known, last, trade.net_return, _REASONS.index(trade.exit_reason)
        return -1, -1, np.nan, 0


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
            "exit_reason": labels(ended.reasons, _REASONS),
            "return_pct": ended.returns,
            "is_right": (ended.returns > 0) == is_among(own["final_decision"], "BUY"),
        }
    )
