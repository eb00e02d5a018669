"""One research report as a page. Its citations are anchors into the page; only http(s) links lead outward."""

import re

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.contracts.market import FeatureSnapshot
from agency_assets.core.contracts.research import ResearchReport
from agency_assets.reporting.pages import dollars, number, percent, render
from agency_assets.reporting.pages.charts import Series, line_chart
from agency_assets.universe.wording import detail_in_words

_SHARES = re.compile(r"return|margin|growth|_pct$|_vs_|drawdown|volatility|at_risk|win_rate|exposure|momentum")
_SNAPSHOT = {
    "market_cap_usd": "Market value",
    "valuation_earnings_multiple": "Price to earnings",
    "valuation_book_multiple": "Price to book",
    "valuation_sales_multiple": "Price to sales",
    "gross_margin": "Gross margin",
    "revenue_growth_yoy": "Revenue growth",
    "rsi_14": "RSI",
    "macd_hist": "MACD less its signal",
    "bollinger_z": "Bollinger deviations",
    "price_vs_high_252": "From the year's high",
}


def _figure(name: str, value: float) -> str:
    if name.endswith(("_usd", "_usd_20d")):
        size, unit = (1e12, "tn") if value >= 1e12 else (1e9, "bn") if value >= 1e9 else (1e6, "m")
        return f"${number(value / size, 2 if unit == 'tn' else 1)} {unit}"
    if name.startswith(("last_price", "sma_", "ema_", "close_", "anchored_vwap")):
        return dollars(value)
    return percent(value) if _SHARES.search(name) else number(value, 0 if value.is_integer() else 2)


def _in_words(text: str) -> str:
    """For a figure's name, a sentence that names figures, or a tool's arguments."""
    text = re.sub(r"(?<![a-z])sma_(\d+)", r"\1-day average", _SNAPSHOT.get(text, text))
    text = re.sub(r"(?<![a-z])(atr|macd|rsi|ema|adx|vwap|usd)(?![a-z])", lambda short: short[0].upper(), text)
    text = re.sub(r'[{}"]', "", text.replace(":null", ":none").replace(',"', ", ").replace('":', ": "))
    text = text.replace("_pct", "").replace("_", " ")
    return text[:1].upper() + text[1:]


def research_page(report: ResearchReport, has_policy_changed: bool = False, **frame: object) -> str:
    """`frame` holds what a `layout` other than the plain one needs."""
    prices, curve = report.prices, report.backtest.curve if report.backtest else []
    lines = [
        Series("Close", [one.close for one in prices]),
        Series("50-day average", [one.sma_50 for one in prices]),
        Series("200-day average", [one.sma_200 for one in prices]),
    ]
    if report.rule and report.rule.entry == "below_price":
        lines.append(Series("Buy below", [report.rule.level] * len(prices), "muted", dashed=True))
    growth = [
        Series("The rule", [one.rule - 1 for one in curve]),
        Series("Buy and hold", [one.buy_and_hold - 1 for one in curve]),
    ]
    figures = {one.name: _figure(one.name, one.value) for one in report.figures}
    statements = (*report.risk_notes, *report.reasoning, *report.concerns, *report.analysis, *report.research)
    cited = dict.fromkeys([*(one.source for one in statements), *(one.doc_id for one in report.sources)])
    return render(
        "research.html",
        report=report,
        has_policy_changed=has_policy_changed,
        exclusion=detail_in_words(report.exclusion or ""),
        in_words=_in_words,
        sections={one.agent: one for one in report.sections},
        figures=figures,
        meanings={name: field.description for name, field in FeatureSnapshot.model_fields.items()},
        snapshot=[(label, figures[name]) for name, label in _SNAPSHOT.items() if name in figures],
        numbered={source: place for place, source in enumerate(cited, 1)},
        documents={one.doc_id: one for one in report.sources},
        new_york=NEW_YORK,
        price_chart=line_chart("Price, adjusted for splits", [one.day for one in prices], lines, unit="dollars"),
        backtest_chart=line_chart("Return after costs", [one.day for one in curve], growth, unit="percent"),
        **frame,
    )
