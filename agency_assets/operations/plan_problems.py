"""Problems on the way to a plan, and with the day's records: files, fetches, models, runs and checks."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.plain_words import budget_in_words, failed_check_in_words
from agency_assets.core.records import Plan, Position
from agency_assets.operations.problems import Area, Problem, listed, sentence
from agency_assets.reporting import account
from resources.models.call_log import QUICK_SHARE
from resources.runtime import clock, outcomes
from resources.storage.home import Home

RUN = "run."
SYNC_JOB, PLAN_JOB = "sync_providers", "plan_session"
PLAN_OVERDUE_AFTER = timedelta(minutes=75)
_WHILE_A_RUN_WRITES = timedelta(minutes=1)
_FACTS_LAST_SESSIONS = 5
_AFTER_A_FAILED_CHECK = "Dagit marks the asset that failed. Mend the cause, and materialize it again there."
_PLANS: tuple[Area, ...] = ("plans",)


def damaged_settings(home: Home) -> Iterator[Problem]:
    readers: dict[str, Callable[[], object]] = {
        "policy": home.require_usable_policy,
        "operations": home.operations,
        "providers": home.provider_settings,
    }
    for name, read in readers.items():
        try:
            read()
        except AgencyError as error:
            advice = "Mend that file. Until then nothing is planned or bought."
            yield Problem(f"settings/{name}", ("plans", "entries"), sentence(str(error)), advice)


def missing_plan(home: Home) -> Iterator[Problem]:
    now, today = clock.now(), clock.today()
    is_overdue = nyse().is_session(today) and as_of(today) + PLAN_OVERDUE_AFTER <= now < nyse().close_of(today)
    if is_overdue and not home.ledger.between(Plan, today, today) and not home.is_halted():
        text = f"There is no plan for {today} yet, so nothing is bought."
        advice = "The sensor daily_plan in Dagit says what it waits for. See also: agency doctor"
        yield Problem(f"plan/{today}", ("plans", "entries"), text, advice, as_of(today) + PLAN_OVERDUE_AFTER)


def failed_runs(home: Home) -> Iterator[Problem]:
    for job, last in outcomes.starting_with(home.root, RUN).items():
        if last.cause:
            advice = "It is tried again. Dagit has the run's log."
            yield Problem(
                f"runs/{job}", _PLANS * (job in (SYNC_JOB, PLAN_JOB)), sentence(last.cause), advice, last.since
            )


def failed_fetches(home: Home) -> Iterator[Problem]:
    """A sync succeeds with what it could get, so no failed run tells of these."""
    statuses = home.lake.everything(tables.SYNC_STATUS).to_pylist()
    newest = max((one["date"] for one in statuses), default=None)
    failed = [one for one in statuses if (one["date"], one["status"]) == (newest, "FAILED")]
    for provider in sorted({one["source"] for one in failed}):  # One revoked key fails all of its datasets.
        own = [one for one in failed if one["source"] == provider]
        causes = dict.fromkeys(cause for one in own for cause in (one["detail"] or "?").split("; "))
        blocked = len({ticker for one in own for ticker in one["held_tickers"]})
        effect = f"Tickers blocked: {blocked}" if blocked else "What was stored before stays in use"
        datasets = listed([one["dataset"] for one in own])
        text = f"Fetching {datasets} failed: {sentence('; '.join(causes))} {effect}."
        key = f"fetches/{provider}#{datasets}/{bool(blocked)}"
        yield Problem(key, _PLANS * bool(blocked), text, "It is tried again. See: agency doctor")


def models(home: Home) -> Iterator[Problem]:
    policy, today = home.policy().models, clock.today()
    if not (policy.seats or policy.research_seats):
        return
    if (spend := home.call_log.spend()).share(policy) >= QUICK_SHARE:
        state = spend.state(policy)
        text = budget_in_words(state, spend.today_usd, spend.month_usd)
        advice = "No model is asked until the budget allows it. See policy/models.yaml."
        yield Problem(f"models/budget#{state}", _PLANS * (policy.council == "llm"), text, advice)
    seated = sorted({policy.pin(seat).name for seat in policy.seats}) if policy.council == "llm" else []
    if failed := {name: calls for name in seated if (calls := home.call_log.unanswered(name))}:
        calls = sorted((call for own in failed.values() for call in own), key=lambda call: call["called_at"])
        yield Problem(
            "models/calls",
            _PLANS,
            f"Every call to {', '.join(failed)} fails, so decisions are held: {sentence(calls[-1]['problem'] or '?')}",
            "Check the key, the credit and the address in policy/models.yaml. The next plan asks again.",
            datetime.fromisoformat(calls[0]["called_at"]),
            # While the plan is being made, a retry may still succeed.
            timedelta() if home.ledger.between(Plan, today, today) else 2 * _WHILE_A_RUN_WRITES,
        )


def unreadable_snapshot(home: Home) -> Iterator[Problem]:
    if not home.ledger.still_open(Position):
        return
    # Imported here because they take longer to load than the rest of agency status.
    from agency_assets.features.assets import SNAPSHOT
    from agency_assets.pipeline.batches import batches

    plan, why = home.ledger.last(Plan), None
    if plan is None or plan.session < nyse().shift(nyse().last_opened(clock.now()), -_FACTS_LAST_SESSIONS):
        why = f"none of the last {_FACTS_LAST_SESSIONS} sessions has a plan"
    else:
        try:
            why = next(batches(home, [plan.session])).despite_new_data().unverified(SNAPSHOT).get(plan.session)
        except AgencyError as error:
            why = str(error)
    if why:
        yield Problem(
            "snapshot/holdings",
            _PLANS,
            f"The holdings have no readable snapshot: {sentence(why)}",
            "Nothing is sold for that, and each keeps the last earnings date known for it. Plan again with agency run.",
            patience=_WHILE_A_RUN_WRITES,
        )


def failed_checks(home: Home) -> Iterator[Problem]:
    """A paper session's failure can be history that nothing mends, so there only the newest sessions count."""
    closed = nyse().last_closed(clock.now()) if home.mode == "paper" else None
    yield from failed_verdicts(home, [closed, nyse().shift(closed, 1)] if closed else None)
    for name, last in outcomes.starting_with(home.root, "check.").items():
        if last.cause:
            asset, _, check = name.partition(".")
            text = f"{failed_check_in_words(asset, check)} for {sentence(last.cause)}"
            yield Problem(f"checks/{name}", (), text, _AFTER_A_FAILED_CHECK, last.since)


def failed_verdicts(home: Home, sessions: Sequence[date] | None) -> Iterator[Problem]:
    """Each check's newest failure, in these sessions or in all."""
    if sessions:
        failed = [one for one in home.lake.read(tables.VERDICTS, sessions).to_pylist() if not one["passed"]]
    else:
        failed = [dict(one) for one in account.failed_checks(home.lake)]
    newest = {(one["asset"], one["check_name"]): one for one in sorted(failed, key=lambda one: one["session"])}
    for (asset, check), one in newest.items():
        text = f"{failed_check_in_words(asset, check)} for {one['session']}: {sentence(one['detail'] or '?')}"
        yield Problem(f"checks/{asset}/{check}#{one['session']}", _PLANS, text, _AFTER_A_FAILED_CHECK)
