"""Our whole replay beside NautilusTrader's, on the same bars, each as a whole process.

Neither side's time includes loading the vendor's files. Target: at least twice as fast.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.measure import query, timed
from benchmarks.replay import FIRST, LAST, prepare

PEER = "nautilus_trader==1.231.0"
ENVIRONMENT = Path(os.environ.get("PEER_ENVIRONMENT") or Path(__file__).parents[1] / ".peer-venv")
ROUNDS = 2
# The peer knows no splits, so it gets adjusted prices.
_BARS = f"""
    with adjusted as (
        select bars.*, (select coalesce(product(ratio), 1) from splits s where s.ticker = bars.ticker and s.date > bars.date) as factor
        from bars where date between '{FIRST}' and '{LAST}' and volume > 0
    )
    select ticker, date + interval 21 hour as closed_at, round(open / factor, 2) as open,
        round(greatest(open, high, low, close) / factor, 2) as high, round(least(open, high, low, close) / factor, 2) as low,
        round(close / factor, 2) as close, ceil(volume * factor) as volume
    from adjusted order by ticker, date
"""


def peer_python() -> Path:
    python = ENVIRONMENT / "bin" / "python"
    if not python.exists():
        if found := shutil.which("micromamba") or shutil.which("conda"):
            making = [found, "create", "--yes", "--prefix", ENVIRONMENT, "--channel", "conda-forge", "python=3.12"]
        elif found := shutil.which("python3.12"):
            making = [found, "-m", "venv", ENVIRONMENT]
        else:
            sys.exit("The peer needs Python 3.12. Put python3.12, micromamba or conda on PATH.")
        subprocess.run(making, check=True, stdout=sys.stderr)
    subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True, stdout=sys.stderr)
    return python


def main() -> None:
    python, ours, theirs = peer_python(), [], []
    with TemporaryDirectory() as folder:
        prepared, bars = Path(folder, "prepared"), Path(folder, "bars.parquet")
        prepare(prepared)
        with duckdb.connect(prepared / "agency.duckdb", read_only=True) as views:
            views.sql(_BARS).write_parquet(str(bars))
        for number in range(ROUNDS):
            home = shutil.copytree(prepared, Path(folder, f"home{number}"))
            ours.append(timed(home, "replay", "--from", FIRST, "--to", LAST).seconds)
            start = time.perf_counter()
            counts = json.loads(
                subprocess.check_output([python, Path(__file__).with_name("nautilus_strategy.py"), bars])
            )
            theirs.append(round(time.perf_counter() - start, 1))
        [own] = query(home, "select count(*) as trades from trades")
    times = {"seconds": min(ours), "peer_seconds": min(theirs), "times_as_fast": round(min(theirs) / min(ours), 2)}
    print(json.dumps(times | own | counts | {"peer": PEER}))


if __name__ == "__main__":
    main()
