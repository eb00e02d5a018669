"""The lab on every ticker and nine years, beside alphalens-reloaded, each as a whole process.

Target: `signal_seconds` at most a fifth of `alphalens_seconds`. Alphalens is given the finished factor, and so is
Agency once its cache is filled; `signal_cold_seconds` is the first look, which computes every feature.
"""

import json
import shutil
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from agency_assets.core.calendar import nyse
from agency_assets.lab.signal_report import HORIZONS
from agency_assets.lab.signal_sample import SignalSample
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.validation.signals import adjusted_prices
from benchmarks.measure import run, timed
from benchmarks.peer import peer_python
from benchmarks.replay import FIRST, LAST, prepare
from resources.storage import column_cache
from resources.storage.home import Home

ALPHALENS = "alphalens-reloaded==0.5.1"
FACTOR = "momentum_12_1"
LARGEST_GAP = 1e-6
ROUNDS = 2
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


def main() -> None:
    with TemporaryDirectory() as folder:
        prepare(home := Path(folder, "home"))
        print(json.dumps(signal_figures(home, Path(folder))))


if __name__ == "__main__":
    main()
