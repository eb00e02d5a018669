"""What was planted in the demo market, and what each case teaches."""

from datetime import date
from typing import NamedTuple

from agency_assets.core.calendar import nyse
from agency_assets.ingest import demo_market as market

CRASH = (
    f"The fall on {market.CRASH_DAY} is planted. The demo's market opens {-market.CRASH_GAPS[market.BENCHMARK]:.0%} "
    f"lower that day, and {len(market.BUBBLE)} stocks that the account owns open "
    f"{-market.CRASH_GAPS[market.BUBBLE[1]]:.0%} lower, far below their stops. It shows that a stop cannot limit an "
    "overnight loss, and it dominates every result that includes that day."
).replace("%", " %")


class Lesson(NamedTuple):
    text: str
    ticker: str
    session: date


def crash_note(first: date | None = None, last: date | None = None) -> str:
    """Empty for a range without that day."""
    return CRASH if (first or date.min) <= market.CRASH_DAY <= (last or date.max) else ""


def lessons() -> list[Lesson]:
    """Each with the session on which its ticker was bought."""
    taught = {
        market.BUBBLE[1]: CRASH,
        market.SPLITTING: "A stock splits while it is owned. Its shares and its stop are adjusted.",
        market.TAKEN_OVER: "A company is taken over, and its prices end. The position is paid out.",
        market.TURNING_TO_ARMS: "A company buys an arms maker. It is excluded, and the position is sold.",
    }
    return [Lesson(text, ticker, nyse().shift(market.EVENT_DAYS[ticker], -2)) for ticker, text in taught.items()]
