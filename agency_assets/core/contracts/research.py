"""Research reports, the documents fetched for them, and the log of their tool calls."""

from datetime import date, datetime
from typing import Literal, Self

from pydantic import model_validator

from agency_assets.core.contracts.common import TickerSessionRow
from agency_assets.core.contracts.council import PersonaVote
from agency_assets.core.contracts.validation import Performance
from agency_assets.core.schema import Model, col

Agent = Literal["screener", "researcher", "analyst", "strategist", "critic", "risk"]
Stance = Literal["buy", "watch", "avoid"]
CallStatus = Literal["ok", "failed", "refused"]
CALL_PURPOSE = "research"
_LEVELS = {"above_average": (5, 200), "breakout": (5, 200), "rsi_below": (5, 70)}


class Rule(Model):
    """A strategy that code can test."""

    entry: Literal["below_price", "above_average", "breakout", "rsi_below"]
    level: float = col("USD for below_price; sessions for above_average and breakout; the RSI for rsi_below.", gt=0)
    trailing_stop_pct: float = col("Below the highest price since entry; 0.05 is 5 %.", ge=0.01, le=0.5)
    take_profit_pct: float | None = col("Above the entry.", ge=0.01, le=10)
    max_hold_sessions: int | None = col("Sold at the close this many sessions after entry.", ge=1, le=756)

    @model_validator(mode="after")
    def _level_suits_the_entry(self) -> Self:
        low, high = _LEVELS.get(self.entry, (None, None))
        if low and high and not (low <= self.level <= high and float(self.level).is_integer()):
            raise ValueError(f"the level of {self.entry} is a whole number from {low} to {high}")
        return self


class CurvePoint(Model):
    day: date
    rule: float
    buy_and_hold: float


class RuleBacktest(Model):
    method: str
    trades: int = col("Closed ones.")
    win_rate: float | None
    rule: Performance
    buy_and_hold: Performance
    curve: list[CurvePoint]


class PricePoint(Model):
    day: date
    close: float
    sma_50: float | None
    sma_200: float | None


class Statement(Model):
    claim: str
    source: str = col("A figure's name or a document's id.")
    quote: str | None
    author: str = col("rules, or the model.")


class Figure(Model):
    name: str
    value: float


class Document(Model):
    doc_id: str
    kind: str = col("headline, passage, outlook, report, filing, or the tool that fetched it.")
    origin: str
    available_at: datetime
    text: str
    links: list[str] = col("Only http and https addresses.")


class Correlation(Model):
    ticker: str
    correlation: float


class RiskProfile(Model):
    level: Literal["LOW", "MEDIUM", "HIGH", "UNKNOWN"]
    volatility: float | None
    max_drawdown: float | None
    expected_drawdown: float | None = col("The median worst fall within 60 sessions.")
    value_at_risk: float | None = col("The daily return that one day in twenty was worse than.")
    sharpe: float | None
    position_pct: float | None = col("Hypothetical: the policy's risk per trade over the rule's stop, capped.")
    correlations: list[Correlation]


class Section(Model):
    agent: Agent
    author: str
    problems: list[str] = col("Why the section is degraded, if it is.")


class Catch(Model):
    layer: int
    agent: Agent
    reason: str
    withheld: str | None = col("The statement that was kept out of the report.")


class Layer(Model):
    layer: int
    name: str
    outcome: Literal["pass", "caught", "not_evaluated"]
    detail: str


class ToolUse(Model):
    agent: Agent = col("Who called.")
    tool: str = col("What it asked for.")
    arguments: str = col("As JSON, or as the model wrote them.")
    status: CallStatus = col("refused: not among that agent's tools.")
    result_hash: str = col("SHA-256 of the result.")


class ToolCall(ToolUse, TickerSessionRow):
    """One tool call of a research agent, refused ones too. Researching again adds rows."""

    call_id: str = col("The run, and the call's place in it.")
    result: str = col("The whole result, or the reason that there is none.")
    called_at: datetime = col("When.")
    latency_ms: float = col("How long it took.", ge=0)


class FetchedDocument(TickerSessionRow):
    """One text that an outside tool fetched for a report. Later sessions read it from here."""

    doc_id: str = col("Derived from the tool, its arguments and the text.")
    kind: str = col("The tool.")
    origin: str = col("The address or the query.")
    available_at: datetime = col("When it was fetched.")
    text: str = col("The text.")
    links: list[str] = col("Its own http or https address, or those in a search result.")


class ResearchReport(TickerSessionRow):
    """One researched ticker in one session, with only those statements that code could check. It never trades."""

    company: str | None = col("The company's name.")
    as_of: datetime = col("No data that became available later is used, but for documents fetched on the day.")
    label: Literal["rules", "llm"] = col("llm if a model holds any research seat.")
    status: Literal["COMPLETE", "DEGRADED"] = col("DEGRADED when a model or a server failed, or a check caught one.")
    exclusion: str | None = col("Why the agency may not buy the ticker; null if it may.")
    caveats: list[str] = col("What limits the whole report.")
    last_price: float = col("The last close in USD, on this session's split basis.", gt=0)
    screen_rank: int | None = col("Place by rank_value among tradable tickers; null if it has none.")
    persona_votes: list[PersonaVote] = col("The rule council's five votes.")
    research: list[Statement] = col("On headlines, filings and fetched documents.")
    analysis: list[Statement] = col("On the figures.")
    stance: Stance | None = col("Null when there is no valid strategy.")
    rule: Rule | None = col("The strategy.")
    rule_text: str | None = col("The strategy in words.")
    reasoning: list[Statement] = col("Why the strategist proposes it.")
    backtest: RuleBacktest | None = col("The rule beside buy-and-hold, computed by code.")
    confidence: float | None = col("The strategist's, uncalibrated. Null if code changed its stance.", ge=0, le=1)
    adjusted_confidence: float | None = col("After the critic, who can only lower it.", ge=0, le=1)
    concerns: list[Statement] = col("The critic's.")
    risk: RiskProfile = col("Informative; it gates nothing.")
    risk_notes: list[Statement] = col("On that profile.")
    figures: list[Figure] = col("Every number that a statement may cite, computed from the lake.")
    sources: list[Document] = col("The documents that were read; long ones are cut.")
    prices: list[PricePoint] = col("The last year's closes, on this session's split basis.")
    sections: list[Section] = col("Who wrote each part, and what went wrong.")
    layers: list[Layer] = col("The seven verification layers.")
    catches: list[Catch] = col("What they caught.")
    tool_uses: list[ToolUse] = col("The calls; tool_calls has their results.")
    policy_hash: str = col("Hash of the policy files and reviews in force.")
