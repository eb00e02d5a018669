"""What a command leaves in Dagster without the daemon: a job run in its own process, or a replay's sessions."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.pipeline.asset_factory import check_outcome
from agency_assets.pipeline.batch import CheckResult, Stage
from agency_assets.pipeline.metadata import describe_sessions
from resources.runtime.dagster_home import QUIET_CONSOLE, dagster_instance
from resources.storage.home import Home

REGISTERED_SESSIONS = 3


def run_job(home: Home, defs: dg.Definitions, name: str, session: date, config: dict[str, Any] | None) -> None:
    """Raises the run's first problem."""
    with dagster_instance(home) as instance:
        result = defs.resolve_job_def(name).execute_in_process(
            config and QUIET_CONSOLE | config, instance=instance, partition_key=str(session), raise_on_error=False
        )
    if not result.success:
        raise _first_problem(result)


def _first_problem(result: dg.ExecuteInProcessResult) -> AgencyError:
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.blocking:
            fault = check.metadata["first_fault"].value
            return CheckFailedError(
                f"{check.asset_key.to_user_string()} failed its {check.check_name} check, so nothing follows: {fault}"
            )
    failure = result.get_step_failure_events()[0]
    data = failure.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return AgencyError(data.user_failure_data.description)
    cause = (data.error.cause or data.error).message.strip() if data.error else "unknown error"
    return AgencyError(f"{failure.step_key} failed: {cause}. Run {result.run_id[:8]} in Dagit has the details.")


def register_sessions(home: Home, stages: Sequence[Stage], replayed: Sequence[date], forget_earlier: bool) -> None:
    """Only the last few, since telling Dagster of all would take minutes."""
    sessions = replayed[-REGISTERED_SESSIONS:]
    verdicts = [CheckResult(**row) for row in home.lake.read(tables.VERDICTS, sessions).to_pylist()]
    with dagster_instance(home) as instance:
        if forget_earlier:
            instance.wipe_assets([dg.AssetKey(table.name) for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES)])
        for stage in stages:
            table = stage.table
            for session, metadata in describe_sessions(home.lake, table, sessions).items():
                instance.report_runless_asset_event(dg.AssetMaterialization(table.name, None, metadata, str(session)))
            for check in stage.all_checks:
                own = [one for one in verdicts if (one.asset, one.check_name) == (table.name, check.name)]
                passed, metadata = check_outcome(own)
                instance.report_runless_asset_event(
                    dg.AssetCheckEvaluation(dg.AssetKey(table.name), check.name, passed, metadata)
                )
