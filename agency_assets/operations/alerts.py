"""What is wrong with a paper home, each finding under a key so that it is told once."""

from collections.abc import Iterator
from datetime import date, timedelta

from agency_assets.compliance.notices import tell
from agency_assets.compliance.wording import one_line
from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.money import dollars
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Plan
from agency_assets.decision.strategy import strategy_hash
from agency_assets.operations.controls import book_of
from agency_assets.portfolio import drawdown
from agency_assets.universe.checks import size_alarm
from agency_assets.validation.paper_record import clock_warning
from resources.runtime import clock
from resources.runtime.logs import log
from resources.runtime.secrets import redacted
from resources.storage.home import Home

Alert = tuple[str, str]
PLAN_OVERDUE_AFTER = timedelta(minutes=75)
_CHECKED_SESSIONS, _VERDICT_IS_NEWS_FOR = 10, timedelta(days=14)


def alert(home: Home, key: str, text: str) -> None:
    before = home.ledger.head()
    tell(home.ledger, clock.now(), key, redacted(text), is_alert=not key.startswith("verdict/"))
    if home.ledger.head() != before:
        log(home.root, "alert", "error", key=key, text=text)


def due_alerts(home: Home) -> Iterator[Alert]:
    yield from _kill_switch(home)
    yield from _missing_plan(home)
    yield from _drawdown(home)
    try:
        yield from _failed_checks(home)
        yield from _models(home, policy := home.policy())
        yield from _failed_fetches(home)
        yield from _small_universe(home, policy)
        yield from _reviews(policy)
        yield from _validation(home, policy)
    except AgencyError as error:
        yield f"unreadable/{clock.today()}", f"{error} Until then nothing is bought; exits go on."


def _kill_switch(home: Home) -> Iterator[Alert]:
    if (level := home.kill_switch.level()) and home.kill_switch.path.exists():
        since = home.kill_switch.path.stat().st_mtime_ns
        yield f"switch/{level:d}/{since}", f"Kill switch: {level.meaning}. {one_line(home.kill_switch.cause())}"


def _missing_plan(home: Home) -> Iterator[Alert]:
    today = clock.today()
    is_overdue = nyse().is_session(today) and as_of(today) + PLAN_OVERDUE_AFTER <= clock.now() < nyse().close_of(today)
    if is_overdue and not home.ledger.between(Plan, today, today) and not home.is_halted():
        yield (
            f"no_plan/{today}",
            f"There is no plan for {today} yet, so nothing is bought. Exits go on. See: agency doctor",
        )


def _drawdown(home: Home) -> Iterator[Alert]:
    book = book_of(home)
    if book.risk.latched_on:
        text = f"Drawdown: holdings are being {book.risk.tier}. Nothing is bought until agency resume."
        yield f"drawdown/{book.risk.tier}/{book.risk.latched_on}", text
    if drawdown.is_halted(book.risk, book.session):
        until = book.risk.halted_through
        yield f"daily_loss/{until}", f"The daily loss limit was reached. Nothing is bought through {until}."


def _failed_checks(home: Home) -> Iterator[Alert]:
    last = nyse().on_or_before(clock.today())
    verdicts = home.lake.read(tables.VERDICTS, nyse().between(nyse().shift(last, -_CHECKED_SESSIONS), last))
    for one in (verdict for verdict in verdicts.to_pylist() if not verdict["passed"]):
        text = f"{one['asset']} failed its {one['check_name']} check for {one['session']}: {one_line(one['detail'])}"
        yield f"check/{one['session']}/{one['asset']}/{one['check_name']}", text


def _failed_fetches(home: Home) -> Iterator[Alert]:
    """A sync succeeds with what it could get, so no failed run tells of these."""
    closed = nyse().last_closed(clock.now())
    for one in home.lake.everything(tables.SYNC_STATUS).to_pylist():
        if (one["date"], one["status"]) == (closed, "FAILED"):
            blocked = len(one["held_tickers"])
            effect = f"Tickers blocked: {blocked}" if blocked else "What was stored before stays in use"
            text = f"Fetching {one['dataset']} failed ({one_line(one['detail'] or '?')}). {effect}. See: agency doctor"
            yield f"sync/{one['dataset']}/{closed if blocked else _week_of(closed)}", text


def _small_universe(home: Home, policy: Policy) -> Iterator[Alert]:
    today = clock.today()
    if home.ledger.between(Plan, today, today):
        approved = home.lake.read(tables.UNIVERSE, [today])["status"].to_pylist().count("APPROVED")
        if alarm := size_alarm(approved, policy.universe):
            yield f"universe/{_week_of(today)}", alarm


def _week_of(day: date) -> str:
    return f"{day:%G-W%V}"


def _models(home: Home, policy: Policy) -> Iterator[Alert]:
    if not (policy.models.seats or policy.models.research_seats):
        return
    spend, today = home.call_log.spend(), clock.today()
    if (state := spend.state(policy.models)) != "OK":
        is_monthly = spend._replace(today_usd=0).state(policy.models) == state
        text = f"Model budget {state}: {dollars(spend.today_usd)} today, {dollars(spend.month_usd)} this month."
        yield f"budget/{state}/{f'{today:%Y-%m}' if is_monthly else today}", text
    for warning in policy.models.retirement_warnings(today):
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
            yield f"verdict/{span[1]}/{found['verdict']}", f"Validation: {found['verdict']}. {found['summary']}"
