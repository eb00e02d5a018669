"""`agency why`: one ticker and session, stage by stage, up to the stage that stopped it."""

from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.terminal import percent, say, usd
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Gate
from agency_assets.core.ids import canonical_ticker
from agency_assets.core.schema import Table
from agency_assets.execution.account.projections import execution_results
from resources.storage.home import Home
from resources.storage.queries import Row, Views

_LABEL_WIDTH = 11
_FAILED_CHECKS = "from check_verdicts where session = ? and not passed"


def _line(label: str, text: str) -> None:
    # A model's line break must not start what looks like a line of ours.
    say(f"{label:<{_LABEL_WIDTH}}{' '.join(text.splitlines())}")


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def explain(home: Home, given: str, session: date | None) -> None:
    views, ticker = Views(home, *tables.CHAIN_TABLES, tables.VERDICTS, tables.LLM_CALLS), canonical_ticker(given)
    session = session or views.newest_session(tables.PORTFOLIO)
    if session is None:
        raise AgencyError("No session has been planned yet. First use agency replay, or agency run.")
    facts.record(ticker=ticker, session=session, mode=home.mode)
    story = _Story(home, views, ticker, session)
    if not story.rows(tables.UNIVERSE):
        _explain_absence(views, ticker, session)
        return
    say(f"{ticker} on {session}{' (synthetic)' * (home.mode == 'demo')}", "bold")
    story.holding()
    for step in (story.universe, story.snapshot, story.screen, story.debate, story.decision, story.sizing):
        if not step():
            break
    else:
        story.execution()
    story.shadow()
    cost = (
        "select count(*) as n, sum(input_tokens + output_tokens) as tokens, sum(cost_usd) as usd "
        "from llm_calls where session = ? and ticker = ?"
    )
    calls, failures = views.row(cost, session, ticker), views.rows(_FAILED_CHECKS, session)
    facts.record(model_calls=calls["n"], model_cost_usd=calls["usd"] or 0, failed_checks=failures)
    if calls["n"]:
        _line("Cost", f"${calls['usd']:.4f} for {calls['n']} model calls, {calls['tokens'] or 0:,} tokens")
    for failed in failures:
        _line("Check", f"{failed['asset']} failed {failed['check_name']}: {failed['detail']}")


def _explain_absence(views: Views, ticker: str, session: date) -> None:
    if not views.row("select 1 from universe_db where session = ? limit 1", session):
        nyse().require_session(session)
        raise AgencyError(f"{session} has not been planned. First use: agency run --session {session}")
    say(f"{ticker} was not a candidate on {session}: it had no review and no recent prices.")


