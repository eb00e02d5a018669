"""The watchlists in a home's research.yaml."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import checked_tickers
from agency_assets.core.watchlists import MAX_TICKERS, ResearchSettings, Watchlist
from resources.storage import locks, policy_files
from resources.storage.layout import RESEARCH_FILE


def read_research_settings(root: Path) -> ResearchSettings:
    path = root / RESEARCH_FILE
    return policy_files.validated(path, ResearchSettings, policy_files.read_yaml(path) if path.exists() else {})


def read_watchlists(root: Path) -> dict[str, Watchlist]:
    return read_research_settings(root).watchlists


def read_watchlist(root: Path, name: str) -> Watchlist:
    if name not in (watchlists := read_watchlists(root)):
        raise AgencyError(f"There is no watchlist {name!r}. There is {', '.join(watchlists) or 'none yet'}.")
    return watchlists[name]


def set_watchlist(root: Path, name: str, tickers: Sequence[str], schedule: str | None = None) -> None:
    """Without a schedule, a list keeps the one that it has."""
    with locks.WRITING.held(root):
        stored = read_research_settings(root)
        watchlists = stored.watchlists
        schedule = schedule or (watchlists[name].schedule if name in watchlists else "never")
        changed = {name: {"tickers": checked_tickers(tickers), "schedule": schedule}}
        try:
            settings = ResearchSettings.model_validate(dict(stored) | {"watchlists": watchlists | changed})
        except ValidationError as error:
            raise AgencyError(
                f"A watchlist needs a name of up to 40 letters, digits, - and _; 1 to {MAX_TICKERS} tickers; "
                "and the schedule daily, weekly or never."
            ) from error
        policy_files.write_section(root / RESEARCH_FILE, settings)


def remove_watchlist(root: Path, name: str) -> None:
    with locks.WRITING.held(root):
        read_watchlist(root, name)
        stored = read_research_settings(root)
        kept = {other: one for other, one in stored.watchlists.items() if other != name}
        policy_files.write_section(root / RESEARCH_FILE, stored.model_copy(update={"watchlists": kept}))
