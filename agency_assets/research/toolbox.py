"""The tools, who may call which, and the record of each call. Rules and models call them the same way."""

import json
from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from agency_assets.core.contracts.research import Agent, CallStatus, RiskProfile, Rule, RuleBacktest, ToolCall
from agency_assets.core.ids import digest
from agency_assets.core.policy.setting import Ticker
from agency_assets.core.schema import Model
from agency_assets.core.tools import ToolError, ToolSpec
from agency_assets.research.backtest import backtest_figures, run_backtest
from agency_assets.research.case import Case, Evidence, World
from agency_assets.research.documents import fetched
from agency_assets.research.prices import risk_figures, risk_profile

GRANTS: dict[Agent, tuple[str, ...]] = {
    "screener": ("get_eod_prices", "compute_indicators", "get_watchlist"),
    "researcher": ("web_search", "web_extract", "edgar", "fetch", "time", "parse_pdf"),
    "analyst": ("get_eod_prices", "get_fundamentals", "compute_indicators"),
    "strategist": ("run_backtest",),
    "critic": ("web_search", "get_eod_prices"),
    "risk": ("get_eod_prices", "compute_risk_metrics", "get_run_history"),
}
MAX_RESULT_CHARACTERS = 500_000
FUNDAMENTALS = (
    *("revenue_growth_yoy", "gross_margin", "net_margin", "fcf_margin", "debt_to_equity", "market_cap_usd"),
    *("valuation_sales_multiple", "valuation_earnings_multiple", "valuation_fcf_multiple", "valuation_book_multiple"),
)
_SIMPLE_FILTERS = ("last_price", "market_cap_usd", "adv_usd_20d", "trend_strength", "price_vs_sma_200", "rsi_14")


class NoArguments(Model):
    pass


class PriceRange(Model):
    ticker: Ticker | None = Field(default=None, description="Default: the one researched.")
    last_day: date | None = Field(default=None, description="Default: the newest known.")
    sessions: int = Field(default=20, ge=1, le=100)


