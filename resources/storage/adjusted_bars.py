"""The one view that is computed from other views, and has no files.

Every window and join goes by ticker, so a query of one ticker computes only that one.
"""

from agency_assets.core import tables

READS = (tables.BARS, tables.SPLITS, tables.DIVIDENDS)
CREATE = f"""
create or replace view {tables.ADJUSTED_BARS.name} as
with factors as (
    select ticker, date,
        lag(date, 1, date '0001-01-01') over (partition by ticker order by date) as since,
        product(ratio) over later as price_factor,
        product(if(kind = 'split', ratio, 1)) over later as share_factor
    from splits where available_at <= now()
    window later as (partition by ticker order by date desc)
), payouts as (
    select d.ticker, d.date,
        lead(d.date, 1, date '9999-12-31') over so_far as until,
        sum(amount / coalesce(price_factor, 1)) over so_far as paid
    from dividends d left join factors f on d.ticker = f.ticker and d.date >= f.since and d.date < f.date
    window so_far as (partition by d.ticker order by d.date)
), adjusted as (
    select b.* replace (
            open / coalesce(price_factor, 1) as open, high / coalesce(price_factor, 1) as high,
            low / coalesce(price_factor, 1) as low, close / coalesce(price_factor, 1) as close,
            round(volume * coalesce(share_factor, 1))::bigint as volume
        ),
        -- By difference, so that a dividend on a day without a bar reaches the next bar.
        coalesce(paid, 0) - lag(coalesce(paid, 0)) over (partition by b.ticker order by b.date) as dividend
    from bars b
    left join factors f on b.ticker = f.ticker and b.date >= f.since and b.date < f.date
    left join payouts p on b.ticker = p.ticker and b.date >= p.date and b.date < p.until
)
select * exclude (dividend),
    close / first(close) over so_far * product(1 + coalesce(dividend, 0) / close) over so_far as total_return_index
from adjusted
window so_far as (partition by ticker order by date rows unbounded preceding)
"""
