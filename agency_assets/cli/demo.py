"""`agency demo`."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from agency_assets.cli.replay import replay_and_report
from agency_assets.cli.run import materialize_session
from agency_assets.cli.terminal import heading, progress, say
from agency_assets.core.calendar import nyse
from agency_assets.ingest import demo_market
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.layout import locate


def make_demo_home(root: Path) -> Home:
    home = Home.create(root, "demo", demo_market.demo_policy())
    with TemporaryDirectory() as folder, progress("Inventing a market"):
        for kind, rows in demo_market.demo_market().items():
            rows.to_parquet(Path(folder, f"synthetic-{kind}.parquet"), index=False)
        import_files(home, [Path(folder)], ImportOptions(), clock.now(), lambda _: None)
    return home


def run_demo(path: Path | None) -> None:
    home = make_demo_home(locate(path))
    say(f"Made a demo home at {home.root}. Its market is synthetic: every ticker and price is invented.")
    replay_and_report(home, nyse().between(demo_market.FIRST_SESSION, demo_market.LAST_SESSION), may_replace=False)
    materialize_session(home, demo_market.LAST_SESSION)
    heading("Look around")
    where = f" --home {shlex.quote(str(home.root))}" if path else ""
    bought_on = nyse().shift(demo_market.EVENT_DAYS[demo_market.SPLITTING], -2)
    for command in (
        "status",
        f"tax {demo_market.FIRST_SESSION.year}",
        f"why {demo_market.SPLITTING} --session {bought_on}",
        'sql "select ticker, count(*) as trades, round(sum(pnl_usd)) as pnl from trades group by 1"',
    ):
        say(f"  agency {command}{where}")
    say(f"  agency up{where}    # the desk, and Dagit")
    say(f"Or open {home.database} in any DuckDB client. In a checkout, first: source .venv/bin/activate")