class Toolbox:
    """One agent's. What a tool returns becomes evidence that this agent may cite."""

    def __init__(self, agent: Agent, case: Case, world: World, evidence: Evidence, rule: Rule | None = None) -> None:
        self.agent, self.case, self.world, self.rule = agent, case, world, rule
        self.evidence = evidence | Evidence()
        self.calls: list[ToolCall] = []
        self.backtests: dict[Rule, RuleBacktest] = {}
        self.profile: RiskProfile | None = None

    def offered(self) -> list[ToolSpec]:
        own = [ToolSpec(name, tool.purpose, tool.arguments.model_json_schema()) for name, tool in _CODE_TOOLS.items()]
        outside = self.world.outside.available() if self.world.outside else []
        return [spec for spec in (*own, *outside) if spec.name in GRANTS[self.agent]]

    def call(self, tool: str, arguments: str = "{}") -> ToolCall:
        started = self.world.now()
        status: CallStatus = "refused"
        result = f"the {self.agent} may not call this tool"
        if tool in GRANTS[self.agent]:
            try:
                status, result = "ok", self._run(tool, arguments)
            except ToolError as error:
                status, result = "failed", _storable(str(error))
        call = ToolCall(
            session=self.case.session,
            ticker=self.case.ticker,
            call_id=f"{self.case.ticker}/{self.agent}/{len(self.calls) + 1}",
            agent=self.agent,
            tool=tool,
            arguments=arguments,
            status=status,
            result=result,
            result_hash=digest(result),
            called_at=started,
            latency_ms=max((self.world.now() - started).total_seconds() * 1000, 0),
        )
        self.calls.append(call)
        return call

    def _run(self, tool: str, arguments: str) -> str:
        if tool not in _CODE_TOOLS:
            return self._run_outside(tool, arguments)
        try:
            parsed = _CODE_TOOLS[tool].arguments.model_validate_json(arguments or "{}")
        except ValidationError as error:
            first = error.errors()[0]
            raise ToolError(f"{'.'.join(map(str, first['loc'])) or 'arguments'}: {first['msg']}") from error
        return json.dumps(_CODE_TOOLS[tool].run(self, parsed), default=str)

    def _run_outside(self, tool: str, arguments: str) -> str:
        if self.world.outside is None:
            raise ToolError("outside tools run only for the current session, and not while the kill switch is set")
        try:
            # Only what can be stored as text is sent on.
            parsed = json.loads(_storable(json.dumps(json.loads(arguments or "{}"), ensure_ascii=False)))
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise ToolError("the arguments are not a JSON object")
        text = _storable(self.world.outside.call(tool, parsed))
        if tool != "time" and text.strip():
            document = fetched(tool, parsed, text, self.world.now())
            self.evidence.documents.setdefault(document.doc_id, document)
        return text

    def _prices(self, asked: PriceRange) -> object:
        ticker = asked.ticker or self.case.ticker
        if (bars := self.case.prices.of(ticker)) is None:
            raise ToolError(f"there are no prices for {ticker}")
        closes = zip(bars.days.tolist(), bars.close.round(4), strict=True)
        wanted = [(day, close) for day, close in closes if day <= (asked.last_day or date.max)][-asked.sessions :]
        return self.evidence.add({f"close_{ticker}_{day}": close for day, close in wanted})

    def _fundamentals(self, _: NoArguments) -> object:
        reports = {name: one for name, one in self.case.documents.items() if one.kind == "report"}
        self.evidence.documents |= reports
        figures = self.evidence.add({name: self.case.numbers.get(name) for name in FUNDAMENTALS})
        return figures | {name: one.text for name, one in reports.items()}

    def _indicators(self, _: NoArguments) -> object:
        technical = [name for name in self.case.numbers if name not in FUNDAMENTALS]
        names = _SIMPLE_FILTERS if self.agent == "screener" else technical
        return self.evidence.add({name: self.case.numbers.get(name) for name in names})

    def _backtest(self, rule: Rule) -> object:
        case = self.case
        history, since = case.prices.history_of(case.ticker), case.bars.days[0].item()
        test = self.backtests[rule] = run_backtest(rule, history, since, case.conditions.policy.simulation)
        return backtest_figures(test) | {"method": test.method}

    def _risk_metrics(self, _: NoArguments) -> object:
        policy, prices = self.case.conditions.policy, self.case.prices
        others = [ticker for ticker in (*self.case.peers, policy.data.benchmark) if ticker != self.case.ticker]
        peers = {ticker: bars for ticker in others if (bars := prices.of(ticker))}
        self.profile = risk_profile(self.case.bars, peers, self.rule, policy.risk)
        return self.evidence.add(risk_figures(self.profile))


def _storable(text: str) -> str:
    return text[:MAX_RESULT_CHARACTERS].encode(errors="replace").decode()


class _CodeTool(NamedTuple):
    purpose: str
    arguments: type[Model]
    run: Callable[[Toolbox, Any], object]


_CODE_TOOLS = {
    "get_eod_prices": _CodeTool("Daily closes, adjusted for splits.", PriceRange, Toolbox._prices),
    "get_fundamentals": _CodeTool("Multiples, margins and the last reports.", NoArguments, Toolbox._fundamentals),
    "compute_indicators": _CodeTool("RSI, MACD, Bollinger, averages and more.", NoArguments, Toolbox._indicators),
    "run_backtest": _CodeTool("Tests a rule beside buy-and-hold.", Rule, Toolbox._backtest),
    "compute_risk_metrics": _CodeTool("Volatility, drawdown and correlations.", NoArguments, Toolbox._risk_metrics),
    "get_watchlist": _CodeTool("The tickers listed with this one.", NoArguments, lambda box, _: box.case.peers),
    "get_run_history": _CodeTool("This ticker's earlier reports.", NoArguments, lambda box, _: box.case.history),
}