class _Story:
    """Each step prints its stage, and says whether the ticker went on to the next."""

    def __init__(self, home: Home, views: Views, ticker: str, session: date) -> None:
        self._home, self._views, self._ticker, self._session = home, views, ticker, session

    def rows(self, table: Table) -> list[Row]:
        rows = self._views.rows(f"from {table.name} where session = ? and ticker = ?", self._session, self._ticker)
        facts.record(**{table.name: rows})
        return rows

    def _row(self, label: str, table: Table) -> Row | None:
        if rows := self.rows(table):
            return rows[0]
        _line(label, f"no {table.name} is stored. Use: agency run --session {self._session}")
        return None

    def holding(self) -> None:
        account = self._views.row("select positions from portfolio_state where session = ?", self._session)
        for held in account.get("positions", []):
            if held["ticker"] == self._ticker:
                facts.record(held=held)
                exits = f"stop {usd(held['current_stop_price'])}, target {usd(held['take_profit_price'])}"
                _line("Held", f"{held['qty']} shares since {held['entry_session']}; {exits}")
                self._flows("trace_id = ? and session = ?", held["trace_id"], self._session)

    def _flows(self, condition: str, *parameters: object) -> None:
        for flow in self._views.rows(f"from cash_flows where {condition} order by activity_id", *parameters):
            facts.append("cash_flows", flow)
            shares = f" {flow['qty']:+} shares" * bool(flow["qty"]) + f" at {usd(flow['price'])}" * bool(flow["price"])
            reason = f" ({flow['exit_reason']})" * bool(flow["exit_reason"])
            _line(
                "",
                f"{flow['session']} {flow['kind']}{shares}, cash {usd(flow['amount_usd'] - flow['cost_usd'])}{reason}",
            )

    def universe(self) -> bool:
        [entry] = self.rows(tables.UNIVERSE)
        _line("Universe", f"{entry['status']}: {entry['detail']} ({entry['reason']})")
        figures = ", ".join(
            f"{name} {_number(entry[name])}" for name in ("last_price", "adv_usd_20d", "market_cap_usd")
        )
        _line("", f"{figures}; themes: {', '.join(entry['themes']) or 'none'}")
        return bool(entry["status"] == "APPROVED")

    def snapshot(self) -> bool:
        if not (row := self._row("Snapshot", tables.SNAPSHOT)):
            return False
        problems = ", ".join(row["data_quality_failures"] + row["warnings"])
        _line(
            "Snapshot",
            f"{row['tradability_status']}, last bar {row['last_bar_date']}" + f" ({problems})" * bool(problems),
        )
        shown = ("rsi_14", "atr_14", "sma_50", "sma_200", "trend_strength")
        _line("", f"{row['trend_state']}, " + ", ".join(f"{name} {_number(row[name])}" for name in shown))
        self._strength = row["trend_strength"]
        return bool(row["tradability_status"] == "OK")

    def screen(self) -> bool:
        if not (rows := self.rows(tables.SCREEN)):
            field = self._views.row(
                "select count(*) filter (trend_strength > $2 or $2 is null) + 1 as place, count(*) as size, "
                "(select count(*) from screen_result where session = $1) as screened "
                "from feature_snapshot where session = $1 and tradability_status = 'OK'",
                self._session,
                self._strength,
            )
            rank = f"{min(field['place'], field['size'])} of {field['size']} by trend_strength"
            _line("Screen", f"not screened: it ranked {rank}, and the best {field['screened']} were")
            return False
        row = rows[0]
        unlisted = "not debated" if row["recommendation"] == "HOLD" else "but the shortlist was full"
        place = f"place {row['shortlist_rank']} on the shortlist" if row["shortlist_rank"] else unlisted
        _line("Screen", f"{row['recommendation']} by {row['council']}, {place}")
        for vote in row["persona_votes"]:
            _line("", f"{vote['persona']:<12}{vote['signal']:<5}{vote['confidence']:.2f}  {vote['reasoning']}")
        return row["shortlist_rank"] is not None

    def debate(self) -> bool:
        for mood in self.rows(tables.SENTIMENT):
            _line(
                "Sentiment",
                f"unusable: {mood['failure']}"
                if mood["failure"]
                else f"{mood['sentiment_label']} ({mood['sentiment_score']:+.2f})",
            )
            for span in mood["evidence_spans"]:
                _line("", f'  "{span["quote"]}" ({span["doc_id"]})')
        for index, ballot in enumerate(self.rows(tables.DEBATE)):
            votes = (
                f"opened {ballot['opening_signal']}, voted {ballot['final_signal']} ({ballot['confidence_raw']:.2f})"
            )
            outcome = f"no ballot ({ballot['failure']})" if ballot["failure"] else votes
            _line("Debate" * (index == 0), f"{ballot['seat']}: {outcome}; {ballot['model_version']}")
            for argument in ballot["arguments"]:
                cited = f'"{argument["quote"]}"' if argument["quote"] else _number(argument["data_point"])
                checked = "verified" if argument["is_supported"] else "UNSUPPORTED"
                _line("", f"  {argument['round']}. {argument['claim']} ({argument['source']} {cited}, {checked})")
        return True

    def decision(self) -> bool:
        if not (row := self._row("CIO", tables.DECISION)):
            return False
        confidence = row["calibrated_confidence"]
        _line(
            "CIO",
            f"{row['action']}: {row['human_readable_reason']}"
            + f" Confidence {_number(confidence)}." * bool(confidence),
        )
        if row["council"] != "rules":
            contaminated = (
                "; CONTAMINATED: the models may have been trained on what came after" * row["is_contaminated"]
            )
            _line(
                "",
                f"{row['council']}; calibration: {row['calibration_mode']}; "
                f"judge: {row['judge_quality_flag']}{contaminated}",
            )
        if row["action"] == "ESCALATE_HITL" and self._home.mode == "paper":
            self.execution()
        return bool(row["action"] == "buy")

    def shadow(self) -> None:
        try:
            views = Views(self._home, tables.CIO_SHADOW)
            row = views.row("from cio_shadow where session = ? and ticker = ?", self._session, self._ticker)
        except AgencyError as error:
            _line("Shadow CIO", str(error))
            return
        if row:
            facts.record(cio_shadow=[row])
            _line("Shadow CIO", f"{row['final_decision']} (no effect on the order): {row['reasoning']}")

    def sizing(self) -> bool:
        if not (row := self._row("Sizing", tables.SIZED_ORDER)):
            return False
        if row["action"] != "buy":
            refusal = next(Gate(**gate) for gate in row["gates"] if gate["name"] == row["rejection_reason"])
            _line("Sizing", f"no order: {refusal.explain()}")
            return False
        _line("Sizing", f"{row['shares']} shares {_prices(row)}")
        notes = "".join(f"; {warning}" for warning in row["warnings"])
        _line("", f"{percent(row['pct_of_portfolio'])} of NAV, set by {row['sizing_method']}{notes}")
        return True

    def execution(self) -> None:
        # From the ledger, since a paper session reaches the lake only after its close.
        results = execution_results(self._home.ledger, [self._session])
        if not (rows := [result.model_dump() for result in results if result.ticker == self._ticker]):
            _line("Order", "only planned: this session has not been traded")
            return
        facts.record(execution_result=rows)
        row = rows[0]
        if row["block_reason"]:
            _line("Order", f"{row['status']}: {row['block_detail'] or row['block_reason']}")
            return
        _line("Order", f"{row['status']}: {row['requested_qty']} shares {_prices(row)}; approval: {row['approved_by']}")
        if row["is_override"]:
            _line("", "the operator overrode the CIO's escalation")
        _line("", f"trace {row['trace_id']}; not evaluated: {', '.join(row['not_evaluated']) or 'nothing'}")
        self._flows("trace_id = ? and session >= ?", row["trace_id"], self._session)
        if trade := self._views.row("from trades where trace_id = ?", row["trace_id"]):
            facts.record(trades=[trade])
            result = f"{usd(trade['pnl_usd'])} after costs ({percent(trade['return_pct'], '+')})"
            _line("Exit", f"{trade['exit_reason']} on {trade['exit_session']}: {result}")
        elif row["filled_qty"]:
            _line("Exit", "still held")


def _prices(order: Row) -> str:
    limit, stop, target = (usd(order[name]) for name in ("limit_price", "stop_loss_price", "take_profit_price"))
    return f"at {limit}, stop {stop}, target {target}"
