"""Replays history into a home: all of it, or, if interrupted, none."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from agency_assets.compliance.tax_report import stage_reports
from agency_assets.core import tables
from agency_assets.core.broker import SIMULATOR_STATE
from agency_assets.core.calendar import by_year, nyse
from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.kept_conditions import keep_conditions
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.protocols import LakeWriter
from agency_assets.core.records import Mark
from agency_assets.decision.assets import ANALYSIS
from agency_assets.decision.shadow_cio.assets import Evidence, evidence_or_failure
from agency_assets.decision.shadow_cio.war_room import WarRoom
from agency_assets.execution.planning.sessions import recalibrate
from agency_assets.llm.rulebook import VOICES
from agency_assets.pipeline.batch import Batch, CheckResult
from agency_assets.pipeline.batches import new_batch
from agency_assets.replay.sessions import Analysis, Replay, SimulatedAccount, analyse
from agency_assets.replay.trials import keep_replay
from agency_assets.universe.survivorship import require_members
from resources.models.call_log import DEEP_SHARE
from resources.models.cost import session_estimate
from resources.runtime.helper_process import running_ahead
from resources.storage.checksums import REMEDY
from resources.storage.home import Home
from resources.storage.layout import SHADOW_FILE
from resources.storage.spare_settings import damaged_settings
from resources.storage.staging import Staging

_LONGEST_GAP = 3
_COST_MARGIN = 3


def sessions_to_replay(home: Home, first: date, last: date) -> list[date]:
    if home.mode == "paper":
        raise AgencyError(
            "A paper home keeps its real history. Replay in another: agency init --mode replay --home DIR"
        )
    if first > last:
        raise AgencyError(f"--from {first} is after --to {last}. Swap them.")
    first_bar, last_bar = home.lake.bar_span()
    sessions = nyse().between(first, last)
    if not sessions:
        nyse().require_session(first)
    if sessions[0] < first_bar or sessions[-1] > last_bar:
        raise AgencyError(
            f"Prices run from {first_bar} to {last_bar}. Keep --from and --to within that, or import more."
        )
    with_bars = home.lake.dates_with_rows(tables.BARS, sessions[0], sessions[-1])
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
    while_waiting: Callable[[], object] = lambda: None,
) -> list[CheckResult]:
    """Returns the checks that failed."""
    conditions, ledger = home.conditions(council), home.ledger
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
        replay = Replay(account, writer, on_session)
        room = WarRoom(home, learns=True, starts_afresh=replaces)

        def trade(batch: Batch, analysis: Analysis, evidence: Evidence | str) -> list[CheckResult]:
            return replay.trade(batch, analysis, partial(room.replay, batch, evidence, writer))

        if conditions.policy.models.council == "llm":
            earlier = [] if replaces else [home.lake.everything(tables.OUTCOME)]
            failed = _replay_with_models(home, sessions, conditions, trade, writer, earlier)
        else:
            # Analysis does not depend on the account, so a second core can work a year ahead.
            years = by_year(sessions)
            with running_ahead(
                len(sessions), _analyses, home.root, change.folder, replaces, years, conditions
            ) as analyses:
                while_waiting()
                pairs = zip(years, analyses, strict=True)
                failed = [
                    verdict
                    for year, analysis in pairs
                    for verdict in trade(new_batch(home, year, conditions), *analysis)
                ]
        ledger.remember(SIMULATOR_STATE, account.simulation.save())
        stage_reports(home.lake, ledger, change)
    keep_replay(home.lake, ledger, sessions, conditions.policy)
    return failed


def _replay_with_models(
    home: Home,
    sessions: Sequence[date],
    conditions: Conditions,
    trade: Callable[[Batch, Analysis, Evidence | str], list[CheckResult]],
    writer: LakeWriter,
    outcomes: list[pa.Table],
) -> list[CheckResult]:
    """A month at a time, since each month's calibration needs the outcomes before it."""
    failed = []
    for _, run in groupby(sessions, key=lambda session: (session.year, session.month)):
        batch = new_batch(home, list(run), conditions)
        recalibrate(home.ledger, conditions, batch.sessions[0], outcomes)
        _ask_in_order(home, list(batch.sessions), conditions)
        failed += trade(batch, *_with_evidence(batch, writer))
        outcomes.append(batch.rows(tables.OUTCOME))
    return failed


def _ask_in_order(home: Home, sessions: list[date], conditions: Conditions) -> None:
    """A batch is asked round by round, so one that outran the budget would finish none of its sessions.

    Then the replies of its first sessions are fetched ahead, and stored.
    """
    models, usd = conditions.policy.models, _COST_MARGIN * session_estimate(conditions.policy, len(VOICES.personas)).usd
    while sessions and (spend := home.call_log.spend()).share(models) < DEEP_SHARE:
        count = max(sum(spend.share(models, usd * (more + 1)) <= DEEP_SHARE for more in range(len(sessions))), 1)
        if count == len(sessions):
            return
        batch, sessions = new_batch(home, sessions[:count], conditions), sessions[count:]
        for stage in ANALYSIS:
            batch.build(stage)
            batch.judge(stage)


def _with_evidence(batch: Batch, writer: LakeWriter) -> tuple[Analysis, Evidence | str]:
    return analyse(batch, writer), evidence_or_failure(batch)


def _analyses(
    root: Path, staging_folder: Path, replaces: bool, years: list[list[date]], conditions: Conditions
) -> Iterator[tuple[Analysis, Evidence | str]]:
    home = Home(root, recover=False)
    with Staging(root, staging_folder) as change:
        writer = home.staged_writer(change, replaces_history=replaces)
        for year in years:
            yield _with_evidence(new_batch(home, year, conditions), writer)
