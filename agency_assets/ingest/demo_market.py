"""A seeded, synthetic market. No ticker, company or price in it is real.

A few leaders climb steadily, so that the agency holds them when the scripted events strike.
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
EVENT_DAYS = {
    SPLITTING: date(2024, 3, 13),
    SPINNING_OFF: date(2024, 5, 15),
    TAKEN_OVER: date(2024, 7, 17),
    TURNING_TO_ARMS: date(2024, 9, 18),
    COSTLY: date(2024, 11, 20),
}
CRASH = {date(2025, 4, 2): -0.26, date(2025, 4, 3): -0.09, date(2025, 4, 4): -0.05}
LOST_STOP_DRILL = date(2024, 6, 12)
TICKERS = [*ORDINARY, *EVENT_DAYS, BADLY_RECORDED, PENNY, OIL, ARMS, CASINO, DOUBTFUL, UNREVIEWED]
_SPLIT_RATIOS = {SPLITTING: 4.0, SPINNING_OFF: 1.187}
_RUN_UP_SESSIONS = 90
_SHARES = 2e8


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
    shock = pd.Series(list(CRASH.values()), pd.DatetimeIndex(list(CRASH))).reindex(days, fill_value=0.0).to_numpy()
    index_returns = random.normal(0.0007, 0.006, len(days))
    bars = [_bars(BENCHMARK, days, index_returns, shock * 0.6, 400, random)]
    for ticker in TICKERS:
        returns = index_returns * 0.7 + _own_returns(ticker, days, random)
        start = {COSTLY: 3600.0, PENNY: 0.8}.get(ticker) or random.uniform(30, 150)
        bars.append(_with_events(ticker, _bars(ticker, days, returns, shock * 1.3, start, random)))
    fear = 14 + random.normal(0, 0.7, len(days)) + pd.Series(-shock).ewm(halflife=12).mean().to_numpy() * 1500
    return {
        "bars": pd.concat(bars),
        "splits": pd.DataFrame(
            [(ticker, EVENT_DAYS[ticker], ratio) for ticker, ratio in _SPLIT_RATIOS.items()],
            columns=["ticker", "date", "ratio"],
        ),
        "dividends": _quarterly(ORDINARY[:15], days, random).assign(amount=0.25),
        "earnings": _quarterly([ticker for ticker in TICKERS if ticker not in EVENT_DAYS], days, random),
        "companies": _companies(),
        "fundamentals": pd.concat([_filings(ticker, random) for ticker in ORDINARY]),
        "news": _quarterly(ORDINARY, days, random).assign(headline="Synthetic headline about an invented company"),
        "vix": pd.DataFrame({"date": days, "close": fear.round(2)}),
    }


def _own_returns(ticker: str, days: pd.DatetimeIndex, random: np.random.Generator) -> Array:
    if ticker in EVENT_DAYS:
        sessions_to_event = days.get_loc(pd.Timestamp(EVENT_DAYS[ticker])) - np.arange(len(days))
        is_running_up = (sessions_to_event > -10) & (sessions_to_event < _RUN_UP_SESSIONS)
        zigzag = 0.007 * (-1) ** np.arange(len(days))
        return np.asarray(np.where(is_running_up, 0.0025, -0.0002) + zigzag + random.normal(0, 0.002, len(days)))
    moods = np.repeat(random.normal(0.0002, 0.0015, len(days) // 60 + 1), 60)[: len(days)]
    return np.asarray(moods + random.standard_t(5, len(days)) * random.uniform(0.008, 0.016))


def _bars(
    ticker: str, days: pd.DatetimeIndex, returns: Array, gaps: Array, start: float, random: np.random.Generator
) -> pd.DataFrame:
    close = start * np.cumprod((1 + returns) * (1 + gaps))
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
    revenue = random.uniform(4e8, 2e9) * np.cumprod(1 + random.normal(random.uniform(0, 0.06), 0.015, len(ends)))
    margin = random.uniform(0, 0.25)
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
            "total_debt": round(random.uniform(0, 3e9)),
            "equity": 2e9,
            "shares": _SHARES,
        }
    )
