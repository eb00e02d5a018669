"""The chart of one decision: prices around it, its fills, and where the ledger had its stop and target."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from math import nan, prod

import pyarrow.compute as pc
from markupsafe import Markup

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.records import Position
from agency_assets.reporting.pages.charts import Candle, Marker, Series, candle_chart
from agency_assets.reporting.story import Story
from resources.storage.lake import ParquetLake

_SESSIONS_BEFORE, _SESSIONS_AFTER = 35, 8


def decision_chart(lake: ParquetLake, story: Story) -> Markup:
    """All prices are on the session's split basis, as are the figures beside the chart."""
    ticker, session, positions = story.ticker, story.session, story.positions
    ended, own = max([session, *(one.session for one in positions)]), pc.field("ticker") == ticker
    first, last = nyse().shift(session, -_SESSIONS_BEFORE), nyse().shift(ended, _SESSIONS_AFTER)
    rows = lake.known(tables.BARS, datetime.combine(last, datetime.max.time(), UTC), first).filter(own)
    bars, splits = {bar["date"]: bar for bar in rows.to_pylist()}, lake.everything(tables.SPLITS).filter(own)
    ratios: list[tuple[date, float]] = [(split["date"], split["ratio"]) for split in splits.to_pylist()]

    def rebased(price: float, day: date) -> float:
        later = prod(ratio for ex_date, ratio in ratios if session < ex_date <= day)
        return price * later / prod(ratio for ex_date, ratio in ratios if day < ex_date <= session)

    def levels(name: str) -> list[float | None]:
        states = (_in_force(positions, day) for day in days)
        return [rebased(getattr(one, name), one.session) if one else None for one in states]

    days = nyse().between(min([session, *bars]), max([ended, *bars]))
    candles = [
        Candle(day, *(rebased(bars[day][name], day) if day in bars else nan for name in Candle._fields[1:]))
        for day in days
    ]
    steps = [Series("Stop", levels("stop_price"), "bad"), Series("Target", levels("take_profit_price"), "good", True)]
    fills = [one for one in story.postings if one.kind in ("buy", "sell") and one.price]
    last_sale = fills[-1] if positions and not positions[-1].is_open and fills and fills[-1].qty < 0 else None
    markers = [
        Marker(label, one.traded_on, rebased(one.price or nan, one.traded_on), below=one.qty < 0)
        for one in fills
        for label in ["Exit" if one is last_sale else "Entry" if one is fills[0] else ""]
    ]
    if not fills and (before := [day for day in bars if day < session]):
        markers = [Marker("Decision", session, rebased(bars[max(before)]["close"], max(before)))]
    is_split = any(days[0] < ex_date <= days[-1] for ex_date, _ in ratios)
    return candle_chart(
        f"{ticker}, daily{f', in shares as they were on {session}' * is_split}", candles, steps, markers
    )


def _in_force(positions: Sequence[Position], day: date) -> Position | None:
    """The state in which a session began, since a stop that is raised at the close counts from the next."""
    if not positions or day < positions[0].session:
        return None
    state = next((one for one in reversed(positions) if one.session < day), positions[0])
    return state if state.is_open else None
