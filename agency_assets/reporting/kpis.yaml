# The key figures of each role. A figure is the mean, median or count of a value over the rows of `from`, or else has a
# whole `query`, which gives the value and the size of its sample. The mean of a condition is the share that meets it.
# `goal` is the unit, and then any comparison with its bounds.
# Rows come from the views, the ledger's `records` and Dagster's `runs` and `steps`.
# A record's `body` has the fields that kpis.py lists.
# {name} stands for that entry of `shared`.

shared:
  cards: |-
    (
      select arg_max(body.status, seq) as status, max(body.seconds_to_answer) as seconds,
        bool_or(body.is_rubber_stamp) as is_rubber_stamp, any_value(body.kind) as kind
      from (from records where kind = 'Card') group by body.id
    ) where status not in ('pending', 'withdrawn')
  buys: |-
    (
      select trace_id, sum(body.qty) as bought from records
      where kind = 'Posting' and body.kind = 'buy' and trace_id is not null group by trace_id
    ) left join (
      select trace_id, arg_max(body.order.qty, seq) as ordered, max(body.approved_by) as approver
      from records where kind = 'Entry' group by trace_id
    ) using (trace_id)
  no_calls: No model has been asked; the rule council costs nothing.
  no_cards: No such card has been answered or has lapsed; a replay approves automatically.
  newest_universe: universe_db where session = (select max(session) from universe_db)
  admitted: feature_snapshot where tradability_status in ('OK', 'HOLD_DATA_ISSUE')
  quarters: |-
    (
      select list(ticker) as members, lag(list(ticker)) over (order by session) as earlier from universe_db
      where status = 'APPROVED'
        and session in (select min(session) from universe_db group by date_trunc('quarter', session))
      group by session
    )
  confidences: |-
    select list(calibrated_confidence), list(direction_correct_5d), count(*) from decision_outcome
    where calibrated_confidence is not null and direction_correct_5d is not null
  buy_ballots: debate_thesis join cio_decision using (session, ticker) where action = 'buy' and final_signal = 'buy'
  drawdowns: |-
    (
      select 1 - growth / greatest(max(growth) over (order by session), 1) as drawdown from (
        select session, product(factor) over (order by session) as growth from (
          select session,
            nav_usd / nullif(lag(nav_usd, 1, 0) over (order by session) + coalesce(paid_in, 0), 0) as factor
          from position_health left join (
            select session, sum(amount_usd) as paid_in from cash_flows where kind = 'deposit' group by session
          ) using (session)
        )
      )
    )
  sent: execution_result where submitted_at is not null
  ended: "{sent} and status not in ('SUBMITTED', 'UNKNOWN')"
  held: (select session, unnest(positions) as held from position_health)
  positions: |-
    (
      select seq, trace_id, body.stop_price as stop, body.initial_stop_price as first_stop,
        body.entry_price as entry, body.highest_high as peak
      from records where kind = 'Position'
    )
  # A split rescales the first stop too, and so is no loosening.
  stop_moves: |-
    (
      select stop < lag(stop) over trace and first_stop = lag(first_stop) over trace as is_lowered
      from {positions} window trace as (partition by trace_id order by seq)
    )
  trailed: |-
    (
      select trace_id, arg_max(peak / nullif(entry, 0) - 1, seq) as best from {positions} group by trace_id
    ) join trades using (trace_id) where exit_reason = 'CHANDELIER_STOP' and best > 0
  stop_fills: |-
    (
      select seq, trace_id, body.price as price from records
      where kind = 'Posting' and body.exit_reason in ('STOP_HIT', 'CHANDELIER_STOP')
    ) as fill asof join {positions} as held on fill.trace_id = held.trace_id and fill.seq > held.seq
  after_stops: |-
    (
      select trades.ticker, exit_session from trades where exit_reason in ('STOP_HIT', 'CHANDELIER_STOP')
    ) join (
      select ticker, last_bar_date as exit_session, max(lead_5d) + 1 as later from (
        select ticker, last_bar_date, lead(return_5d, 5) over (partition by ticker order by session) as lead_5d
        from feature_snapshot
      ) group by all
    ) using (ticker, exit_session)
  orders: |-
    (
      select count(distinct body.bracket_order_id) as orders, max(body.approved_by) as approver from records
      where kind = 'Entry' and body.submitted_at is not null group by trace_id
    )
  fills_due_in_euros: |-
    (
      select body.activity_id as activity_id from records
      where kind = 'Posting' and trace_id is not null and body.kind in ('buy', 'sell')
        and body.traded_on + interval 2 day <= $now
    ) left join tax_report using (activity_id)
  failed_plans: |-
    (
      select distinct session from check_verdicts where not passed and asset in (
        'universe_db', 'feature_snapshot', 'screen_result', 'debate_thesis', 'cio_decision', 'sized_order'
      )
    )
  council_calls: llm_calls where purpose not in {own_budgets}
  validation: "No validation has had enough data for it."
  newest_report: backtest_report where session = (select max(session) from backtest_report)

