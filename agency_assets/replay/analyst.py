"""The tables of a replay up to the CIO's decisions. A long replay builds them in a second process."""

from collections import deque
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.protocols import LakeWriter
from agency_assets.decision.assets import DELIBERATION, FEATURES
from agency_assets.decision.shadow_cio.assets import Evidence, evidence_or_failure
from agency_assets.llm.assets import drops_of
from agency_assets.pipeline.batch import Batch, CheckResult, Stage
from agency_assets.pipeline.batches import new_batch
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.portfolio.buyable import Drops
from agency_assets.replay.prepared_year import PreparedYear
from resources.storage.home import Home
from resources.storage.staging import Staging


class Mornings(NamedTuple):
    """What the account contributed to a traded year's analysis."""

    accounts: pa.Table
    drops: dict[date, Drops]


class Analysis(NamedTuple):
    """What the plans and the war room need of the stored stages; small enough to pass between processes."""

    decisions: pa.Table
    verdicts: dict[str, list[CheckResult]]
    raw_sums: dict[str, Array]
    evidence: Evidence | str


def store(batch: Batch, stage: Stage, writer: LakeWriter, made: pa.Table | None = None) -> None:
    writer.write(stage.table, batch.sessions, batch.build(stage, made))
    batch.judge(stage)


class Analyst:
    """Prepares each year before it is traded, and builds its council's tables afterwards."""

    def __init__(self, root: Path, staging_folder: Path, replaces_history: bool, conditions: Conditions) -> None:
        self._home, self._conditions = Home(root, recover=False), conditions
        self._staging_folder, self._replaces_history = staging_folder, replaces_history
        self._untold: deque[Batch] = deque()

    def __call__(
        self, traded: Mornings | None, coming: Sequence[date] | None
    ) -> tuple[Analysis | None, PreparedYear | None]:
        """`traded` belongs to the oldest prepared year that has no tables of the council yet."""
        with Staging(self._home.root, self._staging_folder) as change:
            writer = self._home.staged_writer(change, replaces_history=self._replaces_history)
            return self._deliberate(traded, writer) if traded else None, (
                self._prepare(coming, writer) if coming else None
            )

    def _prepare(self, sessions: Sequence[date], writer: LakeWriter) -> PreparedYear:
        self._untold.append(batch := new_batch(self._home, sessions, self._conditions))
        for stage in FEATURES:
            store(batch, stage, writer)
        return PreparedYear(batch)

    def _deliberate(self, traded: Mornings, writer: LakeWriter) -> Analysis:
        batch = self._untold.popleft()
        batch.shared[drops_of] = traded.drops
        for stage in DELIBERATION:
            store(batch, stage, writer, traded.accounts if stage is PORTFOLIO else None)
        return Analysis(batch.rows(tables.DECISION), batch.verdicts, batch.raw_rows.sums, evidence_or_failure(batch))
