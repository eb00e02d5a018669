"""What must hold on every session of any replay. Each query returns the rows that break its rule."""

from tests.support.homes import sql

_HELD = "(select session, unnest(positions, max_depth := 2) from position_health)"
VIOLATIONS = {
    "short": """from (select sum(qty) over (partition by ticker order by activity_id) as held from cash_flows)
        where held < 0""",
    "negative cash": "from cash_flows where cash_after_usd < 0",
    "entry above the position or order cap": """from execution_result join portfolio_state using (session)
        where filled_qty * avg_fill_price > least(0.10 * nav_usd, 25000) + 0.005""",
    "entry above its approval or plan": """from execution_result e join sized_order o using (trace_id)
        where avg_fill_price > e.price_ceiling or filled_qty > shares or (filled_qty > 0 and approved_by is null)""",
    "entry without a buy decision": """from execution_result where trace_id not in
        (select trace_id from cio_decision where action = 'buy')""",
    "entry outside the universe": """from execution_result e join universe_db u using (session, ticker)
        where filled_qty > 0 and u.status <> 'APPROVED'""",
    "holding without a stop": f"from {_HELD} where not has_server_stop or current_stop_price <= 0",
    "holding past its limit": "from trades where holding_sessions > 7",
    "stop lowered": f"""from (
            select *, lag(current_stop_price) over (partition by trace_id order by session) as before from {_HELD}
        ) h left join splits s on s.ticker = h.ticker and s.date = h.session
        where current_stop_price < before / coalesce(ratio, 1) - 1e-9""",
    "re-entry within the cooldown": """from trades a join trades b using (ticker)
        where b.entry_session > a.entry_session
        and b.entry_session <= (select min(session) from position_health where session > a.exit_session)""",
    "fill without a cost": "from cash_flows where kind in ('buy', 'sell') and cost_usd <= 0",
    "fill outside its bar": """from cash_flows f join bars b on b.ticker = f.ticker and b.date = f.session
        where kind in ('buy', 'sell') and volume > 0
        and price not between least(low, open, close) - 0.0051 and greatest(high, open, close) + 0.0051""",
    "NAV off by a cent": f"""from position_health h
        where nav_usd::decimal(18, 2) <> (
            select sum(amount_usd::decimal(18, 2) - cost_usd::decimal(18, 2)) from cash_flows f
            where f.session <= h.session
        ) + coalesce((select sum((qty * last_price)::decimal(18, 2)) from {_HELD} p where p.session = h.session), 0)""",
    "profit that is not its cash flows": """from trades t where pnl_usd::decimal(18, 2) <>
        (select sum((amount_usd - cost_usd)::decimal(18, 2)) from cash_flows f where f.trace_id = t.trace_id)""",
    "red health": "from position_health where portfolio_exit_health = 'red'",
    "failed check": "from check_verdicts where not passed",
}


def violations(home):
    return {name: found[:2] for name, query in VIOLATIONS.items() if (found := sql(home, query))}
