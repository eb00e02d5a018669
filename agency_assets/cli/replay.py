"""`agency replay`."""

import sys
from collections.abc import Sequence
from datetime import date
from importlib import import_module

import typer

from agency_assets.cli import facts
from agency_assets.cli.models import say_estimated_cost
from agency_assets.cli.report import show_report
from agency_assets.cli.terminal import progress, usd
from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.decision.shadow_cio.assets import LEAVES
from agency_assets.execution.assets import CHAIN
from agency_assets.replay.into_home import history_lost_by, replay_into, sessions_to_replay
from agency_assets.reporting.replay import replay_report
from resources.storage.home import Home


def run_replay(home: Home, first: date, last: date, council: str | None, yes: bool) -> None:
    sessions = sessions_to_replay(home, first, last)
    policy = home.conditions(council).policy
    lost = history_lost_by(home, sessions)
    if lost and not yes:
        warning = f"This replay replaces the account's history from {lost[0]} to {lost[1]}."
        if not sys.stdin.isatty():
            raise AgencyError(f"{warning} Pass --yes to agree, or start on the session after it to continue it.")
        typer.confirm(f"{warning} Go on?", abort=True, err=True)
    cost = say_estimated_cost(home, policy, sessions) if policy.models.council == "llm" else 0
    if cost and not yes and sys.stdin.isatty():
        typer.confirm(f"Spend up to {usd(cost)}?", abort=True, err=True)
    replay_and_report(home, sessions, lost is not None, council)


def replay_and_report(home: Home, sessions: Sequence[date], may_replace: bool, council: str | None = None) -> None:
    def load_dagster() -> None:
        from resources.runtime.dagster_home import dagster_instance

        import_module("agency_assets.pipeline.runs")
        with dagster_instance(home):  # The first opening creates its databases.
            pass

    with progress("Replaying sessions", len(sessions)) as steps:
        failed = replay_into(home, sessions, steps.advance, may_replace, council, load_dagster)
    show_report(replay_report(home.lake, home.mode, home.policy().data.benchmark), home.mode)
    facts.record(failed_checks=failed)

    from agency_assets.pipeline.runs import register_sessions

    register_sessions(home, (*CHAIN, *LEAVES), sessions, forget_earlier=may_replace)
    if failed:
        first = failed[0]
        raise CheckFailedError(
            f"{len(failed)} checks failed, first {first.asset} {first.check_name} on {first.session}: {first.detail}. "
            'See: agency sql "from check_verdicts where not passed"'
        )
