"""Nine years of the whole chain, with a passing review for every ticker that has bars.

Target on two cores: 25 s and 2 GB. Lists and industry codes still exclude their tickers.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import data_folder, query, timed

FIRST, LAST = "2017-06-01", "2026-03-13"
THEMES = ("ai", "tech", "cleantech", "space", "peace_cyber", "robotics", "biotech")


def prepare(home: Path) -> None:
    timed(home, "init", "--mode", "replay")
    timed(home, "import", data_folder())
    review_everything(home)


def review_everything(home: Path) -> None:
    tickers = [row["ticker"] for row in query(home, "select distinct ticker from bars order by ticker")]
    # With one theme for all, its cap would stop most trades and flatter the time.
    for index, theme in enumerate(THEMES):
        timed(home, "universe", "add", *tickers[index :: len(THEMES)], "--theme", theme, "--reason", "benchmark")


def main() -> None:
    with TemporaryDirectory() as folder:
        home = Path(folder, "home")
        prepare(home)
        cost = timed(home, "replay", "--from", FIRST, "--to", LAST)
        [counts] = query(
            home,
            "select count(*) as ticker_sessions, (select count(*) from trades) as trades from feature_snapshot",
        )
    print(json.dumps(cost._asdict() | counts))


if __name__ == "__main__":
    main()
