"""Which of a morning's ranked tickers could be bought, so that the council is asked about no other."""

from collections.abc import Iterable

from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.drop_reasons import UNKNOWN
from agency_assets.core.gates import Gate, first_refusal, require_each
from agency_assets.portfolio.drawdown import LATCHED_TIERS
from agency_assets.portfolio.gates import Account, correlation_gate, headroom, theme_room, ticker_gates
from agency_assets.portfolio.session_context import SessionContext

_RANKS_AT_ONCE = 64
Drops = list[str | None]
"""For a session's best-ranked tickers in their order, why each could not be bought, or None if it could."""


def drop_reasons(ranked: Iterable[str], state: PortfolioState, context: SessionContext) -> Drops:
    """Goes down the ranks until `screen_size` tickers could be bought. If the account can buy nothing, that many."""
    account, risk, mode = Account.at_plan_time(state, context), context.policy.risk, context.conditions.mode

    def is_enough(room_usd: float) -> bool:
        return room_usd > 0 and room_usd >= risk.min_order_usd

    room = headroom(account, (), None, risk)
    tickers, places = list(ranked), context.policy.council.screen_size
    halts = require_each(
        kill_switch=not context.conditions.is_halted,
        drawdown_halt=account.tier not in LATCHED_TIERS,
        daily_loss_halt=not account.is_daily_loss_halt,
        no_free_cash=is_enough(min(room["cash_buffer"], room["invested_cap"])),
    )
    if halt := first_refusal(halts, mode):
        return [_reason(halt) for _ in tickers[:places]]
    held_themes = {theme for exposure in account.exposures for theme in exposure.themes}
    full = {theme for theme in held_themes if not is_enough(theme_room(account, (theme,), risk))}
    drops = Drops()
    for rank, ticker in enumerate(tickers):
        if not places:
            break
        if not rank % _RANKS_AT_ONCE:
            context.correlations.prepare((*account.tickers, *tickers[rank : rank + _RANKS_AT_ONCE]))
        refusal = first_refusal(ticker_gates(ticker, account, context), mode)
        if refusal := refusal or first_refusal((correlation_gate(ticker, account, context),), mode):
            drops.append(_reason(refusal))
        elif full and not full.isdisjoint(context.themes(ticker)):
            drops.append("theme_full")
        else:
            drops.append(None)
            places -= 1
    return drops


def _reason(refusal: Gate) -> str:
    return refusal.name + UNKNOWN if refusal.outcome == "not_evaluated" else refusal.name
