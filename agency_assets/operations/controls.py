"""The operator's controls. The command line, Telegram and the desk all call these, and show what they return."""

import sqlite3
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from agency_assets.compliance.cards import Cards
from agency_assets.compliance.notices import away_until, is_sale_ordered
from agency_assets.compliance.wording import one_line
from agency_assets.core.broker import Broker
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import canonical_ticker, checked_tickers
from agency_assets.core.money import dollars
from agency_assets.core.operations import Level
from agency_assets.core.plain_words import in_words
from agency_assets.core.policy.bundle import RULES_VERSION
from agency_assets.core.records import Control, Notice, Position
from agency_assets.execution.account.book import Book, unprotected
from agency_assets.execution.account.breaks import accept_broker_figures
from agency_assets.execution.account.orders import has_unbooked_exit, is_booked, lineage
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.day.paper import operations_for_exits, perform, require_paper, signer_of, trading_day_of
from agency_assets.execution.day.trading_day import Step
from agency_assets.operations.problems import Health
from agency_assets.portfolio.drawdown import LATCHED_TIERS
from agency_assets.reporting.account import inbox
from resources.runtime import clock
from resources.runtime.logs import log
from resources.storage.home import Home
from resources.storage.kill_switch import KillSwitch
from resources.storage.layout import FORMAT_VERSION, LEDGER_FILE, SETTINGS_FILE, read_settings

_STOPS = {Level.NO_ENTRIES: "no_entries", Level.FROZEN: "freeze"}
_LONGEST_ABSENCE = timedelta(days=366)


def book_of(home: Home) -> Book:
    """For reading."""
    return Book(home.ledger, clock, 0)


def record(home: Home, action: str, by: str, **more: Any) -> None:
    log(home.root, action, by=by)
    fields = {"session": book_of(home).session, "action": action, "by": by, "at": clock.now()}
    home.ledger.append(Control.model_validate(fields | more), clock.now())


def _at_once(home: Home, step: Step) -> str:
    """The daemon would do it within a minute, but it may be what is broken."""
    try:
        perform(home, step)
    except (AgencyError, sqlite3.Error, OSError) as error:
        return f" The broker could not be told yet ({error}); agency up keeps trying."
    return ""


def stop(root: Path, level: Level, by: str, reason: str = "") -> str:
    """The file comes first: it must work when the ledger, the settings or an upgrade do not."""
    if not any((root / name).exists() for name in (SETTINGS_FILE, LEDGER_FILE)):
        read_settings(root)
    switch, problem = KillSwitch(root), " Nothing else was done, as this release has not opened the home yet."
    is_new = level > switch.level()
    switch.trip(f"{by} ordered it{f' ({one_line(reason)})' if reason else ''}", level)
    try:
        if ((settings := read_settings(root)).format_version, settings.rules_version) == (
            FORMAT_VERSION,
            RULES_VERSION,
        ):
            problem = _after_stopping(Home(root), level, by, reason, is_new)
    except Exception as error:  # Whatever is broken, the operator must learn that the switch is set.
        problem = f" Nothing else could be done: {error}"
    return f"The kill switch is set{' already' * (not is_new)}: {switch.level().meaning}.{problem}"


def _after_stopping(home: Home, level: Level, by: str, reason: str, is_new: bool) -> str:
    if home.mode != "paper":
        return ""
    with closing(home.ledger):
        if is_new:
            record(home, _STOPS.get(level, "halt"), by, detail=one_line(reason))
        Cards(home.ledger).lapse(clock.now(), "kill_switch")
        if level is Level.FROZEN:  # A sale that is under way gets its stop back.
            return (_at_once(home, "follow_fills") if unprotected(book_of(home)) else "") + unprotected(book_of(home))
        return _at_once(home, "follow_fills") if level is Level.HALTED and book_of(home).open_entries else ""


def _require_able_to_sell(home: Home) -> None:
    require_paper(home)
    if home.kill_switch.level() is Level.FROZEN:
        raise AgencyError("The home is frozen, so nothing can be sold. Run agency resume first.")


