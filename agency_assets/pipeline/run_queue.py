"""Which runs wait. Each home's dagster.yaml names this module and class, so moving either takes a new home format."""

from collections.abc import Mapping
from typing import Any, Self

import dagster as dg
from dagster._core.run_coordinator import SubmitRunContext
from dagster._serdes import ConfigurableClassData

from resources.runtime.dagster_home import BACKFILL_TAG


class BackfillQueue(dg.QueuedRunCoordinator):
    """Backfills take turns, since each needs the home's lock. Every other run starts at once, so no exit waits."""

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Self:
        limits = {"max_concurrent_runs": -1, "tag_concurrency_limits": [{"key": BACKFILL_TAG, "limit": 1}]}
        return super().from_config_value(inst_data, {**limits, **config_value})

    def submit_run(self, context: SubmitRunContext) -> dg.DagsterRun:
        run = context.dagster_run
        if BACKFILL_TAG in run.tags or run.status != dg.DagsterRunStatus.NOT_STARTED:
            return super().submit_run(context)
        return self._instance.launch_run(run.run_id, context.workspace)
