"""`agency demo`."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from agency_assets.cli.replay import replay_and_report
from agency_assets.cli.run import materialize_session
from agency_assets.cli.terminal import heading, progress, say
from agency_assets.core.calendar import nyse
from agency_assets.ingest import demo_market
from agency_assets.ingest.demo_lessons import lessons
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from agency_assets.reporting.performance import closed_trades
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
    is_default = home.root == Path("agency-home").resolve()
    show_tour(home, "" if is_default else f" --home {shlex.quote(str(home.root))}")


def show_tour(home: Home, where: str) -> None:
    def stop(text: str, *commands: str) -> None:
        say(text)
        for command in commands:
            say(f"  agency {command}{where}", "cyan")

    trade = next(one for one in reversed(closed_trades(home.lake)) if one.ticker in demo_market.ORDINARY)
    heading("A short tour")
    stop("Follow an ordinary trade, from the votes to its exit.", f"why {trade.ticker} --session {trade.entry_session}")
    stop("See a refusal: an oil company never passes the ethics gate.", f"why {demo_market.OIL}")
    heading("Lessons that were planted in this market")
    for lesson in lessons():
        stop(lesson.text, f"why {lesson.ticker} --session {lesson.session}")
    heading("Test an idea in the lab")
    stop("Does momentum predict returns?", "signal momentum_12_1")
    stop("Where did the money go?", "attribution")
    stop("What if positions were kept for longer?", "compare max_hold_trading_days=10")
    heading("Look around")
    stop("See the account and a year's tax worksheet.", "status", f"tax {demo_market.FIRST_SESSION.year}")
    stop("Open the desk and Dagit in a browser.", "up")
    say(f"Any DuckDB client can open {home.database}. In a checkout, first: source .venv/bin/activate")
