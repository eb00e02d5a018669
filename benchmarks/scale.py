"""Ten years of 5,000 synthetic tickers, beside 500 of them. Target: at most 11 times the time, within 6 GB."""

import json
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from agency_assets.core.calendar import nyse
from benchmarks.measure import Cost, query, timed
from benchmarks.replay import review_everything

FIRST, LAST = "2016-01-04", "2025-12-31"
DAYS = pd.DatetimeIndex(nyse().between(date(2015, 1, 2), date.fromisoformat(LAST)))


def write_market(folder: Path, count: int) -> None:
    """Random walks with a common factor, a split in every tenth ticker, and quarterly reports."""
    random, tickers = np.random.default_rng(count), [*(f"S{number:04d}" for number in range(count)), "SPY"]
    shape, market = (len(tickers), len(DAYS)), random.normal(0.0004, 0.009, len(DAYS))
    close = 60 * np.exp(np.cumsum(market + random.normal(0, 0.015, shape), axis=1))
    split_days = {row: random.integers(300, len(DAYS) - 20) for row in range(0, count, 10)}
    for row, day in split_days.items():
        close[row, :day] *= 2
    opened, swing = close * np.exp(random.normal(0, 0.006, shape)), 1 + np.abs(random.normal(0, 0.006, shape))
    prices = {"open": opened, "high": np.maximum(opened, close) * swing, "low": np.minimum(opened, close) / swing}
    bars = {name: one.round(2).ravel() for name, one in (prices | {"close": close}).items()}
    keys = {"ticker": pd.Categorical(np.repeat(tickers, len(DAYS))), "date": np.tile(DAYS, len(tickers))}
    pd.DataFrame(keys | bars | {"volume": random.integers(3e5, 3e6, close.size)}).to_parquet(folder / "bars.parquet")
    splits = [{"ticker": tickers[row], "date": DAYS[day], "ratio": 2} for row, day in split_days.items()]
    pd.DataFrame(splits).to_parquet(folder / "splits.parquet")
    reports = pd.DataFrame({"ticker": tickers[:-1]}).merge(
        pd.DataFrame({"period_end": pd.date_range(DAYS[0], DAYS[-70], freq="QE")}), how="cross"
    )
    reports["filed"] = reports["period_end"] + pd.to_timedelta(random.integers(20, 60, len(reports)), "D")
    revenue = random.uniform(8e8, 12e8, len(reports))
    figures = {"period": "quarter", "revenue": revenue, "net_income": revenue / 10, "shares": 2e8}
    reports.assign(**figures).to_parquet(folder / "fundamentals.parquet")
    reports[["ticker"]].assign(date=reports["filed"]).to_parquet(folder / "earnings.parquet")


def prepare(home: Path, count: int) -> None:
    with TemporaryDirectory() as files:
        write_market(Path(files), count)
        timed(home, "init", "--mode", "replay")
        timed(home, "import", files)
    review_everything(home)


def replayed(count: int) -> tuple[Cost, int]:
    with TemporaryDirectory() as folder:
        prepare(home := Path(folder, "home"), count)
        cost = timed(home, "replay", "--from", FIRST, "--to", LAST)
        return cost, query(home, "select count(*) as trades from trades")[0]["trades"]


def main() -> None:
    (small, small_trades), (large, trades) = replayed(500), replayed(5000)
    beside = {"seconds_500": small.seconds, "peak_mb_500": small.peak_mb, "trades_500": small_trades}
    print(
        json.dumps(large._asdict() | {"trades": trades} | beside | {"ratio": round(large.seconds / small.seconds, 1)})
    )


if __name__ == "__main__":
    main()
