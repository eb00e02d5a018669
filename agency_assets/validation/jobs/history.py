"""A home's history, analysed by the rule council under some policy. Nothing is stored."""

from collections.abc import Sequence
from datetime import date

from agency_assets.batch import Batch
from agency_assets.core import tables
from agency_assets.core.calendar import by_year, nyse
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.records import Plan
from agency_assets.validation.panel import Panel
from agency_assets.validation.signals import Findings, analyse, panel_of
from agency_assets.wiring import new_batch
from resources.home import Home

MOMENTUM_SESSIONS = 253
_BEHIND_FEATURES = ("universe", "candidates", "data")


def judgeable_sessions(home: Home, last: date) -> list[date]:
    """From the first on which momentum can be known."""
    span = home.lake.span(tables.BARS)
    return nyse().between(span[0], min(span[1], last))[MOMENTUM_SESSIONS:] if span else []


def replay_conditions(policy: Policy) -> Conditions:
    return Conditions.of(policy.model_copy(update={"models": ModelPolicy()}), "replay")


def batch_under(home: Home, sessions: Sequence[date], policy: Policy) -> Batch:
    return new_batch(home, sessions, replay_conditions(policy))


def _has_stored_features(home: Home, sessions: Sequence[date], policy: Policy) -> bool:
    """Whether a replay has stored them, from these reviews and settings, since the raw data last changed."""
    if home.mode == "paper" or len(home.ledger.between(Plan, sessions[0], sessions[-1])) != len(sessions):
        return False
    then = [conditions.policy for conditions, _ in home.conditions_of(sessions)]
    if any(getattr(earlier, name) != getattr(policy, name) for earlier in then for name in _BEHIND_FEATURES):
        return False
    stored = [path.stat().st_mtime for table in (tables.UNIVERSE, tables.SNAPSHOT) for path in home.lake.files(table)]
    raw = [path.stat().st_mtime for table in tables.RAW_TABLES for path in home.lake.files(table)]
    return min(stored, default=0) > max(raw)


def analyse_history(home: Home, sessions: Sequence[date], policy: Policy, with_rivals: bool = False) -> list[Findings]:
    return [
        analyse(batch_under(home, year, policy), _has_stored_features(home, year, policy), with_rivals)
        for year in by_year(sessions)
    ]


def history_panel(home: Home) -> Panel:
    years = analyse_history(home, judgeable_sessions(home, date.max), home.policy(), with_rivals=True)
    return panel_of(years, home.lake)
