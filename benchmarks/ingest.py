"""Importing one large file and many small ones, and the requests that one further day costs.

Targets on two cores: 10 s, 15 s, and price requests in batches.
"""

import json
import os
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.ingest.sync.steps import sync
from benchmarks.measure import data_folder, timed
from resources.storage.home import Home
from tests.support.fake_providers import KEYS, FakeProviders
from tests.support.homes import review

TICKERS = ["T" + "".join(letters) for letters in product("ABCDEFGH", repeat=3)][:500]


def import_seconds(home: Path, *paths: Path) -> float:
    timed(home, "init", "--mode", "replay")
    return timed(home, "import", *paths).seconds


def one_csv_per_ticker(folder: Path) -> Path:
    folder.mkdir()
    for ticker, bars in pd.read_parquet(data_folder() / "bars.parquet").groupby("ticker"):
        bars.drop(columns=["ticker", "source"]).to_csv(folder / f"{ticker}.csv", index=False)
    return folder


def further_day(root: Path) -> dict[str, int]:
    """The real clients against the loopback providers, whose companies report evenly over the quarter."""
    os.environ.update(KEYS)
    home = Home.create(root, "paper", Policy(candidates=Candidates(reviews=dict.fromkeys(TICKERS, review()))))
    with FakeProviders([*TICKERS, "SPY"], date(2024, 3, 4)) as providers:
        providers.configure(home)
        for providers.session in (date(2024, 3, 4), date(2024, 3, 5)):
            providers.requests.clear()
            if sync(home, nyse().close_of(providers.session) + timedelta(hours=5), lambda _: None).is_degraded:
                raise SystemExit("The sync failed.")
    counts = providers.counts()
    return {"daily_sync_requests": counts.total(), "daily_price_requests": counts["/v2/stocks/bars"]}


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = one_csv_per_ticker(folder / "csv"), data_folder() / "splits.csv"
        figures = {
            "import_seconds": import_seconds(folder / "whole", data_folder()),
            "csv_folder_seconds": import_seconds(folder / "parts", *files),
        }
        print(json.dumps(figures | further_day(folder / "synced")))


if __name__ == "__main__":
    main()
