"""Which positions a change of the candidates would sell, so that the operator is asked first."""

import sqlite3

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.core.records import Position
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.wording import detail_in_words
from resources.runtime import clock
from resources.storage.home import Home


class WouldSellError(AgencyError):
    """Nothing was saved. Show the warning, and save again with `may_sell` if the operator agrees."""


def ethics_under(home: Home, policy: Policy) -> EthicsScreen:
    companies, changes, holdings = map(home.lake.everything, (tables.COMPANIES, tables.TICKER_CHANGES, tables.HOLDINGS))
    return EthicsScreen(policy, companies, changes, holdings, home.mode)


def refuse_sales(home: Home, policy: Policy, changed: Candidates) -> None:
    """Asks the gate that the exits ask, so a fund that holds the ticker counts too."""
    try:
        positions = home.ledger.still_open(Position)
    except (AgencyError, OSError, sqlite3.Error) as error:
        raise WouldSellError(f"This may sell a position. The account cannot be read: {error}") from error
    if not positions:
        return
    session = nyse().on_or_after(clock.today())
    before, after = (ethics_under(home, one) for one in (policy, policy.model_copy(update={"candidates": changed})))
    when = "at the market, as soon as it is open" if home.mode == "paper" else "when the replay is continued"
    warnings = []
    for one in positions:
        was, now = (ethics.objection(one.ticker, session) for ethics in (before, after))
        if now and now.sells and not (was and was.sells):
            shares, reason = f"{one.qty:,} share{'s' * (one.qty != 1)}", detail_in_words(now.detail).rstrip(".")
            warnings.append(f"This sells your {shares} of {one.ticker} {when}. Reason: {reason}.")
    if warnings:
        raise WouldSellError(" ".join(warnings))
