"""Runs a Dagster job in a command's own process, without the daemon."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import dagster as dg

from agency_assets.core.errors import AgencyError, CheckFailedError
from resources.runtime.dagster_home import QUIET_CONSOLE, dagster_instance
from resources.runtime.interrupts import ended_by_ctrl_c
from resources.storage.home import Home


def run_job(home: Home, defs: dg.Definitions, name: str, session: date, config: dict[str, Any] | None) -> None:
    """Raises the run's first problem."""
    with ended_by_ctrl_c(), dagster_instance(home) as instance:
        result = defs.resolve_job_def(name).execute_in_process(
            config and QUIET_CONSOLE | config, instance=instance, partition_key=str(session), raise_on_error=False
        )
    if not result.success:
        raise _first_problem(result)


def blocking_fault(checks: Iterable[dg.AssetCheckEvaluation]) -> tuple[str, str, str] | None:
    """The asset, the check and its first fault, of the first check that stopped a run."""
    for check in checks:
        if not check.passed and check.blocking:
            return check.asset_key.to_user_string(), check.check_name, str(check.metadata["first_fault"].value)
    return None


def _first_problem(result: dg.ExecuteInProcessResult) -> AgencyError:
    if blocking := blocking_fault(result.get_asset_check_evaluations()):
        asset, check, fault = blocking
        return CheckFailedError(f"{asset} failed its {check} check, so nothing follows: {fault}")
    failure = result.get_step_failure_events()[0]
    data = failure.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return AgencyError(data.user_failure_data.description)
    cause = (data.error.cause or data.error).message.strip() if data.error else "unknown error"
    return AgencyError(f"{failure.step_key} failed: {cause}. Run {result.run_id[:8]} in Dagit has the details.")
