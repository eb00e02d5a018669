"""What doubtful bars and delistings did to a simulated account."""

from collections.abc import Iterator
from datetime import date

from agency_assets.core.money import dollars
from agency_assets.core.suspect_bars import SKIPPED
from agency_assets.core.suspect_wording import describe_suspect
from resources.storage.queries import Views

_SKIPPED = f"""
    with holdings as (select session, unnest(positions).ticker as ticker from position_health),
    days as (select session, lead(session) over (order by session) as next_session from position_health),
    touched as (
        select next_session as date, ticker from holdings join days using (session)
        union select session, ticker from sized_order where shares > 0
    )
    select ticker, date, verdict, cause, factor, (date, ticker) in (select (date, ticker) from touched) as is_touched
    from suspect_bars where verdict in {SKIPPED} and date between ? and ? order by date, ticker
"""
_FILLS_ON_SUSPECTS = f"""
    select ticker, date, verdict, cause, factor, kind, abs(qty) as shares, price,
        amount_usd - amount_usd / factor as effect_usd
    from suspect_bars join cash_flows using (ticker)
    where verdict not in {SKIPPED} and traded_on = date and kind in ('buy', 'sell')
    order by date, ticker
"""
_DELISTINGS = """
    select delisting_cause as cause, count(*) as count from trades left join companies using (ticker)
    left join (select ticker, max(date) as last_traded from bars where volume > 0 group by ticker) using (ticker)
    where exit_reason = 'DELISTED' or (delisted is not null and coalesce(last_traded < exit_session, true))
    group by all
"""


def price_caveats(views: Views, first: date, last: date) -> Iterator[str]:
    skipped = views.rows(_SKIPPED, first, last)
    if skipped:
        touched = [bar for bar in skipped if bar["is_touched"]]
        yield (
            f"Suspect bars that were treated as missing: {len(skipped):,}, of which {len(touched):,} met a holding "
            "or an order. The view suspect_bars has them all."
        )
        yield from (f"Treated as missing: {describe_suspect(bar)}" for bar in touched)
    for fill in views.rows(_FILLS_ON_SUSPECTS):
        done = f"{'Bought' if fill['kind'] == 'buy' else 'Sold'} {fill['shares']:,} at {dollars(fill['price'])}"
        effect = f"{dollars(abs(fill['effect_usd']))} too {'low' if fill['effect_usd'] < 0 else 'high'}"
        has_effect = (fill["kind"], fill["verdict"]) == ("sell", "lasting") and fill["cause"] != "unknown"
        yield (
            f"{done}: {describe_suspect(fill)}" + f" If it is no real move, the result is about {effect}." * has_effect
        )
    counts = {row["cause"]: row["count"] for row in views.rows(_DELISTINGS)}
    if failures := counts.get("failure"):
        yield f"Holdings that were delisted for failure, and paid less than their last close: {failures:,}"
    if unknown := counts.get(None):
        yield f"Holdings that were delisted for an unknown cause, and paid their last close in full: {unknown:,}"
