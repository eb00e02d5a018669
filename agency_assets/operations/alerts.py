"""Alerts. A problem of the health opens one, and its end closes it. A warning or a past event is told once."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from agency_assets.compliance.notices import has_told, tell
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import GoNoGo
from agency_assets.core.drop_reasons import ranks_alarm
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import DRY_RUN_REFUSED
from agency_assets.core.plain_words import budget_in_words
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Plan
from agency_assets.decision.strategy import strategy_hash
from agency_assets.operations.account_problems import missed_close
from agency_assets.operations.health import health, write_heartbeat
from agency_assets.operations.open_alerts import OpenAlert, read_open_alerts, write_open_alerts
from agency_assets.operations.plan_problems import failed_verdicts
from agency_assets.operations.problems import Health
from agency_assets.operations.round_problems import ALERTS
from agency_assets.reporting.weekly import weekly_message
from agency_assets.universe.checks import size_alarm
from agency_assets.validation.paper_record import clock_warning
from resources.models.call_log import QUICK_SHARE
from resources.models.catalog import retirement_warnings
from resources.runtime import clock
from resources.runtime.logs import log
from resources.runtime.secrets import redacted
from resources.storage.home import Home

Alert = tuple[str, str]
Send = Callable[[str, str, bool], None]
"""Takes a key, a text, and whether that is bad news."""
_REMINDED_AFTER, _VERDICT_IS_NEWS_FOR = timedelta(days=1), timedelta(days=14)
_CHECKED_SESSIONS = 60


def alert(home: Home, key: str, text: str) -> None:
    """Tells it once for each key."""
    _tell(home, key, text, is_alert=not key.startswith("verdict/"))


def _tell(home: Home, key: str, text: str, is_alert: bool) -> None:
    before = home.ledger.head()
    tell(home.ledger, clock.now(), key, redacted(text), is_alert=is_alert)
    if home.ledger.head() != before:
        log(home.root, "alert", "error" if is_alert else "info", key=key, text=text)


def review_alerts(home: Home) -> Health:
    """One round of a paper home's alerts. They go to the ledger, from which agency up delivers them."""

    def send(key: str, text: str, is_alert: bool) -> None:
        is_repeat = has_told(home.ledger, key, clock.now())
        _tell(home, f"{key}/{clock.now().isoformat()}" if is_repeat else key, text, is_alert)

    found, opened = health(home), read_open_alerts(home.root)
    # This very round shows that alerts are being looked at.
    found = replace(found, problems=[one for one in found.problems if not one.key.startswith(f"silent/{ALERTS}#")])
    write_heartbeat(home, found)
    try:
        follow(replace(found, problems=[one for one in found.problems if not one.is_told_directly]), opened, send)
    finally:
        write_open_alerts(home.root, opened)
    for key, text in due_alerts(home):
        alert(home, key, text)
    return found


def follow(found: Health, opened: dict[str, OpenAlert], send: Send) -> None:
    """Opens, repeats and closes alerts so that they match the problems. `opened` keeps what has been sent."""
    now, present = found.at, {problem.key: problem for problem in found.problems}
    for key, problem in present.items():
        known = opened.setdefault(key, OpenAlert(seen_at=now, text=problem.text))
        if problem.patience is None or now - known.seen_at < problem.patience:
            continue
        if known.told_at is None:
            if not problem.is_told:
                send(key, found.describe(problem), True)
            known.told_at, known.text = now, found.dated(problem)
        elif problem.stops and now - known.told_at >= _REMINDED_AFTER:
            send(key, f"Reminder: {found.describe(problem)}", True)
            known.told_at = now
    for key in [key for key in opened if key not in present and key.partition("/")[0] not in found.unexamined]:
        successor = next((other for other in present if other.partition("#")[0] == key.partition("#")[0]), None)
        if opened[key].told_at and not successor:
            send(f"ended/{key}", f"✅ Ended at {found.local(now)}: {opened[key].text}", False)
        elif opened[key].told_at and successor and not opened[successor].told_at:
            continue  # It has only changed its form, and that has not been told yet.
        del opened[key]


