"""Checks what is stored of a stage. Only rows that are still those that were built can get a new verdict."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.pipeline.batch import Batch, CheckResult, Stage
from agency_assets.pipeline.traded import unlike_traded

UP_TO_DATE = "up_to_date"
"""Reported like a check, but never stored: it changes with the inputs, not with the rows."""


class Findings(NamedTuple):
    results: list[CheckResult]
    to_store: list[CheckResult]


def examine(batch: Batch, stage: Stage) -> Findings:
    """Raises if a file that it needs cannot be read."""
    altered, stale = _altered(batch, stage), stale_sessions(batch, stage)
    stored = _stored(batch, stage)
    if batch.keeps(stage):
        return Findings(_results(batch, stage, list(stored.values()), altered, stale), [])
    # A check would judge these by other inputs than they were built from, so their own verdicts stand.
    outdated = stale.keys() | batch.refusals(stage).keys()
    verdicts = [
        stored.get((one.session, one.check_name), one) if one.session in outdated else one
        for one in batch.judge(stage)
        if one.session not in altered
    ]
    new = [one for one in verdicts if stored.get((one.session, one.check_name)) != one]
    return Findings(_results(batch, stage, verdicts, altered, stale), new)


def beside_damage(batch: Batch, stage: Stage, damage: AgencyError) -> Findings:
    """If only another table is damaged, the stage's rows are still held against their stored verdicts."""
    unknown = dict.fromkeys(batch.sessions, f"not evaluated: {damage}")
    try:
        altered, stored = _altered(batch, stage), _stored(batch, stage)
    except AgencyError as error:
        return Findings(_results(batch, stage, [], dict.fromkeys(batch.sessions, str(error)), unknown), [])
    unjudged = {
        day: why for day, why in unknown.items() if any((day, check.name) not in stored for check in stage.all_checks)
    }
    return Findings(_results(batch, stage, list(stored.values()), unjudged | altered, unknown), [])


def _stored(batch: Batch, stage: Stage) -> dict[tuple[date, str], CheckResult]:
    hashes, names = batch.hashes(stage.table), {check.name for check in stage.all_checks}
    return {
        (one.session, one.check_name): one
        for one in batch.stored_verdicts(stage)
        if one.check_name in names and one.content_hash == hashes[one.session]
    }


def _altered(batch: Batch, stage: Stage) -> dict[date, str]:
    rows, hashes, built = batch.rows(stage.table), batch.hashes(stage.table), batch.built_hashes(stage)
    found = dict.fromkeys(unlike_traded(batch, stage, rows, hashes), "the rows are not those that were traded on")
    for session in batch.sessions:
        if session in built and built[session] != hashes[session]:
            found[session] = "the rows are missing, or have changed since they were built"
        elif session not in built and (stage.table in tables.CHAIN_TABLES or not batch.keeps(stage)):
            found.setdefault(session, "there is no record that the rows were built")
    return {session: f"{why}. Materialize {stage.table.name} again" for session, why in found.items()}


def stale_sessions(batch: Batch, stage: Stage) -> dict[date, str]:
    if not stage.is_projection:
        return batch.stale(stage)
    restated, why = batch.hashes_of(stage.table, stage.build(batch)), f"{stage.table.name} is behind the ledger"
    return {session: why for session, built in batch.built_hashes(stage).items() if built != restated[session]}


def _results(
    batch: Batch, stage: Stage, verdicts: Sequence[CheckResult], faults: dict[date, str], stale: dict[date, str]
) -> list[CheckResult]:
    name = stage.table.name
    return [
        *(one for one in verdicts if one.session not in faults),
        *(
            CheckResult(day, name, check.name, False, "", why)
            for check in stage.all_checks
            for day, why in faults.items()
        ),
        *(CheckResult(day, name, UP_TO_DATE, day not in stale, "", stale.get(day)) for day in batch.sessions),
    ]
