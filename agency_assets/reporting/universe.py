"""Who is in the universe under today's policy, and whose review waits."""

from datetime import date
from typing import NamedTuple

from agency_assets.core.contracts.market import UniverseDrift
from agency_assets.core.ids import canonical_ticker
from agency_assets.universe import candidates, reviewing
from agency_assets.universe.assets import ethics_of
from agency_assets.universe.reviewing import Waiting
from agency_assets.universe.wording import detail_in_words
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.queries import Row, Views


class Standing(NamedTuple):
    session: date
    entries: list[Row]
    queue: list[Waiting]
    proposals: reviewing.Proposals
    names: dict[str, str | None]

    def entry(self, ticker: str) -> Row | None:
        return next((entry for entry in self.entries if entry["ticker"] == ticker), None)

    def find(self, text: str) -> list[Row]:
        """The exact ticker or name first, then those that begin so, then any name, theme or reason with the text."""
        wanted, ticker = " ".join(text.casefold().split()), canonical_ticker(text)

        def tests(entry: Row) -> list[bool]:
            own, name = entry["ticker"], (self.names.get(entry["ticker"]) or "").casefold()
            rest = " ".join([own, *entry["themes"], detail_in_words(entry["detail"])]).replace("_", " ").casefold()
            begins = [bool(ticker) and own.startswith(ticker), name.startswith(wanted)]
            return [own == ticker, name == wanted, *begins, wanted in name, wanted.replace("_", " ") in rest]

        ranked = [(found.index(True), entry) for entry in self.entries if any(found := tests(entry))]
        return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])] if wanted else self.entries


def standing(home: Home) -> Standing:
    batch, entries = candidates.current_universe(home, None)
    proposals = reviewing.open_proposals(home.lake, batch.policy)
    entries.sort(key=lambda entry: (entry["reason"] == "no_review", entry["ticker"]))
    return Standing(
        batch.sessions[0], entries, reviewing.queue_of(batch, entries, proposals), proposals, ethics_of(batch).names()
    )


def newest_drift(lake: ParquetLake) -> list[UniverseDrift]:
    return Views(lake).typed(
        UniverseDrift, "from universe_drift where session = (select max(session) from universe_drift)"
    )
