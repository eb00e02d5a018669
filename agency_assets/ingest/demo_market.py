"""A seeded, synthetic market. No ticker, company or price in it is real.

Each scripted event strikes on a Wednesday. Its ticker climbs steadily before, and reports earnings
on the Friday, which bars an earlier entry: so the agency buys on the Monday and holds it that day.
"""

from datetime import date

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.policy.universe import Answers, Candidates, Exclusion, Review, UniversePolicy

SEED = 7
FIRST_BAR, FIRST_SESSION, LAST_SESSION = date(2022, 11, 1), date(2024, 1, 2), date(2025, 12, 31)
BENCHMARK = "DEMO-INDEX"
ORDINARY = [f"DEMO-{number:02d}" for number in range(1, 31)]
SPLITTING, SPINNING_OFF, TAKEN_OVER, TURNING_TO_ARMS = "DEMO-SPLIT", "DEMO-SPIN", "DEMO-GONE", "DEMO-TURN"
COSTLY, BADLY_RECORDED, PENNY = "DEMO-DEAR", "DEMO-BAD", "DEMO-PENNY"
OIL, ARMS, CASINO, DOUBTFUL, UNREVIEWED = "DEMO-OIL", "DEMO-ARMS", "DEMO-BET", "DEMO-DOUBT", "DEMO-NEW"
BUBBLE, HAVEN = [f"DEMO-HOT{number}" for number in range(1, 5)], "DEMO-CALM"
CRASH_DAY = date(2025, 5, 14)
EVENT_DAYS = {
    SPLITTING: date(2024, 3, 13),
    SPINNING_OFF: date(2024, 5, 15),
    TAKEN_OVER: date(2024, 7, 17),
    TURNING_TO_ARMS: date(2024, 9, 18),
    COSTLY: date(2024, 11, 20),
} | dict.fromkeys([*BUBBLE, HAVEN], CRASH_DAY)
LOST_STOP_DRILL = date(2024, 6, 12)
TICKERS = [*ORDINARY, *EVENT_DAYS, BADLY_RECORDED, PENNY, OIL, ARMS, CASINO, DOUBTFUL, UNREVIEWED]
_SPLIT_RATIOS = {SPLITTING: 4.0, SPINNING_OFF: 1.187}
CRASH_GAPS = {BENCHMARK: -0.15, HAVEN: 0.0} | dict.fromkeys(BUBBLE, -0.6)
_RUN_UP_SESSIONS = 90
_SHARES = 2e8
_YEARLY_TEXTS = {
    "business": "We design invented machines for invented customers.",
    "risks": "Our largest customer, an invented one, brought 18% of revenue.",
}


def demo_policy() -> Policy:
    themes = UniversePolicy().themes
    reviews = {
        ticker: Review(
            themes=[themes[number % len(themes)]],
            reason="An invented company of the demo market.",
            theme_is_core="yes",
            answers=Answers.clean(**({"military_customer": "unknown"} if ticker == DOUBTFUL else {})),
            reviewed_by="demo",
            reviewed_on=FIRST_SESSION,
        )
        for number, ticker in enumerate(TICKERS)
        if ticker != UNREVIEWED
    }
    turned = Exclusion(reason="bought an (invented) arms maker", since=EVENT_DAYS[TURNING_TO_ARMS])
    return Policy(
        candidates=Candidates(reviews=reviews, exclusions={TURNING_TO_ARMS: turned}),
        data=DataPolicy(benchmark=BENCHMARK),
        simulation=SimulationPolicy(lost_stop_drills=[LOST_STOP_DRILL]),
    )


