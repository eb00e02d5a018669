"""`agency watchlist`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import say, show_table
from resources.storage.home import Home
from resources.storage.watchlists import read_watchlists


def show_watchlists(home: Home) -> None:
    watchlists = read_watchlists(home.root)
    facts.record(watchlists=watchlists)
    if rows := [[name, one.schedule, " ".join(one.tickers)] for name, one in watchlists.items()]:
        show_table(["Watchlist", "Schedule", "Tickers"], rows)
    else:
        say("There is no watchlist. Make one: agency watchlist set NAME TICKER...")