roles:
  universe:
    ethics_recall:
      goal: [share, "=", 1]
      definition: Candidates on an exclusion list or with an excluded SIC code that the newest universe excludes.
      mean: status = 'EXCLUDED'
      from: "{newest_universe} and (ticker in $excluded_tickers or sic in $excluded_sic_codes)"
      why_none: No candidate is on an exclusion list or has an excluded SIC code.
    theme_purity:
      goal: [share, ">=", 0.9]
      definition: Members of the newest universe whose theme is confirmed.
      mean: theme_verdict = 'pass'
      from: "{newest_universe} and status = 'APPROVED'"
    liquid_at_order_time:
      goal: [share, ">=", 0.95]
      definition: Orders whose spread was judged, and was narrow enough.
      mean: submitted_at is not null
      from: >-
        execution_result where (submitted_at is not null or block_reason = 'spread') and 'spread' not in not_evaluated
      why_none: No order has been judged on a quote; history has none.
    quarterly_turnover:
      goal: [share]
      definition: Members that are gone a quarter later.
      mean: 1 - len(list_intersect(members, earlier)) / len(earlier)
      from: "{quarters} where earlier is not null"
  data:
    snapshot_success_rate:
      goal: [share, ">=", 0.9]
      definition: Snapshots of admitted tickers that are tradable.
      mean: tradability_status = 'OK'
      from: "{admitted}"
    stale_data_rate:
      goal: [share, "<", 0.02]
      definition: Snapshots of admitted tickers that lack the last bar.
      mean: is_stale
      from: "{admitted}"
    provider_divergence_rate:
      goal: [share]
      definition: Closes that differ from the second source's by more than the policy allows.
      mean: abs(bars.close / other.close - 1) > $max_price_divergence_pct
      from: bars join reference_closes as other using (ticker, date)
      why_none: No second price source has delivered.
    point_in_time_violations:
      goal: [count, "=", 0]
      definition: Sessions that used data from their future.
      count: not passed
      from: check_verdicts where check_name in ('point_in_time')
    coverage_for_breadth:
      goal: [share]
      definition: Sessions with a tradable ticker to screen.
      mean: has_one
      from: (select bool_or(tradability_status = 'OK') as has_one from feature_snapshot group by session)
    atr_valid_rate:
      goal: [share]
      definition: Snapshots of admitted tickers with an ATR to size on.
      mean: coalesce(atr_14, 0) > 0
      from: "{admitted}"
    sentiment_usable_rate:
      goal: [share]
      definition: Ratings of headlines whose quotations hold.
      mean: sentiment_status = 'PASS'
      from: news_sentiment
    feature_latency_p95:
      goal: [seconds, "<", 600]
      definition: Time to build a session's snapshots, in the plans of the last 30 days.
      query: select quantile_cont(seconds, 0.95), count(*) from steps where step = 'feature_snapshot'
      why_none: No session has been planned through Dagster in the last 30 days.
    unsafe_signals:
      goal: [count, "=", 0]
      definition: Buy decisions on a snapshot that was not tradable.
      count: tradability_status is distinct from 'OK'
      from: cio_decision left join feature_snapshot using (session, ticker) where action = 'buy'
    hold_on_uncertainty_rate:
      goal: [share]
      definition: Snapshots of admitted tickers that doubtful data held.
      mean: tradability_status != 'OK'
      from: "{admitted}"
    source_audit_completeness:
      goal: [share, "=", 1]
      definition: Snapshots that name the source of their prices.
      mean: source_manifest.bars.source is not null
      from: feature_snapshot
  screen:
    cost_per_screen:
      goal: [usd, "<", 0.5]
      definition: Model cost per screened ticker.
      mean: usd
      from: >-
        (select sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds from llm_calls where list_contains(['screen'],
        purpose) group by session, ticker)
      why_none: "{no_calls}"
    shortlist_hit_rate:
      goal: [share]
      definition: Shortlisted tickers that rose over five sessions.
      mean: return_5d > 0
      from: decision_outcome
    scan_time:
      goal: [seconds, "<", 900]
      definition: Model time per session's screen, as if no two calls overlapped.
      mean: seconds
      from: >-
        (select sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds from llm_calls where list_contains(['screen'],
        purpose) group by session)
      why_none: "{no_calls}"
  debate:
    source_coverage:
      goal: [share, ">", 0.95]
      definition: Claims whose citation holds.
      mean: claim.is_supported
      from: (select unnest(arguments) as claim from debate_thesis)
    unsupported_figures:
      goal: [share, "<", 0.05]
      definition: Claims with a figure or quotation that its source does not bear out.
      mean: not claim.is_supported
      from: >-
        (select unnest(arguments) as claim from debate_thesis) where claim.data_point is not null or claim.quote is not
        null
    divergence_of_buys:
      goal: [score, ">", 0.3]
      definition: Median divergence of the debates that ended in a buy.
      median: score
      from: (select max(debate_divergence_score) as score from {buy_ballots} group by session, ticker)
    cost_per_debate:
      goal: [usd, "<", 0.5]
      definition: Model cost per debated ticker.
      mean: usd
      from: >-
        (select sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds from llm_calls where list_contains(['opening',
        'rebuttal', 'third_round', 'ballot'], purpose) group by session, ticker)
      why_none: "{no_calls}"
    debate_time:
      goal: [seconds, "<", 180]
      definition: Model time per debated ticker, as if no two calls overlapped.
      mean: seconds
      from: >-
        (select sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds from llm_calls where list_contains(['opening',
        'rebuttal', 'third_round', 'ballot'], purpose) group by session, ticker)
      why_none: "{no_calls}"
    buy_hit_rate:
      goal: [share, ">", 0.55]
      definition: Buy majorities after which the price rose over five sessions.
      mean: return_5d > 0
      from: decision_outcome where majority_signal = 'buy'
    schema_validity:
      goal: [share, ">", 0.99]
      definition: Model replies that fit their schema.
      mean: status = 'ok'
      from: llm_calls where status in ('ok', 'invalid')
      why_none: "{no_calls}"
  cio:
    brier_score:
      goal: [score, "<", 0.2]
      definition: Mean squared error of the calibrated confidence.
      query: "{confidences}"
      min_sample: 100
    calibration_error:
      goal: [score, "<", 0.05]
      definition: Expected calibration error, over ten bins.
      query: "{confidences}"
      min_sample: 100
    escalation_rate:
      goal: [share, between, 0.1, 0.25]
      definition: Decisions passed to the operator.
      mean: action = 'ESCALATE_HITL'
      from: cio_decision
    agreement_rate:
      goal: [share, ">", 0.75]
      definition: Decisions on which two seats of three agree.
      mean: majority_count >= 2
      from: cio_decision
    directional_hit_rate:
      goal: [share, ">", 0.55]
      definition: Majorities that were right about the next five sessions.
      mean: direction_correct_5d
      from: decision_outcome
    source_coverage_of_buys:
      goal: [share, "=", 1]
      definition: Citations that hold, in the buy ballots behind a buy.
      mean: source_coverage_rate
      from: "{buy_ballots}"
    fail_closed_compliance:
      goal: [share, "=", 1]
      definition: Decisions without two buy ballots that are no buy.
      mean: action != 'buy'
      from: cio_decision where len([1 for signal in individual_signals if signal = 'buy']) < 2
    decision_persistence:
      goal: [share, "=", 1]
      definition: Debated tickers that have a stored decision.
      mean: action is not null
      from: (select distinct session, ticker from debate_thesis) left join cio_decision using (session, ticker)
    judge_time:
      goal: [seconds, "<", 45]
      definition: Model time per judged decision.
      mean: seconds
      from: >-
        (select sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds from llm_calls where list_contains(['judge'],
        purpose) group by session, ticker)
      why_none: No judge has been asked.
    cost_per_decision:
      goal: [usd, "<", 0.2]
      definition: Model cost per judged decision. Without a judge it is free.
      mean: usd
      from: >-
        (select sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds from llm_calls where list_contains(['judge'],
        purpose) group by session, ticker)
      why_none: No judge has been asked.
    escalation_timeout_rate:
      goal: [share, "<", 0.1]
      definition: Escalations that lapsed unanswered.
      mean: status = 'expired'
      from: "{cards} and kind in ('escalation')"
      why_none: "{no_cards}"
  risk:
    max_drawdown:
      goal: [share, "<", 0.2]
      definition: The deepest fall of the closing NAV from its peak, net of deposits.
      query: select max(drawdown), count(drawdown) from {drawdowns}
    rule_compliance:
      goal: [share, "=", 1]
      definition: Checks of caps and ethics that passed.
      mean: passed
      from: check_verdicts where check_name in ('caps', 'ethics')
    cash_buffer_resilience:
      goal: [share, ">", 0.95]
      definition: Closes with at least 15 % in cash.
      mean: cash_usd >= 0.15 * nav_usd
      from: position_health
    stop_hit_rate:
      goal: [share, "<", 0.4]
      definition: Trades that ended at their first stop.
      mean: exit_reason = 'STOP_HIT'
      from: trades
    trimmed_share_of_sales:
      goal: [share]
      definition: Dollars sold in trims, such as before a weekend, and not under the reason that closed their trade.
      query: >-
        select sum(amount_usd * coalesce(sale.exit_reason != trades.exit_reason, false)::int) / nullif(sum(amount_usd), 0),
        count(*) from cash_flows as sale join trades using (trace_id) where kind in ('sell', 'delisting')
  execution:
    fill_rate:
      goal: [share, ">", 0.85]
      definition: Sent entries that filled completely.
      mean: status = 'FILLED'
      from: "{ended}"
    entry_slippage:
      goal: [bps, "<", 10]
      definition: Mean fill price against the limit, without simulated costs.
      mean: slippage_bps
      from: "{sent}"
    broker_rejection_rate:
      goal: [share, "=", 0]
      definition: Sent entries that the broker refused.
      mean: status = 'REJECTED'
      from: "{ended}"
    gate_rejection_rate:
      goal: [share]
      definition: Planned buys that a gate stopped.
      mean: status = 'BLOCKED'
      from: execution_result
    idempotency_violations:
      goal: [count, "=", 0]
      definition: Entries that bought more shares than were ordered.
      count: bought > coalesce(ordered, 0)
      from: "{buys}"
    bracket_coverage:
      goal: [share, "=", 1]
      definition: Filled entries that were sent with a stop leg.
      mean: sl_leg_id is not null
      from: execution_result where filled_qty > 0
    reprice_success_rate:
      goal: [share]
      definition: Repriced entries that then filled.
      mean: filled_qty > 0
      from: "{ended} and repriced_to is not null"
  exits:
    max_hold_compliance:
      goal: [share, "=", 1]
      definition: Holdings at a close that are not past their last day.
      mean: held.max_hold_exit_date > session
      from: "{held}"
    server_stop_coverage:
      goal: [share, "=", 1]
      definition: Holdings at a close that have a stop at the broker.
      mean: held.has_server_stop
      from: "{held}"
    stops_loosened:
      goal: [count, "=", 0]
      definition: Changes to a position that lowered its stop.
      count: is_lowered
      from: "{stop_moves}"
    chandelier_capture:
      goal: [share, ">=", 0.4]
      definition: Median part of its best gain that a trade kept at its trailing stop.
      median: return_pct / best
      from: "{trailed}"
    whipsaw_rate:
      goal: [share, "<=", 0.3]
      definition: Stopped trades whose price rose by over 2 % in the next five sessions.
      mean: later > 1.02
      from: "{after_stops}"
    gap_avoidance_rate:
      goal: [share, ">", 0.95]
      definition: Holdings at a close that are not kept into known earnings.
      mean: not held.has_earnings_risk
      from: "{held}"
    reconciled_closes:
      goal: [share, "=", 1]
      definition: Closes at which ledger and broker agreed.
      mean: agrees_with_broker
      from: position_health
    exit_timeout_rate:
      goal: [share, "<", 0.05]
      definition: Exit cards that lapsed unanswered.
      mean: status = 'expired'
      from: "{cards} and kind in ('exit')"
      why_none: "{no_cards}"
    exit_slippage:
      goal: [bps, "<", 10]
      definition: Mean shortfall of a stop's fill from its price, gaps included.
      mean: (1 - price / stop) * 10000
      from: "{stop_fills}"
    exit_audit_completeness:
      goal: [share, "=", 1]
      definition: The agency's sales that are booked with their reason.
      mean: exit_reason is not null
      from: cash_flows where kind = 'sell' and trace_id is not null
  compliance:
    approval_rate:
      goal: [share]
      definition: Answered entry cards that were approved.
      mean: status = 'approved'
      from: "{cards} and kind in ('entry') and seconds is not null"
      why_none: "{no_cards}"
    review_time:
      goal: [seconds, between, 10, 900]
      definition: Median time to answer a card.
      median: seconds
      from: "{cards} and kind in ('entry', 'escalation', 'exit')"
      why_none: "{no_cards}"
    rubber_stamp_rate:
      goal: [share]
      definition: Approvals that came too quickly for the card to have been read.
      mean: is_rubber_stamp
      from: "{cards} and kind in ('entry', 'escalation', 'exit') and status = 'approved'"
      why_none: "{no_cards}"
    audit_coverage:
      goal: [share, "=", 1]
      definition: Purchases that trace back to an approval and a decision.
      mean: approver is not null and action is not null
      from: "{buys} left join cio_decision using (trace_id)"
    fills_in_euros:
      goal: [share, "=", 1]
      definition: Fills that are a full day old and have their euro amount in the tax worksheet.
      mean: amount_eur is not null
      from: "{fills_due_in_euros}"
  validation:
    trial_completeness:
      goal: [share, "=", 1]
      definition: Tried configurations that are on record.
      mean: policy_hash in (select policy_hash from trials)
      from: backtest_report where sessions > 0
      why_none: "{validation}"
    slippage_sweep_coverage:
      goal: [count, "=", 5]
      definition: Cost levels that were tried.
      mean: nullif(len(slippage_sensitivity), 0)
      from: "{newest_report}"
      why_none: "{validation}"
    lockbox_violations:
      goal: [count, "=", 0]
      definition: Test sessions that an earlier strategy had been tried on.
      mean: out_of_sample_sessions - unseen_sessions
      from: "{newest_report}"
      why_none: "{validation}"
    pbo:
      goal: [score, "<", 0.2]
      definition: Probability of backtest overfitting, in and out of sample.
      mean: pbo
      from: "{newest_report} and (pbo >= 0.2 or probability_of_loss < 0.2)"
      why_none: "No validation has found a variant with an edge to overfit."
    probability_of_loss:
      goal: [score, "<", 0.2]
      definition: How often the best variant in sample trails momentum out of sample.
      mean: probability_of_loss
      from: "{newest_report}"
      why_none: "{validation}"
    whites_rc_pvalue:
      goal: [score, "<", 0.05]
      definition: White's Reality Check, out of sample.
      mean: whites_rc_pvalue
      from: "{newest_report}"
      why_none: "{validation}"
    edge_over_momentum:
      goal: [share, ">", 0]
      definition: Return above momentum at 0.2 % slippage, out of sample.
      mean: edge_vs_d
      from: "{newest_report}"
      why_none: "{validation}"
    evaluation_time:
      goal: [seconds, "<", 1800]
      definition: Time for one validation's backtest, in the last 30 days.
      mean: seconds
      from: steps where step = 'backtest_report'
      why_none: "No validation has finished in the last 30 days."
    council_cost_per_session:
      goal: [usd, "<", 5]
      definition: Cost of the council's model calls for a session.
      mean: usd
      from: (select sum(cost_usd) as usd from {council_calls} and purpose != 'classify' group by session)
      why_none: "{no_calls}"
  operations:
    run_success_rate:
      goal: [share, ">=", 0.99]
      definition: Finished Dagster runs of the last 30 days that succeeded.
      mean: succeeded
      from: runs
      why_none: No Dagster run has finished.
    double_executions:
      goal: [count, "=", 0]
      definition: Plans that became more than one order.
      count: orders > 1
      from: "{orders}"
    ungated_orders:
      goal: [count, "=", 0]
      definition: Orders that were sent without an approval.
      count: approver is null
      from: "{orders}"
    budget_overruns:
      goal: [count, "=", 0]
      definition: Days whose model cost exceeds today's daily budget.
      count: usd > $daily_budget_usd
      from: (select sum(cost_usd) as usd from {council_calls} group by timezone('America/New_York', called_at)::date)
      why_none: "{no_calls}"
    hold_on_error_rate:
      goal: [share, "=", 1]
      definition: Sessions with a failed check on their plan in which no entry was sent.
      mean: session not in (select session from execution_result where submitted_at is not null)
      from: "{failed_plans}"
      why_none: No check on a plan has failed.