def demo_market(seed: int = SEED) -> dict[str, pd.DataFrame]:
    """A table per kind of file, as a user would import them."""
    random = np.random.default_rng(seed)
    days = pd.DatetimeIndex(nyse().between(FIRST_BAR, LAST_SESSION))
    is_crash = np.asarray(days == pd.Timestamp(CRASH_DAY), dtype=float)
    index_returns = random.normal(0, 0.006, len(days))
    index_returns += 0.0007 - pd.Series(index_returns).rolling(20, min_periods=1).mean().to_numpy()
    bars = [_bars(BENCHMARK, days, index_returns, is_crash, 400, random)]
    for ticker in TICKERS:
        returns = index_returns * 0.5 + _own_returns(ticker, days, random)
        start = 0.8 if ticker == PENNY else random.uniform(30, 150)
        bars.append(_with_events(ticker, _bars(ticker, days, returns, is_crash, start, random)))
    fear = 14 + random.normal(0, 0.7, len(days)) + pd.Series(is_crash).ewm(halflife=12).mean().to_numpy() * 700
    fridays = pd.DataFrame({"ticker": list(EVENT_DAYS), "date": pd.to_datetime(list(EVENT_DAYS.values()))})
    earnings = [
        _quarterly([ticker for ticker in TICKERS if ticker not in EVENT_DAYS], days, random),
        fridays.assign(date=fridays["date"] - pd.Timedelta(days=5)),
    ]
    market = {
        "bars": pd.concat(bars),
        "splits": pd.DataFrame(
            [(ticker, EVENT_DAYS[ticker], ratio) for ticker, ratio in _SPLIT_RATIOS.items()],
            columns=["ticker", "date", "ratio"],
        ),
        "dividends": _quarterly(ORDINARY[:15], days, random).assign(amount=0.25),
        "earnings": pd.concat(earnings),
        "companies": _companies(),
        "fundamentals": pd.concat([_filings(ticker, random) for ticker in [*ORDINARY[:25], *EVENT_DAYS]]),
        "news": _quarterly(ORDINARY, days, random).assign(
            headline="Synthetic headline about an invented company",
            summary="An invented customer has renewed its contract for three years.",
            publisher="Demo wire",
        ),
        "vix": pd.DataFrame({"date": days, "close": fear.round(2)}),
        "fx": _euro_rates(random),
    }
    return market | {"filing_texts": _filing_texts(market["fundamentals"])}


def _filing_texts(reports: pd.DataFrame) -> pd.DataFrame:
    """A release for each report, with that report's revenue, and a company's business and risks once a year."""
    rows = []
    for report in reports.itertuples():
        millions = report.revenue / 1e6
        release = (
            f"The invented company's revenue was ${millions:,.1f} million in the {report.period}.\n\n"
            f"It expects revenue of about ${millions * 1.02:,.0f} million in the next {report.period}."
        )
        rows.append((report.ticker, "8-K", report.filed, "release", release))
        if pd.Timestamp(report.filed).quarter == 1:
            rows += [(report.ticker, "10-K", report.filed, *section) for section in _YEARLY_TEXTS.items()]
    return pd.DataFrame(rows, columns=["ticker", "form", "filed", "section", "text"])