def due_alerts(home: Home) -> Iterator[Alert]:
    """What has no end to tell. An event keeps the key that it had as a problem, so that it is not told twice."""
    with suppress(AgencyError):  # The health names a file that cannot be read.
        if problem := missed_close(home, even_if_made_up=True):
            yield problem.key, f"{problem.text} {problem.advice}"
        last = nyse().on_or_before(clock.today())
        for problem in failed_verdicts(home, nyse().between(nyse().shift(last, -_CHECKED_SESSIONS), last)):
            yield problem.key, f"{problem.text} {problem.advice}"
        yield from _models(home, policy := home.policy())
        yield from _small_universe(home, policy)
        yield from _missing_ranks(home)
        yield from _funds_in_doubt(home)
        yield from _reviews(policy)
        yield from _validation(home, policy)
        if home.operations().dry_run_notice == DRY_RUN_REFUSED:
            yield f"dry_run_refused/{_week_of(clock.today())}", DRY_RUN_REFUSED


def _small_universe(home: Home, policy: Policy) -> Iterator[Alert]:
    today = clock.today()
    if home.ledger.between(Plan, today, today):
        approved = home.lake.read(tables.UNIVERSE, [today])["status"].to_pylist().count("APPROVED")
        if alarm := size_alarm(approved, policy.universe):
            yield f"universe/{_week_of(today)}", alarm


def _missing_ranks(home: Home) -> Iterator[Alert]:
    today = clock.today()
    if not home.ledger.between(Plan, today, today):
        return
    if alarm := ranks_alarm(home.lake.read(tables.SCREEN, [today])["drop_reason"].to_pylist()):
        yield f"ranks/{today}", alarm


def _funds_in_doubt(home: Home) -> Iterator[Alert]:
    """Only a fund with a review was meant to be traded."""
    today = clock.today()
    if home.ledger.between(Plan, today, today):
        for entry in home.lake.read(tables.UNIVERSE, [today]).to_pylist():
            if entry["reason"] == "fund_look_through" and entry["reviewed_by"]:
                text = f"{entry['ticker']} is {entry['detail']}. It is not bought, and is not sold for that."
                yield f"fund/{entry['ticker']}/{_week_of(today)}", text


def _week_of(day: date) -> str:
    return f"{day:%G-W%V}"


def _models(home: Home, policy: Policy) -> Iterator[Alert]:
    if not (policy.models.seats or policy.models.research_seats):
        return
    spend, today = home.call_log.spend(), clock.today()
    if (state := spend.state(policy.models)) != "OK" and spend.share(policy.models) < QUICK_SHARE:
        is_monthly = spend._replace(today_usd=0).state(policy.models) == state
        text = budget_in_words(state, spend.today_usd, spend.month_usd)
        yield f"budget/{state}/{f'{today:%Y-%m}' if is_monthly else today}", text
    for warning in retirement_warnings(policy.models, today):
        yield f"retirement/{warning}", warning


def _reviews(policy: Policy) -> Iterator[Alert]:
    reviewed = [one.reviewed_on for one in policy.candidates.reviews.values() if one.reviewed_by == "operator"]
    if due := [day for day in reviewed if policy.universe.is_review_falling_due(day, clock.today())]:
        text = (
            f"{len(due)} ethics reviews are falling due, and an overdue one blocks entry. Run: agency universe review"
        )
        yield f"reviews/{min(due)}", text


def _validation(home: Home, policy: Policy) -> Iterator[Alert]:
    if warning := clock_warning(home.ledger, policy):
        yield f"clock/{strategy_hash(policy)[:12]}", warning
    if span := home.lake.span(tables.GO_NO_GO):
        [found] = home.lake.read(tables.GO_NO_GO, [span[1]]).to_pylist()
        if clock.today() - span[1] < _VERDICT_IS_NEWS_FOR:
            yield f"verdict/{span[1]}/{found['verdict']}", weekly_message(GoNoGo.model_validate(found))
