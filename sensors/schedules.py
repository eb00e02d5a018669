"""The morning plan. It only plans, and stays off until someone switches it on in Dagit."""

from typing import Any

import dagster as dg

from agency_assets.core.calendar import NEW_YORK, PLAN_TIME, nyse


def morning_plan(job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="morning_plan",
        job=job,
        cron_schedule=f"{PLAN_TIME.minute} {PLAN_TIME.hour} * * 1-5",
        execution_timezone=NEW_YORK.key,
        description="Materializes the day's plan at 08:00 New York time on each NYSE session.",
    )
    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        today = context.scheduled_execution_time.astimezone(NEW_YORK).date()
        if today not in nyse().position:
            return dg.SkipReason(f"{today} is a market holiday.")
        return dg.RunRequest(run_key=str(today), partition_key=str(today))

    return request
