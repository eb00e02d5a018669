"""Our whole replay beside PyBroker's and NautilusTrader's backtests, on the same bars, each as a whole process.

No side's time includes loading the vendor's files. Targets: `seconds` at most `pybroker_seconds` and half of
`nautilus_seconds`, and `variant_cpu_seconds` at most a third of `pybroker_run_seconds`.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import duckdb

from agency_assets.replay.into_home import sessions_to_replay
from agency_assets.validation.backtest import prepare_replays
from agency_assets.validation.variants import Configuration
from benchmarks.measure import query, run, timed
from benchmarks.replay import FIRST, LAST, prepare
from resources.storage.home import Home

PEERS = {"pybroker": "lib-pybroker==2.0.2", "nautilus": "nautilus_trader==1.231.0"}
ENVIRONMENTS = Path(os.environ.get("PEER_ENVIRONMENT") or Path(__file__).parents[1] / ".peer-venv")
ROUNDS = 2
# The peers know no splits, so they get adjusted prices.
_BARS = f"""
    with adjusted as (
        select bars.*, (
            select coalesce(product(ratio), 1) from splits s where s.ticker = bars.ticker and s.date > bars.date
        ) as factor
        from bars where date between '{FIRST}' and '{LAST}' and volume > 0
    )
    select ticker, date + interval 21 hour as closed_at, round(open / factor, 2) as open,
        round(greatest(open, high, low, close) / factor, 2) as high,
        round(least(open, high, low, close) / factor, 2) as low,
        round(close / factor, 2) as close, ceil(volume * factor) as volume
    from adjusted order by ticker, date
"""
_WITH_SIGNALS = f"""
    with ranges as (
        select *, greatest(high, lag(close) over days) - least(low, lag(close) over days) as true_range,
            case when row_number() over days >= 50 then close > avg(close) over (days rows 49 preceding) end as is_above
        from ({_BARS}) window days as (partition by ticker order by closed_at)
    )
    select * exclude (true_range, is_above), avg(true_range) over (days rows 13 preceding) as atr,
        coalesce(is_above and not lag(is_above) over days and 2 * atr < close, false) as is_signal
    from ranges window days as (partition by ticker order by closed_at) order by ticker, closed_at
"""


def peer_python(peer: str, requirement: str) -> Path:
    environment = ENVIRONMENTS / peer
    python = environment / "bin" / "python"
    if not python.exists():
        if found := shutil.which("micromamba") or shutil.which("conda"):
            making = [found, "create", "--yes", "--prefix", environment, "--channel", "conda-forge", "python=3.12"]
        elif found := shutil.which("python3.12"):
            making = [found, "-m", "venv", environment]
        else:
            sys.exit("The peers need Python 3.12. Put python3.12, micromamba or conda on PATH.")
        subprocess.run(making, check=True, stdout=sys.stderr)
    subprocess.run([python, "-m", "pip", "install", "--quiet", requirement, "pyarrow"], check=True, stdout=sys.stderr)
    return python


def write_bars(home: Path, bars: Path) -> None:
    with duckdb.connect(home / "agency.duckdb", read_only=True) as views:
        views.sql(_WITH_SIGNALS).write_parquet(str(bars))


def run_peer(peer: str, python: Path, bars: Path) -> dict[str, float]:
    with TemporaryFile("w+") as output:
        cost = run(python, Path(__file__).with_name(f"{peer}_strategy.py"), bars, output=output)
        output.seek(0)
        return {f"{peer}_{name}": figure for name, figure in (cost._asdict() | json.load(output)).items()}


def variant_cpu_seconds(home: Home) -> list[float]:
    """Of three exit variants and a sizing variant, after the first variant has loaded the bars."""
    replays, policy = (
        prepare_replays(home, sessions_to_replay(home, *map(date.fromisoformat, (FIRST, LAST)))),
        home.policy(),
    )
    exits = [Configuration("C", *point).applied_to(policy) for point in ((5, 1.5, 2), (10, 2, 3), (20, 3, 2))]
    smaller = policy.model_copy(update={"risk": policy.risk.model_copy(update={"max_position_pct": 0.05})})
    replays.under(policy)
    found = []
    for variant in (*exits, smaller):
        start = time.process_time()
        replays.under(variant)
        found.append(round(time.process_time() - start, 1))
    return found


def main() -> None:
    pythons, ours, theirs = {peer: peer_python(peer, PEERS[peer]) for peer in PEERS}, [], []
    with TemporaryDirectory() as folder:
        prepared, bars = Path(folder, "prepared"), Path(folder, "bars.parquet")
        prepare(prepared)
        write_bars(prepared, bars)
        run_peer("pybroker", pythons["pybroker"], bars)  # Warms its cache.
        for number in range(ROUNDS):
            home = shutil.copytree(prepared, Path(folder, f"home{number}"))
            ours.append(timed(home, "replay", "--from", FIRST, "--to", LAST))
            theirs.append(run_peer("pybroker", pythons["pybroker"], bars))
        [own] = query(home, "select count(*) as trades from trades")
        variants = variant_cpu_seconds(Home(prepared))
        nautilus = run_peer("nautilus", pythons["nautilus"], bars)
    pybroker = min(theirs, key=lambda figures: figures["pybroker_seconds"])
    own |= {"variant_cpu_seconds": round(sum(variants) / len(variants), 1), "each_variant_cpu_seconds": variants}
    print(json.dumps(min(ours)._asdict() | own | pybroker | nautilus | {"peers": list(PEERS.values())}))


if __name__ == "__main__":
    main()
