"""June 2024 on real bars, in a paper home that only its sensors run: once undisturbed, and once with incidents.

The method and the targets are in docs/figures.md. `--keep FOLDER` leaves the homes and the operator's messages there.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from datetime import date
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.universe.starter import starter_list
from benchmarks.measure import data_folder, timed
from resources.storage.home import Home
from tests.support.month.history import History, read_history
from tests.support.month.incidents import INCIDENTS, Incident
from tests.support.month.trading import Month, alarms, replayed_fills, trade, unlike

FIRST, LAST, HISTORY_FROM = date(2024, 6, 3), date(2024, 6, 28), date(2022, 5, 2)
POLICY = {
    # Room for ten holdings.
    "risk": {"max_order_usd": 5000, "max_theme_pct": 0.8},
    "council": {"shortlist_size": 10},
    # Below this the loopback's spread of two cents blocks an order, and a replay has no spreads.
    "universe": {"min_price_usd": 25},
    # Alpaca's paper account charges neither.
    "simulation": {"commission_bps": 0, "slippage_bps": 0},
}
FRIDAY = 4


def real_history(folder: Path) -> History:
    timed(folder, "init", "--mode", "replay")
    timed(folder, "import", data_folder())
    return read_history(Home(folder), [*starter_list().reviews, "SPY"], HISTORY_FROM, LAST)


def trade_june(folder: Path, history: History, incidents: tuple[Incident, ...]) -> Month:
    """The universe is each company of the starter list whose bars and earnings dates are in the data."""
    reviews = {ticker: starter_list().reviews[ticker] for ticker in sorted({ticker for ticker, _ in history.releases})}
    history = history._replace(bars={key: bar for key, bar in history.bars.items() if key[0] in {*reviews, "SPY"}})
    folder.mkdir()
    with redirect_stdout(sys.stderr):
        month = trade(folder, history, nyse().between(FIRST, LAST), reviews, POLICY, incidents)
    lines = (f"{one.at.astimezone(NEW_YORK):%a %d %H:%M:%S} {one.channel}: {one.text}\n\n" for one in month.inbox)
    (folder / "messages.txt").write_text("".join(lines), encoding="utf-8")
    return month


def measure(folder: Path) -> bool:
    start, sessions, history = time.perf_counter(), nyse().between(FIRST, LAST), real_history(folder / "data")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        calm, troubled = pool.map(trade_june, (folder / "calm", folder / "troubled"), [history] * 2, ((), INCIDENTS))
    with redirect_stdout(sys.stderr):
        differences = unlike(calm.fills, replayed_fills(folder / "calm", sessions))
    untold = {one.name: parts for one in INCIDENTS if (parts := one.untold(troubled.inbox))}
    gaps = sorted(calm.gaps + troubled.gaps, reverse=True)
    for day, ticker, price, reason, paper, replay in differences:
        print(f"{day} {ticker} at {price} ({reason or 'entry'}): {paper} on paper, {replay} in replay", file=sys.stderr)
    for gap in gaps[:5]:
        print(f"{gap.ticker} lacked a stop for {gap.seconds:.1f} s from {gap.since:%d %b %X %Z}", file=sys.stderr)
    for alarm in alarms(calm.inbox):
        print(f"False alarm: {alarm.text}", file=sys.stderr)
    figures = {
        "fills_unlike_replay": len(differences),
        "peak_requests_per_minute": max(calm.peak_requests_per_minute, troubled.peak_requests_per_minute),
        "most_holdings_on_a_friday": max(count for day, count in calm.holdings.items() if day.weekday() == FRIDAY),
        "longest_unprotected_seconds": round(max((gap.seconds for gap in gaps), default=0), 1),
        "incidents_not_told": len(untold),
        "false_alarms": len(alarms(calm.inbox)),
        "messages_per_day": round(sum(one.channel == "telegram" for one in calm.inbox) / len(sessions), 1),
    }
    missed = missed_targets(figures)
    extent = {"fills": len(calm.fills), "incidents": len(INCIDENTS), "untold": untold}
    extent |= {"ticks": calm.ticks + troubled.ticks, "runs": calm.runs + troubled.runs}
    print(json.dumps(figures | extent | {"seconds": round(time.perf_counter() - start), "missed": missed}))
    return not missed


def missed_targets(figures: dict[str, float]) -> list[str]:
    is_met = {
        "peak_requests_per_minute": figures["peak_requests_per_minute"] < 200,
        "most_holdings_on_a_friday": figures["most_holdings_on_a_friday"] >= 10,
        "longest_unprotected_seconds": figures["longest_unprotected_seconds"] <= 15,
    } | {name: not figures[name] for name in ("fills_unlike_replay", "incidents_not_told", "false_alarms")}
    return [name for name, met in is_met.items() if not met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    kept = parser.parse_args().keep
    with TemporaryDirectory() as folder:
        sys.exit(not measure((kept or Path(folder)).resolve()))


if __name__ == "__main__":
    main()
