"""Replays history into a home: all of it, or, if interrupted, none."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import groupby

from agency_assets.compliance.tax_report import stage_reports
from agency_assets.core import tables
from agency_assets.core.broker import SIMULATOR_STATE
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.kept_conditions import keep_conditions
from agency_assets.core.records import Mark
from agency_assets.decision.shadow_cio.war_room import WarRoom
from agency_assets.pipeline.batch import CheckResult
from agency_assets.replay.analyst import Analyst
from agency_assets.replay.recording import Replay
from agency_assets.replay.sessions import SimulatedAccount
from agency_assets.replay.trials import keep, replay_trial
from agency_assets.universe.survivorship import require_members
from resources.runtime.helper_process import working_beside
from resources.storage.checksums import REMEDY
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.layout import SHADOW_FILE
from resources.storage.spare_settings import damaged_settings

_LONGEST_GAP = 3


def sessions_to_replay(home: Home, first: date, last: date) -> list[date]:
    if home.mode == "paper":
        raise AgencyError(
            "A paper home keeps its real history. Replay in another: agency init --mode replay --home DIR"
        )
    return priced_sessions(home.lake, first, last)


def priced_sessions(lake: ParquetLake, first: date, last: date) -> list[date]:
    if first > last:
        raise AgencyError(f"--from {first} is after --to {last}. Swap them.")
    first_bar, last_bar = lake.bar_span()
    sessions = nyse().between(first, last)
    if not sessions:
        nyse().require_session(first)
    if sessions[0] < first_bar or sessions[-1] > last_bar:
        raise AgencyError(f"Prices run from {first_bar} to {last_bar}. Keep the range within that, or import more.")
    with_bars = lake.dates_with_rows(tables.BARS, sessions[0], sessions[-1])
    for has_bars, run in groupby(sessions, key=with_bars.__contains__):
        if not has_bars and len(gap := list(run)) > _LONGEST_GAP:
            raise AgencyError(
                f"There are no prices from {gap[0]} to {gap[-1]}. Import them, or replay around that gap."
            )
    return sessions


def history_lost_by(home: Home, sessions: Sequence[date]) -> tuple[date, date] | None:
    """The account history that this replay would replace, unless it continues it."""
    first, last = home.ledger.first(Mark), home.ledger.last(Mark)
    if first is None or last is None or nyse().shift(last.session, 1) == sessions[0]:
        return None
    return first.session, last.session


def replay_into(
    home: Home,
    sessions: Sequence[date],
    on_session: Callable[[], None],
    may_replace: bool,
    council: str | None = None,
    on_stored: Callable[[], None] = lambda: None,
) -> list[CheckResult]:
    """Returns the checks that failed."""
    conditions, ledger = home.conditions(council), home.ledger
    home.require_known_names(conditions.policy)
    require_members(home.lake, conditions.policy, sessions)
    if what := damaged_settings(home.root).get(SHADOW_FILE):  # Every session would be stored without an opinion.
        raise DamagedFileError(f"{home.root / SHADOW_FILE} is {what}. {REMEDY}")
    with home.change() as change:
        if replaces := history_lost_by(home, sessions) is not None:
            if not may_replace:
                raise AgencyError("Another replay changed this home meanwhile. Run this one again.")
            home.erase_history(change)
        keep_conditions(ledger, conditions)
        writer = home.staged_writer(change, replaces_history=replaces)
        account = SimulatedAccount(home.lake, ledger, conditions.policy, sessions[-1], home.kill_switch.level)
        replay = Replay(home, account, writer, WarRoom(home, learns=True, starts_afresh=replaces), on_session)
        if conditions.policy.models.council == "llm":
            replay.with_models(sessions, conditions, [] if replaces else [home.lake.everything(tables.OUTCOME)])
        else:
            analyst = partial(Analyst, home.root, change.folder, replaces, conditions)
            with working_beside(len(sessions), analyst) as begin:
                replay.with_rules(sessions, conditions, begin)
        ledger.remember(SIMULATOR_STATE, account.simulation.save())
        stage_reports(home.lake, ledger, change)
        trial = replay_trial(ledger, sessions, conditions.policy)  # Until the commit, its records need no parsing.
    on_stored()
    keep(home.lake, trial)
    return replay.failed