def position_to_sell(home: Home, ticker: str) -> Position:
    """Raises if an order to sell it would be refused, so that nobody is asked to confirm in vain."""
    _require_able_to_sell(home)
    [ticker], positions = checked_tickers([ticker]), book_of(home).positions
    if ticker not in positions:
        raise AgencyError(f"There is no position in {ticker}. Open positions: {', '.join(positions) or 'none'}.")
    return positions[ticker]


def when_sold(home: Home) -> str:
    is_open = nyse().is_open(clock.now())
    if operations_for_exits(home).broker == "simulated":
        return f"at {'this close' if is_open else 'the next open'}, once that day's prices have arrived"
    return "at the market" if is_open else "at the next open"


def sell(home: Home, ticker: str, by: str, trace_id: str | None = None) -> str:
    """Orders one position closed. With `trace_id`, only the position that the operator was shown."""
    require_paper(home)
    with home.ledger.transaction():
        position = position_to_sell(home, ticker)
        if trace_id not in (None, position.trace_id):
            raise AgencyError(f"That position is closed, and a newer one is open. {position.ticker} was not sold.")
        is_repeat = is_sale_ordered(home.ledger, position, clock.now())
        if not is_repeat:
            record(home, "sell", by, trace_id=position.trace_id, detail=f"{position.qty} {position.ticker}")
    problem = _sell_at_once(home) if nyse().is_open(clock.now()) else ""
    after = home.ledger.last_of_trace(Position, position.trace_id or "") or position
    if not after.is_open:
        return f"{position.ticker} is sold."
    said = "You have ordered that already. " * is_repeat
    return f"{said}{after.qty} {position.ticker} will be sold {when_sold(home)}, while agency up runs.{problem}"


def _sell_at_once(home: Home) -> str:
    return _at_once(home, "manage_exits") or _at_once(home, "closing_exits")


def flatten(home: Home, by: str) -> str:
    _require_able_to_sell(home)
    home.kill_switch.trip(f"{by} ordered everything sold", Level.FLATTENING)
    record(home, "flatten", by)
    problem = _sell_at_once(home)
    if left := book_of(home).positions:
        when = "as soon as the broker can" if nyse().is_open(clock.now()) else "at the next open"
        return f"{', '.join(left)} will be sold {when}, while agency up runs.{problem}"
    return f"The agency holds nothing now, and buys nothing until agency resume.{problem}"


def resume(home: Home, by: str) -> str:
    if home.mode != "paper":
        home.kill_switch.lift()
        return "The kill switch is off."
    book, level, said = book_of(home), home.kill_switch.level(), []
    is_latched = book.risk.tier in LATCHED_TIERS
    disagrees = not book.is_reconciled or _has_disagreed_today(home, book)
    if not (level or is_latched or disagrees):
        return "Nothing was halted."
    if is_latched or disagrees:
        with trading_day_of(home) as day:
            if day.broker.account().id != day.connection.account_id:
                raise AgencyError("The keys belong to another account than this home's. Run agency setup.")
            catch_up(day.book, day.broker)
            if disagrees:
                _require_no_late_fill(day.book, day.broker)
                said += [
                    f"Accepted the broker's figure for {one}." for one in accept_broker_figures(day.book, day.broker)
                ]
            if is_latched:
                day.book.resume(nav := day.broker.nav_usd(), f"{by} resumed trading after a drawdown halt")
                said.append(f"Drawdown now counts from {dollars(nav)}.")
    if not (level or said) and book.is_reconciled:
        return "Nothing was halted."
    home.kill_switch.lift()
    record(home, "resume", by, detail=" ".join(said))
    if home.kill_switch.level():
        raise AgencyError(f"The kill switch was set again at once: {home.kill_switch.cause()}")
    return " ".join(["Trading is resumed.", *said])


def _require_no_late_fill(book: Book, broker: Broker) -> None:
    """Accepting it as a difference would book it twice. One that has outlasted a close is not coming."""
    buys = (lineage(broker, one.bracket_order_id) for one in book.open_entries.values() if one.bracket_order_id)
    sales = (
        lineage(broker, order.id)
        for one in book.positions.values()
        if one.pending_exit and (order := broker.order_by_client_id(one.pending_exit.sell_client_id))
    )
    if book.is_reconciled and (
        any(has_unbooked_exit(position, book, broker) for position in book.positions.values())
        or not all(is_booked(book, orders) for orders in (*buys, *sales))
    ):
        raise AgencyError("The broker has filled an order that it does not list yet. Resume again in a minute.")


