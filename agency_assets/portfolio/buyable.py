"""Which of a morning's ranked tickers could be bought, so that the council is asked about no other."""

from collections.abc import Iterable

from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.drop_reasons import UNKNOWN
from agency_assets.core.gates import Gate, first_refusal, require
from agency_assets.portfolio.gates import Account, correlation_gate, halt_gates, headroom, ticker_gates
from agency_assets.portfolio.session_context import SessionContext

Drops = list[str | None]
"""For a session's best-ranked tickers in their order, why each could not be bought, or None if it could."""


def drop_reasons(ranked: Iterable[str], state: PortfolioState, context: SessionContext) -> Drops:
    """Goes down the ranks until `screen_size` tickers could be bought. If the account can buy nothing, that many."""
    account, risk, mode = Account.at_plan_time(state, context), context.policy.risk, context.conditions.mode

    def has_room(themes: list[str], *caps: str) -> bool:
        room = headroom(account, themes, None, risk)
        return all(room[cap] > 0 and room[cap] >= risk.min_order_usd for cap in caps)

    def reason(gates: list[Gate]) -> str | None:
        refusal = first_refusal(gates, mode)
        return refusal.name + UNKNOWN * (refusal.outcome == "not_evaluated") if refusal else None

    halt = reason(
        [
            require("kill_switch", not context.conditions.is_halted),
            *halt_gates(account),
            require("no_free_cash", has_room([], "cash_buffer", "invested_cap")),
        ]
    )
    held_themes = {theme for exposure in account.exposures for theme in exposure.themes}
    full = {theme for theme in held_themes if not has_room([theme], "theme_cap")}
    drops, places = Drops(), context.policy.council.screen_size
    for ticker in ranked:
        if not places:
            break
        drop = halt or reason(ticker_gates(ticker, account, context))
        drop = drop or reason([correlation_gate(ticker, account, context)])
        drops.append(drop or (None if full.isdisjoint(context.themes(ticker)) else "theme_full"))
        places -= bool(halt) or drops[-1] is None
    return drops
