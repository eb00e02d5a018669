"""The one rule for how much to buy: for real orders, the war room's proposals and research alike."""

from collections.abc import Sequence

from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.portfolio.gates import Account, headroom


def budget_for(
    price: float, stop: float, account: Account, themes: Sequence[str], adv_usd: float | None, policy: RiskPolicy
) -> tuple[str, float]:
    """The tightest of the risk per trade and the caps: its name, and the USD that it allows."""
    by_risk = policy.risk_per_trade_pct * account.nav_usd / (price - stop) * price
    limits = {"atr_risk": by_risk} | headroom(account, themes, adv_usd, policy)
    method = min(limits, key=limits.__getitem__)
    return method, max(limits[method], 0)


def all_in_cash(nav_usd: float) -> Account:
    """For sizing an order that stands alone."""
    return Account(nav_usd, nav_usd, (), "normal", False, ())
