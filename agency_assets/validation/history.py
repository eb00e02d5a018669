"""A home's history, analysed by the rule council under some policy."""

from collections.abc import Iterator, Sequence
from datetime import date
from hashlib import sha256

import numpy as np
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.protocols import Lake
from agency_assets.pipeline.batch import Batch
from agency_assets.pipeline.raw_rows import fact_hashes
from agency_assets.universe.assets import ethics_of
from agency_assets.validation.archive import Archived
from agency_assets.validation.signals import AnalysedYear, analyse
from resources.runtime.build_info import current_build
from resources.storage.lake import ParquetLake
from resources.storage.memory_ledger import MemoryLedger

MOMENTUM_SESSIONS = 253
_PROBED_SESSIONS = 4


def judgeable_sessions(lake: ParquetLake, last: date) -> list[date]:
    """From the first on which momentum can be known."""
    span = lake.span(tables.BARS)
    return nyse().between(span[0], min(span[1], last))[MOMENTUM_SESSIONS:] if span else []


def replay_conditions(policy: Policy) -> Conditions:
    return Conditions.of(policy.model_copy(update={"models": ModelPolicy()}), "replay")


def batch_under(lake: Lake, sessions: Sequence[date], policy: Policy) -> Batch:
    """With an empty ledger, since a study prepares its years before any account exists."""
    return Batch(sessions, replay_conditions(policy), lake, MemoryLedger())


def analyse_under(
    lake: Lake,
    sessions: Sequence[date],
    policy: Policy,
    has_stored_features: bool = False,
    archived: Archived | None = None,
) -> AnalysedYear:
    batch = batch_under(lake, sessions, policy)
    if archived:
        batch.shared[ethics_of] = ethics_of(Batch(sessions, batch.conditions, archived.lake, batch.ledger))
    return analyse(batch, has_stored_features, archived)


def look_ahead_faults(lake: ParquetLake, years: Sequence[AnalysedYear]) -> Iterator[str]:
    """Analyses a few sessions again, each with nothing that came after it. Any difference came from the future."""
    sessions = [(year, session) for year in years for session in year.sessions]
    for place in sorted(set(np.linspace(0, len(sessions) - 1, _PROBED_SESSIONS + 2).astype(int)[1:-1])):
        year, session = sessions[place]
        archived = year.archived and year.archived._replace(
            rows=year.archived.rows.filter(pc.field("session") == session)
        )
        alone = analyse_under(lake, [session], year.policy, archived=archived)
        features = year.eligible.filter(pc.field("session") == session)
        for name, used, rebuilt in (
            ("features", features.to_pylist(), alone.eligible.to_pylist()),
            ("buys", *(one.prepared.buys_of_an_empty_account(session) for one in (year, alone))),
        ):
            if used != rebuilt:
                yield f"{session}: its {name} differ when later data is withheld"


def data_hash(lake: ParquetLake) -> str:
    """With the code, since a stored run may stand for a new one only if both are the same."""
    found = sha256(current_build().model_dump_json().encode())
    for table in tables.RAW_TABLES:
        found.update(fact_hashes(lake.everything(table), table.columns).sum().tobytes())
    return found.hexdigest()


def run_id(policy: Policy, sessions: Sequence[date], data: str) -> str:
    return digest(f"{policy.model_dump_json()}/{sessions[0]}/{sessions[-1]}/{data}")[:16]
