"""The weekly validation, watchlist research, and a morning plan for homes without sensors. None sends an order."""

from typing import Any

import dagster as dg

from agency_assets.core import tables, watchlists
from agency_assets.core.calendar import NEW_YORK, PLAN_TIME, nyse
from agency_assets.pipeline.batches import plannable_span
from resources.runtime.dagster_home import HomeResource
from resources.storage.watchlists import read_research_settings

VALIDATION_JOB, RESEARCH_JOB = "validate", "research"


def morning_plan(job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="morning_plan",
        job=job,
        cron_schedule=f"{PLAN_TIME.minute} {PLAN_TIME.hour} * * 1-5",
        execution_timezone=NEW_YORK.key,
        description="Materializes the day's plan at 08:00 New York time on each NYSE session.",
    )
    def request(context: dg.ScheduleEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
        today = context.scheduled_execution_time.astimezone(NEW_YORK).date()
        if not nyse().is_session(today):
            return dg.SkipReason(f"{today} is a market holiday.")
        with home.open() as opened:
            span = opened.lake.span(tables.BARS)
        if span is None or not span[0] <= today <= nyse().shift(span[1], 1):
            have = f"Prices run from {span[0]} to {span[1]}" if span else "This home has no prices"
            return dg.SkipReason(f"{have}, so {today} cannot be planned. Load more with agency import or agency sync.")
        return dg.RunRequest(run_key=str(today), partition_key=str(today))

    return request


def weekly_validation(job: Any, is_paper: bool) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="weekly_validation",
        job=job,
        cron_schedule="0 18 * * 0",
        execution_timezone=NEW_YORK.key,
        default_status=dg.DefaultScheduleStatus.RUNNING if is_paper else dg.DefaultScheduleStatus.STOPPED,
        description="Validates on Sundays at 18:00 New York time, through the week's last session.",
    )
    def request(context: dg.ScheduleEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
        with home.open() as opened:
            if opened.is_halted():
                return dg.SkipReason("The kill switch is set.")
            session = nyse().on_or_before(min(context.scheduled_execution_time.date(), opened.lake.bar_span()[1]))
        return dg.RunRequest(run_key=str(session), partition_key=str(session))

    return request


def watchlist_research(job: Any, is_paper: bool) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=watchlists.SCHEDULE,
        job=job,
        cron_schedule="0 9 * * 1-5",
        execution_timezone=NEW_YORK.key,
        default_status=dg.DefaultScheduleStatus.RUNNING if is_paper else dg.DefaultScheduleStatus.STOPPED,
        description="Researches the watchlists that are due, at 09:00 New York time, after the day's plan.",
    )
    def request(context: dg.ScheduleEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
        today = context.scheduled_execution_time.astimezone(NEW_YORK).date()
        with home.open() as opened:
            if opened.is_halted():
                return dg.SkipReason("The kill switch is set.")
            if not nyse().is_session(today) or not read_research_settings(opened.root).due(today):
                return dg.SkipReason(f"No watchlist is scheduled for {today}.")
            if plannable_span(opened.lake)[1] < today:
                return dg.SkipReason(f"There are no prices for {today} yet.")
        return dg.RunRequest(run_key=str(today), partition_key=str(today))

    return request
