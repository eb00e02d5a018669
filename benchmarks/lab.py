"""The lab on every ticker and nine years, beside alphalens-reloaded, each as a whole process.

Target: `signal_seconds` at most a fifth of `alphalens_seconds`. Alphalens is given the finished factor, and so is
Agency once its cache is filled; `signal_cold_seconds` is the first look, which computes every feature.

Targets: `attribution_seconds` at most 5, as a whole process, and `idea_seconds` at most half of
`pybroker_run_seconds`. An idea is a rank that was never tried, from the call to its result, in a warm process.
"""

import json
import shutil
import sys
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from agency_assets.api import open_home
from agency_assets.core.calendar import nyse
from agency_assets.lab.signal_report import HORIZONS
from agency_assets.lab.signal_sample import SignalSample
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.validation.signals import adjusted_prices
from benchmarks.measure import run, timed
from benchmarks.peer import PEERS, peer_python, run_peer, write_bars
from benchmarks.replay import FIRST, LAST, prepare
from resources.storage import column_cache
from resources.storage.home import Home

ALPHALENS = "alphalens-reloaded==0.5.1"
FACTOR = "momentum_12_1"
LARGEST_GAP = 1e-6
ROUNDS = 2
IDEAS = ("momentum_12_1", "-return_5d", "rank(momentum_12_1) + rank(1 - close / highest(high, 20))")
_STUDY = Path(__file__).with_name("alphalens_study.py")


def write_inputs(home: Path, folder: Path) -> pd.DataFrame:
    """Writes the factor, the opens and our forward returns. Returns our rank correlations, by session and horizon."""
    snapshots, span = Snapshots(Home(home)), (date.fromisoformat(FIRST), date.fromisoformat(LAST))
    sample = SignalSample(snapshots, nyse().between(*span), snapshots.home.policy())
    sessions = pd.DatetimeIndex(sample.sessions, name="date")
    grids = {"factor": sample.signals([FACTOR])[0]} | {f"{n}D": sample.returns[n].grid for n in HORIZONS}
    index = pd.MultiIndex.from_product([sessions, sample.tickers], names=["date", "asset"])
    cells = pd.DataFrame({name: grid.ravel() for name, grid in grids.items()}, index).dropna(subset="factor")
    cells.reset_index().to_parquet(folder / "cells.parquet")
    cells["factor"].reset_index().to_parquet(folder / "factor.parquet")
    opens = adjusted_prices(snapshots.lake, sample.sessions, sample.tickers)["open"]
    pd.DataFrame(opens, sessions, sample.tickers).to_parquet(folder / "prices.parquet")
    return pd.DataFrame(SignalStudy(snapshots).run([FACTOR], *span).daily_ics[FACTOR], sessions).rename(columns=str)


def largest_gap(ours: pd.DataFrame, theirs: pd.DataFrame) -> float:
    """Over every session and horizon."""
    theirs = theirs.reindex(ours.index)
    if not ours.isna().equals(theirs.isna()):
        sys.exit("Agency and alphalens have rank correlations for different sessions.")
    return float(np.nanmax((ours - theirs).abs()))


def signal_figures(home: Path, folder: Path) -> dict[str, object]:
    python, command = peer_python("alphalens", ALPHALENS), ("signal", FACTOR, "--from", FIRST, "--to", LAST)
    shutil.rmtree(home / column_cache.FOLDER, ignore_errors=True)
    cold, ics = timed(home, *command), write_inputs(home, folder)
    study = (python, _STUDY, "study", folder / "factor.parquet", folder / "prices.parquet")
    rounds = [(timed(home, *command), run(*study)) for _ in range(ROUNDS)]
    ours, theirs = (min(side) for side in zip(*rounds, strict=True))
    run(python, _STUDY, "given", folder / "cells.parquet", folder / "ics.parquet")
    if not (gap := largest_gap(ics, pd.read_parquet(folder / "ics.parquet"))) < LARGEST_GAP:
        sys.exit(f"A rank correlation differs from alphalens' by {gap}.")
    costs = {"signal": ours, "alphalens": theirs, "signal_cold": cold}
    figures = {f"{name}_{unit}": figure for name, cost in costs.items() for unit, figure in cost._asdict().items()}
    return figures | {"largest_ic_gap": gap, "ics_compared": int(ics.count().sum()), "alphalens": ALPHALENS}


def attribution_figures(home: Path) -> dict[str, object]:
    timed(home, "replay", "--from", FIRST, "--to", LAST)
    cost = min(timed(home, "attribution") for _ in range(ROUNDS))
    return {f"attribution_{unit}": figure for unit, figure in cost._asdict().items()}


def idea_figures(home: Path) -> dict[str, object]:
    """Means over the ideas, each tried once, since a second try would only read the stored result."""
    lab, seconds, cpu_seconds = open_home(home), [], []
    lab.backtest(rank_by="return_60d", start=FIRST, end=LAST)  # Loads the data.
    for idea in IDEAS:
        started, processor = time.perf_counter(), time.process_time()
        lab.backtest(rank_by=idea, start=FIRST, end=LAST)
        seconds.append(round(time.perf_counter() - started, 2))
        cpu_seconds.append(round(time.process_time() - processor, 2))
    means = {"idea_seconds": seconds, "idea_cpu_seconds": cpu_seconds}
    return {name: round(sum(each) / len(each), 2) for name, each in means.items()} | {"each_idea_seconds": seconds}


def pybroker_figures(home: Path, folder: Path) -> dict[str, float]:
    python, bars = peer_python("pybroker", PEERS["pybroker"]), folder / "bars.parquet"
    write_bars(home, bars)
    rounds = [run_peer("pybroker", python, bars) for _ in range(ROUNDS + 1)]  # The first warms its cache.
    return min(rounds, key=lambda figures: figures["pybroker_run_seconds"])


def main() -> None:
    with TemporaryDirectory() as folder:
        prepare(home := Path(folder, "home"))
        figures = signal_figures(home, Path(folder)) | attribution_figures(home) | idea_figures(home)
        print(json.dumps(figures | pybroker_figures(home, Path(folder))))


if __name__ == "__main__":
    main()
