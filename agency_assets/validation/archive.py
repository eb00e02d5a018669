"""The universes that a paper home archived, in the versions that its sessions were planned on."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from functools import cache
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import is_among
from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.kept_conditions import kept_policy
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Lake
from agency_assets.core.records import Pin, Plan
from resources.storage.home import Home
from resources.storage.lake import ParquetLake


class Archived(NamedTuple):
    """The universe of some consecutive sessions, which had the same lists, reviews and ethics verdicts."""

    rows: pa.Table
    lake: Lake
    """As the last of them saw it, for the industry codes of that time."""


class Stretch(NamedTuple):
    sessions: list[date]
    policy: Policy
    """Today's, but for archived sessions with the universe settings and the reviews of their day."""
    archived: Archived | None = None


class _Version(NamedTuple):
    planned_at: datetime
    policy_hash: str
    rows: pa.Table


def planned_versions(home: Home, sessions: Sequence[date]) -> dict[date, _Version]:
    """A universe that was made after its day could know who survived, and does not count."""
    if not sessions or not home.lake.files(tables.ARCHIVE):
        return {}
    span, archive, found = (sessions[0], sessions[-1]), home.lake.everything(tables.ARCHIVE), {}
    pins = {pin.session: pin.arrived_by for pin in home.ledger.between(Pin, *span)}
    for plan in home.ledger.between(Plan, *span):
        moment = plan.pinned_at or pins.get(plan.session)  # Plans of the first release do not name their pin.
        if moment and moment.astimezone(NEW_YORK).date() <= plan.session:
            rows = archive.filter((pc.field("session") == plan.session) & (pc.field("planned_at") == moment))
            if len(rows):
                found[plan.session] = _Version(moment, plan.policy_hash, rows.drop_columns("planned_at"))
    return found


def stretches(home: Home, sessions: Sequence[date], policy: Policy) -> Iterator[Stretch]:
    """Each lies within one year."""
    versions = planned_versions(home, sessions)

    @cache
    def policy_of(policy_hash: str) -> Policy:
        then = kept_policy(home.ledger, policy_hash)
        return policy.model_copy(update={"universe": then.universe, "candidates": then.candidates})

    def terms(session: date) -> tuple[int, Policy, set[str] | None]:
        if (version := versions.get(session)) is None:
            return session.year, policy, None
        then, rows = policy_of(version.policy_hash), version.rows
        refused = rows["ticker"].filter(~is_among(rows["ethics_verdict"], "pass")).to_pylist()
        return session.year, then, then.candidates.reviews.keys() & refused

    for (_, own, refused), group in groupby(sessions, key=terms):
        run = list(group)
        if refused is None:
            yield Stretch(run, own)
        else:
            rows = pa.concat_tables([versions[session].rows for session in run]).combine_chunks()
            yield Stretch(run, own, Archived(rows, ParquetLake(home.lake.root, versions[run[-1]].planned_at)))
