"""Named lists of tickers for the research assistant. They are no part of the policy."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from agency_assets.core.calendar import nyse
from agency_assets.core.policy.setting import Ticker, setting
from agency_assets.core.schema import Model

MAX_TICKERS = 100
SCHEDULE = "watchlist_research"
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]


class Watchlist(Model):
    tickers: list[Ticker] = Field(min_length=1, max_length=MAX_TICKERS)
    schedule: Literal["daily", "weekly", "never"] = "never"

    def is_due(self, session: date) -> bool:
        opens_week = nyse().shift(session, -1).isocalendar()[:2] != session.isocalendar()[:2]
        return self.schedule == "daily" or (self.schedule == "weekly" and opens_week)


class ResearchSettings(Model):
    """The research assistant. Nothing here affects a trade. Its models are seated in policy/models.yaml."""

    watchlists: dict[Name, Watchlist] = setting(
        {},
        "By name, such as chips: {tickers: [NVDA, AMD], schedule: weekly}. A schedule is daily, weekly (the week's "
        "first session) or never, and runs at 09:00 New York time.",
    )
    daily_budget_usd: float = setting(
        2.0, "For its model calls, on top of the council's budget.", within=(0, 5000), gt=0
    )
    monthly_budget_usd: float = setting(20.0, "The same, for the calendar month.", within=(0, 50_000), gt=0)

    def due(self, session: date) -> list[str]:
        return sorted({ticker for one in self.watchlists.values() if one.is_due(session) for ticker in one.tickers})