def _own_returns(ticker: str, days: pd.DatetimeIndex, random: np.random.Generator) -> Array:
    if ticker in EVENT_DAYS:
        sessions_to_event = days.get_loc(pd.Timestamp(EVENT_DAYS[ticker])) - np.arange(len(days))
        is_running_up = (sessions_to_event > -10) & (sessions_to_event < _RUN_UP_SESSIONS)
        # Noise that cancels within days keeps the climb from being a matter of luck.
        wobble = np.diff(random.normal(0, 0.005, len(days) + 1))
        return np.asarray(np.where(is_running_up, 0.002, -0.0002) + wobble)
    moods = np.repeat(random.normal(0.0002, 0.0015, len(days) // 60 + 1), 60)[: len(days)]
    return np.asarray(moods + random.standard_t(5, len(days)) * random.uniform(0.008, 0.016))


def _bars(
    ticker: str, days: pd.DatetimeIndex, returns: Array, is_crash: Array, start: float, random: np.random.Generator
) -> pd.DataFrame:
    close = start * np.cumprod((1 + returns) * (1 + is_crash * CRASH_GAPS.get(ticker, -0.25)))
    open_ = close / (1 + returns * random.uniform(0.5, 1, len(days)))
    high, low = (1 + sign * np.abs(random.normal(0, 0.005, len(days))) for sign in (1, -1))
    return pd.DataFrame(
        {
            "ticker": ticker,
            "date": days,
            "open": open_,
            "high": np.maximum(open_, close) * high,
            "low": np.minimum(open_, close) * low,
            "close": close,
            "volume": (8e7 / start * random.lognormal(0, 0.2, len(days)) * np.where(returns > 0, 1.2, 1)).round(),
        }
    )


def _with_events(ticker: str, bars: pd.DataFrame) -> pd.DataFrame:
    prices = ["open", "high", "low", "close"]
    has_happened = bars["date"] >= pd.Timestamp(EVENT_DAYS.get(ticker, LAST_SESSION))
    if ticker in _SPLIT_RATIOS:
        bars.loc[has_happened, prices] /= _SPLIT_RATIOS[ticker]
    if ticker == COSTLY:  # So dear that a position is one share, which a weekend cut sells whole.
        bars[prices] *= 7000 / bars.loc[has_happened, "close"].iloc[0]
    if ticker == TAKEN_OVER:
        bars = bars[~has_happened]
    if ticker == BADLY_RECORDED:
        bars.loc[330, "volume"] = 0
        bars.loc[360, "high"] = bars.loc[360, "low"] * 0.9
        bars.loc[390, prices] = np.nan
        bars.loc[420, prices] *= 10
    return bars.round(dict.fromkeys(prices, 2))


def _quarterly(tickers: list[str], days: pd.DatetimeIndex, random: np.random.Generator) -> pd.DataFrame:
    return pd.concat([pd.DataFrame({"ticker": ticker, "date": days[random.integers(63) :: 63]}) for ticker in tickers])


def _euro_rates(random: np.random.Generator) -> pd.DataFrame:
    days = pd.bdate_range(FIRST_BAR, LAST_SESSION)
    rates = 1.1 * np.cumprod(1 + random.normal(0, 0.003, len(days)))
    return pd.DataFrame({"date": days, "usd_per_eur": rates.round(4)})


def _companies() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "ticker": ticker,
            "name": f"{ticker.title()} (synthetic{' ETF' * (ticker == BENCHMARK)})",
            "sic": {OIL: 2911, ARMS: 3760}.get(ticker, 7372),
            "gics_sub_industry": "Casinos & Gaming" if ticker == CASINO else "Application Software",
            "market_cap": _SHARES * 100,
            "last_sale": 100.0,
            "delisted": EVENT_DAYS[ticker] if ticker == TAKEN_OVER else None,
        }
        for ticker in [*TICKERS, BENCHMARK]
    )


def _filings(ticker: str, random: np.random.Generator) -> pd.DataFrame:
    ends = pd.date_range("2022-03-31", LAST_SESSION, freq="QE")
    size, growth, margin, debt = random.uniform([4e8, -0.01, 0, 0], [1.5e9, 0.05, 0.2, 4e9])
    if ticker in EVENT_DAYS:
        size, growth, margin, debt = 1e11 if ticker == COSTLY else 4e9, 0.07, 0.25, 0
    revenue = size * np.cumprod(1 + random.normal(growth, 0.01, len(ends)))
    return pd.DataFrame(
        {
            "ticker": ticker,
            "period": "quarter",
            "period_end": ends,
            "filed": ends + pd.Timedelta(days=35),
            "revenue": revenue.round(),
            "gross_profit": (revenue * (0.35 + margin)).round(),
            "net_income": (revenue * margin).round(),
            "free_cash_flow": (revenue * margin * 0.9).round(),
            "total_debt": round(debt),
            "equity": 2e9,
            "shares": _SHARES,
        }
    )
