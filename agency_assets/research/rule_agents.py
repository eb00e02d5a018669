"""What each agent says without a model. The thresholds are conventions, fitted to no data."""

from collections.abc import Iterator, Mapping

from agency_assets.core.contracts.research import Document, Rule, Stance
from agency_assets.llm.replies import Point
from agency_assets.reporting.pages import percent
from agency_assets.research.case import Case
from agency_assets.research.prices import YEAR

Numbers = Mapping[str, float]
CUT_PER_CONCERN, LARGEST_CUT = 0.05, 0.5
_STOP_ATRS, _TIGHTEST_STOP, _WIDEST_STOP = 3, 0.05, 0.25
_QUOTED_CHARACTERS = 300
_ANALYSIS = {
    "price_vs_sma_200": "The price is {size} {side} its 200-day average.",
    "return_60d": "It {moved} {size} over 60 sessions.",
    "rsi_14": "The RSI is {value:.0f}; above 70 counts as overbought, and below 30 as oversold.",
    "macd_hist": "The MACD is {side} its signal line.",
    "atr_pct": "A typical day spans {size} of the price.",
    "revenue_growth_yoy": "Revenue {moved} {size} against a year earlier.",
    "net_margin": "The net margin is {share}.",
    "valuation_earnings_multiple": "The company is valued at {value:,.1f} times a year's earnings.",
}
_RISKS = {
    "risk_expected_drawdown": "A holder typically sat through a fall of {size} within 60 sessions.",
    "risk_value_at_risk": "One day in twenty returned {share} or worse.",
}


def _said(numbers: Numbers, wordings: Mapping[str, str]) -> Iterator[Point]:
    for name, wording in wordings.items():
        if (value := numbers.get(name)) is not None:
            side, moved = ("above", "rose") if value >= 0 else ("below", "fell")
            size, share = (percent(abs(value)), percent(value))
            claim = wording.format(value=value, size=size, share=share, side=side, moved=moved)
            yield Point(claim=claim, source=name)


def research(documents: Mapping[str, Document]) -> Iterator[Point]:
    for name, document in documents.items():
        words = document.text[: _QUOTED_CHARACTERS + 1]
        words = words.rsplit(None, 1)[0] if len(words) > _QUOTED_CHARACTERS and words.strip() else words
        yield Point(claim=words, source=name)


def analysis(numbers: Numbers) -> Iterator[Point]:
    return _said(numbers, _ANALYSIS)


def risk_notes(numbers: Numbers) -> Iterator[Point]:
    return _said(numbers, _RISKS)


def strategy(case: Case) -> tuple[Rule, Stance, float]:
    """A pullback in an uptrend; otherwise, wait for strength. One rule is tested, so none is picked for its result."""
    numbers, trend = case.numbers, case.snapshot["trend_state"]
    stop = round(min(max(_STOP_ATRS * numbers.get("atr_pct", 0), _TIGHTEST_STOP), _WIDEST_STOP), 2)
    exits = {"trailing_stop_pct": stop, "take_profit_pct": None, "max_hold_sessions": None}
    entry: dict[str, object] = {"entry": "breakout", "level": 50}
    if trend == "UPTREND":
        pullback = min(numbers["sma_20"], numbers["last_price"] * (1 - numbers["atr_pct"]))
        entry = {"entry": "below_price", "level": max(round(pullback, 2), 0.01)}
    buys, sells = (sum(vote.signal == signal for vote in case.votes) for signal in ("buy", "sell"))
    stance: Stance = (
        "buy" if trend == "UPTREND" and buys > sells else "avoid" if sells > len(case.votes) / 2 else "watch"
    )
    agreeing = {"buy": buys, "avoid": sells, "watch": len(case.votes) - max(buys, sells)}[stance]
    return Rule.model_validate(entry | exits), stance, 0.5 + 0.3 * agreeing / len(case.votes)


def reasoning(rule: Rule, numbers: Numbers) -> Iterator[Point]:
    entry = {
        "below_price": {
            "sma_20": "In an uptrend, the rule waits for a pullback to the 20-day average of ${value:,.2f} or lower."
        },
        "breakout": {
            "price_vs_sma_50": "There is no uptrend, so the rule waits for a new high; the price is {size} "
            "{side} its 50-day average."
        },
    }[rule.entry]
    return _said(numbers, entry | {"atr_pct": "The stop is set from the typical daily range of {size}."})


def objections(numbers: Numbers) -> Iterator[Point]:
    def n(name: str) -> float:
        return numbers.get(name, float("nan"))

    tests = {
        "buy_and_hold_total_return": (
            n("buy_and_hold_total_return") > n("backtest_total_return"),
            "Simply holding the stock did better than the rule: it returned {share}.",
        ),
        "backtest_total_return": (n("backtest_total_return") < 0, "The rule lost {size} in its backtest."),
        "backtest_trades": (
            n("backtest_trades") < 30,
            "With {value:.0f} closed trades, the test cannot tell skill from luck.",
        ),
        "backtest_max_drawdown": (n("backtest_max_drawdown") < -0.25, "Despite its stop, the rule once fell {size}."),
        "rules_tried": (
            n("rules_tried") > 1,
            "The rule was picked from {value:.0f} that were tested, which flatters it.",
        ),
        "rsi_14": (n("rsi_14") > 70, "The stock is overbought, with an RSI of {value:.0f}."),
        "price_vs_sma_200": (
            n("price_vs_sma_200") > 0.3 or n("price_vs_sma_200") < 0,
            "The price is {size} {side} its 200-day average.",
        ),
        "valuation_earnings_multiple": (
            n("valuation_earnings_multiple") > 40,
            "At {value:,.0f} times earnings, much growth is already in the price.",
        ),
        "revenue_growth_yoy": (n("revenue_growth_yoy") < 0, "Revenue is shrinking, by {size} in a year."),
        "net_margin": (n("net_margin") < 0, "The company loses money: its net margin is {share}."),
        "days_to_earnings": (n("days_to_earnings") <= 14, "Earnings are due within two weeks, and a gap jumps a stop."),
        "recent_headlines": (n("recent_headlines") == 0, "No recent headline is stored, so the news is a blind spot."),
        "stored_reports": (n("stored_reports") == 0, "No financial report is stored, so the business is not judged."),
        "bars_known": (n("bars_known") < 2 * YEAR, "The price history is short: {value:.0f} bars."),
        "backtest_sessions": (
            True,
            "The test covers one stock that survived, and a rule chosen with its past in view. It is no forecast.",
        ),
    }
    return _said(numbers, {name: wording for name, (applies, wording) in tests.items() if applies})
