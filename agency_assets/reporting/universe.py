"""Who is in the universe under today's policy, and whose review waits."""

from datetime import date
from typing import NamedTuple

from agency_assets.core.contracts.market import UniverseDrift
from agency_assets.universe import candidates, reviewing
from agency_assets.universe.reviewing import Waiting
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.queries import Row, Views


class Standing(NamedTuple):
    session: date
    entries: list[Row]
    queue: list[Waiting]
    proposals: reviewing.Proposals

    def entry(self, ticker: str) -> Row | None:
        return next((entry for entry in self.entries if entry["ticker"] == ticker), None)


def standing(home: Home) -> Standing:
    batch, entries = candidates.current_universe(home, None)
    proposals = reviewing.open_proposals(home.lake, batch.policy)
    entries.sort(key=lambda entry: (entry["reason"] == "no_review", entry["ticker"]))
    return Standing(batch.sessions[0], entries, reviewing.queue_of(batch, entries, proposals), proposals)


def newest_drift(lake: ParquetLake) -> list[UniverseDrift]:
    return Views(lake).typed(
        UniverseDrift, "from universe_drift where session = (select max(session) from universe_drift)"
    )