def _has_disagreed_today(home: Home, book: Book) -> bool:
    return any(one.key.startswith("disagreement/") for one in home.ledger.between(Notice, book.session, date.max))


def go_away(home: Home, until: date | None, by: str) -> str:
    require_paper(home)
    if until and not clock.today() <= until <= clock.today() + _LONGEST_ABSENCE:
        raise AgencyError(f"The last day away, {until}, should lie between today and a year from now.")
    record(home, "away", by, away_until=until)
    if until is None:
        return "Welcome back. Cards are sent again."
    Cards(home.ledger).lapse(clock.now(), "away")
    return f"No cards through {until}. That does not stop analysis or exits, and you get a digest after each session."


def answer(home: Home, card_id: str, by: str, *, approves: bool) -> tuple[bool, str]:
    """Whether this answer counted, and what to say."""
    require_paper(home)
    signer, seconds = signer_of(home) if approves else None, home.operations().rubber_stamp_seconds
    card, is_new = Cards(home.ledger).answer(card_id, by, signer, clock.now(), seconds)
    if not is_new:
        return False, f"That card was already {card.status}."
    level = "warning" if card.is_rubber_stamp else "info"
    log(home.root, card.status, level, trace_id=card.trace_id, by=by, is_rubber_stamp=card.is_rubber_stamp)
    haste = f" That took under {seconds:g} seconds, and is logged as rubber-stamping." * card.is_rubber_stamp
    return True, f"{card.ticker} is {card.status}.{haste}"


def why_no_cards(home: Home) -> str | None:
    book = book_of(home)
    if clock.now() >= home.operations().closing_begins(book.session) or book.session != clock.today():
        return "Entries have ended for today, and a plan holds only for its own session."
    if home.kill_switch.level() or away_until(home.ledger, book.session):
        return "No cards are sent while the kill switch is set or you are away. See: agency status"
    if book.risk.tier in LATCHED_TIERS:
        return "No cards are sent while a drawdown halts entries. Run agency resume first."
    return None


def ask_again(home: Home, ticker: str) -> str:
    require_paper(home)
    book, ticker = book_of(home), canonical_ticker(ticker)[:20]
    if problem := why_no_cards(home):
        raise AgencyError(problem)
    Cards(home.ledger).lapse(clock.now())  # No round may have recorded yet that its card has expired.
    Cards(home.ledger).ask_again(ticker, book.session, clock.now())
    return f"{ticker} is being priced again. If it still passes the gates, a new card follows."


def situation(home: Home, found: Health) -> list[str]:
    """A paper home right now. A damaged ledger leaves only the health, which names it."""
    lines = found.lines()
    with suppress(AgencyError, sqlite3.Error):
        lines += _account_lines(home)
    return lines


def _account_lines(home: Home) -> list[str]:
    book, operations = book_of(home), operations_for_exits(home)
    lines = [f"Broker: {operations.broker}.", *filter(None, [operations.dry_run_notice])]
    if until := away_until(home.ledger, book.session):
        lines.append(f"Away through {until}.")
    if mark := book.last_mark:
        lines.append(f"NAV {dollars(mark.nav_usd)} at the close of {mark.session}.")
    if book.risk.tier != "normal":
        lines.append(f"Drawdown: {in_words(book.risk.tier)}.")
    held = [f"{one.qty} {one.ticker} (stop {dollars(one.stop_price)})" for one in book.positions.values()]
    cards = inbox(home.ledger, clock.now()).cards
    waiting = [f"{card.ticker} ({card.id}, until {operations.local(card.expires_at)})" for card in cards]
    waiting += [f"{ticker} (ethics flag)" for ticker in sorted(book.flagged)]
    return [
        *lines,
        f"Positions: {', '.join(held) or 'nothing'}.",
        f"Open buys: {', '.join(book.open_entries) or 'none'}.",
        f"Waiting for you: {', '.join(waiting) or 'nothing'}.",
    ]
